"""Permissions for single workloads, and budgets that cannot open, judged by the API server's record."""

import re

import pytest

from lab import manifests as m
from lab.databases import TMP, add_database, evicted
from lab.demo_site import bmcs_of
from lab.kubelet import is_true
from lab.processes import until
from support import codes, fail, printed_entries, succeed

IN_PLACE = [{"namespace": "default", "name": "db", "allow": "restart-in-place"}]


def test_case_13_a_single_database_blocks_and_restarts_in_place_by_the_printed_entry(trio, harvester, tasks):
    add_database(trio, "node-a")
    trio.add(m.workload("Deployment", "web"), on="node-a")
    refusal = tasks.refused(allow_pending=True, delete_emptydir_data=True, timeout=5)
    assert codes(refusal["blockers"]) == ["budget"] and "Cluster db has no other pod" in refusal["msg"]
    assert trio.plane.writes() == []
    entries = printed_entries(refusal["msg"])
    assert entries == [IN_PLACE[0] | {"allow": ["restart-in-place"]}]
    assert codes(tasks.refused(workloads=entries, driver="harvester")["blockers"]) == ["harvester_refuses"]

    row = tasks.enter(workloads=entries)["workloads"][0]
    assert (row["name"], row["action"], row["outage"], row["measured"]) == ("db-1", "stay", True, "outage")
    assert not tasks.enter(workloads=entries)["changed"]
    assert evicted(trio) == ["web"]
    with bmcs_of(trio) as bmcs:
        reboot = {"kubeconfig": trio.kubeconfig, "node": "node-a", "bmc": bmcs["node-a"].options, "step": "begin"}
        assert codes(fail("reboot_step", lockdown=False, **reboot)["blockers"]) == ["unclean_stop"]
        ticket = succeed("reboot_step", lockdown=True, **reboot)["ticket"]
        assert ticket["stop_containers"]
        trio.kubelet.start_seconds = 600
        succeed("reboot_step", **reboot | {"step": "finish", "ticket": ticket})
    assert "db" in tasks.refused(state="absent", wait_recovery=True, timeout=2)["msg"]
    trio.kubelet.start_seconds = 0
    tasks.leave(wait_recovery=True)
    assert [is_true(pod) for pod in trio.pods("node-a")] == [True]


def test_a_pod_that_arrives_after_the_drain_cannot_excuse_itself_from_the_last_look(trio, tasks):
    tasks.enter()
    trio.add(m.pod("late", "node-a", {"annotations": {"edgeops.maintenance/allow": "restart-in-place"}}))
    with bmcs_of(trio) as bmcs:
        reboot = {"kubeconfig": trio.kubeconfig, "node": "node-a", "bmc": bmcs["node-a"].options, "step": "begin"}
        assert codes(fail("reboot_step", **reboot)["blockers"]) == ["not_empty"]
        tasks.enter()
        assert succeed("reboot_step", **reboot)["ticket"]["stop_containers"]


def test_case_14_the_cordoned_node_is_the_cause_and_nothing_leaves_before_the_switchover(trio, tasks):
    add_database(trio, "node-a", "node-b")
    trio.add(m.workload("Deployment", "web"), m.vm("guest", "ShutdownAndRestartAfterDisable"), on="node-a")
    allowed = {"workloads": [IN_PLACE[0] | {"allow": "lose-emptydir, wait-for-node"}]}
    trio.api.patch("/api/v1/nodes/node-b", {"spec": {"unschedulable": True}})
    (blocker,) = (row for row in tasks.preview(**allowed)["blockers"] if row["code"] == "budget")
    assert "node-b, which is cordoned" in blocker["message"] and blocker["remedy"].startswith("Uncordon node-b")
    trio.api.patch("/api/v1/nodes/node-b", {"spec": {"unschedulable": None}})

    assert "db-1 to be allowed to leave" in tasks.refused(timeout=2, **allowed)["msg"]
    assert (evicted(trio), trio.host_of("guest")) == ([], "node-a")
    trio.api.patch("/api/v1/namespaces/default/pods/db-1", {"metadata": {"labels": {"role": "replica"}}})
    tasks.enter(**allowed)
    assert (evicted(trio), trio.host_of("guest")) == (["db", "web"], None)


def test_case_16_a_sealed_vault_is_named_by_its_pod(trio, tasks):
    trio.add(m.workload("StatefulSet", "vault", 2), m.budget("vault", maxUnavailable=1), on="node-a")
    trio.kubelet.start_seconds = 600
    sealed = r"Pod default/vault-\d is not Ready"
    assert re.search(sealed, tasks.refused(timeout=4)["msg"])
    assert re.search(sealed, tasks.preview()["cautions"][0]["message"])
    assert re.search(sealed, tasks.refused(state="absent", wait_recovery=True, timeout=2)["msg"])


@pytest.mark.parametrize(
    ("policy", "on"), [("block-if-contains-last-replica", "node-a"), ("allow-if-replica-is-stopped", "node-b")]
)
def test_case_15_a_volume_with_one_replica_is_passed_by_the_printed_entry(trio, longhorn, tasks, policy, on):
    longhorn.set_policy(policy)
    longhorn.add_volume("data", on=["node-a"])
    trio.add(m.workload("StatefulSet", "files", volumes=[TMP, *m.mounting("data")]), on=on)
    until(longhorn.settled, "Longhorn")
    (entry,) = printed_entries(tasks.refused()["msg"])
    rows = {row["name"]: row for row in tasks.enter(workloads=[entry], timeout=10)["workloads"]}
    assert rows["files-0"]["outage"] and bool(rows["files-0"]["loses"]) == (on == "node-b")
    assert evicted(trio) == []
    with bmcs_of(trio) as bmcs:
        reboot = {"kubeconfig": trio.kubeconfig, "node": "node-a", "bmc": bmcs["node-a"].options, "step": "begin"}
        assert succeed("reboot_step", **reboot)["ticket"]["reset"]


def test_no_pod_stays_on_a_node_that_is_removed(trio):
    trio.add_node("worker")
    trio.add(m.workload("Deployment", "db"), on="worker")
    succeed("node_removal", kubeconfig=trio.kubeconfig, name="worker", workloads=IN_PLACE)
    assert evicted(trio) == ["db"]
