"""A drain that fails is undone."""

import json

import pytest

from lab import manifests as m
from lab.processes import until

STATE = "edgeops.maintenance/state"
VMS = {
    "moves": "Migrate",
    "off": "Shutdown",
    "elsewhere": "ShutdownAndRestartAfterEnable",
    "waits": "ShutdownAndRestartAfterDisable",
}
STUCK = m.workload(
    "Deployment", "stuck", 1, {"annotations": {"lab/stop-seconds": "600"}}, terminationGracePeriodSeconds=600
)
CHANGE = {"maintain_action": "reboot", "maintain_timeout": 5, "maintain_hosts": "node-a"}


def marks(obj):
    return [key for key in obj["metadata"].get("annotations", {}) if "maint" in key]


def test_the_node_goes_back_into_service_with_all_the_vms_that_were_stopped(roll, site):
    site.add(STUCK, *(m.vm(name, strategy) for name, strategy in VMS.items()), on="node-a")
    window = {"name": "tonight", "duration": "1h"}

    ran = roll.run(**CHANGE, maintain_window=window)

    assert (ran.code, roll.outcomes(), roll.resets()) == (2, ["failed"], [0, 0, 0]), ran.output
    assert "is back in service with no work done" in ran.output and "stuck" in ran.output
    assert "stays in maintenance" not in ran.output and "undo what is left" not in ran.output
    assert (site.node("node-a")["spec"], marks(site.node("node-a"))) == ({}, [])
    assert [(bool(site.host_of(name)), marks(site.vm(name))) for name in VMS] == [(True, [])] * len(VMS)
    assert site.host_of("waits") == "node-a"
    [report] = roll.folder.glob("first/maintenance-reports/*/report.json")
    assert [row["state"] for row in json.loads(report.read_text())["windows"]] != ["started"]

    site.api.delete("/apis/apps/v1/namespaces/default/deployments/stuck")
    # Until then, the ReplicaSet would make the pod again.
    until(lambda: not site.api.list("/apis/apps/v1/namespaces/default/replicasets"), "its ReplicaSet to go")
    site.api.delete("/api/v1/namespaces/default/pods?labelSelector=app%3Dstuck", gracePeriodSeconds=0)
    roll.run(**CHANGE | {"maintain_timeout": 60}).succeeded()
    assert (roll.resets(), site.host_of("off"), marks(site.vm("off"))) == ([1, 0, 0], None, [])


@pytest.mark.long
def test_a_cordon_that_was_there_before_stays(roll, site):
    site.add(STUCK, on="node-a")
    site.api.patch("/api/v1/nodes/node-a", {"spec": {"unschedulable": True}})

    assert roll.run(**CHANGE).code == 2

    assert (site.node("node-a")["spec"]["unschedulable"], marks(site.node("node-a"))) == (True, [])


@pytest.mark.long
def test_a_node_whose_work_has_begun_is_not_put_back(roll, site):
    fails = roll.tasks("fails.yml", {"ansible.builtin.fail": {}})
    assert roll.run(**CHANGE, maintain_tasks=fails).code == 2
    site.api.create(m.pod("intruder", "node-a"))
    until(lambda: site.pods(on="node-a"), "the pod")

    assert roll.run(**CHANGE, maintain_tasks=fails).code == 2

    assert site.node("node-a")["spec"]["unschedulable"] and STATE in marks(site.node("node-a"))
