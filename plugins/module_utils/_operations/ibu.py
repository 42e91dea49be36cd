"""Drives an image based upgrade to a state."""

from __future__ import annotations

from .._clients.kube.config import CLUSTER_OPTIONS
from .._core.data import Json
from .._core.operation import Operation
from .._core.run import Run
from .._upgrade import request
from .._upgrade.plan import Goal
from .._upgrade.task import TASK_OPTIONS, Task

SPEC: Json = {
    **CLUSTER_OPTIONS,
    **request.SEED_OPTIONS,
    **TASK_OPTIONS,
    "state": {
        "type": "str",
        "required": True,
        "choices": ["prepared", "upgraded", "finalized", "aborted", "rolled_back"],
    },
    "finalize": {"type": "bool", "default": False},
    "reason": {"type": "str"},
    "retry": {"type": "bool", "default": False},
    "clean_up": {"type": "bool", "default": False},
    "not_after": {"type": "str"},
    "abort_on_timeout": {"type": "bool", "default": True},
    "abort_timeout": {"type": "int", "default": 300},
    "manual_cleanup_done": {"type": "bool", "default": False},
    "trigger_reconcile": {"type": "bool", "default": False},
}


def perform(options: Json, run: Run) -> Json:
    return Task(Goal(options["state"]), request.parse(options, run), run).perform()


OPERATION = Operation(SPEC, perform)
