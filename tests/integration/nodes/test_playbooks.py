import json

import pytest

from lab import manifests as m
from lab.demo_site import VMS, add_workloads, bmcs_of, inventory_of
from lab.playbooks import Ansible
from lab.processes import free_port
from lab.site import Site

MAINTAIN, PREVIEW, RESTORE = (f"edgeops.maintenance.{name}" for name in ("maintain", "preview", "restore"))
NODES = ["node-a", "node-b", "witness"]


@pytest.fixture
def bmcs(trio):
    with bmcs_of(trio) as bmcs:
        yield bmcs


@pytest.fixture
def ansible(trio, bmcs, tmp_path):
    return Ansible(tmp_path, inventory_of(trio, bmcs))


def report(ansible, change="CHG-1"):
    return json.loads((ansible.folder / "maintenance-reports" / change / "report.json").read_text())


def outcomes(ansible, change="CHG-1"):
    return {host["name"]: host["outcome"] for host in report(ansible, change)["hosts"]}


def task_file(ansible, name, *tasks):
    (ansible.folder / name).write_text(json.dumps(tasks))
    return name


def logs_to(file):
    line = {"path": str(file), "line": "{{ inventory_hostname }} {{ now().timestamp() }}", "create": True}
    return {"ansible.builtin.lineinfile": line, "delegate_to": "localhost"}


def logged(file):
    return [line.split()[0] for line in file.read_text().splitlines()]


def test_a_rolling_reboot_then_a_repeat_and_a_check_that_change_nothing(trio, bmcs, ansible):
    add_workloads(trio)
    reason = "<script>alert(1)</script> | {{ 6 * 7 }}"
    (ansible.folder / "change.yml").write_text(f"maintain_reason: !unsafe '{reason}'")
    change = {"maintain_action": "reboot", "maintain_id": "CHG-1"}
    assert ansible.run(MAINTAIN, "--check", **change).succeeded().changed
    assert trio.plane.writes() == [] and not (ansible.folder / "maintenance-reports").exists()

    output = ansible.run(MAINTAIN, "-e", "@change.yml", **change).succeeded().output
    assert "[node-a] waiting for its turn, after node-b" in output
    assert {name: bmc.resets for name, bmc in bmcs.items()} == {name: ["GracefulRestart"] for name in NODES}
    assert [node for _, node, state in trio.kubelet.history if state == "down"] == ["node-b", "node-a", "witness"]
    assert trio.kubelet.most_down_together() == 1
    assert "killed" not in trio.kubevirt.events()
    assert [trio.host_of(vm) for vm in VMS] == ["node-b", None, "node-b", "node-a"]
    first = report(ansible)
    assert outcomes(ansible) == dict.fromkeys(NODES, "done")
    assert first["actions"][0]["why"] == reason
    for name in ("report.html", "report.md"):
        text = (ansible.folder / "maintenance-reports/CHG-1" / name).read_text()
        assert "<script>" not in text and "&lt;script&gt;" in text and "default/router" in text

    trio.plane.forget_requests()
    assert ansible.run(MAINTAIN, **change).succeeded().changed == 0
    assert trio.plane.writes() == [] and sum(len(bmc.resets) for bmc in bmcs.values()) == 3
    assert report(ansible) | {"written": ""} == first | {"written": ""}


@pytest.mark.slow
def test_a_failed_node_keeps_its_place_and_the_next_run_goes_on_from_there(trio, bmcs, ansible):
    log = ansible.folder / "log"
    change = {
        "maintain_action": "reboot",
        "maintain_id": "CHG-1",
        "maintain_tasks": task_file(ansible, "work.yml", logs_to(log)),
    }
    failing = task_file(
        ansible, "tests.yml", {"ansible.builtin.fail": {"msg": "no link"}, "when": "inventory_hostname == 'node-b'"}
    )
    assert ansible.run(MAINTAIN, maintain_test_tasks=failing, **change).code == 2
    assert outcomes(ansible) == {"node-a": "done", "node-b": "failed", "witness": "not_started"}
    assert report(ansible)["hosts"][2]["message"] == "Its site stopped at node-b."
    assert "A task failed." in trio.node("node-b")["metadata"]["annotations"]["edgeops.maintenance/state"]
    assert "no link" in report(ansible)["hosts"][1]["message"]
    assert trio.node("node-b")["spec"]["unschedulable"] and bmcs["witness"].resets == []

    ansible.run(MAINTAIN, **change).succeeded()
    assert logged(log) == NODES
    assert [len(bmc.resets) for bmc in bmcs.values()] == [1, 1, 1]
    assert outcomes(ansible) == dict.fromkeys(NODES, "done") and report(ansible)["blockers"] == []


