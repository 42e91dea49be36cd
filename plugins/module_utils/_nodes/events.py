"""A task's action log as Events on its Node, for `kubectl describe node`.

They are sent from a thread of their own, so the work never waits for one, and no failure of theirs reaches it.
"""

from __future__ import annotations

import secrets
import threading
import time
from collections import defaultdict
from concurrent.futures import wait
from datetime import datetime

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, Kind
from .._clients.kube.transport import ApiError
from .._core.bounded import in_background
from .._core.data import Json, listing, timestamp
from .._core.errors import Cancelled, Finding, MaintenanceError

EVENT = Kind("v1", "Event", "events")
# Where Kubernetes keeps the Events of objects that have no namespace.
NAMESPACE = "default"
FAILED = "Failed"
_LONGEST_MESSAGE = 1000
_LOOK_EVERY = 0.5
_RETRY_AFTER = 3.0
# What is done to other objects waits this long for a step of the Node's, whose Event then tells of it too.
_GATHER = 15.0
# How long the end of a task waits for its last Events.
_GRACE = 1.0


def narrate(cluster: Cluster, name: str, stage: str) -> None:
    """Until the task ends, if it changes anything. `stage` ends the Events' reason."""
    if name and not cluster.run.check_mode:
        cluster.run.cleanup.push(_Narrator(cluster, name, stage).end)


def steps_of(actions: list[Json], node: str) -> list[list[Json]]:
    """Each of the Node's own actions ends a step. The last step may still be open."""
    steps: list[list[Json]] = [[]]
    for action in actions:
        steps[-1].append(action)
        if action["object"] == node:
            steps.append([])
    return [step for step in steps if step]


def message_of(step: list[Json], node: str) -> str:
    def what(action: Json) -> str:
        return str(action["what"] + f" ({action['outcome']})" * (action["outcome"] != "done"))

    others: dict[str, list[str]] = defaultdict(list)
    for action in step:
        if action["object"] != node:
            others[what(action)].append(action["object"])
    parts = [f"{listing(dict.fromkeys(objects), most=3)}: {done}" for done, objects in others.items()]
    parts += [f"{what(action)}: {action['why']}" for action in step if action["object"] == node]
    text = " ".join(" ".join(f"{part[0].upper()}{part[1:].rstrip('.')}." for part in parts).split())
    return text if len(text) <= _LONGEST_MESSAGE else text[: _LONGEST_MESSAGE - 3] + "..."


class _Narrator:
    def __init__(self, cluster: Cluster, name: str, stage: str) -> None:
        self._cluster, self._run = cluster, cluster.run
        self._name, self._node, self._stage = name, NODE.label(name), stage
        self._told = 0
        self._token = secrets.token_hex(4)
        self._failure: list[Json] = []
        self._ended = threading.Event()
        self._telling = in_background(self._tell)

    def end(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A playbook's run records its failures as a step.
        if isinstance(error, MaintenanceError) and not isinstance(error, Cancelled) and not self._run.holder:
            stopped = {"time": timestamp(), "object": self._node, "what": "the task stopped", "why": str(error)}
            self._failure = [stopped | {"outcome": "failed"}]
        self._ended.set()
        if wait([self._telling], _GRACE).done and (refusal := self._telling.result()):
            message = f"Its steps are missing from `kubectl describe node`. {refusal}"
            self._run.caution(Finding("no_events", self._node, message, "The work is not affected."))

    def _tell(self) -> ApiError | None:
        """The answer is the refusal that ended it, if one did."""
        pause = _LOOK_EVERY
        while True:
            last = self._ended.wait(pause)
            try:
                self._catch_up(last)
                pause = _LOOK_EVERY
            except MaintenanceError as error:
                if (
                    isinstance(error, ApiError)
                    and not error.passing
                    and not self._cluster.transport.may_relent(error.code)
                ):
                    return error
                # The API server may be away with the node.
                pause = _RETRY_AFTER
            if last:
                return None

    def _catch_up(self, last: bool) -> None:
        untold = (self._run.actions + self._failure)[self._told :] if self._run.changed else []
        for step in steps_of(untold, self._node):
            if last or step[-1]["object"] == self._node or time.time() - _seconds(step[0]) > _GATHER:
                self._send(step)
                self._told += len(step)

    def _send(self, step: list[Json]) -> None:
        failed = self._stage == FAILED or step[-1]["outcome"].startswith("failed")
        # kubectl shows the Events of one second in the order of their names.
        name = f"edgeops.{round(_seconds(step[0]) * 1000):x}.{self._told:04x}.{self._token}"
        event = {
            "metadata": {"name": name},
            # The name stands for the uid, as in the kubelet's Events, so they outlast a Node that is made again.
            "involvedObject": {"apiVersion": "v1", "kind": NODE.name, "name": self._name, "uid": self._name},
            "type": "Warning" if failed else "Normal",
            "reason": "Maintenance" + (FAILED if failed else self._stage),
            "message": message_of(self._run.masked(step), self._node),
            "source": {"component": "edgeops.maintenance"},
            "firstTimestamp": step[-1]["time"],
            "lastTimestamp": step[-1]["time"],
            "count": 1,
        }
        try:
            self._cluster.transport.request("POST", EVENT.path(None, NAMESPACE), event, retry=False)
        except ApiError as error:
            # The reply to an earlier try was lost.
            if error.code != 409:
                raise


def _seconds(action: Json) -> float:
    return datetime.fromisoformat(action["time"]).timestamp()
