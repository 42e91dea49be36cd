"""Since when a host has run a version, by its ledger, and the order of Debian's versions."""

import subprocess
from dataclasses import replace

from ansible_collections.edgeops.maintenance.plugins.module_utils._patching import ledger, ledger_file, trials
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.inventory import (
    Change,
    Inventory,
    deb_order,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from support import debian_program

HAS = Inventory({"app": frozenset("2"), "libc6": frozenset("2")})
APP, LIBC = ("app", "2"), ("libc6", "2")
CHECKS = ["tests"]


def entry(stamp):
    """The host's own clock is years behind."""
    return ledger.Entry(f"CHG-{stamp}", "someone", "work", 5, "6.1", "", stamp=stamp)


def night(known, stamp, *names, passed=True, reboot_due=False):
    known = ledger.begun(known, entry(stamp), CHECKS)
    known = ledger.installed(known, entry(stamp), [Change(name, "1", "2") for name in names], ended=True)
    known = ledger.with_reboot_due(known, entry(stamp).id, reboot_due)
    known = ledger.settled(known, entry(stamp), passed, CHECKS, "")
    return ledger_file.decode(ledger_file.encode(known), "the ledger")


def since(known, booted=0):
    return trials.running_since(known, HAS, ["libc6"], booted, now=140)


def test_the_age_counts_from_the_passed_checks_on_the_controllers_clock_and_a_failure_restarts_it():
    known = night(night(ledger.Ledger(), 100, "app"), 200)
    assert since(known) == {APP: 100}
    known = trials.found_faulty(known, entry(300), [APP], CHECKS, "it is slow")
    assert (since(known), trials.failed_here(known, HAS)) == ({APP: 0}, [APP])
    assert known.unproven.packages == (Change("app", "1", "2"),)
    known = night(known, 400)
    assert (since(known), trials.failed_here(known, Inventory())) == ({APP: 400}, [])


def test_what_needs_a_reboot_has_not_run_before_it():
    known = night(ledger.Ledger(), 100, "app", "libc6", reboot_due=True)
    assert since(known) == {APP: 100, LIBC: 0}
    assert since(known, booted=150) == {APP: 100, LIBC: 150}
    assert since(night(known, 200), booted=900) == {APP: 100, LIBC: 200}


PIECE = st.from_regex(r"[0-9][0-9ab.+~]{0,4}", fullmatch=True)
VERSION = st.builds("{}{}{}".format, st.sampled_from(["", "", "1:"]), PIECE, st.just("") | PIECE.map("-{}".format))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(VERSION, VERSION, st.sampled_from(["", "~", "0", ".0", "a", "+", "-0", "-1"]))
def test_versions_are_in_the_order_that_dpkg_has(first, second, more):
    dpkg = debian_program("dpkg", "dpkg")
    for other in (second, first + more):
        ours, theirs = deb_order(first), deb_order(other)
        relation = "lt" if ours < theirs else "gt" if ours > theirs else "eq"
        assert subprocess.run([dpkg, "--compare-versions", first, relation, other]).returncode == 0


def test_what_has_not_booted_has_not_run_where_the_history_no_longer_says_so():
    known = ledger.Ledger(trials=(ledger.Trial(*APP, "", 100), ledger.Trial(*LIBC, "", 100)))
    assert (since(known), since(known, booted=150)) == ({APP: 140, LIBC: 0}, {APP: 140, LIBC: 150})
    known = ledger.Ledger(trials=(ledger.Trial(*LIBC, "", 150, runs=True),))
    assert since(night(known, 120), booted=900) == {LIBC: 150}
    assert since(night(night(known, 200, passed=False), 300)) == {LIBC: 300}
    # The last release wrote neither a stamp nor whether a reboot was due.
    assert since(night(ledger.Ledger(), 0, "libc6")) == {LIBC: 0}


def test_a_kernel_that_failed_stays_failed_beside_its_successor():
    known = ledger.Ledger(failed_versions=(ledger.FailedVersion("kernel", "2", 5, "CHG-1"),))
    assert trials.failed_here(known, Inventory({"kernel": frozenset("23")})) == [("kernel", "2")]


def test_a_run_that_only_finishes_the_work_of_a_killed_one_keeps_its_packages_and_starts_their_clock():
    known = ledger.begun(ledger.Ledger(trials=(ledger.Trial(*APP, "", 50),)), entry(100), CHECKS)
    known = ledger.installed(known, entry(100), [Change("app", "1", "2")], ended=True)
    known = ledger.installed(known, entry(100), [], ended=True)
    known = ledger.settled(known, replace(entry(100), stamp=130), True, CHECKS, "")
    assert known.history[-1].packages == (Change("app", "1", "2"),) and since(known) == {APP: 130}
