"""Which run holds a node in maintenance, and whether that run still lives.

The record names the run, and the run renews a beat beside it. A beat that stands still for its term has lapsed.
That is timed by the waiting run's own clock, as the holder's may be wrong.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, annotations_of, field_is
from ..._clients.kube.marks import STATE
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
            if _signs(lapsed) != _signs(node := existing_node(cluster, name)) or not (record := record_of(node)):
                continue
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
            # The API server may be away with the node. Nobody can take the hold over meanwhile.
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
    with contextlib.closing(watch), run.guarded_by(lambda: (node := watch.get(name)) and held_record(node, run)):
        yield


def _outlived(cluster: Cluster, node: Json, patience: float | None) -> Json | None:
    """The node, once its holder has let go or has fallen silent. None if it shows life after `patience` seconds."""
    name, began = node["metadata"]["name"], time.monotonic()
    since, lives = began, False
    watch = Watch(cluster, NODE, fields=field_is("metadata.name", name))

    def pending() -> list[str]:
        nonlocal node, since, lives
        now = watch.get(name)
        if now is None or not (record := record_of(now)) or not record.holder:
            node, lives = now or node, False
            return []
        if _signs(now) != _signs(node):
            node, since, lives = now, time.monotonic(), True
        elif watch.trouble:
            since = time.monotonic()
        elif time.monotonic() - since > term_of(now):
            lives = False
            return []
        if lives and patience is not None and time.monotonic() - began >= patience:
            return []
        return [f"another run, which {'works on' if lives else 'may still work on'} {name} for {record.id}"]

    with contextlib.closing(watch):
        cluster.run.wait(pending, poll=0.25, remedy="Let that run end, and then run this again.")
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
