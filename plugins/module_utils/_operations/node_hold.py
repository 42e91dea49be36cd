"""Takes a node over from the run that left it, for a restore that must see to the host before the uncordon."""

from __future__ import annotations

from .._clients.kube.cluster import Cluster
from .._clients.kube.config import CLUSTER_OPTIONS
from .._clients.kube.kinds import NODE
from .._core.data import Json
from .._core.operation import Operation
from .._core.run import Run
from .._nodes.records import hold
from .._nodes.records.record import record_of
from .._nodes.settings import Settings


def perform(options: Json, run: Run) -> Json:
    cluster, settings = Cluster(options, run), Settings(id=options["id"] or "")
    node = cluster.get(NODE, options["name"])
    if not (record := record_of(node) if node else None) or record.parked or options["if_done"] not in record.done:
        return {"status": "untouched"}
    # For more than a whole term, as a run's last sign of life may come just after its end.
    is_ours = run.check_mode or hold.take(cluster, options["name"], settings, hold.TERM + 5, options["force"])
    return {"status": "taken" if is_ours else "held", "done": record.done}


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "name": {"type": "str", "required": True},
        "if_done": {"type": "str", "required": True},
        "id": {"type": "str"},
        "holder": {"type": "str"},
        "force": {"type": "bool", "default": False},
        "timeout": {"type": "int", "default": 120},
    },
    perform,
)
