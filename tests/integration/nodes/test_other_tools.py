import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import stock_tools as tools
from lab.control_plane import ACCOUNT
from lab.processes import until
from lab.redfish import RedfishBmc
from lab.stock import topology
from lab.stock_clusters import CLUSTERS, MACHINE_CONFIG
from support import codes, fail, succeed

NODE_BY_NODE = ["the machine config daemon", "system-upgrade-controller", "kured", "Talos"]
TOOLS = [*NODE_BY_NODE, "a Harvester upgrade"]
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/edgeops-maintenance"
STATE = "edgeops.maintenance/state"


@pytest.fixture(autouse=True, scope="module")
def _definitions(_shared_site):
    _shared_site.plane.install_crds(tools.DEFINITIONS)


@pytest.fixture
def workers(site):
    for name in ("node-a", "node-b", "node-c"):
        site.add_node(name)
    return site


@pytest.fixture
def bmc(site):
    bmc = RedfishBmc(site.plane.authority, lambda: site.kubelet.reboot("node-a"))
    yield bmc
    bmc.stop()


@pytest.fixture
def without_the_witness_rules(site):
    """They allow a patch of any DaemonSet."""

    def may_patch_any():
        asked = {"verb": "patch", "group": "apps", "resource": "daemonsets"}
        review = {"spec": {"user": ACCOUNT + "operator", "resourceAttributes": asked}}
        return site.api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]

    site.api.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/edgeops-maintenance-witness")
    until(lambda: not may_patch_any(), "the rules to go")
    yield
    site.plane.install_rbac()
    until(may_patch_any, "the rules to be back")


def lock(site):
    return site.api.get(tools.KURED)["metadata"].get("annotations", {}).get(tools.LOCK)


def kured_can_reboot(site, concurrency=1):
    return tools.acquired(lock(site), "node-c", concurrency) is not None


def reboot_step(site, bmc, step, run=succeed, **options):
    common = {"kubeconfig": site.kubeconfig, "node": "node-a", "bmc": bmc.options, "lockdown": False, "timeout": 60}
    return run("reboot_step", step=step, **common, **options)


def test_a_member_that_a_tool_holds_is_out_and_the_tool_is_named(trio, tasks):
    for tool in NODE_BY_NODE:
        with tools.at_work(trio, tool, "node-b"):
            found = {blocker["code"]: blocker["message"] for blocker in tasks.refused(force=True)["blockers"]}
            assert f"node-b is held by {tool}" in found["quorum"] and tool in found["max_unavailable"]
            etcd = succeed("quorum_info", kubeconfig=trio.plane.kubeconfig_for("viewer"))
            assert ([member["held_by"] for member in etcd["members"]], etcd["can_lose"]) == (["", tool, ""], 0)
    assert trio.plane.writes() == []


def test_a_node_that_a_tool_holds_is_refused_itself(trio, tasks):
    for tool in TOOLS:
        with tools.at_work(trio, tool, "node-a"):
            (blocker,) = tasks.refused(force=True, recover=True)["blockers"]
            assert blocker["code"] == "other_tool" and f"held by {tool}" in blocker["message"]
            (row,) = succeed("node_maintenance_info", kubeconfig=trio.kubeconfig, name="node-a")["nodes"]
            assert row["held_by"].startswith(tool)
    assert trio.plane.writes() == []


def test_an_earlier_harvester_upgrade_holds_nothing(trio, tasks):
    with tools.present(trio, tools.harvester_upgrade("UpgradingNodes", latest=False)):
        assert tasks.preview()["safe"]


def test_a_cordoned_member_is_a_caution_and_is_out_once_kured_has_annotated_it(trio, tasks):
    trio.api.patch("/api/v1/nodes/node-b", {"spec": {"unschedulable": True}})
    preview = tasks.preview()
    assert preview["safe"] and codes(preview["cautions"]) == ["member_cordoned"]
    trio.api.patch("/api/v1/nodes/node-b", {"metadata": {"annotations": {tools.REBOOTING: "2026-01-01T00:00:00Z"}}})
    assert "Already out: node-b is held by kured" in tasks.refused()["msg"]


def test_a_held_worker_counts_for_max_unavailable_but_kureds_lock_stops_all(workers, tasks):
    with tools.at_work(workers, "kured", "node-b"):
        assert codes(tasks.refused(max_unavailable=3)["blockers"]) == ["other_tool"]
    with tools.at_work(workers, "Talos", "node-b"):
        assert codes(tasks.refused()["blockers"]) == ["max_unavailable"]
        assert tasks.enter(max_unavailable=2)["status"] == "drained"


@pytest.mark.parametrize(("tool", "held"), [("kured", "node-b"), ("system-upgrade-controller", "node-a")])
def test_ours_waits_its_turn_behind_the_tool(trio, tasks, tool, held):
    lines = []
    with ThreadPoolExecutor() as pool:
        with tools.at_work(trio, tool, held):
            trio.kubelet.halt(held)
            preview = tasks.preview("node-a", "node-b", wait_turn=True)
            assert preview["safe"] and "other_tool" in codes(preview["cautions"])
            assert tasks.enter(wait_turn=True, check_mode=True)["status"] == "drained"
            waiting = pool.submit(tasks.enter, wait_turn=True, say=lines.append)
            until(lambda: lines, "a progress line")
            trio.kubelet.boot(held)
            assert tool in lines[0] and held in lines[0] and trio.plane.writes() == []
        assert waiting.result()["status"] == "drained"


