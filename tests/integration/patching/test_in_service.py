"""Patch day on nodes that are drained only if they must be."""

import contextlib
import json
import os
import signal

import pytest

from lab import manifests as m
from lab.apt_repository import HOLD, PAUSED
from lab.demo_site import bmcs_of, inventory_of
from lab.package_fleet import PATCH_DAY, STATE
from lab.playbooks import Ansible
from lab.processes import until

SCRATCH = [{"name": "tmp", "emptyDir": {}}]


class Nights:
    """Of a site at which only node-a is in the inventory."""

    def __init__(self, site, host, bmc, variables, folder):
        self.site, self.host, self.bmc = site, host, bmc
        self.ansible = Ansible(folder, {"node-a": variables | host.variables})

    def run(self, playbook="maintain", **variables):
        """The exit code, and the outcome."""
        self.site.plane.forget_requests()
        ran = self.ansible.run(f"edgeops.maintenance.{playbook}", **PATCH_DAY | variables)
        print(ran.output)
        reports = self.ansible.folder.glob("maintenance-reports/*/report.json")
        self.output = " ".join(ran.output.split())
        self.report = json.loads(max(reports, key=lambda file: file.stat().st_mtime).read_text())
        return ran.code, self.report["hosts"][0]["outcome"]

    def tasks(self, script):
        (self.ansible.folder / "tasks.yml").write_text(json.dumps([{"ansible.builtin.raw": script}]))
        return "tasks.yml"

    @property
    def disturbed(self):
        """Whether the last run has cordoned, evicted, and moved or stopped a VM."""
        writes = self.site.plane.writes()
        ours = [write for write in writes if write["user"]["username"].endswith("operator")]
        return (
            any(write.get("requestObject", {}).get("spec", {}).get("unschedulable") for write in ours),
            any(write["objectRef"].get("subresource") == "eviction" for write in ours),
            any("kubevirt" in write["objectRef"].get("apiGroup", "") for write in ours),
        )

    @property
    def is_in_service(self):
        node = self.site.node("node-a")
        return not node["spec"].get("unschedulable") and STATE not in node["metadata"].get("annotations", {})

    @property
    def version(self):
        return self.host.run("cat /opt/lab/app")


NOTHING, ALL = (False, False, False), (True, True, True)


@pytest.fixture
def nights(site, debian, tmp_path):
    site.two_and_a_witness()
    site.add(m.workload("Deployment", "web"), m.vm("waits", "ShutdownAndRestartAfterDisable"), on="node-a")
    with bmcs_of(site) as bmcs:
        bmcs["node-a"].on_reset = lambda: (debian.run("reboot"), site.kubelet.reboot("node-a"))
        yield Nights(site, debian, bmcs["node-a"], inventory_of(site, bmcs)["node-a"], tmp_path / "ansible")


def test_an_update_that_touches_nothing_disturbs_nothing_and_what_blocks_a_drain_does_not_matter(nights, site):
    site.add(m.pod("bare", "node-a", volumes=SCRATCH))
    nights.host.repository.add("app", "2", security=True)

    assert nights.run("preview") == (0, "safe")
    assert [row["drained"] for row in nights.report["pending"]] == [False]
    assert not any(row["outage"] for row in nights.report["workloads"])
    assert not any(plan["outages"] for plan in nights.report["plans"])

    assert nights.run(maintain_test_tasks=nights.tasks("touch /tmp/tested")) == (0, "done")
    assert nights.host.has("/tmp/tested")
    assert (nights.version, nights.disturbed, nights.is_in_service) == ("2", NOTHING, True)
    assert "It stays in service." in nights.output and not nights.bmc.resets


def test_a_reboot_that_turns_out_to_be_needed_gets_its_drain_then(nights, site):
    nights.host.repository.add("app", "2", security=True, reboot=True)
    left, reboot = [], nights.bmc.on_reset
    nights.bmc.on_reset = lambda: (left.extend(site.pods(on="node-a")), reboot())

    assert nights.run() == (0, "done")

    assert (nights.version, nights.disturbed, nights.is_in_service) == ("2", ALL, True)
    assert (len(nights.bmc.resets), left, site.host_of("waits")) == (1, [], "node-a")


@pytest.mark.long
@pytest.mark.parametrize("obstacle", ["a blocker", "a pod that does not stop"])
def test_a_node_that_cannot_be_drained_for_that_reboot_serves_on_and_gets_it_later(obstacle, nights, site):
    stuck = m.workload("Deployment", "stuck", 1, {"annotations": {"lab/stop-seconds": "25"}})
    site.add(pod := m.pod("bare", "node-a") if obstacle == "a blocker" else stuck, on="node-a")
    nights.host.repository.add("app", "2", security=True, reboot=True)

    assert nights.run(maintain_timeout=8) == (2, "failed")

    assert "They need a reboot, for which it could not be drained" in nights.output
    assert (nights.version, nights.is_in_service, nights.bmc.resets) == ("2", True, [])
    assert (site.host_of("waits"), nights.disturbed == NOTHING) == ("node-a", obstacle == "a blocker")

    site.api.delete("/api/v1/namespaces/default/pods?labelSelector=app%21%3Dweb,%21kubevirt.io", gracePeriodSeconds=0)
    if pod is stuck:
        site.api.delete("/apis/apps/v1/namespaces/default/deployments/stuck")
        until(lambda: "stuck" not in str(site.api.list("/apis/apps/v1/replicasets")), "its ReplicaSet to go")
        site.api.delete("/api/v1/namespaces/default/pods?labelSelector=app%3Dstuck", gracePeriodSeconds=0)
    assert nights.run() == (0, "done")
    assert len(nights.bmc.resets) == 1


