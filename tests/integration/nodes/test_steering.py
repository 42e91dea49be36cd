"""What leaves a node goes where it need not move again, and the taints that see to that do not stay."""

import pytest

from engine import run_engine
from lab import manifests as m
from lab.api import ApiFailure
from lab.processes import until
from lab.webhooks import Denial, Webhook
from support import codes, succeed

OURS = {"key": "edgeops.maintenance/after-node-a", "effect": "PreferNoSchedule"}
THEIRS = {"key": "example.org/slow", "effect": "PreferNoSchedule"}
LATER = {"later": ["later-1", "later-2"]}


@pytest.fixture
def four(site):
    """Left alone, the scheduler would choose the later nodes, which are far larger."""
    site.add_node("node-a")
    site.add_node("done", cpu="4", memory="4Gi")
    for name in LATER["later"]:
        site.add_node(name)
    site.add(m.workload("Deployment", "shop", requests={"cpu": "1"}), on="node-a")
    return site


def taints(site):
    nodes = site.api.list("/api/v1/nodes")
    return {node["metadata"]["name"]: node["spec"]["taints"] for node in nodes if node["spec"].get("taints")}


def written(site):
    return {write["objectRef"]["name"] for write in site.plane.writes() if write["objectRef"]["resource"] == "nodes"}


def test_pods_and_vms_go_to_the_node_that_is_done_and_only_our_taints_go(four, tasks):
    four.add(m.workload("StatefulSet", "db", requests={"cpu": "1"}), m.vm("router"), on="node-a")
    four.api.patch("/api/v1/nodes/later-1", {"spec": {"taints": [THEIRS]}})
    assert tasks.enter(**LATER, check_mode=True)["changed"] and not four.plane.writes()
    tasks.enter(**LATER)
    assert taints(four) == {"later-1": [THEIRS, OURS], "later-2": [OURS]}
    assert not tasks.enter(**LATER)["changed"]
    assert tasks.preview("later-2", max_unavailable=2)["safe"]
    tasks.leave(wait_recovery=True)
    assert [pod["spec"]["nodeName"] for pod in four.pods()] == ["done"] * 3
    assert taints(four) == {"later-1": [THEIRS]}


def test_what_does_not_fit_there_still_goes_to_a_later_node(four, tasks):
    four.add(m.workload("Deployment", "large", requests={"cpu": "8"}), on="node-a")
    tasks.enter(**LATER)
    tasks.leave(wait_recovery=True)
    homes = {pod["metadata"]["labels"]["app"]: pod["spec"]["nodeName"] for pod in four.pods()}
    assert homes["shop"] == "done" and homes["large"] in LATER["later"]


@pytest.mark.parametrize(("node", "later"), [("node-a", ["done", *LATER["later"]]), ("later-1", ["later-2"])])
def test_no_other_node_is_written_to_without_a_better_one_or_with_nothing_to_move(four, tasks, node, later):
    tasks.enter(node, later=later)
    tasks.leave(node)
    assert written(four) == {node}


def test_a_node_that_is_done_is_found_among_many_and_a_long_name_fits_the_key(site, tasks):
    name, later = "n" * 63, [f"later-{number}" for number in range(6)]
    for other in (name, *later):
        site.add_node(other)
    site.add_node("z-done", cpu="2")
    site.add(m.workload("Deployment", "shop", requests={"cpu": "1"}), on=name)
    tasks.enter(name, later=[*later, "gone"])
    assert sorted(taints(site)) == later
    tasks.leave(name, wait_recovery=True)
    assert len(site.pods("z-done")) == 1 and not taints(site)


@pytest.mark.parametrize("news", [{"failure": "it broke"}, {"park": "a new disk"}])
def test_a_node_that_stays_out_steers_no_longer(four, tasks, news):
    tasks.enter(**LATER, id="CHG-1")
    succeed("node_progress", kubeconfig=four.kubeconfig, name="node-a", id="CHG-1", **news)
    assert four.node("node-a")["spec"]["unschedulable"] and not taints(four)


@pytest.mark.parametrize("restored", ["node-a", "later-1"])
def test_the_taints_of_a_node_that_was_deleted_go_when_either_is_restored(four, tasks, restored):
    tasks.enter(**LATER)
    tasks.leave("later-1", ours_only=True)
    assert len(taints(four)) == 2
    four.api.delete("/api/v1/nodes/node-a")
    tasks.leave(restored, ours_only=True)
    assert not taints(four)


def test_the_record_comes_before_the_first_taint_and_goes_after_the_last(four, tasks):
    tasks.enter(**LATER)
    tasks.leave()
    patches = [write for write in four.plane.writes() if write["objectRef"]["resource"] == "nodes"]
    steers = False
    for patch in (patch for patch in patches if patch["responseStatus"]["code"] == 200):
        if patch["objectRef"]["name"] == "node-a":
            record = patch["requestObject"]["metadata"]["annotations"]["edgeops.maintenance/state"]
            steers = '"steers":true' in (record or "").replace(" ", "")
        else:
            assert steers
    assert written(four) == {"node-a", *LATER["later"]}


def test_a_cluster_that_refuses_the_taint_is_drained_all_the_same(four, tasks):
    def no_taints(request):
        return Denial(403, "no taints here") if request["object"]["spec"].get("taints") else None

    def is_refused():
        try:
            four.api.patch("/api/v1/nodes/done?dryRun=All", {"spec": {"taints": [THEIRS]}})
        except ApiFailure:
            return True
        return False

    webhook = Webhook(four.plane, "taints.example.org", "", "nodes", no_taints)
    try:
        until(is_refused, "the webhook")
        assert codes(tasks.enter(**LATER)["cautions"]).count("not_steered") == 2
    finally:
        webhook.remove()
    assert not four.pods("node-a")


def test_a_roll_begins_with_the_empty_node_and_moves_each_pod_once(four):
    names = ["node-a", "later-1", "later-2", "done"]
    for name in LATER["later"]:
        four.add(m.workload("Deployment", f"of-{name}", requests={"cpu": "1"}), on=name)
    change = {"maintain_id": "CHG-1", "maintain_kubeconfig": four.kubeconfig}
    assert run_engine("maintain", dict.fromkeys(names, change)) == {}
    evictions = [write for write in four.plane.writes() if write["objectRef"].get("subresource") == "eviction"]
    assert len(evictions) == 3 and not taints(four)
