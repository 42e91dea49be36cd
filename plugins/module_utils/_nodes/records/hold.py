"""Which run holds a node in maintenance, and whether that run still lives.

The record names the run, and the run renews a beat beside it. A beat that stands still for its term has lapsed.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, annotations_of, field_is, name_of
from ..._clients.kube.liveness import POLL, SilenceTimer, shows_life
from ..._clients.kube.marks import STATE
from ..._clients.kube.transport import ApiError, Unreachable
from ..._clients.kube.watch import Watch
from ..._core import records
from ..._core.data import Json, timestamp
from ..._core.errors import Cancelled, Finding, MaintenanceError, Refused
from ..settings import UNNAMED, Settings
from .record import BEAT, Record, existing_node, held_record, parked_finding, record_of, stored

TERM = 20
_BEAT_EVERY = 4.0


def held_by_another_change(name: str, record: Record | None, settings: Settings) -> list[Finding]:
    if not (record and record.id and settings.id) or is_same_change(record.id, settings.id):
        return []
    if record.parked:
        return [parked_finding(name, record)]
    message = f"It is in maintenance for the change {record.id!r}."
    return [Finding("other_change", f"Node {name}", message, "Finish that change by its id, or run restore.")]


def is_same_change(one: str, other: str) -> bool:
    """A made-up id is unnamed-WORK-TIME, so that a rerun resumes and different work inherits no finished step."""
    return one == other or (one.startswith(UNNAMED) and one.rpartition("-")[0] == other.rpartition("-")[0])


def take(
    cluster: Cluster,
    name: str,
    settings: Settings,
    patience: float | None,
    by_force: bool = False,
    unpark: bool = False,
) -> bool:
    """Makes the node's record, if it has one, this run's. False if a live run has it for longer than `patience`.

    A parked node is left without a holder, unless this is its change and is to `unpark` it.
    """
    run = cluster.run
    while record := record_of(node := existing_node(cluster, name)):
        if record.holder == run.holder:
            break
        if record.holder and not by_force:
            if (lapsed := _outlived(cluster, node, patience)) is None:
                return False
            if not (record := record_of(node := lapsed)):
                break
        if record.parked and not (unpark and settings.id == record.id):
            break
        if blockers := held_by_another_change(name, record, settings):
            raise Refused(f"take over node {name}", blockers)
        if _take_over(cluster, node, record):
            run.did(f"Node {name}", "was taken over", "it was forced" if by_force else "its earlier run has ended")
            break
    return True


def keep(cluster: Cluster, name: str) -> None:
    """Renews the beat whenever this run holds the node, until the task is cancelled or its time is up."""
    run = cluster.run

    def beat(node: Json) -> Json | None:
        if (record := record_of(node)) is None or record.holder != run.holder:
            return None
        return {"metadata": {"annotations": {BEAT: records.encode({"time": timestamp(), "term": TERM})}}}

    with contextlib.suppress(Cancelled):
        while run.remaining() > 0:
            run.sleep(_BEAT_EVERY)
            # The API server may be away with the node. Nobody counts that time as our silence.
            with contextlib.suppress(MaintenanceError), run.within(TERM / 2):
                cluster.update(NODE, name, None, beat)


@contextlib.contextmanager
def watched(cluster: Cluster, name: str) -> Iterator[None]:
    """Stops the task's writes and waits as soon as its run has lost the node."""
    run = cluster.run
    if not run.holder or run.check_mode:
        yield
        return
    watch = Watch(cluster, NODE, fields=field_is("metadata.name", name))
    due = time.monotonic() + _BEAT_EVERY

    def still_held() -> None:
        nonlocal due
        # The stall that cost us the node may also have ended the watch without a sign.
        if time.monotonic() >= due:
            due = time.monotonic() + _BEAT_EVERY
            with contextlib.suppress(ApiError, Unreachable):
                watch.refresh(retry=False)
        if node := watch.get(name):
            held_record(node, run)

    with contextlib.closing(watch), run.guarded_by(still_held):
        yield


def holder_lives(cluster: Cluster, node: Json) -> bool:
    """Whether the run that held this Node when it was read has written since, or does so within its term."""
    name = name_of(node)

    def read() -> object:
        return (now := cluster.get(NODE, name)) and _signs(now)

    return shows_life(cluster.run, f"the run that holds {name}", _signs(node), read, term_of(node))


def _outlived(cluster: Cluster, node: Json, patience: float | None) -> Json | None:
    """The node, once its holder has let go or has fallen silent. None if it shows life after `patience` seconds."""
    name, began = name_of(node), time.monotonic()
    silence, lives = SilenceTimer(), False

    def pending() -> list[str]:
        nonlocal node, lives
        earlier, node = node, existing_node(cluster, name)
        record = record_of(node)
        if not (record and record.holder) or silence.observe(_signs(node)) > term_of(node):
            lives = False
            return []
        lives = lives or _signs(node) != _signs(earlier)
        if lives and patience is not None and time.monotonic() - began >= patience:
            return []
        return [f"another run, which {'works on' if lives else 'may still work on'} {name} for {record.id}"]

    cluster.run.wait(pending, poll=POLL, remedy="Let that run end, and then run this again.")
    return None if lives else node


def _take_over(cluster: Cluster, judged: Json, record: Record) -> bool:
    # Without its claim, the earlier run sends no reset that it has yet to send.
    reboot = record.reboot and record.reboot | {"claim": 0}
    ours = stored(replace(record, holder=cluster.run.holder, failure="", reboot=reboot, resumed=True)) | {BEAT: None}

    def patch(node: Json) -> Json | None:
        return {"metadata": {"annotations": ours}} if _signs(node) == _signs(judged) else None

    written = cluster.update(NODE, judged["metadata"]["name"], None, patch, judged)
    return bool(written and annotations_of(written).get(STATE) == ours[STATE])


def _signs(node: Json) -> tuple[str | None, str | None]:
    return annotations_of(node).get(STATE), annotations_of(node).get(BEAT)


def term_of(node: Json) -> float:
    with contextlib.suppress(records.UnreadableRecord):
        if type(term := records.decode(annotations_of(node).get(BEAT, ""), BEAT).get("term")) is int:
            return float(term)
    return TERM