def test_restore_undoes_our_own_and_no_more(trio, ansible, tasks):
    trio.add(m.vm("waits", "ShutdownAndRestartAfterDisable"), on="node-a")
    trio.api.patch("/api/v1/nodes/node-b", {"spec": {"unschedulable": True}})
    tasks.enter(id="CHG-1")
    ansible.run(RESTORE, maintain_id="CHG-1").succeeded()
    assert (trio.node("node-a")["spec"], trio.node("node-b")["spec"]) == ({}, {"unschedulable": True})
    assert trio.host_of("waits") == "node-a"
    assert outcomes(ansible) == {"node-a": "restored", "node-b": "skipped", "witness": "skipped"}


def test_one_blocker_refuses_the_site_before_any_write_as_the_preview_said(trio, ansible):
    trio.add(m.pod("bare", "node-b", {"annotations": {"team": "payments"}}))
    preview = ansible.run(PREVIEW, maintain_id="CHG-1", maintain_owner_key="team")
    assert preview.code == 2 and "BLOCKERS" in preview.output and "delete_unmanaged" in preview.output
    assert [row["owner"] for row in report(ansible, "preview-CHG-1")["workloads"]] == ["payments"]
    assert ansible.run(MAINTAIN, maintain_id="CHG-1").code == 2
    assert outcomes(ansible) == dict.fromkeys(NODES, "refused")
    assert report(ansible)["blockers"][0]["code"] == "unmanaged_pod"
    assert trio.plane.writes() == []


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"maintain_tasks": "absent.yml"}, "maintain_tasks names no file"),
        ({"maintain_node": "nod-a"}, "nearest names are: node-a"),
    ],
)
def test_bad_variables_get_a_message_and_change_nothing(trio, ansible, variables, words):
    outcome = ansible.run(MAINTAIN, **variables)
    assert outcome.code == 2 and words in outcome.output and "Traceback" not in outcome.output
    assert trio.plane.writes() == []


def test_the_preview_checks_bmcs_and_task_files_where_asked(trio, bmcs, tmp_path):
    hosts = inventory_of(trio, bmcs)
    hosts["node-a"]["maintain_bmc"] = bmcs["node-a"].options | {"password": "stale-secret"}
    hosts["node-b"]["maintain_tasks"] = "absent.yml"
    ansible = Ansible(tmp_path, hosts)
    change = {"maintain_action": "reboot", "maintain_id": "CHG-1"}
    ansible.run(PREVIEW, **change).succeeded()
    assert not any(bmc.requests for bmc in bmcs.values())

    outcome = ansible.run(PREVIEW, preview_check_hosts="yes", **change)
    assert outcome.code == 2 and "stale-secret" not in outcome.output
    said = {host["name"]: (host["outcome"], host["message"]) for host in report(ansible, "preview-CHG-1")["hosts"]}
    assert said["node-a"][0] == "failed" and "answered 401" in said["node-a"][1]
    assert said["node-b"][0] == "failed" and "maintain_tasks names no file" in said["node-b"][1]
    assert said["witness"] == ("safe", "") and bmcs["witness"].requests
    assert trio.plane.writes() == [] and not any(bmc.resets for bmc in bmcs.values())


def test_the_preview_refuses_an_action_that_maintain_would(trio, ansible):
    outcome = ansible.run(PREVIEW, maintain_action="Reboot")
    assert outcome.code and "maintain_action is 'Reboot'. It must be one of" in outcome.output


