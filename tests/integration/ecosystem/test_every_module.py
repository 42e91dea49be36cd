"""Every module in process, as a real module on a bastion, and under async. The tasks are in lab/module_table.py."""

import json
import re
import subprocess
import sys

import pytest

from lab.awx import Job
from lab.module_table import CARRIED, ON_THE_CONTROLLER, World
from lab.processes import free_port
from lab.programs import CHECKOUT
from lab.single_node import SingleNode

MODULES = {file.stem for file in CHECKOUT.glob("plugins/modules/*.py")} - {"operation"}
IN_PROCESS = {"delegate_to": "localhost"}
BASTION = {"delegate_to": "bastion"}
ASYNC = {"delegate_to": "bastion", "async": 600, "poll": 1}
ANSIBLES_OWN = re.compile(r"_?ansible_.*|results_file|started|finished|std(out|err)(_lines)?|exception")
# Times, ports, and the names and ids that servers make up.
VARYING = re.compile(
    r"\d{4}-?\d\d-?\d\d[T ][\d:.]+Z?|(?<=127.0.0.1:)\d+|\b[0-9a-f]{8}[0-9a-f-]{4,}|[\d.]+ s\b|ntp-\w{5}"
)


@pytest.fixture(scope="module")
def sno(tmp_path_factory):
    with SingleNode(tmp_path_factory.mktemp("sno"), real_pivot=False) as node:
        yield node


@pytest.fixture
def world(site, sno, tmp_path):
    return World(site, sno, tmp_path / "world")


def task_of(step, number):
    arguments = {key: f"{{{{ steps[{number}].{key} }}}}" for key in step.arguments}
    if step.module in CARRIED:
        return {"edgeops.maintenance.operation": {"name": step.module, "options": arguments}}
    return {f"edgeops.maintenance.{step.module}": arguments}


def play(world, steps, way, bastion, folder):
    """The results that runner's events carry, at -vvvv and in diff mode."""
    tasks = [task_of(step, number) | way for number, step in enumerate(steps)]
    plays = [{"hosts": "node", "gather_facts": False, "diff": True, "ignore_errors": True, "tasks": tasks}]
    # Ansible polls a delegated async task with the Python of the inventory host.
    node = {"steps": [step.arguments for step in steps], "ansible_python_interpreter": sys.executable}
    hosts = {"node": node, "bastion": bastion.variables}
    sessions = bastion.sessions()

    job = Job(folder, plays, hosts, {}).run(verbosity=4)

    events = json.dumps(job.events)
    assert [secret for secret in world.secrets() if secret in events] == []
    ends = [event for event in job.events if event["event"] in ("runner_on_ok", "runner_on_failed")]
    results = [event["event_data"]["res"] | {"failed": event["event"] == "runner_on_failed"} for event in ends]
    assert len(results) == len(steps), job.output[-4000:]
    surprises = [
        (step.module, result.get("msg"), result["changed"])
        for step, result in zip(steps, results, strict=True)
        if (result["changed"], result["failed"], "diff" in result) != (step.changes, step.fails, step.changes)
    ]
    assert not surprises, json.dumps(surprises, indent=1)
    assert not re.findall(r"Traceback|WARNING\].*", job.output)
    # The last task is refused before it leaves the controller.
    assert (bastion.sessions() - sessions >= len(steps) - 1) == (way["delegate_to"] == "bastion")
    return [comparable(step, result) for step, result in zip(steps, results, strict=True)]


def comparable(step, result):
    ours = {key: value for key, value in result.items() if not ANSIBLES_OWN.fullmatch(key)}
    # Ansible adds this to a real module's result, and under async no action plugin can drop it. It must stay empty.
    assert ours.pop("invocation", {}) == {}
    return step.module, steadied(ours)


