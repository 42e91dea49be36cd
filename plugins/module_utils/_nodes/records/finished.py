"""The changes that a Node has finished, and which work each of them did."""

from __future__ import annotations

import contextlib
from datetime import UTC, datetime, timedelta

from ..._core import records
from ..._core.data import Json, dig, timestamp
from ..settings import Settings
from .hold import is_same_change
from .record import FINISHED, finished_changes, finished_record

REMEMBERED_CHANGES = 50
# The last part of a made-up id.
BEGAN = "%Y%m%dT%H%M%SZ"
# The step that judges all the others, and so is due again when any of them is.
TESTS = "tests"
# Never stored as finished: whoever asks for it again counts on the node being out of service.
PARK = "park"
# Whether a reboot is needed also depends on the other steps.
_DUE_AGAIN = (TESTS, "reboot_if_needed", "needs_reboot")


def has_finished(node: Json, settings: Settings) -> bool:
    """An id that is stored without its work counts as all done."""
    if (change := _known_as(node, settings)) is None:
        return False
    done = dig(finished_record(node), "work", change)
    return not isinstance(done, list) or all(step in done for step in settings.work or ())


def done_before(node: Json, settings: Settings) -> list[str]:
    """The steps of this change that an earlier run did, when it was asked for less."""
    return [step for step in _work_of(node, _known_as(node, settings) or "") if step not in _DUE_AGAIN]


def durations(node: Json) -> list[tuple[list[str], int]]:
    """The work of each finished change that ran without a break, and for how many seconds it held the node."""
    took = ((change, dig(finished_record(node), "took", change)) for change in finished_changes(node))
    return [(_work_of(node, change), seconds) for change, seconds in took if type(seconds) is int]


def stored_finished(node: Json, change: str, work: list[str] | None, took: int | None = None) -> dict[str, str | None]:
    before = finished_record(node)
    ids = [*(known for known in before["ids"] if known != change), change][-REMEMBERED_CHANGES:]
    works, times = (
        {known: value for known in ids[:-1] if (value := dig(before, key, known)) is not None}
        for key in ("work", "took")
    )
    if work is not None:
        works[change] = list(dict.fromkeys([*_work_of(node, change), *work]))
    if took is not None:
        times[change] = took
    return {FINISHED: records.encode({"ids": ids, "work": works, "took": times, "time": timestamp()})}


def _known_as(node: Json, settings: Settings) -> str | None:
    """Without an id, a change is new. But a twin that ended after this run began was the same job, launched twice."""
    stored = finished_record(node)
    if settings.id in stored["ids"]:
        return settings.id
    if stored["ids"] and is_same_change(last := str(stored["ids"][-1]), settings.id):
        with contextlib.suppress(KeyError, TypeError, ValueError):
            began = datetime.strptime(settings.id.rpartition("-")[2], BEGAN).replace(tzinfo=UTC)
            if datetime.fromisoformat(stored["time"]) > began + timedelta(seconds=1):
                return last
    return None


def _work_of(node: Json, change: str) -> list[str]:
    return done if isinstance(done := dig(finished_record(node), "work", change), list) else []