def test_a_tool_that_has_failed_is_not_waited_for_and_recover_takes_its_node_over(trio, tasks, bmc):
    trio.api.patch("/api/v1/nodes/node-a", {"metadata": {"annotations": {MACHINE_CONFIG + "state": "Degraded"}}})
    assert "Degraded" in tasks.refused("node-b", wait_turn=True)["msg"]
    assert "maintain_recover" in tasks.refused(wait_turn=True)["msg"]
    preview = tasks.preview("node-b", "node-a", wait_turn=True, per_node=[{"name": "node-a", "recover": True}])
    assert preview["waves"] == [["node-a"], ["node-b"]]
    tasks.enter(wait_turn=True, recover=True)
    reboot_step(trio, bmc, "finish", ticket=reboot_step(trio, bmc, "begin")["ticket"])
    assert bmc.resets == ["ForceRestart"]


@pytest.mark.parametrize("held", ["node-a", "node-b"])
def test_a_tool_that_begins_after_the_drain_stops_the_reset(trio, tasks, bmc, held):
    tasks.enter()
    ticket = reboot_step(trio, bmc, "begin")["ticket"]
    with tools.at_work(trio, "system-upgrade-controller", held):
        assert "held by system-upgrade-controller" in reboot_step(trio, bmc, "finish", fail, ticket=ticket)["msg"]
    assert bmc.resets == []


@pytest.mark.parametrize("concurrency", [1, 2])
def test_kureds_lock_is_ours_until_our_last_node_is_back(workers, tasks, concurrency):
    workers.add(tools.kured(f"--concurrency={concurrency}"))
    assert "lock taken" in str(tasks.enter(check_mode=True)["actions"]) and workers.plane.writes() == []
    tasks.enter()
    written = [write["objectRef"]["resource"] for write in workers.plane.writes()]
    assert written.index("daemonsets") < written.index("nodes")
    tasks.enter("node-b", max_unavailable=2)
    tasks.leave()
    assert not tasks.leave("node-c", ours_only=True)["changed"]
    assert not kured_can_reboot(workers, concurrency)
    tasks.leave("node-b")
    assert lock(workers) is None


def test_nodes_that_leave_together_give_the_lock_back(workers, tasks):
    workers.add(tools.kured())
    names = ["node-a", "node-b"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: tasks.enter(name, max_unavailable=2), names))
        assert not kured_can_reboot(workers)
        list(pool.map(tasks.leave, names))
    assert lock(workers) is None


def test_restore_gives_back_the_lock_of_a_run_that_was_killed_before_its_record(workers, tasks):
    workers.add(tools.kured())
    tasks.refused(cancelled=lambda: lock(workers))
    assert lock(workers) and STATE not in workers.node("node-a")["metadata"].get("annotations", {})
    assert tasks.leave(ours_only=True)["changed"] and lock(workers) is None


def test_a_run_that_was_killed_as_it_left_is_finished_by_the_next(workers, tasks):
    workers.add(tools.kured())
    tasks.enter(id="one")
    tasks.refused(state="absent", id="one", finished=True, cancelled=lambda: not lock(workers))
    workers.api.delete(LEASE)  # As its expiry would.
    assert tasks.enter(id="one")["status"] == "leaving"
    assert tasks.leave(id="one", finished=True)["status"] == "left" and lock(workers) is None


def test_a_resumed_maintenance_takes_the_lock_and_a_removed_node_gives_it_back(workers, tasks):
    tasks.enter()
    workers.add(tools.kured())
    tasks.enter()
    assert not kured_can_reboot(workers)
    succeed("node_removal", kubeconfig=workers.kubeconfig, name="node-a")
    assert lock(workers) is None


def test_a_kured_that_someone_has_paused_stops_nothing_and_stays_paused(workers, tasks):
    paused = json.dumps({"nodeID": "manual"})
    workers.add(tools.kured(lock=paused))
    tasks.enter()
    tasks.leave()
    assert lock(workers) == paused


def test_a_lock_that_we_may_not_take_refuses_before_the_cordon(workers, tasks, without_the_witness_rules):
    with tools.present(workers, tools.kured()):
        tasks.enter()
        assert lock(workers)
        tasks.leave()
    renamed = tools.kured(name="site-kured")
    renamed["metadata"]["labels"] = {"app.kubernetes.io/name": "kured"}
    workers.add(renamed)
    message = tasks.refused()["msg"]
    assert "site-kured" in message and "forbidden" in message
    assert workers.node("node-a")["spec"] == {}


def test_one_node_of_a_fenced_pair_goes_while_its_peer_is_well(site, tasks):
    site.add(*CLUSTERS["openshift-fencing"].nodes)
    with topology(site, "HighlyAvailable"):
        assert codes(tasks.refused("master-0")["blockers"]) == ["quorum"]
    with topology(site, "DualReplica"):
        etcd = succeed("quorum_info", kubeconfig=site.kubeconfig)
        assert (etcd["quorum"], etcd["can_lose"], etcd["cautions"]) == (1, 1, [])
        tasks.enter("master-0")
        assert "quorum" in codes(tasks.refused("master-1", max_unavailable=2)["blockers"])
