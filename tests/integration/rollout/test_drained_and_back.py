"""A node is reset only when it is really empty, and is opened and done only when it is really back."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from lab import manifests as m
from lab.api import path_to
from lab.kubelet import is_true
from lab.processes import until

STATE = "edgeops.maintenance/state"
REBOOT = {"maintain_hosts": "node-a", "maintain_action": "reboot"}
AFTER = "ShutdownAndRestartAfterDisable"


def cordoned(site):
    return bool(site.node("node-a")["spec"].get("unschedulable"))


def uncordons(site):
    specs = ((write.get("requestObject") or {}).get("spec", {}) for write in site.plane.writes())
    return sum(spec.get("unschedulable", True) is None for spec in specs)


def test_the_reset_waits_for_volumes_and_the_uncordon_for_agents_and_a_second_night_does_nothing(roll):
    site, at_reset = roll.site, []
    here = {m.HOSTNAME: "node-a"}
    database = m.workload("StatefulSet", "db", volumes=m.mounting("data"))
    agent = m.workload("DaemonSet", "cni", volumes=m.mounting("logs"), nodeSelector=here)
    site.add(*m.attaching_claim("data", 4), *m.attaching_claim("logs", 4), database, agent, on="node-a")
    until(lambda: len(site.node("node-a")["status"].get("volumesInUse", ())) == 2, "the volumes")
    (cni,) = site.api.list("/api/v1/pods?labelSelector=app%3Dcni")
    site.api.patch(path_to(cni), {"metadata": {"annotations": {"lab/start-seconds": "5"}}})
    process = roll.start("first", maintain_id="CHG-1", **REBOOT)
    until(lambda: site.kubelet.history or process.poll() is not None, "the reset", timeout=120)
    at_reset += site.node("node-a")["status"]["volumesInUse"]
    until(lambda: not cordoned(site) or process.poll() is not None, "the uncordon", timeout=120)
    at_uncordon = site.api.get(path_to(cni))
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert at_reset == ["kubernetes.io/csi/driver.longhorn.io^logs"]
    assert is_true(at_uncordon) and at_uncordon["status"]["containerStatuses"][0]["restartCount"] == 1
    roll.run(maintain_id="CHG-1", **REBOOT).succeeded()
    assert roll.resets() == [1, 0, 0]


@pytest.mark.slow
def test_a_node_whose_agent_does_not_return_stays_closed_until_a_later_night_finds_it_back(roll):
    site = roll.site
    site.add(m.workload("DaemonSet", "csi-node", nodeSelector={m.HOSTNAME: "node-a"}))
    site.kubelet.start_seconds = 1000
    night = roll.run(maintain_id="CHG-1", maintain_timeout=12, **REBOOT)
    assert night.code != 0 and "Pod default/csi-node-" in night.output
    assert (roll.outcomes(), cordoned(site), uncordons(site)) == (["failed"], True, 0)
    site.kubelet.start_seconds = 0
    roll.run(maintain_id="CHG-1", **REBOOT).succeeded()
    assert (roll.outcomes(), cordoned(site), roll.resets()) == (["done"], False, [1, 0, 0])


@pytest.mark.slow
def test_work_whose_tests_passed_is_unproven_while_the_node_is_not_back(roll):
    site = roll.site
    change = {"maintain_test_tasks": roll.tasks("test.yml", roll.logging()), "maintain_timeout": 12, **REBOOT}

    def unproven():
        stored = site.node("node-a")["metadata"]["annotations"].get("edgeops.maintenance/unproven")
        return [work["failed"] for work in json.loads(stored)["works"]] if stored else []

    site.add(m.workload("DaemonSet", "csi-node", nodeSelector={m.HOSTNAME: "node-a"}))
    site.kubelet.start_seconds = 1000
    assert roll.run(**change).code != 0
    assert (roll.log(), unproven()) == (["node-a ran"], [True])
    site.kubelet.start_seconds = 0
    roll.run(**change).succeeded()
    assert (unproven(), cordoned(site), roll.resets()) == ([], False, [1, 0, 0])


@pytest.mark.long
def test_the_next_node_waits_until_the_moved_pod_has_been_ready_for_its_minimum(roll):
    site = roll.site
    database = m.workload("StatefulSet", "db", 2, affinity=m.apart("db"))
    site.add(database)
    site.api.patch(path_to(database), {"spec": {"minReadySeconds": 10}})
    process = roll.start("first", maintain_hosts="node-*", maintain_action="reboot", maintain_allow_pending=True)

    def serving():
        return sum(is_true(pod) and "deletionTimestamp" not in pod["metadata"] for pod in site.pods())

    until(lambda: serving() == 1, "the first eviction", timeout=120)
    until(lambda: serving() == 2, "the first pod to be back", timeout=120)
    back = time.monotonic()
    until(lambda: serving() == 1, "the second eviction", timeout=120)
    # Kubernetes keeps the time at which a pod became Ready in whole seconds.
    assert time.monotonic() - back > 8
    output = process.communicate()[0]
    assert process.returncode == 0, output


def test_a_vm_whose_instance_type_selects_nodes_runs_again_and_so_do_the_others(roll):
    site = roll.site
    site.api.apply(m.instancetype("on-servers", nodeSelector={m.ETCD: "true"}))
    site.add(m.vm("a-sel", AFTER, instancetype="on-servers"), m.vm("z-other", AFTER), on="node-a")
    before = [site.vm(name)["spec"] for name in ("a-sel", "z-other")]
    roll.run(**REBOOT).succeeded()
    assert site.host_of("a-sel") and site.host_of("z-other") == "node-a"
    assert [site.vm(name)["spec"] for name in ("a-sel", "z-other")] == before


def test_restore_on_a_controller_that_is_an_hour_ahead_keeps_a_member_that_was_just_reset(roll):
    site = roll.site
    sent = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
    reset = {"count": 1, "boot_id": site.node("node-a")["status"]["nodeInfo"]["bootID"], "time": sent, "forced": True}
    record = json.dumps({"format": 1, "id": "CHG-1", "phase": "drained", "reboot": reset})
    site.api.patch(
        "/api/v1/nodes/node-a", {"metadata": {"annotations": {STATE: record}}, "spec": {"unschedulable": True}}
    )
    restore = roll.run("restore", maintain_hosts="node-a", maintain_timeout=4)
    assert restore.code != 0 and "whether it was reset" in restore.output
    assert cordoned(site) and STATE in site.node("node-a")["metadata"]["annotations"]
