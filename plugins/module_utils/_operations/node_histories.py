"""What the Nodes of a cluster remember of our work, for the audit."""

from __future__ import annotations

from typing import TypedDict

from .._clients.kube.cluster import Cluster
from .._clients.kube.config import CLUSTER_OPTIONS
from .._clients.kube.kinds import NODE, name_of
from .._core.data import Json, dig
from .._core.operation import Operation
from .._core.records import UnreadableRecord
from .._core.run import Run
from .._nodes.records.finished import Finished, finished_history
from .._nodes.records.record import record_of
from .._nodes.records.unproven import unproven_of


class OpenWork(TypedDict):
    id: str
    by: str
    time: str | None
    # failed, unproven, parked or under_way.
    result: str
    why: str


class NodeHistory(TypedDict):
    system: str
    kernel: str
    finished: list[Finished]
    open: list[OpenWork]
    # Why our records on it cannot be read.
    unreadable: str


def perform(options: Json, run: Run) -> Json:
    return {"nodes": {name_of(node): _history(node) for node in Cluster(options, run).list(NODE)}}


def _history(node: Json) -> NodeHistory:
    info = dig(node, "status", "nodeInfo", default={})
    found = NodeHistory(
        system=info.get("osImage", ""), kernel=info.get("kernelVersion", ""), finished=[], open=[], unreadable=""
    )
    try:
        if record := record_of(node):
            result = "parked" if record.parked else "failed" if record.failure else "under_way"
            why = record.parked or record.failure
            found["open"].append(OpenWork(id=record.id, by=record.by, time=record.since, result=result, why=why))
        found["open"] += [
            OpenWork(id=work.id, by="", time=None, result="failed" if work.failed else "unproven", why=work.why)
            for work in unproven_of(node)
        ]
        found["finished"] = finished_history(node)
    except UnreadableRecord as error:
        found["unreadable"] = str(error)
    return found


OPERATION = Operation({**CLUSTER_OPTIONS, "timeout": {"type": "int", "default": 60}}, perform, acts=False)
