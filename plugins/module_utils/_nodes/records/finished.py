"""The changes that a Node has finished, and which work each of them did."""

from __future__ import annotations

import hashlib
from typing import TypedDict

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
# The first says that the action is over, and the second that it has found that the node must reboot.
REBOOT_IF_NEEDED, NEEDS_REBOOT = "reboot_if_needed", "needs_reboot"
# The change's work is over, and only the leaving is left.
WORK = "work"
_DUE_AGAIN = (TESTS, REBOOT_IF_NEEDED, NEEDS_REBOOT)
# Beside a step, a list of work may have STEP=DIGEST, which says with what content the step was done.
_WITH = "="


class Finished(TypedDict):
    id: str
    by: str
    # None where an earlier release has not stored it.
    time: str | None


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
    return [(_steps_in(_work_of(node, change)), seconds) for change, seconds in took if type(seconds) is int]


def finished_history(node: Json) -> list[Finished]:
    """The oldest first."""
    record = finished_record(node)

    def text(*path: str) -> str:
        return value if isinstance(value := dig(record, *path), str) else ""

    times = {str(change): text("at", str(change)) for change in record["ids"]}
    times |= {last: times[last] or text("time") for last in list(times)[-1:]}
    return [Finished(id=change, by=text("by", change), time=time or None) for change, time in times.items()]


def revision(node: Json) -> str:
    """Changes whenever the node finishes a change."""
    return hashlib.sha256(records.encode(finished_record(node)).encode()).hexdigest()[:16]


def work_under(node: Json, change: str) -> list[str] | None:
    """None if the node has not finished this id. Empty if it has, and the work was not stored."""
    return _work_of(node, change) if change in finished_changes(node) else None


def with_digest(step: str, digest: str) -> str:
    return f"{step}{_WITH}{digest}" if digest else step


def has_other_digest(work: list[str], step: str, digest: str) -> bool:
    """A step that is stored without a digest counts for any."""
    return bool(digest) and any(entry.startswith(step + _WITH) and entry != with_digest(step, digest) for entry in work)


def extended(work: list[str], more: list[str]) -> list[str]:
    """A digest brings its step with it, and replaces that step's earlier one."""
    for entry in more:
        step, sign, _ = entry.partition(_WITH)
        work = [*(known for known in work if not (sign and known.startswith(step + sign))), step, entry]
    return list(dict.fromkeys(work))


def stored_finished(
    node: Json, change: str, work: list[str] | None, took: int | None = None, by: str = ""
) -> dict[str, str | None]:
    before = finished_record(node)
    ids = [*(known for known in before["ids"] if known != change), change][-REMEMBERED_CHANGES:]
    works, times, people, ends = (
        {known: value for known in ids[:-1] if (value := dig(before, key, known)) is not None}
        for key in ("work", "took", "by", "at")
    )
    if work is not None:
        works[change] = extended(_work_of(node, change), work)
    if took is not None:
        times[change] = took
    if by:
        people[change] = by
    ends[change] = timestamp()
    record = {"ids": ids, "work": works, "took": times, "by": people, "at": ends, "time": ends[change]}
    return {FINISHED: records.encode(record)}


def _known_as(node: Json, settings: Settings) -> str | None:
    """With `outdated`, only what was finished since counts: that was the same job, launched twice."""
    ids = finished_changes(node)
    if not settings.outdated:
        return settings.id if settings.id in ids else None
    if ids and revision(node) != settings.outdated and is_same_change(last := str(ids[-1]), settings.id):
        return last
    return None


def _steps_in(work: list[str]) -> list[str]:
    return [entry for entry in work if _WITH not in entry]


def _work_of(node: Json, change: str) -> list[str]:
    return done if isinstance(done := dig(finished_record(node), "work", change), list) else []
