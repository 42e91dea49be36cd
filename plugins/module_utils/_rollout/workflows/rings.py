"""maintain_packages_min_age, from the hosts' first answers to the versions that each may install."""

from __future__ import annotations

import functools
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from ..._core.data import listing
from ..._core.errors import MaintenanceError
from ..._nodes.records.finished import REBOOT_IF_NEEDED, TESTS
from ..._patching.ledger import Trial
from ..._patching.trials import Version
from .. import approval
from ..canaries import canaries_in
from ..host import Host, HostLost, StepFailed
from ..rings import allowance, memory, ring
from ..rollout import Rollout
from ..runtime import Stage
from ..spec import PACKAGES
from ..state import FAILED, UNFINISHED
from ..steps import site, tasks, trials, updates, window

_NO_CANARY = (
    "maintain_packages_min_age needs a canary, and this run has none. Set maintain_canaries to 1 or more, in a play "
    "without serial or the free strategy. Or set maintain_packages_min_age to 0."
)
_CHECKS = ("test_tasks", "verify_tasks")


def close(rollout: Rollout) -> None:
    """Before the hosts are asked: none may have any version yet."""
    if not (hosts := _hosts(rollout)):
        return
    count, named = _canaries(rollout)
    if not (count or named):
        raise MaintenanceError(_NO_CANARY)
    outside = [
        host.name
        for host in rollout.hosts
        if host.site.name in named and PACKAGES in host.spec.asked and not host.spec.is_in_rings
    ]
    if outside:
        raise MaintenanceError(
            f"maintain_packages_min_age is 0 for the canary {listing(outside)}, which would then keep no version for "
            "long enough. Give it the value that the other hosts have. A canary gets new versions without waiting."
        )
    for host in hosts:
        host.state.versions = frozenset()


def open_up(rollout: Rollout) -> None:
    """Gives each host the versions that are proved, and the canaries those that are new."""
    if not (hosts := _hosts(rollout)):
        return
    now = int(time.time())
    rollout.each(trials.ask_bystander, [h for h in hosts if h.state.wanted is False and not h.state.outcome])
    found = _rings(rollout, now)
    due = {name: versions for one in found for name, versions in ring.to_check(one).items()}
    passed = _check_canaries(rollout, due)
    wanting = {name for one in found for name in allowance.untried(one)}
    count, named = _canaries(rollout)
    offered = (host for host in hosts if host.state.standing and host.state.standing.offered and not host.state.outcome)
    rollout.each(_look_at_the_time, [host for host in offered if host.name in wanting or host.site.name in named])

    found = [ring.with_proofs(one, passed, now) for one in _rings(rollout, now)]
    allowed = {name: part for one in found for name, part in allowance.allowances(one, count or 1).items()}
    for host, member in zip(hosts, _members(rollout), strict=True):
        trials.allow(host, allowed.get(host.name) or allowance.allowance_unasked(found, member))
    rollout.each(functools.partial(updates.find_updates, refresh=False), filter(_has_a_version_to_get, hosts))

    if _acts(rollout):
        _tell_of_trials(rollout, found, now)
    _do_without_closed_canaries(rollout)


def spread_failures(rollout: Rollout) -> None:
    """After the work, as a host that has failed may be out of service, or silent, on the next night."""
    hosts, now = _hosts(rollout) if _acts(rollout) else [], int(time.time())
    failures: dict[str, list[Trial]] = defaultdict(list)
    for host in hosts:
        if (state := host.state).standing and state.worked and state.outcome in (FAILED, UNFINISHED):
            failures[state.standing.kind] += [Trial(*one, host.name, now, ended=ring.FAILED) for one in _coming(host)]
    news = {}
    for host in (host for host in hosts if not host.state.worked):
        standing = host.state.standing
        if standing and (rows := memory.with_failures(standing, failures[standing.kind])) != sorted(standing.trials):
            news[host] = rows
    rollout.each(lambda host: trials.tell(host, news[host], []), news)


def _check_canaries(rollout: Rollout, due: Mapping[str, list[Version]]) -> set[str]:
    """Returns those that have passed. A preview and check mode run no test, and take it that all would."""
    # A site at which another run works is not as it usually is.
    canaries = [host for host in rollout.hosts if host.name in due and not host.state.node.site_is_begun]
    if not _acts(rollout):
        return {host.name for host in canaries}
    passed: set[str] = set()

    def check(host: Host) -> None:
        if _passes(host, due[host.name]):
            passed.add(host.name)

    rollout.enter(Stage.TRIAL)
    for host in set(rollout.hosts) - set(canaries):
        rollout.run.tasks.release(host.name)
    rollout.each(check, canaries)
    return passed