def test_a_node_that_gets_a_pod_after_its_drain_is_not_reset(trio, bmcs, ansible):
    pod = {"url": trio.plane.url + "/api/v1/namespaces/default/pods", "ca_path": str(trio.plane.authority.cert)}
    pod |= {"method": "POST", "body": m.pod("late", "node-a"), "body_format": "json", "status_code": 201}
    pod["headers"] = {"Authorization": f"Bearer {trio.plane.tokens['admin']}"}
    work = task_file(ansible, "work.yml", {"ansible.builtin.uri": pod, "delegate_to": "localhost"})
    outcome = ansible.run(MAINTAIN, maintain_hosts="node-a", maintain_action="reboot", maintain_tasks=work)
    assert "Pod default/late: It is on node node-a" in outcome.output
    assert outcome.code == 2 and bmcs["node-a"].resets == []


def test_a_host_that_cannot_be_reached_halts_its_site(trio, ansible):
    work = task_file(ansible, "work.yml", {"ansible.builtin.ping": {}})
    nowhere = {"ansible_host": "127.0.0.1", "ansible_port": free_port()}
    assert ansible.run(MAINTAIN, maintain_hosts="node-*", maintain_id="CHG-1", maintain_tasks=work, **nowhere).code
    assert outcomes(ansible) == {"node-a": "unfinished", "node-b": "not_started"}
    assert trio.node("node-b")["spec"] == {}


def test_a_one_node_cluster_reboots_with_its_vms_stopped(site, tmp_path):
    site.add_node("solo", "management")
    site.add(m.vm("guest"), m.workload("Deployment", "web"), m.budget("web", minAvailable=1))
    with bmcs_of(site) as bmcs:
        Ansible(tmp_path, inventory_of(site, bmcs)).run(MAINTAIN, maintain_action="reboot").succeeded()
    assert bmcs["solo"].resets == ["GracefulRestart"]
    assert site.kubevirt.events() == ["started", "stopped", "started"]


@pytest.mark.slow
def test_workers_go_in_waves_up_to_max_unavailable(site, tmp_path):
    for name in "abcd":
        site.add_node(name)
    site.kubelet.boot_seconds = 3
    with bmcs_of(site) as bmcs:
        play = [{"hosts": "all", "gather_facts": False, "roles": ["edgeops.maintenance.maintain"]}]
        Ansible(tmp_path, inventory_of(site, bmcs)).run(
            play, maintain_action="reboot", maintain_max_unavailable="2"
        ).succeeded()
    downs = [node for _, node, state in site.kubelet.history if state == "down"]
    assert (sorted(downs[:2]), sorted(downs[2:])) == (["a", "b"], ["c", "d"])
    assert site.kubelet.most_down_together() == 2


def test_hosts_without_a_cluster_take_turns_halt_on_a_failure_and_resume(tmp_path):
    ansible, log = Ansible(tmp_path, {name: {"ansible_connection": "local"} for name in "abc"}), tmp_path / "log"
    failing = {"ansible.builtin.fail": {}, "when": "inventory_hostname == broken"}
    change = {"maintain_id": "CHG-1", "maintain_tasks": task_file(ansible, "work.yml", failing, logs_to(log))}
    assert ansible.run(MAINTAIN, broken="b", **change).code == 2
    assert logged(log) == ["a"]
    ansible.run(MAINTAIN, broken="", **change).succeeded()
    assert logged(log) == ["a", "b", "c"]
    assert report(ansible)["cautions"] == []


@pytest.mark.long
def test_three_sites_finish_with_two_forks(trio, bmcs, tmp_path):
    with Site(tmp_path / "2") as second, Site(tmp_path / "3") as third:
        second.two_and_a_witness()
        third.two_and_a_witness()
        with bmcs_of(second) as second_bmcs, bmcs_of(third) as third_bmcs:
            fleet = {"1-": (trio, bmcs), "2-": (second, second_bmcs), "3-": (third, third_bmcs)}
            hosts = {name: host for prefix, pair in fleet.items() for name, host in inventory_of(*pair, prefix).items()}
            Ansible(tmp_path, hosts).run(MAINTAIN, "--forks=2", maintain_action="reboot").succeeded()
        for site, its_bmcs in fleet.values():
            assert [bmc.resets for bmc in its_bmcs.values()] == [["GracefulRestart"]] * 3
            assert site.kubelet.most_down_together() == 1
