"""The test plan of Harvester's maintenance mode, against our own definitions and against KubeVirt's."""

import pytest
import yaml

from lab import longhorn as longhorn_lab
from lab import manifests as m
from lab.harvester import NODE_NAME, STATUS
from lab.processes import until
from lab.site import Site
from support import codes, shared

GPU = {"gpus": [{"name": "gpu", "deviceName": "example.org/gpu"}]}


@pytest.fixture(scope="module")
def upstream_site(tmp_path_factory):
    shared("crds")
    with Site(tmp_path_factory.mktemp("upstream"), crds="upstream") as site:
        yield site


@pytest.fixture(params=[pytest.param("short", marks=pytest.mark.kubevirt_contract), "upstream"])
def site(request, site):
    if request.param == "upstream":
        site = request.getfixturevalue("upstream_site")
        site.reset()
    site.upstream = request.param == "upstream"
    return site


def annotations(obj):
    """Without those that KubeVirt writes for itself."""
    found = obj["metadata"].get("annotations", {})
    return {key: value for key, value in found.items() if not key.startswith("kubevirt.io/")}


def test_case_1_restart_after_disable_comes_back_on_the_same_node(trio, tasks):
    # The load on node-a makes the scheduler prefer node-b.
    ballast = m.workload(
        "DaemonSet", "ballast", requests={"cpu": "60", "memory": "240Gi"}, nodeSelector={m.HOSTNAME: "node-a"}
    )
    trio.add(m.vm("waits", "ShutdownAndRestartAfterDisable"), m.vm("plain"), ballast, on="node-a")
    before = trio.vm("waits")["spec"]
    result = tasks.enter()
    assert tasks.actions(result).items() >= {"waits": "restart_after", "plain": "migrate"}.items()
    assert (trio.vmi("waits"), trio.host_of("plain")) == (None, "node-b")
    assert annotations(trio.vm("waits"))[NODE_NAME] == "node-a"
    assert annotations(trio.node("node-a"))[STATUS] == "completed"
    assert trio.node("node-a")["spec"]["unschedulable"]
    assert not tasks.enter()["changed"]

    tasks.leave()
    assert trio.host_of("waits") == "node-a"
    assert (trio.vm("waits")["spec"], annotations(trio.vm("waits"))) == (before, {})
    assert (trio.node("node-a")["spec"], annotations(trio.node("node-a"))) == ({}, {})
    assert trio.kubevirt.events("plain") == ["started", "migrated"]
    assert not tasks.leave()["changed"]


def test_case_2_restart_after_enable_restarts_elsewhere_once_the_node_is_empty(trio, tasks):
    trio.add(m.vm("restarts", "ShutdownAndRestartAfterEnable"), m.vm("plain"), on="node-a")
    trio.kubevirt.migration_seconds = 0.7
    tasks.enter()
    assert trio.kubevirt.events("restarts") == ["started", "stopped", "started"]
    assert trio.kubevirt.history[-1][1:] == ("restarts", "started", "node-b")
    halt = next(w for w in trio.plane.writes() if w["objectRef"]["name"] == "restarts")
    assert halt["requestObject"]["metadata"]["annotations"][NODE_NAME] == "node-a"
    tasks.leave()
    assert (trio.host_of("restarts"), annotations(trio.vm("restarts"))) == ("node-b", {})


def test_case_3_shutdown_stays_off_without_the_annotation(trio, tasks):
    trio.add(m.vm("off", "Shutdown", metadata={"annotations": {"lab/stop-seconds": "1"}}), m.vm("plain"), on="node-a")
    tasks.enter()
    assert trio.vmi("off") is None
    assert NODE_NAME not in annotations(trio.vm("off"))
    tasks.leave()
    assert (trio.vm("off")["spec"]["runStrategy"], trio.host_of("plain")) == ("Halted", "node-b")


def test_case_4_force_leaves_both_off_when_one_is_on_its_last_replica(trio, tasks):
    trio.plane.namespace(longhorn_lab.NAMESPACE)
    trio.plane.install_crds(longhorn_lab.definitions(trio.upstream))
    longhorn = longhorn_lab.Longhorn(trio.api).start()
    try:
        longhorn.set_policy("allow-if-replica-is-stopped")
        longhorn.add_volume("lonely", on=["node-a"])
        trio.add(m.vm("waits", "ShutdownAndRestartAfterDisable"), m.vm("plain", claim="lonely"), on="node-a")
        until(longhorn.settled, "Longhorn")
        assert codes(tasks.refused()["blockers"]) == ["last_replica"]
        result = tasks.enter(force=True)
        tasks.leave()
    finally:
        longhorn.stop()
        longhorn.remove_all()
    assert codes(result["cautions"]).count("left_off") == 2
    for name in ("waits", "plain"):
        assert trio.kubevirt.events(name) == ["started", "stopped"]
        assert NODE_NAME not in annotations(trio.vm(name))


