"""A parked node stays in maintenance with no run at work on it, until it is restored by its id."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, name_of
from ..._core.data import Json
from ..._core.errors import Finding, MaintenanceError, Refused
from ..._core.records import UnreadableRecord
from ..settings import Settings
from .finished import PARK
from .hold import held_by_another_change
from .record import BEAT, Record, deleted, existing_node, held_record, parked_finding, record_of, stored
from .signature import in_words


def park(cluster: Cluster, name: str, settings: Settings, signature: Json, tidy: Callable[[Json], None]) -> None:
    """`tidy` is given the Node just before, as no run comes back to a parked one."""
    run = cluster.run

    def patch(node: Json) -> Json | None:
        if parked_for(node, settings) or (not settings.id and (record_of(node) or Record()).parked):
            return None
        record = held_record(node, run)
        if blockers := held_by_another_change(name, record, settings):
            raise Refused(f"park node {name}", blockers)
        if not (change := settings.id or (record.id if record else "")):
            raise MaintenanceError(
                f"Node {name} cannot be parked without an id, which is needed to uncordon it. Set id (maintain_id)."
            )
        # In check mode, the drain before this has written no record.
        if not run.check_mode and (record is None or record.phase != "drained"):
            raise MaintenanceError(f"Node {name} is not drained, so it cannot be parked. Drain it first.")
        record = record or Record()
        done = list(dict.fromkeys([*record.done, PARK]))
        record = replace(record, id=change, holder="", failure="", parked=in_words(signature), done=done)
        return {"metadata": {"annotations": stored(record) | {BEAT: None}}}

    def write() -> None:
        if cluster.update(NODE, name, None, patch, node) is None:
            raise deleted(name)

    if patch(node := existing_node(cluster, name)):
        tidy(node)
        run.do(NODE.label(name), "was parked", in_words(signature), write)


def parked_for(node: Json, settings: Settings) -> bool:
    record = record_of(node)
    return bool(record and record.parked and record.id == settings.id)


def parked_blockers(nodes: Iterable[Json], taking: Collection[str]) -> list[Finding]:
    """For a plan that is refused: the other nodes that will not come back by themselves."""
    blockers = []
    for node in nodes:
        with contextlib.suppress(UnreadableRecord):
            if name_of(node) not in taking and (record := record_of(node)) and record.parked:
                blockers.append(parked_finding(name_of(node), record))
    return blockers
