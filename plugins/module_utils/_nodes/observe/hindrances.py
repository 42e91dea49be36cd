"""Why a live migration has not begun to copy its guest, or a VM to run. Pure."""

from __future__ import annotations

from collections.abc import Sequence

from ..._clients.kube.kinds import is_ready, labels_of, name_of, namespace_of
from ..._core.data import Json, dig
from .guests import Vmi
from .model import Pod

QUEUED = ("", "Pending")
NOT_BEGUN = (*QUEUED, "Scheduling")
_FOR_MIGRATION = "kubevirt.io/migrationJobUID"
_QUOTA = "migrationRejectedByResourceQuota"
_ABORTING = "migrationAbortRequested"
_LONGEST = 400
# An instance that is refused, a launcher that is refused or cannot pull its image, and one that no node takes.
_CANNOT_START = {"Failure": "True", "Synchronized": "False", "PodScheduled": "False"}


def start_hindrance(guest: Json | None) -> str:
    """What the conditions of a VM or of its instance say against its start."""
    conditions = dig(guest, "status", "conditions", default=())
    said = (
        item.get("message") for item in conditions if (item.get("type"), item.get("status")) in _CANNOT_START.items()
    )
    return _one_line(next(filter(None, said), ""))


def stated_hindrance(migration: Json) -> str:
    """What KubeVirt's conditions say, such as that a backup runs."""
    for item in dig(migration, "status", "conditions", default=()):
        if item.get("status") != "True" or item.get("type") == _ABORTING:
            continue
        if item.get("type") == _QUOTA:
            # This one comes without a message.
            return f"a ResourceQuota in {namespace_of(migration)} has no room for a second pod of this VM, so raise it"
        return _one_line(item.get("message") or item.get("reason") or item.get("type", ""))
    return ""


def hindrance(migration: Json, vmi: Vmi, pods: Sequence[Json], others_move: bool) -> str:
    """For one that has not begun and states no reason. `pods` are KubeVirt's in its namespace."""
    if why := unschedulable(migration, pods):
        return f"no node takes its target pod: {why}"
    if targets := _targets(migration, pods):
        return next((_unready(pod) for pod in targets if not is_ready(pod)), "")
    if dig(migration, "status", "phase", default="") not in QUEUED:
        return ""
    launchers = (pod for pod in map(Pod.of, pods) if pod.vmi_uid == vmi.uid and not pod.ended)
    if earlier := next((pod for pod in launchers if pod.node != vmi.node), None):
        return f"its earlier launcher {earlier.name} has not ended"
    if others_move:
        return "it is queued behind other migrations"
    if not dig(migration, "status", "phase"):
        return "KubeVirt has not taken it up, so check virt-controller"
    # A refusal by Pod Security or a webhook is only in an Event, which our accounts may not read.
    return f"KubeVirt has made no target pod, and kubectl describe vmi -n {vmi.namespace} {vmi.name} may say why"


def unschedulable(migration: Json, pods: Sequence[Json]) -> str:
    """The scheduler's words, if it finds no node for the migration."""
    said = next(filter(None, (Pod.of(pod).unschedulable for pod in _targets(migration, pods))), "")
    return _one_line(said.partition(" preemption:")[0].partition(" no new claims to deallocate")[0])


def _targets(migration: Json, pods: Sequence[Json]) -> list[Json]:
    """The new launcher, and the pod that attaches the guest's hotplugged volumes."""
    return [pod for pod in pods if labels_of(pod).get(_FOR_MIGRATION) == migration["metadata"]["uid"]]


def _unready(pod: Json) -> str:
    status, node = pod.get("status", {}), pod["spec"].get("nodeName")
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    states = (status, *(dig(container, "state", "waiting", default={}) for container in containers))
    cause: Json = next((state for state in states if state.get("reason")), {})
    where = f"is not Ready on {node}" if node else "has no node yet"
    words = (f"its target pod {name_of(pod)} {where}", cause.get("reason"), cause.get("message"))
    return _one_line(": ".join(filter(None, words)))


def _one_line(text: str) -> str:
    return " ".join(text.split())[:_LONGEST].rstrip(".")
