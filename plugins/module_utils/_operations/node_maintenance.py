"""Takes a node into maintenance, or out of it."""

from __future__ import annotations

from .._clients.kube.cluster import Cluster
from .._clients.kube.config import CLUSTER_OPTIONS
from .._core.data import Json
from .._core.operation import Operation
from .._core.run import Run
from .._nodes.entering import enter
from .._nodes.events import narrate
from .._nodes.leaving import leave
from .._nodes.settings import DRAIN_OPTIONS, SINGLE_NODE, WORK_OPTION, Settings


def perform(options: Json, run: Run) -> Json:
    settings = Settings.of(options)
    change = enter if options["state"] == "present" else leave
    # In a rolling run, the API server may be away with another node, or restarting after this one's work.
    cluster = Cluster(options, run, patient=settings.finished or settings.keep_place or settings.wait_turn)
    narrate(cluster, options["name"], "Drain" if change is enter else "Return")
    return change(cluster, options["name"], settings, run)


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        **DRAIN_OPTIONS,
        "name": {"type": "str", "required": True},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "timeout": {"type": "int", "default": 900},
        "single_node": {**SINGLE_NODE, "default": "refuse"},
        "id": {"type": "str"},
        "by": {"type": "str"},
        "holder": {"type": "str"},
        "work": WORK_OPTION,
        "outdated": {"type": "str"},
        "in_service": {"type": "bool", "default": False},
        "wait_turn": {"type": "bool", "default": False},
        "turn_timeout": {"type": "int"},
        "not_after": {"type": "str"},
        "ours_only": {"type": "bool", "default": False},
        "wait_recovery": {"type": "bool", "default": False},
        "finished": {"type": "bool", "default": False},
        "keep_place": {"type": "bool", "default": False},
        "undo_drain": {"type": "bool", "default": False},
        "require_ready": {"type": "bool", "default": False},
        "return_vms": {"type": "bool", "default": False},
        "later": {"type": "list", "elements": "str"},
        "approved": {"type": "dict"},
    },
    perform,
)
