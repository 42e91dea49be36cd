"""Sets, lifts or reads a site's pause."""

from __future__ import annotations

import contextlib

from .._clients.kube.cluster import Cluster
from .._clients.kube.config import CLUSTER_OPTIONS
from .._clients.kube.kinds import NODE, name_of
from .._clients.kube.marks import in_maintenance
from .._core.data import Json
from .._core.errors import MaintenanceError, TimedOut
from .._core.operation import Operation
from .._core.run import Run
from .._nodes.act.admission import sweep_lease
from .._nodes.records.pause import PauseWatch, pause, pause_of, unpause
from .._nodes.records.signature import sign


def perform(options: Json, run: Run) -> Json:
    if options["wait"] < 0:
        raise MaintenanceError(f"wait is {options['wait']}. Give 0 or more seconds.")
    signature = sign(options["by"], options["reason"], run)
    cluster = Cluster(options, run, patient=options["state"] == "query")
    if options["state"] == "absent":
        unpause(cluster)
        return {"paused": ""}
    if options["state"] == "present":
        paused = pause(cluster, signature)
        # An admission that holds the lock now may have missed the pause. Any later one sees it.
        sweep_lease(cluster)
        return {"paused": paused, "begun": [name_of(node) for node in cluster.list(NODE) if in_maintenance(node)]}
    if (paused := pause_of(cluster)) and options["wait"]:
        watch = PauseWatch(cluster)
        with contextlib.suppress(TimedOut):
            run.wait(watch.pending, timeout=options["wait"])
        paused = watch.paused()
    return {"paused": paused}


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "state": {"type": "str", "choices": ["present", "absent", "query"], "default": "present"},
        "reason": {"type": "str"},
        "by": {"type": "str"},
        "wait": {"type": "int", "default": 0},
        "timeout": {"type": "int", "default": 120},
    },
    perform,
)
