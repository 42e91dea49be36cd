"""What entries, annotations and the options for all pods do to a plan."""

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.act.carried import last_pod_blockers
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.workloads import Job
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.harm import harm_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.permission_rules import unmatched_entries
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.planner import plan_for
from hypothesis import given, settings
from hypothesis import strategies as st

from lab import manifests as m
from paper_site import OPERATOR, TMP, PaperSite
from support import printed_entries

ALLOW = "edgeops.maintenance/allow"
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
LISTED = f"{SAFE}-local-volumes"
DISK = m.mounting("data")
POLICIES = ["block-if-contains-last-replica", "allow-if-replica-is-stopped", "block-for-eviction", "always-allow"]


def findings(site):
    plan = site.plan()
    return [finding.code for finding in plan.blockers + plan.cautions]


def rows(site):
    return {row["name"]: row for row in site.plan().rows()}


@pytest.mark.parametrize(
    ("says", "entry", "for_all", "expected"),
    [
        ({}, None, False, ["emptydir_pod"]),
        ({}, "lose-emptydir", False, []),
        ({}, "lose-pod", True, []),
        ({ALLOW: "wait-for-node, lose-emptydir"}, None, False, []),
        ({ALLOW: '["lose-emptydir"]'}, None, False, []),
        ({ALLOW: "lose-emptydir"}, "wait-for-node", False, ["emptydir_pod"]),
        ({ALLOW: "nothing"}, None, True, ["not_allowed"]),
        ({ALLOW: "nothing"}, "lose-emptydir", False, []),
        ({ALLOW: "lose-emptydir", SAFE: "true"}, "nothing", True, ["not_allowed"]),
        ({ALLOW: "lose-emptydirs"}, None, False, ["emptydir_pod", "unknown_permission"]),
        ({ALLOW: "Nothng"}, None, True, ["not_allowed", "unknown_permission"]),
        ({"edgeops.maintenance/alow": "lose-emptydir"}, None, False, ["emptydir_pod", "unknown_permission"]),
        ({"edgeops.maintenance/owner": "none"}, None, True, []),
        ({SAFE: "true"}, None, False, []),
        ({SAFE: "false"}, None, True, ["veto_not_heeded"]),
        ({LISTED: "cache,tmp"}, None, False, []),
        ({LISTED: "tmp"}, None, False, ["emptydir_pod"]),
        ({LISTED: "cache, tmp"}, None, False, ["emptydir_pod"]),
    ],
)
def test_who_decides_about_a_pods_emptydirs(says, entry, for_all, expected):
    site = (
        PaperSite().pod("web-0", says=says, volumes=[TMP, TMP | {"name": "cache"}]).given(delete_emptydir_data=for_all)
    )
    assert findings(site.allowing("web", entry) if entry else site) == expected
    assert rows(site)["web-0"]["loses"] == "the data in its emptyDir tmp, cache"


def test_an_emptydir_in_memory_blocks_nothing():
    site = PaperSite().pod("prometheus-0", volumes=[{"name": "db", "emptyDir": {"medium": "Memory"}}])
    assert (findings(site), rows(site)["prometheus-0"]["loses"]) == ([], "")


def test_the_autoscalers_consent_lets_a_bare_pod_go_and_passes_no_budget():
    site = PaperSite().pod("bare", kind=None, says={SAFE: "true"})
    assert findings(site) == []
    assert findings(site.budget("bare", minAvailable=1)) == ["budget"]


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
@pytest.mark.parametrize("alone", [False, True])
def test_nothing_also_blocks_for_a_pod_that_would_stay(kind, alone):
    site = PaperSite({}, seen={"daemon_sets": {("default", "web")}}).node("a").pod("web-0", kind=kind)
    site.allowing("web", "nothing").given(single_node="stop_vms")
    assert [blocker.code for blocker in (site if alone else site.node("b")).plan().blockers] == ["not_allowed"]


@pytest.mark.parametrize(
    ("pod", "more", "name"),
    [
        ("web-5d8f-x", {"kind": "ReplicaSet", "labels": {"pod-template-hash": "5d8f"}}, "web"),
        ("report-29000000-x", {"kind": "Job", "api": "batch/v1"}, "report"),
        ("manual-x", {"kind": "Job", "api": "batch/v1"}, "report"),
        ("db-1", {"kind": "Cluster", "api": OPERATOR}, "db"),
        ("007", {"kind": None}, "007"),
    ],
)
def test_the_printed_name_is_the_one_that_lasts(pod, more, name):
    site = PaperSite(seen={"jobs": {"Job default/manual": Job(6, False, "Count", "CronJob default/report")}})
    (entry,) = printed_entries(site.pod(pod, volumes=[TMP], **more).plan().blockers[0].remedy)
    assert entry["name"] == name
    assert findings(site.given(workloads=[entry])) == []