def _passes(host: Host, versions: list[Version]) -> bool:
    """A host that fails has unproven work again, so it goes first and stops the rollout as any other would."""
    try:
        try:
            if host.state.has_cluster:
                site.look_at_pause(host)
            # It may be paused because someone is at work there.
            if host.state.paused_at_first:
                return False
            if approval.has_other_files(host.approved, host.spec, _CHECKS):
                tasks.hold_to_plan(host)
            for file in (file for file in _CHECKS if file in host.spec.files):
                host.run_tasks(file, f"trial_{file}")
        finally:
            host.run.tasks.release(host.name)
        if host.spec.checks_health or host.holds_node:
            site.check_health(host)
    except StepFailed as failure:
        if isinstance(failure, HostLost) or failure.is_gate or failure.reply.no_answer:
            raise
        trials.blame(host, versions, failure)
        updates.find_updates(host, refresh=False)
        return False
    return True


def _look_at_the_time(host: Host) -> None:
    if host.spec.preset == "preview":
        return
    if host.state.has_cluster:
        site.look_at_pause(host)
    if host.spec.opens_window:
        window.look(host)


def _has_a_version_to_get(host: Host) -> bool:
    state = host.state
    if state.outcome or not state.standing or state.wanted is False:
        return False
    return any(ring.is_of_use(state.standing, version) for version in state.versions or ())


def _tell_of_trials(rollout: Rollout, found: list[ring.Ring], now: int) -> None:
    """Before the work, as a canary that is lost in it can tell nobody."""
    coming = {host.name: _coming(host) for host in _hosts(rollout) if _may_work(host)}
    news = {}
    for one in (ring.with_new_trials(one, coming, now) for one in found):
        for name, rows in memory.to_remember(one).items():
            standing = one.standings[name]
            if (downloads := memory.to_download(standing, rows)) or rows != sorted(standing.trials):
                news[rollout.by_name[name]] = rows, downloads
    rollout.each(lambda host: trials.tell(host, *news[host]), news)


def _coming(host: Host) -> list[Version]:
    return [(row["name"], row["new"]) for row in host.state.pending.get("packages") or () if row["new"]]


def _do_without_closed_canaries(rollout: Rollout) -> None:
    """What is proved need not wait for a named canary's window, unless the run has other work to try."""
    if not (named := _canaries(rollout)[1]) or len(hosts := _hosts(rollout)) < len(rollout.hosts):
        return
    if all({PACKAGES, REBOOT_IF_NEEDED, TESTS}.issuperset(host.spec.work) for host in hosts):
        working = {host.site.name for host in hosts if host.state.pending.get("packages") and _may_work(host)}
        rollout.fleet = replace(rollout.fleet, canaries=[name for name in named if name in working] or ["1"])


def _rings(rollout: Rollout, now: int) -> list[ring.Ring]:
    return ring.rings_of(_members(rollout), {*rollout.inventory, *rollout.by_name}, now)


def _members(rollout: Rollout) -> list[ring.Member]:
    named = _canaries(rollout)[1]
    return [
        ring.Member(
            host.name,
            host.site.name,
            host.spec.min_age,
            None if host.state.outcome else host.state.standing,
            is_named=host.site.name in named,
            may_work=_may_work(host),
            wants_work=host.state.wanted is not False,
            is_unproven=bool(host.state.unproven),
            has_failed=host.state.node.failed or bool(host.state.unproven and host.state.unproven.failed),
        )
        for host in _hosts(rollout)
    ]


def _may_work(host: Host) -> bool:
    return not any(peer.state.outcome for peer in host.site.hosts) and not (
        host.state.closed or host.state.paused_at_first
    )


def _canaries(rollout: Rollout) -> tuple[int, list[str]]:
    return canaries_in(rollout.fleet, {one.name: [host.name for host in one.hosts] for one in rollout.sites})


def _hosts(rollout: Rollout) -> list[Host]:
    return [host for host in rollout.hosts if host.spec.is_in_rings]


def _acts(rollout: Rollout) -> bool:
    return rollout.preset == "maintain" and not rollout.run.runtime.check_mode
