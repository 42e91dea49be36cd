# Every target sets up what it needs. The machine only has to have Linux, Python 3.11 or later, and make.
PYTHON ?= python3
# More than two cores, as the tests spend much of their time waiting for servers.
WORKERS ?= 3
IMAGE ?= edgeops-maintenance-ee
BUILD := build
VENV := $(CURDIR)/.venv
READY := $(VENV)/.ready

export PATH := $(VENV)/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/tests
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.dev

.PHONY: demo test test-unit test-guest test-boots test-cluster test-faults test-slow test-long test-soak test-stock lint sanity reference bench build execution-environment constraints

demo: $(READY)
	$(VENV)/bin/python -m lab.demo

test: $(READY)
	$(VENV)/bin/python -m lab.programs
	$(VENV)/bin/pytest --numprocesses=$(WORKERS) --dist=loadfile $(ARGS)

test-unit: $(READY)
	$(VENV)/bin/pytest --numprocesses=auto --maxprocesses=2 tests/unit $(ARGS)

test-guest: $(READY)
	$(VENV)/bin/pytest --numprocesses=auto --maxprocesses=2 --dist=loadfile -m 'guest and not long' $(ARGS)

test-boots: $(READY)
	$(VENV)/bin/python -m lab.programs
	$(VENV)/bin/pytest --numprocesses=auto --maxprocesses=2 --dist=worksteal -m boots $(ARGS)

# Needs root. Its tests take turns on one cluster.
test-cluster: $(READY)
	$(VENV)/bin/python -m lab.kubeadm
	$(VENV)/bin/pytest --verbose --durations=0 --durations-min=5 -m cluster tests/cluster $(ARGS)

test-faults: $(READY)
	$(VENV)/bin/python -m lab.programs
	$(VENV)/bin/pytest --numprocesses=4 -m exhaustive $(ARGS)

test-slow: $(READY)
	$(VENV)/bin/python -m lab.programs
	$(VENV)/bin/python -m lab.tools
	$(VENV)/bin/pytest --numprocesses=$(WORKERS) --dist=loadfile -m 'slow and not exhaustive' $(ARGS)

test-long: $(READY)
	$(VENV)/bin/python -m lab.programs
	$(VENV)/bin/python -m lab.tools
	$(VENV)/bin/pytest --numprocesses=$(WORKERS) -m 'long and not guest' $(ARGS)
	$(VENV)/bin/pytest --numprocesses=auto --maxprocesses=2 --dist=loadfile -m 'long and guest' $(ARGS)

test-soak: $(READY)
	$(VENV)/bin/python -m lab.programs
	$(VENV)/bin/python -m soak $(if $(SEEDS),--seeds $(SEEDS)) $(if $(NIGHTS),--nights $(NIGHTS)) $(ARGS)

test-stock: $(READY)
	$(VENV)/bin/python -m lab.programs
	$(VENV)/bin/pytest --numprocesses=$(WORKERS) -m stock tests/integration/stock $(ARGS)

lint: $(READY)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/ansible-lint --offline </dev/null
	$(VENV)/bin/ansible-lint --offline --config-file=/dev/null --profile=production examples </dev/null

# ARGS="--test pylint" runs one test, also one that is otherwise left out.
sanity: $(READY)
	tests/sanity/run $(ARGS)

reference: $(READY)
	$(VENV)/bin/python -m reference

bench: $(READY)
	$(VENV)/bin/python -m benchmarks $(ONLY)

# REPOSITORY=URL goes into the tarball, for Galaxy. It is added to a copy, so that the checkout stays as it is.
build: $(READY)
	rm -rf $(BUILD)/source && mkdir -p $(BUILD)/source
	cp -R .ansible-lint $(filter-out build,$(wildcard *)) $(BUILD)/source
	$(if $(REPOSITORY),echo 'repository: "$(REPOSITORY)"' >> $(BUILD)/source/galaxy.yml)
	$(VENV)/bin/ansible-galaxy collection build --force --output-path $(BUILD) $(BUILD)/source
	rm -rf $(BUILD)/source

# Needs podman or docker.
execution-environment: build
	$(VENV)/bin/ansible-builder build --file awx/execution-environment.yml --context build/context --tag $(IMAGE)

constraints: $(READY)
	$(VENV)/bin/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		requirements-dev.txt --output-file constraints.txt

$(READY): requirements.txt requirements-dev.txt constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	test -x $(VENV)/bin/uv || { $(PYTHON) -m venv $(VENV) && $(VENV)/bin/pip install --quiet uv; }
	$(VENV)/bin/uv pip install --quiet --python $(VENV)/bin/python --compile-bytecode \
		--requirement requirements-dev.txt --constraint constraints.txt
	touch $@
