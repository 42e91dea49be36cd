"""What the controllers of pods ask for: how many replicas, and how many failures a Job puts up with."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import Kind, name_of, namespace_of
from ..._core.data import Json, dig
from .model import Pod, controller_of

JOB = Kind("batch/v1", "Job", "jobs")
# By the kind that `Pod.workload` begins with.
SCALED = {
    kind.name: kind
    for kind in (
        Kind("apps/v1", "Deployment", "deployments"),
        Kind("apps/v1", "StatefulSet", "statefulsets"),
        Kind("apps/v1", "ReplicaSet", "replicasets"),
        Kind("v1", "ReplicationController", "replicationcontrollers"),
    )
}
# What a container exits with when SIGTERM or SIGKILL ends it.
_EXIT_CODES_OF_EVICTION = (143, 137)


@dataclass(frozen=True, slots=True)
class Job:
    # How many more of its pods may fail; with a limit for each index, how many of one index.
    retries: int
    per_index: bool
    # What its pod failure policy does about an evicted pod: Count, Ignore, FailJob or FailIndex.
    on_eviction: str
    # The CronJob that made it, if one did.
    cron_job: str = ""

    @classmethod
    def of(cls, obj: Json) -> Job:
        spec, maker = obj["spec"], controller_of(obj)
        per_index = spec.get("backoffLimitPerIndex")
        failed = dig(obj, "status", "failed", default=0)
        actions = (rule["action"] for rule in dig(spec, "podFailurePolicy", "rules", default=()) if _meets(rule))
        return cls(
            retries=spec.get("backoffLimit", 6) - failed if per_index is None else per_index,
            per_index=per_index is not None,
            on_eviction=next(actions, "Count"),
            cron_job=f"CronJob {namespace_of(obj)}/{maker['name']}" if maker.get("kind") == "CronJob" else "",
        )

    def fails_by(self, evicted: int) -> str:
        """Why it fails if that many of its pods are evicted; empty if it goes on."""
        if self.on_eviction.startswith("Fail"):
            return f"its pod failure policy says {self.on_eviction}"
        if self.on_eviction == "Count" and self.retries < (1 if self.per_index else evicted):
            return f"its {'backoffLimitPerIndex' if self.per_index else 'backoffLimit'} leaves too few retries"
        return ""


@dataclass(frozen=True, slots=True)
class MinReady:
    """A workload's minReadySeconds, and its controller's count of the pods that are Ready, and that have met it."""

    seconds: int
    ready: int
    available: int

    def too_young(self, ready: int) -> int:
        """`ready` is our own count, which may be newer than the controller's."""
        return max(0, max(ready, self.ready) - self.available)


def observe_jobs(cluster: Cluster, pods: Iterable[Pod]) -> dict[str, Job]:
    wanted = {pod.workload for pod in pods if not pod.ended and kind_of(pod.workload) == JOB.name}
    jobs = cluster.list(JOB) if wanted else ()
    return {name: Job.of(obj) for obj in jobs if (name := JOB.label(name_of(obj), namespace_of(obj))) in wanted}


def observe_scales(cluster: Cluster, pods: Iterable[Pod]) -> tuple[dict[str, int], dict[str, MinReady]]:
    """Reads only the kinds that these pods belong to."""
    return scales_of({kind: list(cluster.list(kind)) for kind in scaled_kinds({pod.workload for pod in pods})})


def scales_of(controllers: Mapping[Kind, list[Json]]) -> tuple[dict[str, int], dict[str, MinReady]]:
    """By workload: the replicas that it wants, and its minReadySeconds where it has any."""
    replicas: dict[str, int] = {}
    min_ready = {}
    for kind, objects in controllers.items():
        replicas |= replicas_of(kind, objects)
        for obj in objects:
            if seconds := obj["spec"].get("minReadySeconds"):
                counts = (dig(obj, "status", key, default=0) for key in ("readyReplicas", "availableReplicas"))
                min_ready[kind.label(name_of(obj), namespace_of(obj))] = MinReady(seconds, *counts)
    return replicas, min_ready


def scaled_kinds(workloads: Collection[str]) -> list[Kind]:
    return [SCALED[kind] for kind in sorted(SCALED.keys() & map(kind_of, workloads))]


def replicas_of(kind: Kind, objects: Iterable[Json]) -> dict[str, int]:
    return {
        kind.label(name_of(obj), namespace_of(obj)): obj["spec"].get("replicas", 1)
        for obj in objects
        if "deletionTimestamp" not in obj["metadata"]
    }


def kind_of(workload: str) -> str:
    return workload.partition(" ")[0]


def namespace_in(workload: str) -> str:
    return workload.partition(" ")[2].partition("/")[0]


def name_in(workload: str) -> str:
    return workload.rpartition("/")[2]


def _meets(rule: Json) -> bool:
    """Whether a rule of a pod failure policy is about an evicted pod."""
    if codes := rule.get("onExitCodes"):
        listed = [code in codes["values"] for code in _EXIT_CODES_OF_EVICTION]
        met = listed if codes["operator"] == "In" else [not each for each in listed]
        # Which of the codes it will be is not known, so only the worse outcome is counted on.
        return all(met) if rule["action"] == "Ignore" else any(met)
    conditions = rule.get("onPodConditions") or ()
    return any(item["type"] == "DisruptionTarget" and item.get("status", "True") == "True" for item in conditions)
