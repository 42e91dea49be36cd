"""Our items as windows in Kytos, which make it route new circuits around them."""

from __future__ import annotations

import math
import secrets
from datetime import UTC, datetime, timedelta
from functools import partial

from .._clients.http import HttpError
from .._clients.kytos import Kytos
from .._core.data import Json, listing
from .._core.errors import Finding, MaintenanceError, Refused
from .._core.run import Run
from .topology import KINDS, Topology

MARK_PREFIX = "edgeops-"
# Kytos has no "start now", and refuses a start that its clock has passed. Each refusal makes us aim further ahead.
_LEADS = (2, 5, 15)
# Its scheduler drops a start that is over a second late, and the window stays pending. The rest allows for clocks.
_GIVEN_UP_AFTER = timedelta(seconds=4)
_MOST_STARTS = 3
_LINK_UP_TIMER = 15
_WHY = "new circuits must avoid its items"


def new_mark() -> str:
    return MARK_PREFIX + secrets.token_hex(6)


def is_marked(held: Json, mark: str) -> bool:
    return str(held["id"]).startswith(f"{mark}-")


def skew(kytos: Kytos) -> timedelta:
    """How far the controller's clock is ahead, where that is more than the error of measuring it."""
    seconds = round(kytos.endpoint.skew.total_seconds())
    return timedelta(seconds=seconds if abs(seconds) > 10 else 0)


def obstacles(windows: list[Json], ids: Json, now: datetime, start: datetime) -> list[Finding]:
    """Other people's windows that hold nothing, while Kytos refuses a second window on their items."""
    wanted = _items_of(ids).difference(*(_items_of(held) for held in windows if held["status"] == "running"))
    return [
        Finding(
            "missed_start",
            f"Kytos window {held['id']}",
            f"It missed its start, so it holds nothing, but Kytos refuses another window on {_named(shared)}.",
            "Have its owner delete it, or start after its end.",
        )
        for held in windows
        if _has_missed(held, now)
        and start < held["end"]
        and not _is_ours(held)
        and (shared := wanted & _items_of(held))
    ]


