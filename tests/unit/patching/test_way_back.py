"""The decisions about keeping old packages, taking work back, and banning what went."""

from dataclasses import replace

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching import (
    bans,
    keeping,
    kernel_packages,
    ledger,
    ledger_file,
    ledger_undo,
    trials,
    way_back,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.bans import Ban
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.inventory import Change, Inventory
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.keeper import folder_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.ledger import Entry, Ledger
from hypothesis import given
from hypothesis import strategies as st

NAMES = ["app", "lib", "tool", "linux-image-6.1.0-2-amd64"]
SOME = st.sets(st.sampled_from(NAMES))
WORK = st.dictionaries(st.sampled_from(NAMES), st.sampled_from([None, "1"]), min_size=1).map(
    lambda olds: [Change(name, old, "2") for name, old in sorted(olds.items())]
)
SIZES = st.dictionaries(st.sampled_from(NAMES), st.integers(0, 100))


def entry(change):
    return Entry(change, "ops", "work", 1, "6.1.0-1-amd64", "")


def having(versions):
    return Inventory({name: frozenset([version]) for name, version in {"base": "1", **versions}.items() if version})


def installed(known, change, work):
    known = ledger.begun(known, entry(change), ["tests"])
    for ended in (False, True):
        known = ledger.installed(known, entry(change), work, ended)
    return known


def failed_work(known):
    return replace(way_back.failed_work(known, way_back.Holdings(Inventory()), False), why="why")


@given(WORK, SOME, st.booleans(), st.sampled_from(["A", "B"]))
def test_exactly_what_went_is_remembered_and_nothing_is_owed(work, going, has_failed, finisher):
    before = having({one.name: one.new for one in work})
    after = having({one.name: one.old if one.name in going else one.new for one in work})
    known = installed(Ledger(), "A", work)
    if has_failed:
        known = ledger.settled(known, entry("A"), False, ["tests"], "why")
    # The second time is the run that finishes a killed one.
    for inventory in (before, after):
        known = ledger_undo.going_back(known, failed_work(known), inventory)
        known = ledger_undo.without_gone_versions(known, inventory)
        assert ledger_file.decode(ledger_file.encode(known), "a host") == known and known.unproven
    known = ledger_undo.gone_back(ledger.begun(known, entry(finisher), ["tests"]), after)
    known = ledger_undo.well_again(known, entry(finisher), after, ["tests"], "why", failed=True)
    gone = {(one.name, "2") for one in work if one.name in going}
    assert {row[:2] for row in known.taken_back} == {row[:2] for row in known.failed_versions} == gone
    assert (known.going_back, ledger.owed_by(known, "work")) == (None, None)
    assert ledger_file.decode(ledger_file.encode(known), "a host") == known
    assert installed(known, "C", work).taken_back == ()


def test_what_stays_still_owes_the_tests_that_the_way_back_did_not_run():
    work = [Change("app", "1", "2"), Change("lib", "1", "2")]
    known = ledger.settled(installed(Ledger(), "A", work), entry("A"), False, ["tests"], "why")
    known = ledger_undo.going_back(known, way_back.work_named(known, "A"), having({"app": "2", "lib": "2"}))
    for lib, owed in (("2", ("tests",)), ("1", None)):
        ended = ledger_undo.well_again(known, entry("A"), having({"app": "1", "lib": lib}), ["proof"], "", failed=False)
        assert (ended.unproven and ended.unproven.checks) == owed


@given(WORK, st.dictionaries(st.sampled_from(NAMES), st.sampled_from([None, "1", "2", "3"])), SOME, st.booleans())
def test_a_plan_accounts_for_each_package_and_needs_only_what_is_kept(work, present, kept, runs_new):
    host = way_back.Holdings(having(present), {folder_of(name, "1") for name in kept}, f"6.1.0-{1 + runs_new}-amd64")
    plan = way_back.plan(work, host, lambda name: "")
    due = {one.name for one in work if not ledger_undo.is_undone(one, host.inventory)}
    assert sorted([*plan.left, *(change.name for change in plan.changes)]) == sorted(due)
    for name, old, new in plan.changes:
        assert present[name] == old == "2" and Change(name, new, old) in work
        assert name in kept if new else not (runs_new and name.startswith("linux"))


@given(SOME, st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(NAMES)), max_size=3))
def test_what_is_chosen_is_possible_and_no_other_package_could_join_it(stuck, needs):
    def is_possible(changes):
        names = {change.name for change in changes}
        return not names & stuck and all(second in names for first, second in needs if first in names)

    changes = [Change(name, "2", "1") for name in NAMES]
    chosen = way_back.largest_possible(changes, is_possible)
    assert is_possible(chosen) and not any(is_possible([*chosen, one]) for one in changes if one not in chosen)
    assert stuck or chosen == changes


