"""Lets node-level workloads run on the witness, whose taint would throw them off."""

from __future__ import annotations

from functools import partial
from typing import Any

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import DAEMON_SET, Kind
from .._core.data import Json, dig
from .._core.errors import Finding, MaintenanceError, Refused
from .._nodes.observe.selectors import tolerates
from .._quorum.members import WITNESS_TAINT

TOLERATION = {"operator": "Exists", "effect": "NoExecute"}
MOST_WORKLOADS = 500
JOB = Kind("batch/v1", "Job", "jobs")
CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs")
KINDS = {"daemonsets": DAEMON_SET, "cronjobs": CRON_JOB, "jobs": JOB}
TOLERATION_OPTIONS: Json = {option: {"type": "list", "elements": "str", "default": []} for option in KINDS}


def ensure(cluster: Cluster, options: Json) -> None:
    blockers, lacking = [], []
    for kind, name, namespace in _named(options):
        label = kind.label(name, namespace)
        if (workload := cluster.get(kind, name, namespace)) is None:
            blockers.append(Finding("unknown_workload", label, "It does not exist.", "Check its namespace and name."))
        elif _patch(kind, workload) is None:
            continue
        elif kind is JOB and (not workload["spec"].get("suspend") or dig(workload, "status", "startTime")):
            message = "Kubernetes lets a Job's tolerations change only while it is suspended and has never started."
            remedy = "Name its CronJob, or create it again with the toleration {operator: Exists, effect: NoExecute}."
            blockers.append(Finding("job_started", label, message, remedy))
        else:
            lacking.append((kind, name, namespace))
    if blockers:
        raise Refused("add tolerations", blockers)
    for kind, name, namespace in lacking:
        write = partial(cluster.update, kind, name, namespace, partial(_patch, kind))
        cluster.run.do(kind.label(name, namespace), "tolerate NoExecute taints", "it must run on the witness", write)


def _tolerates_witness(toleration: Json) -> bool:
    """For good: one with `tolerationSeconds` only delays the eviction."""
    return toleration.get("tolerationSeconds") is None and tolerates([toleration], WITNESS_TAINT)


def _named(options: Json) -> list[tuple[Kind, str, str]]:
    named = []
    for option, kind in KINDS.items():
        for entry in filter(None, ((text or "").strip() for text in options[option])):
            namespace, _slash, name = entry.partition("/")
            if not (namespace and name) or "/" in name:
                raise MaintenanceError(f"{entry[:80]!r} in {option} names no {kind.name}. Write it as NAMESPACE/NAME.")
            named.append((kind, name, namespace))
    if len(named) > MOST_WORKLOADS:
        raise MaintenanceError(f"{len(named)} workloads are named. Name at most {MOST_WORKLOADS} in one task.")
    return list(dict.fromkeys(named))


def _patch(kind: Kind, workload: Json) -> Json | None:
    path = ("spec", "jobTemplate") * (kind is CRON_JOB) + ("spec", "template", "spec", "tolerations")
    present = dig(workload, *path, default=[])
    if any(map(_tolerates_witness, present)):
        return None
    # First, because the eviction controller goes by the first toleration that matches.
    value: Any = [TOLERATION, *present]
    for key in reversed(path):
        value = {key: value}
    return dict(value)
