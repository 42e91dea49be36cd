"""The collection as users get it: built, installed outside the checkout, and judged by the ecosystem's own tools."""

import contextlib
import json
import re
import shutil
import subprocess
import tarfile

import pytest
import yaml

from lab import manifests, tools
from lab.demo_site import bmcs_of, inventory_of
from lab.example import Example
from lab.playbooks import BIN, Ansible
from lab.programs import CHECKOUT
from support import debian_program

SHIPPED = {"docs", "examples", "meta", "playbooks", "plugins", "rbac", "roles", "requirements.txt", "LICENSE"}
SHIPPED |= {"README.md", "CHANGELOG.md", "CONTRIBUTING.md", "FILES.json", "MANIFEST.json", ".ansible-lint"}
REPOSITORY = "https://git.example.org/maintenance"
CORES = [tool for tool in tools.TOOLS if tool.startswith("ansible-core")]


class User(Ansible):
    """Someone whose only collections are those installed in their home."""

    def __init__(self, folder, hosts=None, programs=BIN):
        super().__init__(folder, hosts)
        self.programs = programs
        self.collection = folder / ".ansible/collections/ansible_collections/edgeops/maintenance"
        self.env["PATH"] = self.env["PATH"].replace(str(BIN), str(programs))
        for name in ("ANSIBLE_COLLECTIONS_PATH", "PYTHONPATH"):
            self.env.pop(name, None)

    def call(self, *command):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=self.folder, env=self.env, text=True, timeout=900, **streams)
        assert done.returncode == 0, done.stdout[-6000:]
        return done.stdout

    def install(self, source):
        self.call("ansible-galaxy", "collection", "install", "--offline", source)


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    """From the checkout as it is, with its environment and caches."""
    user = User(tmp_path_factory.mktemp("build"))
    user.call("ansible-galaxy", "collection", "build", CHECKOUT)
    return next(user.folder.glob("*.tar.gz"))


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """As it is built for Galaxy, in the environment that runs the tests."""
    user = User(tmp_path_factory.mktemp("published"))
    settings = ("READY=", f"VENV={BIN.parent}", f"BUILD={user.folder}", f"REPOSITORY={REPOSITORY}")
    user.call(debian_program("make", "make"), "-C", CHECKOUT, "build", *settings)
    return next(user.folder.glob("*.tar.gz"))


@pytest.fixture
def git_url(tmp_path):
    user, git = User(tmp_path / "repository"), debian_program("git", "git")
    user.call(git, "init", "--quiet")
    user.call(git, f"--work-tree={CHECKOUT}", "add", "--all")
    user.call(git, "-c", "user.name=lab", "-c", "user.email=lab@lab.invalid", "commit", "--message=Everything")
    return f"git+file://{user.folder}"


def test_the_tarball_holds_the_product_and_no_junk(tarball):
    with tarfile.open(tarball) as archive:
        names = archive.getnames()
    assert {name.partition("/")[0] for name in names} <= SHIPPED
    assert [name for name in names if re.search(r"(^|/)\.|__pycache__", name)] == [".ansible-lint"]


@pytest.mark.parametrize("source", ["tarball", pytest.param("git_url", marks=pytest.mark.slow)])
def test_the_installed_collection_runs_its_example(site, tmp_path, request, source):
    collections = tmp_path / "collections"
    installed = collections / "ansible_collections/edgeops/maintenance"
    install = ("collection", "install", "--offline", "-p", collections, request.getfixturevalue(source))
    User(tmp_path / "user").call("ansible-galaxy", *install)
    assert {file.name for file in installed.iterdir()} <= SHIPPED
    site.two_and_a_witness()
    with contextlib.ExitStack() as running:
        example = Example(installed / "examples", "rolling-reboot", tmp_path / "user", running)
        example.env |= {"ANSIBLE_COLLECTIONS_PATH": str(collections), "PYTHONPATH": ""}
        bmcs = example.aim_at(site)
        example.play()
    assert [len(bmc.resets) for bmc in bmcs.values()] == [1, 1, 1]


@pytest.mark.slow
def test_the_repository_is_the_one_that_the_publisher_names(tarball, published):
    def read(file):
        with tarfile.open(file) as archive:
            return json.load(archive.extractfile("MANIFEST.json"))["collection_info"]["repository"], archive.getnames()

    (ours, files), (theirs, published_files) = read(tarball), read(published)
    assert (ours, theirs, sorted(published_files)) == (None, REPOSITORY, sorted(files))


def test_the_cores_that_are_claimed_are_those_tested():
    claim = yaml.safe_load((CHECKOUT / "meta/runtime.yml").read_text())["requires_ansible"]
    oldest, newest = (core.rpartition("-")[2] for core in (CORES[0], CORES[-1]))
    assert claim == f">={oldest}.0,<2.{int(newest.partition('.')[2]) + 1}"


