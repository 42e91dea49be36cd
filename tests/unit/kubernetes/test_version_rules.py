import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._kubernetes.version_managers import manager_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._kubernetes.version_proof import Proof
from ansible_collections.edgeops.maintenance.plugins.module_utils._kubernetes.version_rules import (
    Node,
    Tier,
    Upgrade,
    Version,
    read_version,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from lab import manifests
from lab.stock_clusters import CLUSTERS

TIERS = {"e": Tier.ETCD, "s": Tier.SERVER, "k": Tier.SERVER, "a": Tier.AGENT}


def upgrade(target, only=None, api_server=None, **versions):
    """A name begins with e for etcd alone, s for a server with etcd, k for one without, or a for an agent."""
    nodes = [Node(name, TIERS[name[0]], Version.parse(f"v{v}"), name[0] in "es") for name, v in versions.items()]
    return Upgrade(nodes, only or list(versions), Version.parse(f"v{target}"), Version.parse(f"v{api_server}"))


def found(findings):
    return [f"{finding.code} {finding.object}" for finding in findings]


@pytest.mark.parametrize(
    "version", ["1.34.3", "1.34.3+rke2r1", "1.33.13-rc1+k3s1", "1.30.4-eks-a737599", "1.35.0-rc.1"]
)
@pytest.mark.parametrize("typed", ["{}", "v{}", "V{}", " v{}\r\n"])
def test_a_version_is_read_as_people_type_it(version, typed):
    assert read_version(typed.format(version), "x") == f"v{version}"


@pytest.mark.parametrize(
    "value",
    [1.34, "1.34", "v1", "latest", "1.34.x", "1.33.1~rke2r1", "1.34.3 rke2r1", ["1.34.3"], "1.34.3+$(id)", "9" * 10**6],
    ids=lambda value: str(value)[:20],
)
def test_anything_else_is_refused_with_an_example(value):
    with pytest.raises(MaintenanceError, match=r"^the_name is .{1,90} Give the whole version .* v1.34.3\+rke2r1"):
        read_version(value, "the_name")


def test_versions_sort_by_their_numbers():
    texts = ["v1.9.9+k3s1", "v1.33.9+k3s2", "v1.33.9+k3s10", "v1.33.10-rc2+k3s1", "v1.33.10-rc10+k3s1", "v1.33.10+k3s1"]
    assert [str(version) for version in sorted(map(Version.parse, reversed(texts)))] == texts


@pytest.mark.parametrize(
    ("plan", "blockers"),
    [
        (upgrade("1.33.1", k1="1.32.9", k2="1.33.1", a="1.30.0"), []),
        (upgrade("1.33.1", k="1.33.2"), ["version_downgrade Node k"]),
        (upgrade("1.33.1+k3s1", k="1.33.1+k3s2"), ["version_downgrade Node k"]),
        (upgrade("1.33.1", k="1.31.9"), ["version_skew Node k"]),
        (upgrade("2.33.1", k="1.33.1"), ["version_skew Node k"]),
        (upgrade("1.33.1", ["k1"], k1="1.32.0", k2="1.31.0"), ["version_skew Node k2"]),
        (upgrade("1.33.1", ["k1"], k1="1.32.0", k2="1.32.0"), []),
        (upgrade("1.33.1", k="1.32.0", a="1.29.0"), ["version_skew Node a"]),
        (upgrade("1.33.1", ["a"], k="1.32.0", a="1.32.0"), ["version_order Node k"]),
        (upgrade("1.33.1", ["k"], e="1.32.0", k="1.32.0"), ["version_order Node e"]),
        (upgrade("1.33.1", ["a"], k="1.34.0", a="1.32.0"), []),
        (upgrade("1.34.3", api_server="1.34.0-eks-1", a="1.32.0"), []),
        (upgrade("1.35.0", api_server="1.34.3", a="1.34.3"), ["version_skew API server"]),
        (upgrade("1.33.1", ["a1"], k="?", a1="1.33.0", a2="?"), ["version_unknown Node k"]),
        (upgrade("1.33.1", ["a", "typo"], a="1.33.1"), ["unknown_node Node typo"]),
        (upgrade("1.33.1", ["k1"], k1="1.33.1", k2="1.30.0"), []),
    ],
)
def test_skew_and_downgrades(plan, blockers):
    assert found(plan.blockers()) == blockers


@pytest.mark.parametrize(
    ("running", "target", "example"),
    [
        ("1.33.1+rke2r2", "1.33.2", "v1.33.2+rke2r1."),
        ("1.33.1+rke2r2", "1.33.2+rke2", "v1.33.2+rke2r1."),
        ("1.33.1+rke2r2", "1.33.2-rke2r1", "v1.33.2+rke2r1."),
        ("1.33.1+k3s1", "1.33.2+rke2r1", "v1.33.2+k3s1."),
        ("1.33.1", "1.33.2+k3s1", "v1.33.2."),
        ("1.33.1+k0s", "1.33.2", "v1.33.2+k0s."),
    ],
)
def test_the_suffix_must_be_that_of_the_distribution(running, target, example):
    [blocker] = upgrade(target, s=running, a=running).blockers()
    assert blocker.code == "version_distribution" and blocker.remedy.endswith(example)


@pytest.mark.parametrize("family", ["+rke2r", "+k3s"])
@pytest.mark.parametrize(
    ("running", "target", "safe"),
    [
        ("1.33.7{}1", "1.34.3{}1", False),
        ("1.33.7{}3", "1.34.3{}1", True),
        ("1.33.6{}1", "1.33.10{}1", True),
        ("1.33.6{}1", "1.33.11{}1", False),
        ("1.32.11{}1", "1.33.11{}1", False),
        ("1.32.11{}3", "1.33.11{}1", True),
        ("1.34.2{}1", "1.35.0{}1", True),
    ],
)
def test_etcd_3_6_only_from_3_5_26(family, running, target, safe):
    running, target = running.format(family), target.format(family)
    assert found(upgrade(target, s=running, a=running).blockers()) == ([] if safe else ["etcd_version Node s"])
    assert upgrade(target, k=running).blockers() == [], "SQLite and an outside etcd are not concerned"


def test_an_old_etcd_member_outside_the_run_counts_too():
    plan = upgrade("1.34.3+rke2r3", ["s1"], s1="1.33.8+rke2r1", s2="1.33.6+rke2r1")
    assert found(plan.blockers()) == ["etcd_version Node s2"]


def test_cautions():
    assert upgrade("1.34.3", s="1.33.8+rke2r1").cautions() == []
    assert found(upgrade("1.34.3", k="1.33.4").cautions()) == ["etcd_version Cluster"]
    ahead = upgrade("1.33.5", ["a"], k="1.33.4", a="1.33.4")
    assert (ahead.blockers(), found(ahead.cautions())) == ([], ["version_order Cluster"])
    assert upgrade("1.33.5", k="1.33.4", a="1.33.4").cautions() == []


@st.composite
def upgrades(draw):
    """A cluster that keeps the skew policy, and any part of it to any version nearby."""
    minors = {f"k{n}": draw(st.integers(29, 30)) for n in range(draw(st.integers(1, 3)))}
    oldest, newest = min(minors.values()), max(minors.values())
    minors |= {f"e{n}": draw(st.integers(oldest, newest)) for n in range(draw(st.integers(0, 1)))}
    minors |= {f"a{n}": draw(st.integers(newest - 3, oldest)) for n in range(draw(st.integers(0, 3)))}
    state = {name: (minor, draw(st.integers(0, 1))) for name, minor in minors.items()}
    left_out = draw(st.sets(st.sampled_from(sorted(state)), max_size=len(state) - 1))
    return state, sorted(state.keys() - left_out), (draw(st.integers(29, 32)), draw(st.integers(0, 2)))


@settings(max_examples=400)
@given(upgrades())
def test_what_is_allowed_keeps_the_skew_policy_after_every_node(case):
    state, names, target = case
    plan = upgrade("1.{}.{}".format(*target), names, **{name: "1.{}.{}".format(*v) for name, v in state.items()})
    order = [name for group in plan.order for name in group]
    assert sorted(order) == names
    assert [TIERS[name[0]] for name in order] == sorted(TIERS[name[0]] for name in order)
    assert all(len(group) == 1 for group in plan.order if group[0][0] != "a")
    if plan.blockers():
        return
    for name in order:
        assert state[name] <= target and (name[0] == "a" or target[0] - state[name][0] <= 1)
        state[name] = target
        servers, agents = ([minor for n, (minor, _) in state.items() if n[0] == kind] for kind in "ka")
        assert max(servers) - min(servers) <= 1
        assert all(max(servers) - 3 <= minor <= min(servers) for minor in agents)


@given(st.lists(st.sampled_from("eska"), min_size=1, max_size=8), st.integers(20, 40), st.integers(0, 1), st.data())
def test_a_whole_cluster_may_go_one_step_and_may_resume_anywhere(kinds, minor, step, data):
    old, new = f"1.{minor}.1", f"1.{minor + step}.2"
    versions = {f"{kind}{number}": old for number, kind in enumerate(kinds)}
    order = [name for group in upgrade(new, **versions).order for name in group]
    done = data.draw(st.integers(0, len(order) - 1))
    assert upgrade(new, order[done:], **versions | dict.fromkeys(order[:done], new)).blockers() == []


def test_a_server_that_is_out_already_goes_first():
    objects = [manifests.node(name, "management") for name in "abc"]
    objects[1]["status"]["conditions"][0]["status"] = "Unknown"
    assert Upgrade([Node.of(obj) for obj in objects], "abc", Version.parse("v1.34.3")).order == [["b"], ["a"], ["c"]]


@pytest.mark.parametrize(
    ("marks", "tool"),
    [
        ({"labels": {"harvesterhci.io/managed": "true", "rke.cattle.io/machine": "1"}}, "Harvester"),
        ({"labels": {"rke.cattle.io/machine": "1"}}, "Rancher"),
        ({"annotations": {"cluster.x-k8s.io/machine": "m"}}, "Rancher or Cluster API"),
    ],
)
def test_a_node_shows_its_manager(marks, tool):
    nodes = [manifests.node("a"), {"metadata": {"name": "b", **marks}}]
    assert f"managed by {tool} (Node b" in manager_of(nodes, [], False).message


def test_stock_openshift_is_managed():
    managed = {name for name, stock in CLUSTERS.items() if "OpenShift" in str(manager_of(stock.nodes, [], False))}
    assert managed == {name for name, stock in CLUSTERS.items() if stock.topology} != set()


@pytest.mark.parametrize(
    ("image", "labels", "managed"),
    [
        ("rancher/k3s-upgrade", {}, True),
        ("mirror.example:5000/rancher/rke2-upgrade:v1.34.3-rke2r1", {}, True),
        ("anything", {"rancher-managed": "true"}, True),
        ("ubuntu", {}, False),
        ("example/k3s-upgrade-notifier", {}, False),
    ],
)
def test_only_a_plan_that_upgrades_kubernetes_counts(image, labels, managed):
    plan = {"metadata": {"name": "p", "labels": labels}, "spec": {"upgrade": {"image": image}}}
    assert bool(manager_of([], [plan], False)) is managed


def looks(*sightings):
    """Whether the proof is complete after each (seconds, version, Ready, heartbeat)."""
    proof = Proof("a", "new", grace=60)
    return [not proof.pending(version, ready, beat, now) for now, version, ready, beat in sightings]


def test_a_kubelet_that_reported_once_and_died_proves_nothing():
    assert not any(looks((0, "old", True, "1"), (5, "new", True, "2"), (40, "new", True, "2"), (55, "new", False, "2")))
    assert looks((5, "new", True, "2"), (15, "new", True, "3")) == [False, True]


def test_a_slow_restart_is_not_taken_for_a_missing_upgrade():
    """The Lease is renewed before the status is written."""
    slow = [(0, "old", True, "1"), (61, "old", True, "2"), (65, "old", True, "3"), (66, "new", True, "3")]
    assert looks(*slow, (75, "new", True, "4"))[-1]
    assert not any(looks(*((now, "old", False, str(now)) for now in range(0, 600, 10))))


def test_a_live_kubelet_with_the_old_version_fails_two_heartbeats_after_the_grace():
    with pytest.raises(MaintenanceError, match=r"still reports old, not new, after 80 s\. Check that maintain_tasks"):
        looks(*((now, "old", True, str(now)) for now in range(0, 600, 10)))
