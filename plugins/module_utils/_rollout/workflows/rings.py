"""maintain_packages_min_age, from the hosts' first answers to the versions that each may install."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping
from dataclasses import replace

from ..._core.data import listing
from ..._core.errors import MaintenanceError
from ..._patching.trials import Version
from .. import approval, rings
from ..canaries import canaries_in
from ..host import Host, HostLost, StepFailed
from ..rollout import Rollout
from ..runtime import Stage
from ..spec import PACKAGES, REBOOT_IF_NEEDED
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
    passed = _check_canaries(rollout, now)

    def pooled() -> list[rings.Ring]:
        return [rings.with_proofs(ring, passed, now) for ring in _rings(rollout, now)]

    candidates = {name for ring in pooled() for name in rings.untried(ring)}
    rollout.each(_look_at_the_time, [host for host in hosts if host.state.standing and host.name in candidates])
    found, count = pooled(), _canaries(rollout)[0]
    allowed = {name: one for ring in found for name, one in rings.allowances(ring, count or 1).items()}
    for host, member in zip(hosts, _members(rollout), strict=True):
        allowance = allowed.get(host.name) or rings.allowance_unasked(found, member)
        trials.allow(host, allowance)
    rollout.each(functools.partial(updates.find_updates, refresh=False), filter(_has_a_version_to_get, hosts))

    if _acts(rollout):
        _tell_of_trials(rollout, found, now)
    _do_without_closed_canaries(rollout)


def _check_canaries(rollout: Rollout, now: int) -> set[str]:
    """Returns those that have passed. A preview and check mode run no test, and take it that all would."""
    due = {name: versions for ring in _rings(rollout, now) for name, versions in rings.to_check(ring).items()}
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
    return any(rings.is_of_use(state.standing, version) for version in state.versions or ())


def _tell_of_trials(rollout: Rollout, found: list[rings.Ring], now: int) -> None:
    """Before the work, as a canary that is lost in it can tell nobody."""
    coming: Mapping[str, set[Version]] = {
        host.name: {(row["name"], row["new"]) for row in host.state.pending.get("packages") or () if row["new"]}
        for host in _hosts(rollout)
        if _may_work(host)
    }
    news = {}
    for ring in (rings.with_new_trials(ring, coming, now) for ring in found):
        for name, standing in ring.standings.items():
            rows = rings.to_remember(ring, name)
            if (downloads := rings.to_download(standing, rows)) or rows != sorted(standing.trials):
                news[rollout.by_name[name]] = rows, downloads
    rollout.each(lambda host: trials.tell(host, *news[host]), news)


def _do_without_closed_canaries(rollout: Rollout) -> None:
    """What is proved need not wait for a named canary's window, unless the run has other work to try."""
    if not (named := _canaries(rollout)[1]) or len(hosts := _hosts(rollout)) < len(rollout.hosts):
        return
    if all({PACKAGES, REBOOT_IF_NEEDED, "tests"}.issuperset(host.spec.work) for host in hosts):
        working = {host.site.name for host in hosts if host.state.pending.get("packages") and _may_work(host)}
        rollout.fleet = replace(rollout.fleet, canaries=[name for name in named if name in working] or ["1"])


def _rings(rollout: Rollout, now: int) -> list[rings.Ring]:
    return rings.rings_of(_members(rollout), {*rollout.inventory, *rollout.by_name}, now)


def _members(rollout: Rollout) -> list[rings.Member]:
    named = _canaries(rollout)[1]
    return [
        rings.Member(
            host.name,
            host.site.name,
            host.spec.min_age,
            None if host.state.outcome else host.state.standing,
            is_named=host.site.name in named,
            may_work=_may_work(host),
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
