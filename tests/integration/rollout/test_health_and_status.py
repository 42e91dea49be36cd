"""Health checks around a real roll, and what an operator sees and hears of it."""

import os
import re
import signal
import threading

import pytest

from engine import run_engine
from lab.playbooks import Ansible
from lab.processes import free_port, until
from lab.web import Reply
from support import succeed

REBOOT = {"maintain_action": "reboot", "maintain_id": "CHG-1"}
STATE = "edgeops.maintenance/state"


def maintain(hosts, **variables):
    return run_engine("maintain", {host: variables | own for host, own in hosts.items()})


def held(roll):
    return [node for node in roll.nodes if STATE in roll.site.node(node)["metadata"].get("annotations", {})]


def test_a_sick_site_is_refused_before_any_write(roll, serve):
    web = {"api_version": "apps/v1", "kind": "Deployment", "name": "web", "condition": "Available"}
    checks = [web, {"url": serve(lambda request: Reply(503))}]
    roll.site.plane.forget_requests()
    said = " ".join(maintain(roll.hosts, **REBOOT, maintain_health=checks, maintain_health_timeout=1).values())
    assert ("Deployment default/web: It does not exist." in said, "It answers 503." in said) == (True, True), said
    assert (roll.site.plane.writes(), roll.resets()) == ([], [0, 0, 0])


@pytest.mark.slow
@pytest.mark.parametrize(("good_answers", "why"), [(0, "not healthy after 2 s"), (1, "stayed healthy for only")])
def test_a_node_that_comes_back_sick_halts_its_site_and_counts_against_the_budget(roll, serve, good_answers, why):
    after_the_reboot, repaired = iter([Reply(200)] * good_answers), threading.Event()
    url = serve(
        lambda _: Reply(200) if repaired.is_set() or not any(roll.resets()) else next(after_the_reboot, Reply(500))
    )
    hosts = {host: own | REBOOT | {"maintain_health": {"url": url}} for host, own in roll.hosts.items()}
    hosts["next-site"] = {"maintain_cluster": False}
    fleet = {"maintain_canaries": 0, "maintain_batches": [1], "maintain_max_failures": 0}

    failures = maintain(hosts, **fleet, maintain_health_timeout=60 if good_answers else 2, maintain_soak=600)
    assert (why in failures["node-a"], "It answers 500." in failures["node-a"]) == (True, True), failures
    assert "with 1 failed and 0 allowed" in failures["next-site"]
    assert (roll.resets(), held(roll)) == ([1, 0, 0], ["node-a"])

    repaired.set()
    assert maintain(hosts, **fleet, maintain_soak=1) == {}
    assert (roll.resets(), held(roll)) == ([1, 1, 1], [])


@pytest.mark.slow
def test_failing_verify_tasks_halt_the_site_and_receivers_hear_of_it(roll, serve):
    heard, asked_in_vain, over = [], [], threading.Event()
    live = serve(lambda request: heard.append(request.json()) or Reply(200))
    hanging = serve(lambda request: asked_in_vain.append(request) or (over.wait() and None))
    receivers = [url.replace("http", "json") + "/path-secret" for url in (hanging, live)]
    sick = {"ansible.builtin.fail": {"msg": "The till is down @channel"}, "when": "not repaired"}
    job = REBOOT | {"maintain_verify_tasks": roll.tasks("verify.yml", roll.logging("verified"), sick)}
    hosts = {host: own | {"maintain_notify": receivers} for host, own in roll.hosts.items()}
    ansible = Ansible(roll.folder / "first", hosts, {"ANSIBLE_LOG_PATH": str(roll.folder / "first/ansible.log")})

    first = ansible.run("edgeops.maintenance.maintain", "-vvv", **job, repaired=False)
    over.set()
    assert (first.code != 0, roll.outcomes()) == (True, ["failed", "not_started", "not_started"]), first.output[-4000:]
    assert (roll.resets(), held(roll)) == ([1, 0, 0], ["node-a"])
    assert not roll.site.node("node-a")["spec"].get("unschedulable")
    print(*(f"{message['title']}\n{message['message']}\n" for message in heard), sep="\n")
    assert [message["type"] for message in heard] == ["info", "failure", "failure"]
    assert all("CHG-1" in message["title"] for message in heard)
    assert re.search(r"The till is down @\u200bchannel.*again", heard[1]["message"], re.DOTALL)
    assert (len(asked_in_vain), "URL 1 of maintain_notify" in first.output) == (2, True)
    kept = [ansible.folder / "ansible.log", *ansible.folder.glob("maintenance-reports/*/report.*")]
    assert not [text for text in (first.output, *(file.read_text() for file in kept)) if "path-secret" in text]

    roll.run(**job, repaired=True, maintain_notify=receivers[1]).succeeded()
    assert roll.log() == [f"{node} verified" for node in ("node-a", *roll.nodes)]
    assert (roll.resets(), held(roll), [message["type"] for message in heard[3:]]) == ([1] * 3, [], ["info", "success"])


@pytest.mark.long
def test_the_status_beside_a_live_and_then_a_dead_run(roll):
    def row_of_the_node():
        outcome = watcher.run("edgeops.maintenance.status")
        print(output := outcome.output)
        assert outcome.code == 2
        assert re.search(r"^gone .* no answer ", output, re.MULTILINE), output
        assert "2 sites: 1 not answering. 3 nodes: 1 out of service" in output
        return re.search(r"node-a +(CHG-1) +(\w+) +[\w ]+? (alive|dead|none) ", output).groups()

    viewer = {"maintain_kubeconfig": roll.site.plane.kubeconfig_for("viewer")}
    gone = {"maintain_kubeconfig": roll.site.plane.kubeconfig_for("viewer", f"https://127.0.0.1:{free_port()}")}
    watcher = Ansible(roll.folder / "watcher", {**dict.fromkeys(roll.nodes, viewer), "gone": gone})
    with roll.start("first", **REBOOT, maintain_tasks=roll.tasks("work.yml", roll.pausing())) as run:
        try:
            until(roll.is_paused, "the run's tasks", 300)
            assert row_of_the_node() == ("CHG-1", "working", "alive")
        finally:
            os.killpg(run.pid, signal.SIGKILL)
    roll.go()
    asked = {"kubeconfig": viewer["maintain_kubeconfig"], "timeout": 60}
    until(
        lambda: succeed("status_info", **asked)["status"]["out"][0]["run"] == "dead", "the hold to lapse", 120, pause=2
    )
    roll.site.plane.forget_requests()
    assert (row_of_the_node(), roll.site.plane.writes()) == (("CHG-1", "working", "dead"), [])
