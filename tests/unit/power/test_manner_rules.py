"""The choice of lockdown and restart, over every combination of its inputs."""

from itertools import product

from ansible_collections.edgeops.maintenance.plugins.module_utils._power.manner import Asked, manner_of

BOTH = (False, True)
ASKED = [Asked(*each) for each in product((None, *BOTH), (None, "force", "graceful"), BOTH)]


def test_with_fencing_nothing_harsh_happens_unasked_and_the_reason_is_given():
    for asked, hung, switches in product(ASKED, BOTH, BOTH):
        manner = manner_of("Node a", asked, True, hung, switches)
        assert manner.lockdown == bool(asked.lockdown and asked.has_bmc and not hung)
        assert (manner.restart == "force") == (asked.restart == "force")
        assert bool(manner.blockers or manner.cautions) == asked.has_bmc


def test_elsewhere_the_defaults_are_lockdown_and_force():
    for asked, switches in product(ASKED, BOTH):
        manner = manner_of("Node a", asked, False, False, switches)
        assert manner.lockdown == (asked.has_bmc and asked.lockdown is not False)
        assert (manner.restart, manner.blockers, manner.cautions) == (asked.restart or "force", [], [])
