import json
from datetime import UTC, datetime, timedelta

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.kinds import is_name
from ansible_collections.edgeops.maintenance.plugins.module_utils._quorum.kured import US, giving_back, holders, taking
from ansible_collections.edgeops.maintenance.plugins.module_utils._quorum.signs import Signs, holds_of
from hypothesis import given
from hypothesis import strategies as st

from lab import manifests
from lab.stock_clusters import CLUSTERS, MACHINE_CONFIG
from lab.stock_tools import LOCK, REBOOTING, acquired, harvester_upgrade, kured, lock_entry, upgrade_plan

NOW = datetime.now(UTC)


def node(annotations=None, cordoned=False, **details):
    made = manifests.node("a", **details)
    made["metadata"]["annotations"], made["spec"]["unschedulable"] = annotations or {}, cordoned
    return made


def hold_on(obj, **signs):
    return holds_of([obj], Signs(**signs)).get("a")


@pytest.mark.parametrize("name", CLUSTERS)
def test_nobody_holds_a_node_of_a_stock_cluster(name):
    assert holds_of(CLUSTERS[name].nodes, Signs(kured=[kured()])) == {}


@pytest.mark.parametrize(
    ("noted", "failed"),
    [
        ({"state": "Working"}, False),
        ({"desiredConfig": "rendered-2"}, False),
        ({"desiredDrain": "drain-rendered-1"}, False),
        ({"state": "Degraded", "desiredConfig": "rendered-2"}, True),
    ],
)
def test_the_machine_config_daemons_signs(noted, failed):
    settled = CLUSTERS["openshift-single"].nodes[0]["metadata"]["annotations"]
    hold = hold_on(node(settled | {MACHINE_CONFIG + key: value for key, value in noted.items()}))
    assert (hold.tool, hold.failed) == ("the machine config daemon", failed)


def test_an_upgrade_plan_names_a_node_by_its_hostname():
    renamed = node(labels={manifests.HOSTNAME: "a.example.org", "plan.upgrade.cattle.io/server": "done"})
    assert hold_on(renamed, plans=[upgrade_plan("a.example.org")])
    assert not hold_on(renamed, plans=[upgrade_plan("b")])
    assert hold_on(node(), plans=[upgrade_plan("a", failed=True)]).failed


@pytest.mark.parametrize(("state", "held"), [("PreparingRepo", True), ("Succeeded", False), ("Failed", False)])
def test_a_harvester_upgrade_holds_every_node_until_it_ends(state, held):
    assert bool(hold_on(node(), upgrades=[harvester_upgrade(state)])) == held


def test_a_node_that_only_waits_for_kureds_lock_is_not_held():
    waiting = {REBOOTING: "2026-01-01T00:00:00Z"}
    assert not hold_on(node(waiting), kured=[kured()])
    assert not hold_on(node(waiting | {"edgeops.maintenance/state": "{}"}, cordoned=True), kured=[kured()])
    assert hold_on(node(waiting, cordoned=True), kured=[kured()])
    assert hold_on(node(waiting)), "without the lock to go by"


@pytest.mark.parametrize(("seconds", "held"), [(0, True), (60, False), (7200, True)])
def test_kureds_lock_holds_for_its_time_to_live(seconds, held):
    lock = json.dumps(lock_entry("a", NOW - timedelta(minutes=5), seconds))
    assert bool(hold_on(node(), kured=[kured(lock=lock)])) == held


def after(lock, patch):
    return patch["metadata"]["annotations"][LOCK] if patch else lock


@given(st.integers(1, 4), st.lists(st.sampled_from("abc"), unique=True), st.booleans())
def test_kured_gets_no_place_while_we_have_the_lock_and_keeps_those_it_had(places, earlier, as_one_word):
    flag = [f"--concurrency={places}"] if as_one_word else ["--concurrency", str(places)]
    before = None
    for name in earlier:
        before = acquired(before, name, places) or before
    taken = after(before, taking(kured(*flag, lock=before), NOW))
    assert acquired(taken, "z", places) is None
    assert taking(kured(*flag, lock=taken), NOW) is None
    if places > 1:
        ours = [entry for entry in json.loads(taken)["locks"] if entry["nodeID"] not in earlier]
        assert acquired(json.dumps({"locks": ours}), "z", places) is None, "also once the others have gone"
    given_back = after(taken, giving_back(kured(*flag, lock=taken)))
    assert json.loads(given_back or "null") == json.loads(before or "null")


@pytest.mark.parametrize("places", [1, 2])
def test_a_pause_outlasts_us(places):
    flag, paused = f"--concurrency={places}", '{"nodeID":"manual"}'
    taken = after(paused, taking(kured(flag, lock=paused), NOW))
    assert acquired(taken, "z", places) is None
    assert after(taken, giving_back(kured(flag, lock=taken))) == paused


def test_an_expired_lock_is_taken_in_the_name_of_no_node():
    expired = json.dumps(lock_entry("a", NOW - timedelta(hours=1), 60))
    assert holders(kured(lock=after(expired, taking(kured(lock=expired), NOW))), NOW) == [US]
    assert not is_name(US)


def test_kureds_settings_are_read_from_its_variables_too():
    daemon_set = kured("--lock-annotation=example.org/lock")
    daemon_set["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "KURED_CONCURRENCY", "value": "3"}]
    assert json.loads(taking(daemon_set, NOW)["metadata"]["annotations"]["example.org/lock"])["maxOwners"] == 3


values = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["nodeID", "locks", "TTL", "created"]), inner),
    max_leaves=4,
)


@given(st.text() | values.map(json.dumps))
def test_a_lock_that_is_not_ours_is_never_given_back_whatever_it_holds(text):
    assert US not in holders(kured(lock=text), NOW)
    assert giving_back(kured(lock=text)) is None