@given(SIZES, SIZES, SOME, st.integers(0, 300))
def test_what_is_kept_stays_within_its_limit(found, kept, ours, limit):
    candidates = [keeping.Found(name, size, "cache") for name, size in found.items()]
    choice = keeping.choose(candidates, kept, ours, list(kept), limit)
    used = sum(one.size for one in choice.taken) + sum(kept[name] for name in kept if name not in choice.dropped)
    assert used + choice.spare == limit >= used
    assert sum([*found.values(), *kept.values()]) > limit or (len(choice.taken), choice.dropped) == (len(found), [])


@given(*[st.integers(0, 10**10)] * 3)
def test_the_install_keeps_its_room(free, kept, need):
    limit = keeping.allowance(free, kept, need)
    assert 0 <= limit <= keeping.MOST_BYTES and (limit == 0 or free + kept - limit >= need + limit)


@pytest.mark.parametrize(
    ("exclude", "still_banned"),
    [
        ([], "abc"),
        (["!a"], "abc"),
        (["a"], "abc"),
        (["!a=3"], "abc"),
        (["!a=2"], "c"),
        (["a=2"], "c"),
        (["!c=2"], "ab"),
    ],
)
def test_a_word_on_one_version_decides_only_for_those_that_went_with_it(exclude, still_banned):
    known = [Ban("a", "2", "CHG", "x"), Ban("b", "2", "CHG", "x"), Ban("c", "2", "CHG", "y")]
    assert "".join(name for name, _version in bans.in_force(known, exclude)) == still_banned


def test_blaming_a_version_frees_all_that_went_back_with_it_on_any_host():
    here = [Ban("app", "2", "CHG", "x"), Ban("lib", "2", "CHG", "x")]
    there = [Ban("app", "3", "CHG", "y"), Ban("lib", "2", "CHG", "y"), Ban("tool", "2", "CHG", "z")]
    assert list(bans.in_force(bans.joined(here, there), ["lib=2"])) == [("tool", "2")]


@given(st.lists(SOME, max_size=5))
def test_versions_that_went_back_together_stay_in_one_batch(batches):
    known = bans.joined(*([Ban(name, "2", "CHG", str(n)) for name in sorted(names)] for n, names in enumerate(batches)))
    assert sorted(ban.name for ban in known) == sorted(set().union(*batches))
    assert all(len({ban.batch for ban in known if ban.name in names}) <= 1 for names in batches)
    assert bans.joined(known, known) == known


@pytest.mark.parametrize(
    ("name", "version", "release", "belongs"),
    [
        ("linux-image-6.1.0-18-amd64", "6.1.76-1", "6.1.0-18-amd64", True),
        ("linux-headers-6.1.0-18-common", "6.1.76-1", "6.1.0-18-cloud-amd64", True),
        ("linux-image-6.1.0-18-amd64", "6.1.76-1", "6.1.0-1-amd64", False),
        ("linux-image-6.12.43+deb13-amd64", "6.12.43-1", "6.12.43+deb13-amd64", True),
        ("linux-modules-extra-5.15.0-91-generic", "5.15.0-91.101", "5.15.0-91-generic", True),
        ("linux-image-amd64", "6.1.76-1", "6.1.0-18-amd64", False),
        ("kernel-modules", "5.14.0-362.8.1.el9_3", "5.14.0-362.8.1.el9_3.x86_64", True),
        ("kernel-modules", "5.14.0-362.13.1.el9_3", "5.14.0-362.8.1.el9_3.x86_64", False),
        ("kernel-tools", "5.14.0-362.8.1.el9_3", "5.14.0-362.8.1.el9_3.x86_64", False),
        ("kernel-default", "5.14.21-150500.55.65.1", "5.14.21-150500.55.65-default", True),
        ("kernel-default", "5.14.21-150500.55.68.1", "5.14.21-150500.55.65-default", False),
    ],
)
def test_which_packages_are_a_kernels_own(name, version, release, belongs):
    assert kernel_packages.is_of_release(name, version, release) is belongs


@pytest.mark.parametrize("app", ["1", "2"])
def test_a_failure_after_the_way_back_leaves_it_open_only_if_something_went(app):
    known = installed(Ledger(), "A", [Change("app", "1", "2")])
    known = ledger_undo.going_back(known, failed_work(known), having({"app": "2"}))
    known = ledger.settled(ledger_undo.gone_back(known, having({"app": app})), entry("A"), False, ["tests"], "why")
    assert known.unproven.failed and (known.going_back.in_vain if app == "1" else known.going_back is None)


def test_a_way_back_passes_over_a_version_that_has_failed():
    known = Ledger()
    for old, new, passed in (("2", "3", True), ("3", "4", False), ("4", "5", True)):
        known = installed(known, f"CHG-{new}", [Change("app", old, new)])
        known = ledger.settled(known, entry(f"CHG-{new}"), passed, ["tests"], "")
    assert way_back.work_named(known, "").packages == (Change("app", "3", "5"),)
    known = trials.found_faulty(known, entry("CHG-6"), [("app", "5")], ["tests"], "it is slow")
    host = way_back.Holdings(having({"app": "5"}))
    assert way_back.failed_work(known, host, kernel_only=False).packages == (Change("app", "3", "5"),)