def test_force_stops_what_has_a_strategy_or_cannot_move_and_migrates_the_rest(trio, tasks):
    gpus = {"example.org/gpu": "1"}
    trio.api.patch("/api/v1/nodes/node-a/status", {"status": {"capacity": gpus, "allocatable": gpus}})
    vms = [m.vm("elsewhere", "ShutdownAndRestartAfterEnable"), m.vm("gpu", devices=GPU), m.vm("plain")]
    trio.add(*vms, m.vm("pinned", nodeSelector={m.HOSTNAME: "node-a"}), on="node-a")
    tasks.enter(force=True)
    tasks.leave()
    assert trio.host_of("plain") == "node-b"
    for name in ("elsewhere", "gpu", "pinned"):
        assert trio.kubevirt.events(name) == ["started", "stopped"]
        assert NODE_NAME not in annotations(trio.vm(name))


@pytest.mark.parametrize("strategy", ["ShutdownAndRestartAfterDisable", "ShutdownAndRestartAfterEnable"])
def test_each_vm_gets_back_the_run_strategy_it_had(trio, tasks, strategy):
    runs = {"always": "Always", "rerun": "RerunOnFailure", "once": "Once", "older": True}
    vms = [m.vm(name, strategy, run, nodeSelector={m.ETCD: "true"}) for name, run in runs.items()]
    trio.add(*vms, m.vm("manual", strategy, "Always"), m.vm("halted", strategy, "Halted"), on="node-a")
    trio.api.patch(
        "/apis/kubevirt.io/v1/namespaces/default/virtualmachines/manual", {"spec": {"runStrategy": "Manual"}}
    )
    before = {name: trio.vm(name)["spec"] for name in [*runs, "manual", "halted"]}
    tasks.enter()
    tasks.leave()
    assert {name: trio.vm(name)["spec"] for name in before} == before
    home = "node-a" if strategy.endswith("Disable") else "node-b"
    assert {name: trio.host_of(name) for name in before} == dict.fromkeys(before, home) | {"halted": None}
    started = [w["objectRef"]["name"] for w in trio.plane.writes() if w["objectRef"].get("subresource") == "start"]
    assert started == ["manual"]


# The samples need CDI and Multus, which a real KubeVirt would miss.
@pytest.mark.parametrize("site", ["short", "upstream"], indirect=True)
def test_the_upstream_samples_get_the_right_plan(trio, tasks):
    objects = [
        obj for file in shared("samples/kubevirt").glob("*.yaml") for obj in yaml.safe_load_all(file.read_text())
    ]
    guests = [obj for obj in objects if obj and obj["kind"].startswith("VirtualMachine")]
    for guest in guests:
        guest["metadata"].setdefault("namespace", "default")
    trio.plane.namespace("test-namespace")
    trio.api.patch("/api/v1/nodes/node-a", {"metadata": {"labels": {"key1": "foo1"}}})
    claims = [
        *m.bound_claim("crossplane-root"),
        *m.bound_claim("quarkus-dev-disk", "ReadWriteOnce"),
        *m.bound_claim("affinity", namespace="test-namespace"),
    ]
    trio.add(*claims, *guests, on="node-a")
    result = tasks.preview()
    assert tasks.actions(result) == {
        "crossplane": "migrate",
        "quarkus-dev": "blocked",
        "affinity": "blocked",
        "vmi-gpu": "blocked",
    }
    reasons = {row["name"]: row["reason"] for row in result["workloads"]}
    assert "DisksNotLiveMigratable" in reasons["quarkus-dev"]
    assert "HostDeviceNotLiveMigratable" in reasons["vmi-gpu"]
    assert "node-b does not match its node affinity" in reasons["affinity"]

    trio.api.patch("/api/v1/nodes/node-b", {"metadata": {"labels": {"key1": "foo2"}}})
    forced = tasks.actions(tasks.enter(force=True))
    assert forced == {"crossplane": "migrate", "quarkus-dev": "shutdown", "affinity": "migrate", "vmi-gpu": "shutdown"}
    assert sorted(trio.kubevirt.events()[4:]) == ["migrated", "migrated", "stopped", "stopped"]
    assert trio.vm("quarkus-dev")["spec"]["running"] is False
