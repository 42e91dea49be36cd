"""What each host keeps of the trials, in its ledger and as downloads. Pure."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..._patching.keeper import folder_of
from ..._patching.ledger import Trial
from ..._patching.trials import Standing, Version
from .ring import FAILED, Ring, is_of_use, order_of, version_of

# Of a package's proved versions, of a host's own proofs, and of the hosts of one site that have the same trial.
_VERSIONS_KEPT, _MOST_PROOFS, _WITNESSES = 3, 500, 3


def to_remember(ring: Ring) -> dict[str, list[Trial]]:
    """By host."""
    shared = list(_few_for_each_site(ring))
    own: dict[str, list[Trial]] = defaultdict(list)
    for row in ring.trials:
        own[row.host].append(row)
    under_way = set(ring.under_way)
    return {host: _of_host(ring.standings[host], host, own[host], shared, under_way) for host in ring.standings}


def with_failures(standing: Standing, failures: Iterable[Trial]) -> list[Trial]:
    """What the host remembers, and those of `failures` that it could get."""
    rows = (*standing.trials, *(row for row in failures if is_of_use(standing, version_of(row))))
    return sorted({row[:3]: row for row in rows}.values())


def _few_for_each_site(ring: Ring) -> Iterator[Trial]:
    """So that a large canary site does not fill every ledger."""
    seen: Counter[tuple[object, ...]] = Counter()
    for row in ring.trials:
        seen[key := (version_of(row), ring.site_of(row), row.ended, row.proved)] += 1
        if seen[key] <= _WITNESSES:
            yield row


def _of_host(
    standing: Standing, host: str, own: list[Trial], shared: list[Trial], under_way: set[Trial]
) -> list[Trial]:
    """Its own trials, and those that it waits for, as their canaries may not answer on the next night."""
    proofs = sorted((row for row in own if row.proved), key=lambda row: row.since)[-_MOST_PROOFS:]
    rows = {*proofs, *under_way.intersection(own)}
    rows |= {row for row in own if is_of_use(standing, version_of(row))}
    rows |= {row for row in shared if is_of_use(standing, version_of(row))}
    numbers: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        numbers[row.name] |= {row.version} if row.proved else set()
    newest = {name: sorted(some, key=lambda one: order_of(standing, one)) for name, some in numbers.items()}
    rows = {row for row in rows if not row.proved or row.version in newest[row.name][-_VERSIONS_KEPT:]}
    # A dependency that the newest version no longer has, such as the image of an older kernel.
    together = {(row.host, row.since) for row in rows if row.host != host}
    ahead = [row for row in shared if row.name not in numbers and folder_of(*version_of(row)) in standing.ahead]
    rows |= {row for row in ahead if (row.host, row.since) in together}
    return sorted(row._replace(host="") if row.host == host else row for row in rows)


def to_download(standing: Standing, trials: Sequence[Trial]) -> list[Version]:
    """Nothing unless one is missing that is new to the host, or that its mirror is known to have."""
    awaited = {version_of(row) for row in trials if row.host and row.ended != FAILED and (row.proved or not row.ended)}
    known = set(map(version_of, standing.trials)) - standing.offered
    return sorted(awaited) if any(folder_of(*one) not in standing.ahead for one in awaited - known) else []
