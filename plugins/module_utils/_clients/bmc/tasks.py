"""What a Redfish BMC's tasks, and iDRAC's job queue, say of firmware updates."""

from __future__ import annotations

import contextlib
import json
import re
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from ..._core.data import Json, dig
from .base import Declined
from .inventory import Inventory
from .redfish import Redfish, link, members, objects

# A BMC keeps hundreds, oldest first.
_NEWEST = 20
_FAILED = ("Exception", "Killed", "Cancelled", "Failed", "CompletedWithErrors")
_STAGED = ("Scheduled", "PendingActivation", "RebootPending")
_IDLE = ("New", "Starting", "Pending", "Downloaded", "Waiting", "Paused")
_AWAITS = ("AwaitToActivate", "AwaitToUpdate")
_POWER_CYCLE = re.compile(r"power.?cycle", re.IGNORECASE)
_ABOUT_UPDATES = re.compile(r"update|firmware|flash", re.IGNORECASE)


class Phase(StrEnum):
    RUNNING = "running"
    # Not begun. For some network cards it stays so until the host's reset.
    IDLE = "idle"
    STAGED = "staged"
    FINISHED = "finished"
    FAILED = "failed"
    # The BMC has removed the task. DROPPED if its job queue does not hold it either.
    GONE = "gone"
    DROPPED = "dropped"
    # The BMC has no tasks to show, or gave none for this request.
    UNTRACKED = "untracked"
    # The request got no reply, and the BMC lists no task for it.
    LOST = "lost"


@dataclass(frozen=True, slots=True)
class Task:
    phase: Phase
    path: str = ""
    name: str = ""
    # Its state, progress and last messages.
    said: str = ""
    cuts_power: bool = False
    # The whole document, which may repeat the request.
    text: str = ""
    is_update: bool = False

    @property
    def id(self) -> str:
        return id_of(self.path)


class Tasks:
    """Each method makes one attempt."""

    def __init__(self, bmc: Redfish, inventory: Inventory) -> None:
        self._bmc = bmc
        self._inventory = inventory

    def paths(self) -> list[str] | None:
        """Of the tasks and the jobs. None if the BMC lists neither."""
        found = [collection for path in (self._jobs, self._tasks) if (collection := self._bmc.find(path))]
        by_id = {id_of(path): path for collection in found for path in members(collection)}
        return list(by_id.values()) if found else None

    def updates(self, paths: list[str]) -> list[Task]:
        """Newest first."""
        return [task for task in map(self.read, reversed(paths[-_NEWEST:])) if task.is_update]

    def read(self, path: str) -> Task:
        try:
            response = self._bmc.request("GET", path)
        except Declined as error:
            if error.code in (404, 410):
                return self._job(path) or Task(Phase.DROPPED if self._jobs else Phase.GONE, path)
            # A monitor ends with the answer that the request would have had.
            if error.code in (400, 409):
                return Task(Phase.FAILED, path, said=str(error))
            raise
        task = task_in(response, path)
        # iDRAC's task does not tell an image that is staged from one that is yet to be fetched.
        return (task.phase is Phase.IDLE and self._job(task.path)) or task

    @cached_property
    def _tasks(self) -> str:
        return link(self._bmc.find(link(self._inventory.root, "Tasks", "@odata.id")), "Tasks", "@odata.id")

    @cached_property
    def _jobs(self) -> str:
        return link(self._bmc.find(self._inventory.manager_path), "Links", "Oem", "Dell", "Jobs", "@odata.id")

    def _job(self, task: str) -> Task | None:
        path = self._jobs and f"{self._jobs.rstrip('/')}/{id_of(task)}"
        return replace(read_task(job, 200, path), path=task) if (job := self._bmc.find(path)) else None


def id_of(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def task_in(response: Any, path: str) -> Task:
    """`path` is that of the task, or of its monitor."""
    document = None
    with contextlib.suppress(ValueError, RecursionError):
        document = response.json()
    return read_task(document if isinstance(document, dict) else {}, response.status_code, path)


def read_task(document: Json, status: int, path: str) -> Task:
    """Some BMCs stop answering 202 early, so the state in the document counts first."""
    state = str(document.get("TaskState") or document.get("JobState") or "")
    messages = objects(document.get("Messages")) or objects(document.get("@Message.ExtendedInfo"))
    messages = messages or objects(dig(document, "error", "@Message.ExtendedInfo")) or [document]
    kinds = [str(message.get("MessageId")).rpartition(".")[2] for message in messages]
    asking = [message for message, kind in zip(messages, kinds, strict=True) if kind in ("ResetRequired", *_AWAITS)]
    if state in _FAILED or (state == "Completed" and document.get("TaskStatus") == "Critical"):
        phase = Phase.FAILED
    elif state == "Completed" or (not state and status != 202):
        phase = Phase.FINISHED
    elif state in _STAGED or (asking and state in (*_IDLE, "Suspended", "Interrupted")):
        phase = Phase.STAGED
    else:
        phase = Phase.IDLE if state in _IDLE else Phase.RUNNING
    percent = f"{document['PercentComplete']}%" if document.get("PercentComplete") is not None else ""
    last = [str(message.get("Message") or message.get("MessageId") or "") for message in messages[-3:]]
    name = str(document.get("Name") or "")
    subject = [name, document.get("JobType"), dig(document, "Payload", "TargetUri")]
    return Task(
        phase,
        (state and link(document, "@odata.id")) or path,
        name,
        " ".join(filter(None, (state, percent, *last))),
        any(_POWER_CYCLE.search(json.dumps(message)) for message in asking),
        json.dumps(document, ensure_ascii=False),
        bool(_ABOUT_UPDATES.search(str([*subject, *(message.get("MessageId") for message in messages)]))),
    )
