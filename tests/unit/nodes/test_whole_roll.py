"""The bound of a whole roll, against a model that tries every choice of a scheduler."""

import itertools
from collections import Counter
from dataclasses import replace

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.budgets import Budget
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.model import Node, Pod
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.snapshot import Snapshot
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.workloads import Job
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.estimate import estimate
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.harm import harm_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.planner import plan_for
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.waves import preview
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.records.finished import stored_finished
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.settings import Settings
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lab import manifests as m

ONE_BY_ONE = Settings(max_unavailable=1)
SERIAL = itertools.count()


def pod(app, on, kind="StatefulSet", ready=True, **spec):
    name = f"{app}-{next(SERIAL)}"
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": app, "controller": True}
    metadata = {"uid": name, "labels": {"app": app}, "ownerReferences": [owner]}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
    return Pod.of(m.pod(name, on, metadata, **spec) | {"status": status})


def cluster(nodes, pods, **more):
    nodes = [m.node(node) if isinstance(node, str) else node for node in nodes]
    replicas = Counter(pod.workload for pod in pods if not pod.runs_to_an_end)
    return Snapshot({node["metadata"]["name"]: Node.of(node) for node in nodes}, [], pods, replicas=replicas, **more)


def planned(seen, names=None, options=ONE_BY_ONE):
    result = preview(seen, list(names or seen.nodes), options)
    return harm_of(seen, result.roll, result.hits, result.if_rebooted)


def most(seen, names=None, options=ONE_BY_ONE):
    hits = planned(seen, names, options)["workloads"]
    return {name.rpartition("/")[2]: (hit["outages"], hit["moves"]) for name, hit in hits.items()}


def drift(approved, seen, names=None, options=ONE_BY_ONE):
    found = preview(seen, list(names or seen.nodes), replace(options, approved=approved)).drift
    return [f"{blocker.object}: {blocker.message}" for blocker in found]


def fits(room, pods, cpu, app, shy, node):
    there = [other for other in pods if other[3] == node]
    return sum(other[1] for other in there) + cpu <= room[node] and not (shy and app in [other[0] for other in there])


def placements(room, pods, homeless, closed):
    """All that a scheduler can make of it, in any order. A pod is (app, cpu, shy, node); a Pending one has no node."""
    found = {
        placed
        for index, (app, cpu, shy, _) in enumerate(homeless)
        for node in room.keys() - {closed}
        if fits(room, pods, cpu, app, shy, node)
        for placed in placements(room, (*pods, (app, cpu, shy, node)), homeless[:index] + homeless[index + 1 :], closed)
    }
    return found or {tuple(sorted((*pods, *((*waiting[:3], "") for waiting in homeless))))}


def as_cluster(room, pods):
    made = [pod(app, on, requests={"cpu": cpu}, affinity=m.apart(app) if shy else {}) for app, cpu, shy, on in pods]
    return cluster([m.node(name, cpu=str(cpu)) for name, cpu in room.items()], made)


def parted(pods, node):
    return tuple(pod for pod in pods if pod[3] != node), tuple(pod for pod in pods if pod[3] == node)


@settings(max_examples=150)
@given(
    st.lists(st.integers(2, 8), min_size=2, max_size=4),
    st.lists(
        st.tuples(st.integers(1, 3), st.booleans(), st.lists(st.integers(0, 3), min_size=1, max_size=2)),
        min_size=1,
        max_size=3,
    ),
    st.booleans(),
)
def test_no_choice_of_the_scheduler_passes_the_bound_or_is_refused_by_it(sizes, apps, allow_pending):
    room, start = {f"n{number}": size for number, size in enumerate(sizes)}, ()
    for number, (cpu, shy, homes) in enumerate(apps):
        for home in (f"n{home % len(room)}" for home in homes):
            start += ((f"app{number}", cpu, shy, home),) * fits(room, start, cpu, f"app{number}", shy, home)
    options, seen = replace(ONE_BY_ONE, allow_pending=allow_pending), as_cluster(room, start)
    assume(start and not any(plan.blockers for plan in preview(seen, list(room), options).plans.values()))
    approved, worst = planned(seen, options=options), {}

    def suffered(pods, names):
        """The most outages and moves of each app from here on."""
        if not names or (pods, names) in worst:
            return worst.get((pods, names), Counter())
        now = as_cluster(room, pods)
        blockers = plan_for(now, names[:1], replace(options, approved=approved)).blockers
        assert {blocker.code for blocker in blockers} <= {"capacity"}
        assert not drift(approved, now, names, options)
        staying, leaving = parted(pods, names[0])
        total = Counter()
        for drained in () if blockers else placements(room, staying, leaving, names[0]):
            placed, pending = parted(drained, "")
            if pending and not allow_pending:
                continue
            harm = Counter((app, "moves") for app, *_ in leaving)
            for app in {pod[0] for pod in leaving} - {pod[0] for pod in staying}:
                # One of several is kept until a replacement serves, if that finds a node.
                harm[app, "outages"] = harm[app, "moves"] == 1 or app not in [pod[0] for pod in placed]
            for back in placements(room, placed, pending, None):
                total |= harm + (Counter() if parted(back, "")[1] else suffered(back, names[1:]))
        worst[pods, names] = total
        return total

    for (app, what), count in suffered(start, tuple(itertools.chain(*approved["waves"]))).items():
        assert count <= approved["workloads"][f"StatefulSet default/{app}"][what]


