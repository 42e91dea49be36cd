"""Whether each notification of the user's tasks will find its handler. Pure."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass, field

from .scope import GAP, as_glob
from .task_file import UserTask


@dataclass(frozen=True)
class Notification:
    task: UserTask
    # It may have gaps, as a handler's names may.
    name: str
    # How many files and roles had been included when it is sent.
    moment: float


@dataclass
class KnownHandler:
    names: list[str]
    # Ansible knows it from this moment on.
    moment: int = 0
    # These two matter only if it is notified.
    notifications: list[Notification] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def hears(self, notification: Notification) -> bool:
        return self.moment <= notification.moment and any(_may_match(name, notification.name) for name in self.names)


def follow(
    notifications: list[Notification], handlers: list[KnownHandler]
) -> Iterator[tuple[Notification, list[KnownHandler]]]:
    """Each notification with the handlers that hear it, and so on for the notifications of those."""
    queue, reached = list(notifications), set[int]()
    for notification in queue:
        hearers = [handler for handler in handlers if handler.hears(notification)]
        yield notification, hearers
        for handler in hearers:
            if id(handler) not in reached:
                reached.add(id(handler))
                queue += handler.notifications


def _may_match(one: str, other: str) -> bool:
    if GAP in one and GAP in other:
        return True
    pattern, name = (one, other) if GAP in one else (other, one)
    return fnmatch.fnmatchcase(name, as_glob(pattern)) if GAP in pattern else name == pattern
