"""What a soak prints: a line for each night, and its figures at the end."""

from __future__ import annotations

import statistics
from collections import Counter

from .evidence import Did, Night
from .history import History
from .oracle import Oracle


def night_line(history: History) -> str:
    night, plan = history.night, history.plan
    outcomes = Counter(row["outcome"] for row in (night.maintain.result or {}).get("hosts", ()))
    counts = [f"{count} {name}" for name, count in sorted(outcomes.items())]
    parts = {
        "new": [f"{new.package} {new.version}{' (bad)' * new.is_bad}" for new in plan.releases],
        "offline": sorted(plan.offline),
        "closed": sorted(plan.closed),
        "held": [f"{package} on {host}" for host, package in sorted(plan.held)],
        "cordoned": sorted(night.cordoned),
        "killed" if night.maintain.killed else "ended": counts or ["no report"],
    }
    said = "; ".join(f"{name}: {', '.join(items)}" for name, items in parts.items() if items)
    return f"night {night.number:2} ({_seconds(night):3.0f} s) {said}"


def figures(oracle: Oracle) -> str:
    history = oracle.history
    scenario, nights = history.scenario, history.nights
    plans = scenario.nights[: len(nights)]
    releases = [release for _, release in scenario.releases(len(nights))]
    did = Counter(event.did for night in nights for facts in night.hosts.values() for event in facts.events)
    faults = {
        "versions that fail at once": sum(release.fails_after == 0 for release in releases),
        "that fail later": sum(bool(release.fails_after) for release in releases),
        "drops from the mirror": sum(release.drops_older for release in releases),
        "killed runs": sum(night.maintain.killed for night in nights),
        "nights of a site offline": sum(len(plan.offline) for plan in plans),
        "of a closed window": sum(len(plan.closed) for plan in plans),
        "of a held package": sum(len(plan.held) for plan in plans),
        "of a person's cordon": sum(len(night.cordoned) for night in nights),
    }
    days = days_to_the_last_site(history)
    arrived = [count for count in days if count is not None]
    spread = f"median {statistics.median(arrived):g}, most {max(arrived)}" if arrived else "none has arrived"
    return "\n".join(
        [
            f"{len(nights)} nights, {len(scenario.sites)} sites, {len(history.hosts)} hosts, {len(releases)} updates, "
            f"{statistics.mean(map(_seconds, nights)):.0f} s a night.",
            f"Work: {did[Did.INSTALL]} installs, {did[Did.REBOOT] + did[Did.NEEDLESS_REBOOT]} reboots, "
            f"{did[Did.PASS]} passed tests, {did[Did.FAIL]} failed tests.",
            f"Faults: {', '.join(f'{count} {name}' for name, count in faults.items())}.",
            f"Days from a fix to the last site: {spread}, of {len(arrived)} fixes. "
            f"{len(days) - len(arrived)} were still on their way.",
            f"Longest wait in nights that count: {oracle.longest_wait}. The bound is {scenario.policy.bound}.",
            f"Largest ledger: {max(facts.ledger_bytes for facts in nights[-1].hosts.values()) / 1000:.1f} kB.",
        ]
    )


def days_to_the_last_site(history: History) -> list[int | None]:
    """For each good fix, by the calendar, until every host has it or a later version. None if one still lacks it."""

    def days(package: str, version: int, first: int) -> int | None:
        for night in history.nights[first - 1 :]:
            if all(facts.versions.get(package, version) >= version for facts in night.hosts.values()):
                return night.number - first
        return None

    return [days(*fix, night.number) for fix, night in history.published.items() if fix not in history.bad]


def _seconds(night: Night) -> float:
    return night.maintain.seconds + night.audit.seconds