def test_a_lone_pod_may_be_hit_on_each_node_that_is_still_to_come():
    seen = cluster("abc", [pod("first", "a"), pod("second", "b"), pod("third", "c")])
    assert most(seen) == {"first": (3, 3), "second": (2, 2), "third": (1, 1)}
    assert most(seen, "ab") == {"first": (2, 2), "second": (1, 1)}


def test_it_is_not_counted_where_it_cannot_go():
    nodes = [m.node("a", labels={"disk": "ssd"}), m.node("full", cpu="1"), m.node("witness", "witness"), m.node("hdd")]
    nodes.append(m.node("kept", labels={"disk": "ssd"}))
    pods = [pod("big", "a", requests={"cpu": "2"}), pod("picky", "a", nodeSelector={"disk": "ssd"})]
    assert most(cluster(nodes, pods), ["a", "full", "witness", "hdd"]) == {"big": (2, 2), "picky": (1, 1)}


def test_replicas_go_down_only_where_they_can_meet_and_nothing_keeps_one():
    shared = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    pods = [pod("apart", on, affinity=m.apart("apart")) for on in "ab"] + [pod("plain", on) for on in "ab"]
    pods += [pod(app, on, **shared) for app in ("tied", "budgeted") for on in "ab"]
    seen = cluster("abc", pods, budgets=[Budget.of(m.budget("budgeted", minAvailable=1))])
    assert most(seen) == {"apart": (0, 3), "plain": (0, 5), "tied": (2, 5), "budgeted": (0, 5)}
    assert most(seen, "ac")["tied"] == (0, 2)


def test_a_pod_that_is_starting_counts_as_the_drain_waits_for_it():
    seen = cluster("abc", [pod("web", "a"), pod("web", "b", ready=False)])
    assert most(seen)["web"][0] == most(seen, "a")["web"][0] == 0


def test_a_budget_that_other_pods_can_meet_protects_nothing():
    budget = m.budget("all", minAvailable=1)
    budget["spec"]["selector"] = {}
    seen = cluster("abc", [pod("web", "a"), pod("web", "b"), pod("other", "c")], budgets=[Budget.of(budget)])
    assert most(seen)["web"][0] == 2


def test_a_nearly_full_site_counts_on_the_node_that_has_just_come_back():
    def site(first):
        nodes = [m.node("a", cpu=first), m.node("b", cpu="8")]
        return cluster(
            nodes, [pod("web", on, requests={"cpu": 2}) for on in "ab"] + [pod("db", "b", requests={"cpu": 4})]
        )

    assert (most(site("8"))["web"], most(site("5"))["web"]) == ((0, 3), (1, 3))


def test_the_nodes_of_one_wave_may_go_in_any_order():
    seen = cluster("abc", [pod("web", "b")])
    assert most(seen, "ab", Settings(max_unavailable=2)) == {"web": (2, 2)}
    assert most(seen, "ab") == {"web": (1, 1)}


def test_the_waves_keep_to_the_order_and_to_an_approved_plan():
    seen = cluster("abcde", [])
    ordered = Settings(order=[["d"], ["b", "c"]])
    assert preview(seen, list("abcd"), ordered).waves == [["d"], ["b", "c"], ["a"]]
    approved = planned(seen, "cab")
    assert preview(seen, list("abc"), Settings(approved=approved)).waves == [["c"], ["a"], ["b"]]


