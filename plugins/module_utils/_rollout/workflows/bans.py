"""How a version that one host has taken back is kept from all the others."""

from __future__ import annotations

from typing import cast

from ..._patching.bans import Ban, joined, touching
from ..host import Host
from ..replies import BanRow
from ..rollout import Rollout
from ..spec import PACKAGES
from ..steps import updates


def share(rollout: Rollout) -> None:
    """Once the hosts have been asked. One that is offered such a version works out its updates again."""
    _pool(rollout)
    rollout.each(
        lambda host: updates.find_updates(host, refresh=False),
        [host for host in rollout.hosts if not (host.state.outcome or host.spec.takes_back) and _is_offered_one(host)],
    )


def spread(rollout: Rollout) -> None:
    """After the work, as the host that has gone back may not answer on the next night."""
    before = {host: _versions(host.state.bans_of_others) for host in rollout.hosts}
    _pool(rollout)
    if not rollout.run.runtime.check_mode:
        news = (host for host in rollout.hosts if _versions(host.state.bans_of_others) - before[host])
        rollout.each(updates.tell_of_bans, [host for host in news if host.state.answered])


def _pool(rollout: Rollout) -> None:
    known = joined(Ban(**row) for host in rollout.hosts for row in host.state.bans)
    for host in rollout.hosts:
        if PACKAGES in host.spec.asked:
            own = _versions(host.state.bans)
            # What others have been told of this host, it has since installed again.
            others = [ban for ban in known if ban.host != host.name]
            news = touching(others, {(ban.name, ban.version) for ban in others} - own)
            host.state.bans_of_others = [cast(BanRow, ban._asdict()) for ban in news]


def _is_offered_one(host: Host) -> bool:
    offered = {(row["name"], row["new"]) for row in host.state.pending.get("packages") or ()}
    offered |= host.state.standing.offered if host.state.standing else set()
    return not offered.isdisjoint(_versions(host.state.bans_of_others))


def _versions(bans: list[BanRow]) -> set[tuple[str, str]]:
    return {(ban["name"], ban["version"]) for ban in bans}
