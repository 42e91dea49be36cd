"""Reading a list that the user has written."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from .errors import MaintenanceError

T = TypeVar("T")
R = TypeVar("R")


def read_each(items: Iterable[T], read: Callable[[T], R], label: str) -> list[R]:
    """Reports all bad items at once, each after `label` and its number."""
    found, faults = [], []
    for number, item in enumerate(items, 1):
        try:
            found.append(read(item))
        except MaintenanceError as error:
            faults.append(f"{label} {number}: {error}")
    if faults:
        raise MaintenanceError("\n".join(faults))
    return found