def steadied(value):
    """Only texts vary. A long number would pass for an id."""
    if isinstance(value, dict):
        return {steadied(key): steadied(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(steadied, value))
    return VARYING.sub("~", value) if isinstance(value, str) else value


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_table_misses_no_module(world):
    with world.afresh() as steps:
        assert {step.module for step in steps if not step.fails} == MODULES - ON_THE_CONTROLLER | CARRIED
    assert ON_THE_CONTROLLER <= MODULES


@pytest.mark.long
def test_check_mode_gives_the_same_plan_on_a_bastion_and_writes_nothing(world, bastion, tmp_path):
    with world.afresh() as steps:
        given = files_in(world.folder)
        here = play(world, steps, IN_PROCESS | {"check_mode": True}, bastion, tmp_path / "here")
        there = play(world, steps, BASTION | {"check_mode": True}, bastion, tmp_path / "there")
        assert world.writes() == []
        assert files_in(world.folder) == given
    for ours, theirs in zip(here, there, strict=True):
        assert ours == theirs


@pytest.mark.long
def test_acting_gives_the_same_result_on_a_bastion_and_under_async(world, bastion, tmp_path):
    results = []
    for name, way in {"here": IN_PROCESS, "there": BASTION, "async": ASYNC}.items():
        with world.afresh() as steps:
            results.append(play(world, steps, way, bastion, tmp_path / name))
            assert (world.bmc.resets, world.site.host_of("router")) == (["ForceRestart"], "node-b")
    here, there, in_background = results
    assert here == there
    assert here == in_background


WITHOUT_LIBRARIES = """
import importlib, json, sys
for name in sys.argv[1].split():
    sys.modules[name] = None
import conftest, support
for module in sys.argv[2].split():
    importlib.import_module(f"{support.PLUGINS}.action.{module}")
importlib.import_module(f"{support.PLUGINS}.inventory.nodes")
tasks = json.load(sys.stdin)
print(json.dumps([support.attempt(module, check_mode=True, say=len, **given) for module, given in tasks]))
"""
LIBRARIES = {
    "kubernetes": "kubernetes",
    "urllib3": "urllib3",
    "sushy": "sushy",
    "pyghmi": "pyghmi",
    "networkx": "networkx",
    "dateutil": "python-dateutil",
    "grpc": "grpcio",
}
# The kubernetes library itself needs the other two.
ALONE = ["kubernetes", "sushy", "pyghmi", "networkx", "grpc"]


@pytest.mark.parametrize(
    "absent", [" ".join(LIBRARIES), *(pytest.param(name, marks=pytest.mark.slow) for name in ALONE)]
)
def test_a_missing_library_gives_the_one_clear_message(world, absent):
    with world.afresh() as steps:
        tasks = [(step.module, step.arguments) for step in steps if not step.fails]
        # With its library missing, neither of these sends anything.
        extra = {
            "pyghmi": ("bmc_info", world.bmc.options | {"address": f"ipmi://127.0.0.1:{free_port()}"}),
            "grpc": (
                "quorum_info",
                {"kubeconfig": world.site.kubeconfig, "etcd_endpoints": world.site.plane.etcd_urls},
            ),
        }
        tasks += [task for library, task in extra.items() if library in absent.split()]
        command = [sys.executable, "-c", WITHOUT_LIBRARIES, absent, " ".join(MODULES)]
        done = subprocess.run(command, input=json.dumps(tasks), cwd=CHECKOUT / "tests", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    messages = {result["msg"] for result in json.loads(done.stdout) if result.get("failed")}
    # A task asks for these two only once it has reached its server.
    named = set(absent.split()) - ({"networkx", "grpc"} if "urllib3" in absent else set())
    assert messages == {missing(LIBRARIES[name]) for name in named}


def test_a_bastion_without_pyyaml_gives_the_one_clear_message(world, bastion, tmp_path):
    """Ansible itself needs it, so only a real module can find it missing."""
    (tmp_path / "yaml.py").write_text("raise ImportError")
    with world.afresh() as steps:
        given = {step.module: step.arguments for step in steps}
        tasks = [{f"edgeops.maintenance.{module}": given[module]} for module in ("witness_join_config", "ibu")]
        keywords = {"gather_facts": False, "ignore_errors": True, "environment": {"PYTHONPATH": str(tmp_path)}}
        plays = [{"hosts": "bastion", "tasks": tasks, **keywords}]
        job = Job(tmp_path / "job", plays, {"bastion": bastion.variables}, {}).run()
    join, upgrade = (event["event_data"]["res"]["msg"] for event in job.events if event["event"] == "runner_on_failed")
    assert join == missing("PyYAML")
    # Installing either brings it.
    assert upgrade in (missing("PyYAML"), missing("kubernetes"))


def missing(package):
    return (
        f"The Python library '{package}' is missing where this task runs. "
        f"Install it with: {sys.executable} -m pip install {package}"
    )
