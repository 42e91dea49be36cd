"""What a Redfish BMC's tasks and jobs say of firmware updates."""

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
_STAGED = ("Scheduled", "PendingActivation", "RebootPending", "UserIntervention")
_IDLE = ("New", "Starting", "Pending", "Downloaded", "Waiting", "Paused")
_AWAITS = ("AwaitToActivate", "AwaitToUpdate")
_POWER_CYCLE = re.compile(r"power.?cycle|\b(?:AC|aux(?:iliary)?).?cycle", re.IGNORECASE)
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
    # The task has left the work to the job at `path`, which is yet to be read.
    handed_over: bool = False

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
        # iDRAC's JobService repeats its job queue.
        standard = {} if self._jobs else self._bmc.find(self._standard_jobs)
        return [*members(standard), *by_id.values()] if found or standard else None

    def updates(self, paths: list[str]) -> list[Task]:
        """The newest of each collection, newest first. A job that a task has led to is given once."""
        collections: dict[str, list[str]] = {}
        for path in paths:
            collections.setdefault(path.rstrip("/").rpartition("/")[0], []).append(path)
        found: dict[str, Task] = {}
        for path in reversed([path for listed in collections.values() for path in listed[-_NEWEST:]]):
            if path not in found and (task := self.read(path)).is_update:
                found.setdefault(task.path, task)
        return list(found.values())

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
        if task.handed_over:
            # Only the task may repeat the request, by which a later run knows the update.
            document = self._bmc.find(task.path)
            job = read_task(document, 200, task.path) if document else Task(Phase.GONE, task.path)
            return replace(job, text=f"{task.text} {job.text}", is_update=True)
        # iDRAC's task does not tell an image that is staged from one that is yet to be fetched.
        return (task.phase is Phase.IDLE and self._job(task.path)) or task

    @cached_property
    def _tasks(self) -> str:
        return link(self._bmc.find(link(self._inventory.root, "Tasks", "@odata.id")), "Tasks", "@odata.id")

    @cached_property
    def _jobs(self) -> str:
        return link(self._bmc.find(self._inventory.manager_path), "Links", "Oem", "Dell", "Jobs", "@odata.id")

    @cached_property
    def _standard_jobs(self) -> str:
        return link(self._bmc.find(link(self._inventory.root, "JobService", "@odata.id")), "Jobs", "@odata.id")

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
    job = "" if "JobState" in document else _job_named_in(messages, kinds)
    health = document.get("TaskStatus") or document.get("JobStatus")
    if state in _FAILED or (state == "Completed" and health == "Critical"):
        phase, job = Phase.FAILED, ""
    elif job:
        phase = Phase.RUNNING
    elif state == "Completed" or (not state and status != 202):
        phase = Phase.FINISHED
    elif state in _STAGED or (asking and state in (*_IDLE, "Suspended", "Interrupted")):
        phase = Phase.STAGED
    elif state == "Stopping" and "TaskPaused" in kinds:
        # bmcweb's way to show a staged image.
        phase = Phase.STAGED
    else:
        phase = Phase.IDLE if state in _IDLE else Phase.RUNNING
    if state == "UserIntervention":
        asking = messages
    percent = f"{document['PercentComplete']}%" if document.get("PercentComplete") is not None else ""
    last = [str(message.get("Message") or message.get("MessageId") or "") for message in messages[-3:]]
    name = str(document.get("Name") or "")
    subject = [name, document.get("JobType"), dig(document, "Payload", "TargetUri")]
    subject += [document.get("Id"), *(message.get("MessageId") for message in messages)]
    # A job need not say what it does, and the task that led to it may be gone.
    may_be_update = state == "Running" and "/JobService/" in path
    return Task(
        phase,
        job or (state and link(document, "@odata.id")) or path,
        name,
        " ".join(filter(None, (state, percent, *last))),
        any(_POWER_CYCLE.search(json.dumps(message)) for message in asking),
        json.dumps(document, ensure_ascii=False),
        may_be_update or bool(_ABOUT_UPDATES.search(str(subject))),
        bool(job),
    )


def _job_named_in(messages: list[Json], kinds: list[str]) -> str:
    for message, kind in zip(messages, kinds, strict=True):
        arguments = message.get("MessageArgs")
        if kind == "OperationTransitionedToJob" and isinstance(arguments, list) and arguments:
            return link(arguments[0])
    return ""
