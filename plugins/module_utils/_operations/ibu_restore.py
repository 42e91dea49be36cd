"""Takes back a reboot that an image based upgrade was left armed with."""

from __future__ import annotations

from .._clients.kube.config import CLUSTER_OPTIONS
from .._core.data import Json
from .._core.operation import Operation
from .._core.run import Run
from .._upgrade.plan import Goal
from .._upgrade.request import Request
from .._upgrade.task import TASK_OPTIONS, Task


def perform(options: Json, run: Run) -> Json:
    return Task(Goal.RESTORED, Request(options=options), run).perform()


OPERATION = Operation({**CLUSTER_OPTIONS, **TASK_OPTIONS, "force": {"type": "bool", "default": False}}, perform)
