"""The order of a fleet's upgrade, and when it must stop."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from .._core.data import listing, nearest
from .._core.errors import MaintenanceError

MOST_CLUSTERS = 100_000
_AMOUNT = re.compile(r"\s*([0-9]{1,9})\s*(%?)\s*")


def amount(value: Any, total: int, option: str) -> int:
    """A count, or a percentage of the fleet rounded down."""
    match = _AMOUNT.fullmatch(str(value))
    if not match or (match[2] and int(match[1]) > 100):
        raise MaintenanceError(f"{option} has {str(value)[:80]!r}. Give a whole number, or a percentage such as 10%.")
    return total * int(match[1]) // 100 if match[2] else int(match[1])


def canaries_of(hosts: Sequence[str], canaries: Sequence[str]) -> list[str]:
    """`canaries` is their names, or one amount, to be taken from the front."""
    names, known = list(dict.fromkeys(name.strip() for name in canaries)), set(hosts)
    if len(names) == 1 and names[0] not in known and _AMOUNT.fullmatch(names[0]):
        count = amount(names[0], len(hosts), "canaries")
        return list(hosts[: max(count, 1) if amount(names[0], 100, "canaries") else 0])
    if unknown := next((name for name in names if name not in known), None):
        hint = listing(nearest(unknown, hosts))
        raise MaintenanceError(f"The canary {unknown!r} is not in this rollout. The nearest names are: {hint}.")
    return [name for name in names if name]


def batches_of(hosts: Sequence[str], canaries: Sequence[str], sizes: Sequence[Any]) -> list[list[str]]:
    """The canaries first. The last size repeats."""
    if len(hosts) > MOST_CLUSTERS:
        raise MaintenanceError(f"The rollout has {len(hosts)} clusters. Split it into parts of {MOST_CLUSTERS}.")
    if not sizes or not all(amount(size, 100, "batches") for size in sizes):
        raise MaintenanceError("batches is empty, or has a size of 0. Give growing sizes, such as [5, 25, 50].")
    counts = [max(1, amount(size, len(hosts), "batches")) for size in sizes]
    first = set(canaries)
    rest = [host for host in dict.fromkeys(hosts) if host not in first]
    batches: list[list[str]] = []
    start = 0
    while start < len(rest):
        batches.append(rest[start : start + counts[min(len(batches), len(counts) - 1)]])
        start += len(batches[-1])
    return [list(canaries), *batches] if canaries else batches


def reason_to_stop(failed: Sequence[str], canaries: Sequence[str], budget: int) -> str:
    failures = sorted(set(failed))
    if dead := sorted(set(canaries).intersection(failures)):
        return f"The rollout stopped, as a canary failed: {listing(dead)}."
    if len(failures) > budget:
        return f"The rollout stopped, with {len(failures)} failed and {budget} allowed: {listing(failures)}."
    return ""