def test_a_pod_on_the_only_node_is_promised_its_clean_stop_too():
    site = PaperSite({}).node("a").pod("db-0").pod("web-0").allowing("db", "restart-in-place")
    site.given(single_node="stop_vms")
    assert [row["restarts_in_place"] for row in rows(site).values()] == [True, False]
    assert [hit.outages for hit in site.preview().hits.values()] == [1, 1]


def test_an_entry_that_matches_nothing_is_named():
    site = PaperSite().pod("web-0", "b").allowing("web", "lose-pod").allowing("wbe", "lose-pod")
    (caution,) = unmatched_entries(site.snapshot(), site.settings.workloads)
    assert "name: wbe" in caution.object


@settings(max_examples=300)
@given(
    st.fixed_dictionaries(
        {
            "kind": st.sampled_from(["StatefulSet", None]),
            "restartPolicy": st.sampled_from(["Always", "Never"]),
            "volumes": st.sampled_from([[], [TMP], DISK, [TMP, *DISK]]),
            "says": st.sampled_from([{}, *({ALLOW: word} for word in ("nothing", "lose-emptydir", "wait-for-node"))]),
        }
    ),
    st.sampled_from(["a", "aa", "ab", "b"]),
    st.sampled_from([None, *POLICIES]),
    st.lists(st.sampled_from([{"minAvailable": 1}, {"maxUnavailable": 0}, {"maxUnavailable": 1}]), max_size=2),
)
def test_one_round_of_printed_entries_leaves_no_blocker(pod, nodes, policy, budgets):
    site = PaperSite(taking="ab")
    site.longhorn(drain_policy=policy) if policy and DISK[0] in pod["volumes"] else site.local_path("data")
    for number, on in enumerate(nodes):
        site.pod(f"web-{number}", on, **pod)
    for number, limit in enumerate(budgets):
        site.budget(f"b{number}", "web", **limit)

    def remedies():
        return [[blocker.remedy for blocker in plan.blockers] for plan in site.preview().plans.values()]

    printed = [printed_entries(" ".join(of_node)) for of_node in remedies()]
    assert all(len({entry["name"] for entry in entries}) == len(entries) for entries in printed)
    site.given(workloads=[entry for entries in printed for entry in entries])
    assert remedies() == [[], []]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("replicas", ["a", "ab"])
def test_longhorns_manager_stays_with_a_pod_that_keeps_its_volume(policy, replicas):
    site = PaperSite().longhorn(replicas, drain_policy=policy).pod("web-0", volumes=DISK)
    assert [row["action"] for row in rows(site.allowing("web", "restart-in-place")).values()] == ["stay", "stay"]
    assert findings(site) == []


@pytest.mark.parametrize("policy", POLICIES)
def test_a_replica_behind_a_cordon_holds_a_drain_only_while_there_is_a_manager_to_evict(policy):
    site = PaperSite().node("b", cordoned=True).longhorn("ab", drain_policy=policy)
    assert findings(site) == (["drain_policy"] if policy.startswith("block-") else [])
    site.pods.clear()
    assert findings(site) == []


def test_a_replica_behind_a_cordon_is_no_blocker_where_longhorn_can_copy_to_a_third_node():
    site = PaperSite().node("b", cordoned=True).node("c").longhorn("ab", drain_policy="block-for-eviction")
    assert findings(site) == []


def test_waiting_for_a_last_replica_is_done_in_place_and_not_above_a_budget():
    site = PaperSite().longhorn().pod("web-0", volumes=DISK).given(allow_pending=True)
    assert rows(site)["web-0"]["restarts_in_place"]
    assert set(findings(site.budget("web", minAvailable=1))) == {"last_replica", "budget"}


@pytest.mark.parametrize(("nodes", "unready"), [("abb", 2), ("aab", None)])
def test_nor_where_the_budget_has_no_healthy_pod_to_spare(nodes, unready):
    site = PaperSite().longhorn().given(allow_pending=True).budget("kv", minAvailable=2)
    for number, on in enumerate(nodes):
        site.pod(f"kv-{number}", on, volumes=DISK if number == 0 else [], unready_since="00:00" * (number == unready))
    assert "last_replica" in [blocker.code for blocker in site.plan().blockers]


