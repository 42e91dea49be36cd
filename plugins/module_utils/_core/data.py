"""Plain JSON data, as the API servers and Ansible exchange it."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]


def dig(data: Any, *path: str, default: Any = None) -> Any:
    """The value at `path`, or `default` where any level is missing or null."""
    for key in path:
        if not isinstance(data, (dict, Mapping)) or (data := data.get(key)) is None:
            return default
    return data


def timestamp(moment: datetime | None = None) -> str:
    """RFC 3339 in UTC with milliseconds, so that the texts sort as the instants do."""
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names for one line of text."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def nearest(name: str, known: Iterable[str]) -> list[str]:
    """The known names that `name` was most likely meant to be."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    return [by_lower[match] for match in difflib.get_close_matches(name.lower(), by_lower, n=3, cutoff=0)]
