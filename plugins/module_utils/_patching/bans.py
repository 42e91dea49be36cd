"""The versions that were taken back, and so are not installed again. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from .holds import is_banned_by_version, is_released_by_version


class Ban(NamedTuple):
    name: str
    version: str
    # The change that had installed it.
    id: str
    # The same for the versions that went together. Nothing tells which of them was the bad one.
    batch: str
    # Where it was taken back. In a host's own ledger, that host is not named.
    host: str = ""

    @property
    def fate(self) -> str:
        return f"was taken back on {self.host or 'this host'}"


def joined(*lists: Iterable[Ban]) -> tuple[Ban, ...]:
    """Each version once, as the first list that has it tells it.

    Batches that share a version become one, so that blaming that version frees all that went with it anywhere.
    """
    first: dict[tuple[str, str], Ban] = {}
    merged_into: dict[str, str] = {}

    def final(batch: str) -> str:
        while batch in merged_into:
            batch = merged_into[batch]
        return batch

    for ban in chain(*lists):
        earlier, own = final(first.setdefault((ban.name, ban.version), ban).batch), final(ban.batch)
        if earlier != own:
            merged_into[own] = earlier
    return tuple(ban._replace(batch=final(ban.batch)) for ban in first.values())


def in_force(bans: Sequence[Ban], exclude: Sequence[str]) -> dict[tuple[str, str | None], Ban]:
    """By name and version. A word in `exclude` on one version is a word on all that went with it.

    NAME=VERSION blames that one, which clears the others. !NAME=VERSION asks for all of them again.
    """
    judged = {
        ban.batch
        for ban in bans
        if is_banned_by_version(ban.name, exclude, ban.version)
        or is_released_by_version(ban.name, exclude, ban.version)
    }
    return {(ban.name, ban.version): ban for ban in bans if ban.batch not in judged}


def touching(bans: Sequence[Ban], versions: Iterable[tuple[str, str | None]]) -> list[Ban]:
    """The bans of these versions, with those that went together with them."""
    asked = set(versions)
    batches = {ban.batch for ban in bans if (ban.name, ban.version) in asked}
    return [ban for ban in bans if ban.batch in batches]


def reason(ban: Ban, bans: Iterable[Ban]) -> str:
    """The same for all that went together, so that a report says it once."""
    together = [other for other in bans if other.batch == ban.batch]
    again = "!{0.name}={0.version}".format(min(together))
    if len(together) == 1:
        return f"it {ban.fate}. Wait for a newer version, or add {again} to maintain_packages_exclude to try it again"
    return (
        f"it {ban.fate}, together with others. Wait for newer versions, or add the bad one to "
        f"maintain_packages_exclude as NAME=VERSION, which frees the others. {again} there tries them all again"
    )
