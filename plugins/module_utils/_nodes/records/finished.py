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


def has_finished(node: Json, settings: Settings) -> bool:
    """An id that is stored without its work counts as all done."""
    if (change := _known_as(node, settings)) is None:
        return False
    done = dig(finished_record(node), "work", change)
    return not isinstance(done, list) or all(step in done for step in settings.work or ())


def done_before(node: Json, settings: Settings) -> list[str]:
    """The steps of this change that an earlier run did, when it was asked for less."""
    return [step for step in _work_of(node, _known_as(node, settings) or "") if step != TESTS]


def stored_finished(node: Json, change: str, work: list[str] | None) -> dict[str, str | None]:
    ids = [*(known for known in finished_changes(node) if known != change), change][-REMEMBERED_CHANGES:]
    works = {known: done for known in ids[:-1] if (done := dig(finished_record(node), "work", known)) is not None}
    if work is not None:
        works[change] = list(dict.fromkeys([*_work_of(node, change), *work]))
    return {FINISHED: records.encode({"ids": ids, "work": works, "time": timestamp()})}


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
