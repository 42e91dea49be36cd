"""The choice of lockdown and restart, over every combination of its inputs."""

from itertools import product

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.manner import Asked, manner_of

BOTH = (False, True)
ASKED = [Asked(*each) for each in product((None, *BOTH), (None, "force", "graceful"), BOTH, BOTH, BOTH)]


def way_of(manner):
    return "in-band" if manner.in_band else f"lockdown, {manner.restart}" if manner.lockdown else manner.restart


@pytest.mark.parametrize(
    ("lockdown", "restart", "switches", "way"),
    [
        (None, None, False, "in-band"),
        (False, None, False, "graceful"),
        (False, None, True, "graceful"),
        (None, "graceful", False, "graceful"),
        (True, "graceful", False, "lockdown, graceful"),
        (None, "graceful", True, "lockdown, graceful"),
        (None, "force", False, "lockdown, force"),
        (True, None, False, "lockdown, force"),
        (None, None, True, "lockdown, force"),
        (False, "force", False, "force"),
    ],
)
def test_the_playbooks_table(lockdown, restart, switches, way):
    manner = manner_of("Node a", Asked(lockdown, restart, True, True, switches))
    assert (way_of(manner), manner.blockers, manner.cautions) == (way, [], [])


def test_a_playbook_resets_a_running_system_bare_only_if_that_is_asked_for_by_name():
    for asked, fenced, cold in product(ASKED, BOTH, BOTH):
        if asked.prefer_shutdown and way_of(manner_of("Node a", asked, fenced, False, cold)) == "force":
            assert asked.restart == "force" and (asked.lockdown is False or fenced)


def test_a_node_that_hangs_is_forced_by_the_playbooks_and_by_the_action_unless_it_is_told_graceful():
    for asked in ASKED:
        way = way_of(manner_of("Node a", asked, hung=True))
        through_bmc = "force" if asked.prefer_shutdown else asked.restart or "force"
        assert way == (through_bmc if asked.has_bmc else "in-band")


def test_with_fencing_the_playbooks_send_a_node_that_hangs_a_hard_reset_or_nothing():
    for asked in (asked for asked in ASKED if asked.has_bmc and asked.prefer_shutdown):
        manner = manner_of("Node a", asked, fenced=True, hung=True)
        assert manner.blockers or manner.restart == asked.restart == "force"


def test_with_fencing_nothing_harsh_happens_unasked():
    for asked, hung, cold in product(ASKED, BOTH, BOTH):
        manner = manner_of("Node a", asked, True, hung, cold)
        assert manner.lockdown == bool(asked.lockdown and asked.has_bmc and not hung)
        assert (manner.restart == "force") == (asked.restart == "force" and asked.has_bmc)
        if manner.lockdown or manner.restart == "force":
            assert [caution.code for caution in manner.cautions] == ["may_be_fenced"]


def test_the_reboot_action_keeps_lockdown_and_force_as_its_defaults():
    for asked in (asked for asked in ASKED if asked.has_bmc and not asked.prefer_shutdown):
        manner = manner_of("Node a", asked)
        assert (manner.in_band, manner.lockdown) == (False, asked.lockdown is not False)
        assert (manner.restart, manner.blockers, manner.cautions) == (asked.restart or "force", [], [])