def test_a_pod_elsewhere_loses_its_disk_against_its_budget_only_if_that_is_waived():
    site = PaperSite().longhorn().pod("web-0", "b", volumes=DISK).budget("web", minAvailable=1)
    [blocker] = site.allowing("web", "wait-for-node").plan().blockers
    assert findings(site.given(workloads=printed_entries(blocker.remedy))) == ["volume_cut_off"]


def test_a_node_in_service_is_told_what_would_block_the_drain_for_an_unforeseen_reboot():
    site = PaperSite().pod("web-0", volumes=[TMP])
    for work, expected in {"packages": [], "reboot_if_needed": ["late_drain_blocked", "late_drain_outage"]}.items():
        plan = site.given(per_node=[{"name": "a", "in_service": True, "work": [work]}]).preview().plans["a"]
        assert (plan.blockers, [caution.code for caution in plan.cautions]) == ([], expected)
    assert printed_entries(plan.cautions[0].remedy)


def test_an_approved_plan_allows_the_late_drain_that_its_preview_has_warned_of_and_no_more():
    site = PaperSite().pod("web-0").given(per_node=[{"name": "a", "in_service": True, "work": ["reboot_if_needed"]}])
    seen = site.preview()
    assert not seen.hits and "StatefulSet default/web" in seen.plans["a"].cautions[0].message
    site.given(per_node=[], approved=harm_of(site.snapshot(), seen.roll, seen.hits, seen.if_rebooted))
    assert plan_for(site.snapshot(), ["a"], site.settings).blockers == []
    [blocker] = plan_for(site.pod("new-0").snapshot(), ["a"], site.settings).blockers
    assert (blocker.code, blocker.object) == ("not_in_plan", "StatefulSet default/new")


def test_only_its_own_permission_lets_a_pod_elsewhere_lose_its_disk():
    site = PaperSite().longhorn().pod("web-0", "b", volumes=DISK).given(allow_pending=True)
    assert findings(site.allowing("web", "restart-in-place")) == ["last_replica"]
    assert findings(site.allowing("web", "wait-for-node")) == ["volume_cut_off"]
    site.taking = "ab"
    assert site.preview().hits["StatefulSet default/web"].outages == 2


def test_pods_that_restart_in_place_count_on_each_node_and_never_go_down_together():
    site = PaperSite(taking="ab").node("c").allowing("kv", "restart-in-place").budget("kv", maxUnavailable=1)
    for number, on in enumerate("abc"):
        site.pod(f"kv-{number}", on)
    seen = site.preview()
    assert (seen.waves, seen.hits["StatefulSet default/kv"].outages) == ([["a"], ["b"]], 2)
    site.node("b", record={"carried": {"ready": {"StatefulSet default/kv": 3}}}).taking = "a"
    assert [blocker.code for blocker in last_pod_blockers(site.snapshot(), "a", site.plan())] == ["last_ready_pod"]


@pytest.mark.parametrize(
    ("other", "since", "expected"),
    [
        ({}, None, "budget_awaits_operator"),
        ({}, "11:58", "budget_awaits_operator"),
        ({}, "09:00", "budget"),
        ({"ready": False}, "11:58", "budget"),
        ({"record": {}}, None, "budget_awaits_operator"),
        ({"record": {"failure": "apt"}}, None, "budget"),
    ],
)
def test_an_operator_is_waited_for_only_if_a_pod_can_take_over(other, since, expected):
    site = PaperSite().database("a").node("b", **other).pod("db-2", "b", "Cluster", OPERATOR, unready_since=since)
    assert set(findings(site.allowing("db", "lose-emptydir, wait-for-node"))) == {expected, "pending"}


def test_an_operators_hold_on_one_of_its_deployments_is_waited_for():
    site = PaperSite().budget("hold", maxUnavailable=0, selector={"matchLabels": {"host": "a"}})
    site.budgets["hold"]["metadata"]["ownerReferences"] = [{"kind": "CephCluster", "name": "ceph"}]
    for on in "ab":
        site.pod(f"osd{on}-1-x", on, "ReplicaSet", labels={"app": "osd", "host": on, "pod-template-hash": "1"})
    assert findings(site) == ["budget_awaits_operator"]