@pytest.mark.long
@pytest.mark.parametrize(
    ("drain", "is_used", "why"),
    [
        ("if_needed", True, "sleep uses /opt/lab/app"),
        ("always", False, "maintain_drain is always"),
        ("never", True, ""),
    ],
)
def test_the_preview_says_whether_a_node_is_drained_and_is_right(drain, is_used, why, nights):
    if is_used:
        nights.host.start_daemon("sleep 600 3</opt/lab/app")
    nights.host.repository.add("app", "2", security=True)
    change = {"maintain_action": "none", "maintain_drain": drain}

    assert nights.run("preview", **change) == (0, "safe")
    assert [(row["drained"], row["drain_reason"]) for row in nights.report["pending"]] == [(bool(why), why)]
    assert why in nights.output

    assert nights.run(**change) == (0, "done")
    assert (nights.version, nights.disturbed) == ("2", ALL if why else NOTHING)


@pytest.mark.long
def test_a_program_that_starts_after_the_check_is_seen_at_the_nodes_turn(nights):
    nights.host.repository.add("app", "2", security=True)
    starts = nights.tasks("setsid sleep 600 3</opt/lab/app >/dev/null 2>&1 &")

    assert nights.run(maintain_action="none", maintain_stage_tasks=starts) == (0, "done")

    assert nights.disturbed == ALL
    assert nights.output.index("is drained after all: sleep uses") < nights.output.index("installed 1 package")


@pytest.mark.long
def test_the_quorum_is_guarded_in_service_too(nights, site):
    site.kubelet.halt("witness")
    nights.host.repository.add("app", "2", security=True)

    assert nights.run() == (2, "refused")
    assert (nights.version, nights.is_in_service) == ("1", True)


@pytest.mark.long
def test_a_failed_test_halts_the_site_and_someone_elses_cordon_outlasts_the_next_night(nights, site):
    nights.host.repository.add("app", "2", security=True)
    tests = {"maintain_test_tasks": nights.tasks("[ -e /tmp/mended ]")}

    assert nights.run(**tests) == (2, "failed")
    assert nights.disturbed == NOTHING and json.loads(site.node("node-a")["metadata"]["annotations"][STATE])["failure"]

    site.api.patch("/api/v1/nodes/node-a", {"spec": {"unschedulable": True}})
    nights.host.run("touch /tmp/mended")
    assert nights.run(**tests) == (0, "done")
    node = site.node("node-a")
    assert (nights.disturbed, node["spec"]["unschedulable"]) == (NOTHING, True)
    assert STATE not in node["metadata"]["annotations"]


@pytest.mark.long
def test_a_failed_install_still_halts_the_site_when_the_drain_for_its_repair_is_refused(nights, site):
    site.add(m.pod("bare", "node-a"))
    nights.host.repository.add("app", "2", security=True, postinst="[ -e /tmp/mended ]")
    assert nights.run() == (2, "failed")

    assert nights.run("preview") == (2, "blocked")
    assert [row["drain_reason"] for row in nights.report["pending"]] == ["an interrupted install must be finished"]

    assert nights.run()[0] == 2
    assert nights.disturbed == NOTHING and json.loads(site.node("node-a")["metadata"]["annotations"][STATE])["failure"]

    nights.host.run("touch /tmp/mended")
    site.api.delete("/api/v1/namespaces/default/pods/bare", gracePeriodSeconds=0)
    assert (nights.run(), nights.is_in_service) == ((0, "done"), True)


@pytest.mark.long
def test_a_rollback_whose_drain_fails_leaves_the_node_serving_and_its_failure_on_record(nights, site):
    site.add(m.workload("Deployment", "stuck", 1, {"annotations": {"lab/stop-seconds": "30"}}), on="node-a")
    nights.host.repository.add("app", "2", security=True)
    assert nights.run(maintain_test_tasks=nights.tasks("false")) == (2, "failed")

    assert nights.run("rollback", maintain_timeout=10) == (2, "failed")

    node = site.node("node-a")
    assert json.loads(node["metadata"]["annotations"][STATE])["failure"] and not node["spec"].get("unschedulable")
    assert (nights.version, site.host_of("waits")) == ("2", "node-a") and "no work done" not in nights.output


@pytest.mark.long
@pytest.mark.parametrize("sequel", ["maintain", "restore"])
def test_a_run_that_is_killed_in_the_install_is_finished_or_undone(sequel, nights):
    nights.host.repository.add("app", "2", security=True, pause=True, reboot=True)
    nights.host.run(f"touch {HOLD}")
    first = nights.ansible.start("edgeops.maintenance.maintain", **PATCH_DAY)
    try:
        until(lambda: first.poll() is not None or nights.host.has(PAUSED), "the install", 120)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(first.pid, signal.SIGKILL)
        print(first.communicate()[0])
    nights.host.run(f"rm {HOLD}")
    assert not nights.is_in_service and nights.disturbed == NOTHING

    assert nights.run(sequel) == (0, "done" if sequel == "maintain" else "restored")

    assert (nights.is_in_service, len(nights.bmc.resets)) == (True, sequel == "maintain")
    assert nights.disturbed == (ALL if sequel == "maintain" else NOTHING)
