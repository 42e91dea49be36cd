"""Each step is an Event on the Node."""

import contextlib
import re
import subprocess
import threading

import pytest

from engine import run_engine
from lab import manifests as m
from lab.demo_site import bmcs_of, inventory_of
from lab.faults.cutter import EVENT
from lab.faults.proxy import Answer, Proxy
from lab.processes import until
from lab.programs import program
from support import codes, succeed


def story(site):
    """The type, reason and message of each Event, as kubectl shows them."""
    command = [program("kubectl"), "--kubeconfig", site.plane.kubeconfig_for("admin"), "describe", "node", "node-a"]
    described = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.findall(r"^  (\w+) +Maintenance(\w+) +\S+ +edgeops\.maintenance +(.*)$", described, re.MULTILINE)


@contextlib.contextmanager
def events_meet(site, fate):
    def meddle(call, forward):
        return fate(call, forward) if call.label == EVENT else forward(call)

    proxy = Proxy("cluster", site.plane.url, meddle, site.plane.authority)
    try:
        yield site.plane.kubeconfig_for("operator", proxy.url)
    finally:
        proxy.stop()


def test_kubectl_tells_the_story_of_a_reboot(trio):
    trio.add(m.vm("router"), m.workload("Deployment", "shop", 8), on="node-a")
    with bmcs_of(trio) as bmcs:
        host = inventory_of(trio, bmcs)["node-a"] | {"maintain_action": "reboot", "maintain_id": "CHG-1"}
        assert run_engine("maintain", {"node-a": host}) == {}
    told = story(trio)
    print(*told, sep="\n")
    steps = [
        *("Drain Entered maintenance and was cordoned: change CHG-1", "router: migrated to node-b", "Reboot Record"),
        *("send GracefulRestart", "went from", "Step Finished the step 'action'", "Return Was uncordoned", "Left"),
    ]
    assert re.search(".*".join(steps), " ".join(f"{reason} {message}" for _, reason, message in told))
    assert {kind for kind, _, _ in told} == {"Normal"} and len(told) <= 12
    assert host["maintain_bmc"]["password"] not in str(told)


def test_a_failure_is_a_warning_and_what_changes_nothing_is_no_event(trio, tasks):
    trio.add(m.vm("stuck", metadata={"annotations": {"lab/migration": "fails"}}), on="node-a")
    tasks.leave()
    tasks.enter(check_mode=True)
    assert story(trio) == []
    tasks.refused()
    token = trio.plane.tokens["operator"]
    succeed("node_progress", kubeconfig=trio.kubeconfig, name="node-a", failure=f"the login {token} was refused")
    until(lambda: len(story(trio)) == 3, "the Events")
    _, drain, step = story(trio)
    assert drain[:2] == step[:2] == ("Warning", "Failed") and "failed to migrate 3 times" in drain[2]
    assert step[2] == "Marked as failed: the login ******** was refused."


def test_forbidden_events_are_one_request_and_a_caution(trio, tasks):
    asked = []
    with events_meet(trio, lambda call, forward: asked.append(call) or Answer(403, b"forbidden")) as kubeconfig:
        result = tasks.enter(kubeconfig=kubeconfig)
    assert (result["status"], codes(result["cautions"]), len(asked)) == ("drained", ["no_events"], 1)


@pytest.mark.parametrize("fate", ["unanswered", "dropped", "failed"])
def test_the_work_does_not_depend_on_its_events(trio, tasks, fate):
    over, met = threading.Event(), []

    def meet(call, forward):
        met.append(call)
        over.wait(300 * (fate == "unanswered"))
        return Answer(503) if fate == "failed" else None

    with events_meet(trio, meet) as kubeconfig, contextlib.ExitStack() as stack:
        stack.callback(over.set)
        assert [tasks.enter(kubeconfig=kubeconfig)["status"], tasks.leave(kubeconfig=kubeconfig)["status"]] == [
            "drained",
            "left",
        ]
    assert met and story(trio) == []


def test_an_event_whose_reply_was_lost_is_told_once_while_the_drain_goes_on(trio, tasks):
    trio.add(m.vm("busy"), on="node-a")
    trio.kubevirt.migration_seconds, answers = 3600, []

    def lose_the_first(call, forward):
        answers.append(forward(call))
        if len(answers) == 2:
            trio.kubevirt.migration_seconds = 0
            trio.kubevirt.wake()
        return answers[-1] if len(answers) > 1 else None

    with events_meet(trio, lose_the_first) as kubeconfig:
        tasks.enter(kubeconfig=kubeconfig)
    assert [answer.status for answer in answers[:2]] == [201, 409]
    assert sum(message.startswith("Entered") for _, _, message in story(trio)) == 1
