"""What the tasks of one run share, though each is a process of its own. It holds no secret, and ends with the run."""

from __future__ import annotations

import errno
import json
import os
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from .._core.data import Json
from .._core.files import unwritable
from .._nodes.records.unproven import Unproven
from .outline import Outline
from .schedule import Schedule, Site
from .seen import DEFERRED, TROUBLES, Progress, Seen

T = TypeVar("T")


@dataclass(frozen=True)
class Rollout:
    """What holds for all hosts."""

    preset: str
    # The run's name in the records of the nodes that it holds.
    holder: str
    hosts: list[str]
    # The report's `dir`, `id` and `title`. Empty if none is written.
    report: Json
    # `canaries`, `batches` and `max_failures`, and the `prefix` of their variables.
    fleet: Json
    # Who runs it, for a pause or a parked node.
    user: str = ""
    notifies: bool = False


class Board:
    """A file to which each change adds a line. Only one task at a time writes of a host, and the last line counts."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Counts the lines that have been read.
        self.version = 0
        # Counts the news that can give a host its turn, or take it away.
        self.turning_points = 0
        self._read = 0
        self._lines: dict[str, str] = {}
        self._parsed: dict[str, Any] = {}
        self._lock = threading.RLock()
        self.refresh()

    def refresh(self) -> None:
        with self._lock, self.path.open("a+b") as file:
            file.seek(self._read)
            whole, _, _unfinished = file.read().rpartition(b"\n")
            self._read += len(whole) + bool(whole)
            for line in whole.decode().splitlines():
                key, _, rest = line.partition("\t")
                value, ended, _ = rest.partition("\t")
                # A full disk has cut it short, and its writer has failed.
                if not ended:
                    continue
                self._lines[key] = value
                self._parsed.pop(key, None)
                self.version += 1
                self.turning_points += key == _TURNING_POINT

    def put(self, kind: str, value: Any, name: str = "") -> None:
        line = f"\n{_key(kind, name)}\t{json.dumps(value, default=asdict)}\t\n".encode()
        try:
            with self.path.open("ab", buffering=0) as file:
                if file.write(line) < len(line):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            raise unwritable(self.path.parent, error) from None
        self.refresh()

    def put_seen(self, host: str, seen: Seen) -> None:
        was = self.seen(host)
        self.put("seen", seen, host)
        if seen.outcome in (*TROUBLES, DEFERRED) and seen.outcome != was.outcome:
            self.put("may stop", True)
        # Who has started matters only to a rollout that stops, and each turning point costs a look at all hosts.
        if seen.outcome != was.outcome or (seen.started_at != was.started_at and self.get("may stop")):
            self.put("turning point", None)

    def get(self, kind: str, name: str = "") -> Any:
        return self._get(kind, name, lambda value: value)

    @property
    def rollout(self) -> Rollout:
        return self._get("rollout", "", lambda value: Rollout(**value))

    @property
    def schedule(self) -> Schedule:
        return self._get("schedule", "", lambda value: Schedule([Site(**s) for s in value["sites"]], value["budget"]))

    def outline(self, host: str) -> Outline:
        return self._get("outline", host, lambda value: Outline(**value))

    def seen(self, host: str) -> Seen:
        return self._get("seen", host, _seen)

    def _get(self, kind: str, name: str, parse: Callable[[Any], T]) -> T:
        """Parsed when it is asked for, as most tasks need one host of a whole fleet."""
        key = _key(kind, name)
        with self._lock:
            if key not in self._parsed:
                self._parsed[key] = parse(json.loads(self._lines.get(key, "null")))
            value: T = self._parsed[key]
        return value


def _seen(value: Json) -> Seen:
    unproven = Unproven(**value["unproven"]) if value["unproven"] else None
    return replace(Seen(**value), record=Progress(**value["record"]), unproven=unproven)


def _key(kind: str, name: str) -> str:
    return f"{kind} {name!a}"


_TURNING_POINT = _key("turning point", "")
