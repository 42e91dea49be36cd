"""What a drain really did to each workload, as against what its plan expected."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import POD, is_ready
from ..._clients.kube.watch import Watch
from ..._core.data import Json
from ..observe.model import Pod
from ..observe.workloads import namespace_in
from ..plan.steps import STOPS, Action, Plan, Step
from ..records.record import Record
from ..settings import Settings
from .carried import Carried

OUTAGE, MOVED = "outage", "moved"
_LOOK_EVERY = 0.1


class Outages:
    """A workload of one Ready pod is down when that is evicted. Those of several are watched for having none."""

    def __init__(self, cluster: Cluster, record: Record, plan: Plan, settings: Settings) -> None:
        self._run = cluster.run
        self._ready = Carried.of(record.carried).ready
        self._counts_residents = record.phase == "draining" and settings.single_node != "keep_running"
        several = not (record.in_place or self._run.check_mode or record.phase == "drained")
        relieved = {step.subject.workload for step in plan.steps if step.waits_for and isinstance(step.subject, Pod)}
        self._serving = {name for name, count in self._ready.items() if several and (count > 1 or name in relieved)}
        self._dark: set[str] = set()
        namespaces = set(map(namespace_in, self._serving))
        only = next(iter(namespaces)) if len(namespaces) == 1 else None
        # Tolerant, so that the drain neither waits for it nor fails by it.
        self._pods = Watch(cluster, POD, only, tolerant=True) if namespaces else None
        self._workloads: dict[str, str] = {}
        self._looking, self._looked = threading.Lock(), 0.0

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        try:
            with self._run.guarded_by(self._look):
                yield
        finally:
            self._looked = 0.0
            self._look()
            if self._pods:
                self._pods.close()

    def rows(self, steps: list[Step], emptied: bool) -> list[Json]:
        """`emptied` says that the drain has ended, so that pods which Harvester evicted count too."""
        last = {action["object"]: action for action in self._run.actions if action["outcome"] in ("done", "gone")}
        return [step.as_row() | {"measured": self._of(step, last.get(str(step.subject)), emptied)} for step in steps]

    def _of(self, step: Step, action: Json | None, emptied: bool) -> str:
        subject = step.subject
        if self._run.check_mode:
            return ""
        if step.action is Action.STAY:
            return OUTAGE * (step.outage and emptied and self._counts_residents)
        if step.action in STOPS:
            return OUTAGE * bool(action)
        if step.action is Action.MIGRATE and action:
            return OUTAGE if action["outcome"] == "gone" else MOVED * action["what"].startswith("migrated")
        if step.action is not Action.EVICT or not (action or emptied) or not isinstance(subject, Pod) or subject.ended:
            return ""
        if subject.workload not in self._ready:
            # Nothing takes over from it, as with a Job's pod.
            return OUTAGE if step.outage else MOVED
        alone = self._ready[subject.workload] == 1 and step.outage
        return OUTAGE if subject.ready and (alone or subject.workload in self._dark) else MOVED

    def _look(self) -> None:
        with self._looking:
            if not self._pods or self._pods.trouble or time.monotonic() - self._looked < _LOOK_EVERY:
                return
            live = (obj for obj in self._pods.items() if "deletionTimestamp" not in obj["metadata"] and is_ready(obj))
            self._dark |= self._serving - set(map(self._workload_of, live))
            self._looked = time.monotonic()

    def _workload_of(self, obj: Json) -> str:
        if (uid := obj["metadata"]["uid"]) not in self._workloads:
            self._workloads[uid] = Pod.of(obj).workload
        return self._workloads[uid]