@pytest.mark.slow
@pytest.mark.parametrize("core", CORES)
def test_a_site_is_rebooted_under_the_oldest_and_the_newest_core(site, tarball, tmp_path, core):
    site.two_and_a_witness()
    site.add(manifests.vm("router", "Migrate"), on="node-a")
    variables = {"maintain_id": "CHG-1", "maintain_action": "reboot", "maintain_force": "no", "maintain_reason": ""}
    with bmcs_of(site) as bmcs:
        user = User(tmp_path, inventory_of(site, bmcs), tools.environment(core))
        user.install(tarball)
        output = user.run("edgeops.maintenance.maintain", "-vvvv", **variables).succeeded().output
        assert user.run("edgeops.maintenance.maintain", **variables).succeeded().changed == 0
    assert f"[core {core.rpartition('-')[2]}." in output
    assert [bmc.resets for bmc in bmcs.values()] == [["GracefulRestart"]] * 3
    assert site.kubelet.most_down_together() == 1 and site.host_of("router")
    assert not re.findall(rf".*(?:WARNING\]|{bmcs['node-a'].options['password']}).*", output)


@pytest.mark.slow
@pytest.mark.parametrize("core", CORES)
def test_the_inventory_and_real_modules_work_under_the_oldest_and_the_newest_core(site, tarball, tmp_path, core):
    site.two_and_a_witness()
    user = User(tmp_path, programs=tools.environment(core))
    user.install(tarball)
    options = {
        "name": "node-a",
        "reason": "{{ '{{ 6 * 7 }}' }}",
        "kubeconfig": "{{ lookup('file', path) | from_yaml }}",
    }
    task = {"edgeops.maintenance.node_maintenance": options, "vars": {"path": site.kubeconfig}}
    real = user.run([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}], "-vvvv", edgeops_in_process=False)
    assert "AnsiballZ_node_maintenance" in real.succeeded().output
    assert site.plane.tokens["operator"] not in real.output
    (tmp_path / "nodes.yml").write_text(f"plugin: edgeops.maintenance.nodes\nkubeconfig: {site.kubeconfig}\n")
    shown = user.call("ansible", "-i", "nodes.yml", "maintenance_drained", "-m", "debug", "-a", "var=edgeops_node")
    assert '"reason": "{{ 6 * 7 }}"' in shown
    # As AWX imports an inventory, and hands it to a job.
    user.call("ansible-inventory", "-i", "nodes.yml", "--list", "--export", "--output", "exported.json")
    (tmp_path / "hosts").write_text("#!/bin/sh\nexec cat exported.json\n")
    (tmp_path / "hosts").chmod(0o700)
    shown = user.call("ansible", "-i", "hosts", "maintenance_drained", "-m", "debug", "-a", "var=edgeops_node")
    assert '"reason": "{{ 6 * 7 }}"' in shown


@pytest.mark.slow
@pytest.mark.parametrize("core", CORES)
def test_every_playbook_heeds_its_host_pattern_under_the_oldest_and_the_newest_core(tarball, tmp_path, core):
    user = User(tmp_path, {"node-a": {}, "node-b": {}}, tools.environment(core))
    user.install(tarball)
    for file in sorted(CHECKOUT.glob("playbooks/*.yml")):
        outcome = user.run(f"edgeops.maintenance.{file.stem}", maintain_hosts="nodea", witness_hosts="nodea")
        assert outcome.code != 0 and "(nodea) matches no host" in " ".join(outcome.output.split()), outcome.output
    user.run("edgeops.maintenance.restore", maintain_hosts=["node-a"], maintain_id="first").succeeded()
    merge = {"maintain_hosts": ["node-a"], "merge_reports_files": "maintenance-reports/first"}
    assert "Hosts: 1 skipped" in user.run("edgeops.maintenance.merge_reports", **merge).succeeded().output


@pytest.mark.slow
def test_antsibull_finds_no_fault_in_the_docs(tarball, tmp_path):
    user = User(tmp_path, programs=tools.environment("antsibull-docs"))
    user.install(tarball)
    assert user.call("antsibull-docs", "lint-collection-docs", "--plugin-docs", user.collection) == ""


@pytest.mark.long
def test_galaxy_takes_the_tarball_without_a_warning(published, tmp_path):
    user = User(tmp_path, programs=tools.environment("galaxy-importer"))
    output = user.call("python", "-m", "galaxy_importer.main", published)
    assert "Importer processing completed successfully" in output
    assert not re.search(r"(?m)^(WARNING|ERROR)", output), output


def test_ansible_builder_takes_the_definition_and_finds_the_libraries(tarball, tmp_path):
    user = User(tmp_path)
    shutil.copytree(CHECKOUT / "awx", tmp_path / "awx")
    (tmp_path / "build").mkdir()
    shutil.copy(tarball, tmp_path / "build")
    user.call("ansible-builder", "create", "--file=awx/execution-environment.yml", "--output-filename=Containerfile")
    # As the Containerfile does it.
    user.folder = tmp_path / "context/_build"
    user.call("ansible-galaxy", "collection", "install", "--offline", "--requirements-file=requirements.yml")
    user.call("ansible-builder", "introspect", tmp_path / ".ansible/collections", "--write-pip=found.txt")
    found = {line.partition("#")[0].strip() for line in (user.folder / "found.txt").read_text().splitlines()}
    # It leaves out what ansible-core brings.
    assert found - {""} == set((CHECKOUT / "requirements.txt").read_text().split()) - {"PyYAML"}
