"""Whether the rescue is sent, over every combination of what is known."""

from itertools import product

from ansible_collections.edgeops.maintenance.plugins.module_utils._power.rescue_rules import (
    Life,
    Observation,
    Restart,
    obstacle_to,
)

BOTH = (False, True)
RESTARTS = [Restart(serves_api=a, fenced=b, flashes=c, rescued=d) for a, b, c, d in product(BOTH, repeat=4)]
NODES = ("", Life.UNKNOWN, Life.SILENT, Life.OLD_BOOT, Life.NEW_BOOT)
SEEN = [
    Observation(trouble, flashing=flashing, can_reset=can_reset, node=node, api_is_away=away)
    for trouble, flashing, can_reset, node, away in product(("", "no reply"), BOTH, BOTH, NODES, BOTH)
]


def test_what_holds_whenever_it_is_sent():
    sent = [case for case in product(RESTARTS, SEEN, Life, BOTH) if obstacle_to(*case) is None]
    assert sent
    for restart, seen, host, told_in_band in sent:
        assert not (restart.rescued or restart.fenced or restart.flashes or seen.flashing or seen.bmc_trouble)
        assert seen.can_reset and Life.NEW_BOOT not in (seen.node, host) and host not in (Life.REFUSES, Life.RUNNING)
        assert seen.node != Life.UNKNOWN or (restart.serves_api and seen.api_is_away and host != Life.UNKNOWN)
        assert Life.OLD_BOOT not in (seen.node, host) or told_in_band or host == Life.STOPPING