class Hold:
    """The Kytos windows of one of ours. Their ids begin with its mark, so they are found again after any cut."""

    def __init__(self, kytos: Kytos, run: Run, name: str, mark: str, items: dict[str, list[str]]) -> None:
        self._kytos = kytos
        self._run = run
        self._name = name
        self._mark = mark
        self._items = _items_of(items)
        self._label = f"Kytos window for {name}"

    def lapsed(self) -> bool:
        return bool(self._missing(self._kytos.windows()))

    def keep(self, until: datetime) -> None:
        """Have Kytos hold every item until then."""
        windows = self._kytos.windows()
        # Past its time, a window that nobody has ended still needs its items.
        if until <= (now := datetime.now(UTC)):
            until = now + timedelta(hours=1) if self._missing(windows) else now
        until += max(skew(self._kytos), timedelta())
        for held in self._take(windows, until):
            short = (until - held["end"]).total_seconds()
            if held["status"] != "running" or short <= 2 or self._items.isdisjoint(_items_of(held)):
                continue
            # That of another window of ours is extended too: it hands the items over only when someone ends it.
            if _is_ours(held):
                self._extend(held["id"], math.ceil(short / 60))
            else:
                message = f"Kytos window {held['id']} holds some of the items, and ends first."
                remedy = "Start this window again after that, to take them over."
                self._run.caution(Finding("held_elsewhere", self._label, message, remedy))

    def release(self, why: str) -> None:
        for held in self._kytos.windows():
            if is_marked(held, self._mark):
                self._run.do(self._label, "end", why, partial(self._remove, held))

    def await_release(self) -> Topology:
        """The topology, once Kytos has let go of what no other window holds and its links have settled."""
        topology = Topology(self._kytos.topology())
        if self._run.check_mode:
            return topology
        mine = topology.outage(_by_kind(self._items))
        unfinished = (held for held in self._kytos.windows() if held["status"] != "finished")
        theirs = topology.outage(*(held for held in unfinished if not _has_missed(held, self._kytos.now())))
        give_up = self._run.remaining() - _LINK_UP_TIMER

        def pending() -> list[str]:
            nonlocal topology
            topology = Topology(self._kytos.topology())
            links = [topology.links[link] for link in sorted(mine.links - theirs.links) if link in topology.links]
            waits = [f"Kytos to release link {link.id}" for link in links if link.sound and not link.up]
            patient = self._run.remaining() > give_up
            return waits + [f"link {link.id} to settle" for link in links if link.settling and patient]

        self._run.wait(pending, timeout=120, poll=0.3)
        return topology

    def _take(self, windows: list[Json], until: datetime) -> list[Json]:
        """Kytos's windows, once they hold every item."""
        for _attempt in range(_MOST_STARTS):
            now, missing = self._kytos.now(), self._missing(windows)
            if blockers := obstacles(windows, _by_kind(missing), now, now):
                raise Refused(f"register the items of window {self._name}", blockers)
            missed = self._missed(windows)
            for held in filter(_is_ours, missed):
                self._run.do(self._label, "remove", "Kytos missed its start", partial(self._remove, held))
            if missing:
                register = partial(self._register, missing, until, [held for held in windows if held not in missed])
                self._run.do(self._label, f"register {_named(missing)}", _WHY, register)
            if self._run.check_mode or not (missing or self._starting(windows)):
                return windows
            windows = self._await_start()
            if all(held in missed for held in self._missed(windows)):
                return windows
        raise MaintenanceError(
            f"Kytos missed the start of window {self._name} {_MOST_STARTS} times, so it does not hold the items. "
            "Check the controller's load and its log, and run this again."
        )

    def _pending(self, windows: list[Json]) -> list[Json]:
        return [held for held in windows if held["status"] == "pending" and self._items & _items_of(held)]

    def _missed(self, windows: list[Json]) -> list[Json]:
        return [held for held in self._pending(windows) if _has_missed(held, self._kytos.now())]

    def _starting(self, windows: list[Json]) -> list[Json]:
        now = self._kytos.now()
        soon = now + timedelta(seconds=_LEADS[-1] + 2)
        return [held for held in self._pending(windows) if held["start"] <= soon and not _has_missed(held, now)]

    def _missing(self, windows: list[Json]) -> set[tuple[str, str]]:
        running = [held for held in windows if held["status"] == "running"]
        return self._items.difference(*map(_items_of, running + self._starting(windows)))

    def _register(self, items: set[tuple[str, str]], until: datetime, windows: list[Json]) -> None:
        # A later window on the same item would clash. Extending is never checked, so that covers the rest.
        clashes = [held["start"] for held in windows if held["status"] == "pending" and items & _items_of(held)]
        body = {
            "id": f"{self._mark}-{secrets.token_hex(2)}",
            "description": f"edgeops.maintenance: {self._name}",
            **_by_kind(items),
        }
        for lead in _LEADS:
            start = self._kytos.now() + timedelta(seconds=lead)
            try:
                self._kytos.create_window(body, start, min([max(until, start + timedelta(seconds=2)), *clashes]))
                return
            except HttpError as error:
                if error.code != 400 or lead == _LEADS[-1]:
                    raise

    def _await_start(self) -> list[Json]:
        """Kytos stores a window as running before its items change, so the links are the proof."""
        windows: list[Json] = []

        def pending() -> list[str]:
            windows[:] = self._kytos.windows()
            running = [held for held in windows if is_marked(held, self._mark) and held["status"] == "running"]
            if waiting := self._starting(windows):
                return [f"Kytos to start its window {held['id']}" for held in waiting]
            topology = Topology(self._kytos.topology())
            return [f"Kytos to take link {k}" for k in sorted(topology.outage(*running).links) if topology.links[k].up]

        self._run.wait(pending, timeout=120, poll=0.2)
        return windows

    def _extend(self, window_id: str, minutes: int) -> None:
        what = f"extend by {minutes} min"
        self._run.do(
            self._label, what, "Kytos ends it by its own clock", lambda: self._kytos.extend_window(window_id, minutes)
        )

    def _remove(self, held: Json) -> None:
        """Its clock may start or end it at any moment, and each state refuses one of the two requests."""
        for last in (False, True):
            try:
                if held["status"] == "running":
                    self._kytos.end_window(held["id"])
                self._kytos.delete_window(held["id"])
                return
            except HttpError as error:
                if error.code != 400 or last:
                    raise
            held = next(window for window in self._kytos.windows() if window["id"] == held["id"])


def _is_ours(held: Json) -> bool:
    """Of this window, or of any other of the collection's."""
    return str(held["id"]).startswith(MARK_PREFIX)


def _has_missed(held: Json, now: datetime) -> bool:
    return bool(held["status"] == "pending" and held["start"] < now - _GIVEN_UP_AFTER)


def _named(items: set[tuple[str, str]]) -> str:
    return listing(f"{KINDS[kind]} {item}" for kind, item in sorted(items))


def _items_of(held: Json) -> set[tuple[str, str]]:
    return {(kind, item) for kind in KINDS for item in held.get(kind) or ()}


def _by_kind(items: set[tuple[str, str]]) -> dict[str, list[str]]:
    return {kind: sorted(item for its_kind, item in items if its_kind == kind) for kind in KINDS}