def test_a_node_that_would_wait_behind_one_that_is_to_be_parked_is_refused_beforehand():
    seen, parks = cluster("abc", []), Settings(work=["park"], max_unavailable=1)
    result = preview(seen, ["a", "b"], parks)
    assert (result.waves, [blocker.code for blocker in result.plans["b"].blockers]) == ([["a"]], ["parked"])
    in_order = replace(parks, max_unavailable=2, order=[["a"], ["b"]])
    assert preview(seen, ["a", "b"], in_order).waves == [["a"], ["b"]]


def test_new_names_and_less_harm_are_no_drift_and_more_is_named():
    web = [pod("web", "a"), pod("web", "b")]
    approved = planned(cluster("abcd", [pod("shop", "b"), *web]), "abc")

    def now(*pods, names="abc"):
        return drift(approved, cluster("abcd", list(pods)), names)

    assert now(pod("shop", "b"), *web) == now(pod("shop", "c")) == now(pod("shop", "b"), names="b") == []
    assert now(pod("new", "a"), pod("new", "b")) == []
    assert now(pod("shop", "a")) == [
        "StatefulSet default/shop: It may have 3 outages, and the approved plan shows at most 2."
    ]
    alone = ["StatefulSet default/web: Draining b would cause an outage of it, and the approved plan shows none."]
    assert now(web[1]) == now(web[1], names="b") == alone
    assert now(pod("web", "a", ready=False), web[1], names="b") == []
    assert now(names="cd") == ["Node d: The approved plan does not take it out of service."]


def test_a_plan_is_for_one_cluster():
    seen = cluster("ab", [], uid="one")
    assert drift(planned(seen), replace(seen, uid="another")) == [
        "The cluster: The approved plan was made for another cluster."
    ]


def test_a_job_is_drift_only_if_it_fails_and_is_known_by_its_cron_job():
    def with_job(number, retries):
        owner = {"kind": "CronJob", "name": "backup", "controller": True}
        job = Job.of(
            {"metadata": {"namespace": "default", "ownerReferences": [owner]}, "spec": {"backoffLimit": retries}}
        )
        running = pod(f"backup-{number}", "b", "Job", restartPolicy="Never")
        return cluster("ab", [running], jobs={running.workload: job})

    quiet = planned(cluster("ab", []))
    assert drift(quiet, with_job(1, retries=6)) == drift(planned(with_job(1, 0)), with_job(2, 0)) == []
    assert drift(quiet, with_job(1, retries=0))[0].startswith(
        "CronJob default/backup: Draining b would stop it permanently"
    )


def test_a_job_may_run_out_of_retries_on_a_later_node():
    running = pod("import", "a", "Job", restartPolicy="Never")
    seen = cluster("abc", [running], jobs={running.workload: Job.of({"spec": {"backoffLimit": 2}})})
    hits = [planned(seen, names, replace(ONE_BY_ONE, order=[["a"]]))["workloads"] for names in ("ab", "abc")]
    assert [hit[running.workload]["shutdown"] for hit in hits] == [False, True]


def test_a_budget_holds_while_a_resumed_drain_waits_for_a_replacement():
    budgets = [Budget.of(m.budget("web", minAvailable=1))]
    approved = planned(cluster("ab", [pod("web", "a"), pod("web", "a")], budgets=budgets))
    half = cluster("ab", [pod("web", "a"), pod("web", "b", ready=False)], budgets=budgets)
    assert approved["workloads"]["StatefulSet default/web"]["outages"] == 0
    assert not plan_for(half, ["a"], Settings(approved=approved)).blockers


@pytest.mark.parametrize("damage", [{"format": None}, {"waves": ["a"]}, {"workloads": {"x": 1}}, {"cluster": None}])
def test_a_damaged_harm_is_refused(damage):
    seen = cluster("ab", [])
    with pytest.raises(MaintenanceError, match="is not in the form that a preview writes"):
        plan_for(seen, ["a"], Settings(approved=planned(seen) | damage))


def test_the_estimate_goes_by_earlier_changes_that_did_the_same_work():
    def node(name, *changes):
        obj = m.node(name)
        for number, (work, took) in enumerate(changes):
            obj["metadata"]["annotations"] = stored_finished(obj, f"CHG-{number}", [work], took)
        return obj

    seen = cluster([node("a", ("action", 600), ("tasks", 20)), node("b", ("action", 300)), node("new")], [])
    reboot = Settings(work=["action"])
    assert estimate(seen, [["a"], ["b"]], reboot) == 900
    assert estimate(seen, [["a", "b"], ["new"]], reboot) == 1200
    assert estimate(seen, [["a"]], Settings(work=["tasks"])) == 20
    assert estimate(cluster("ab", []), [["a"]], reboot) is None
