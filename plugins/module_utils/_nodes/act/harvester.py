"""Asking Harvester's own controller to drain a node.

The VMs have left by then, by our hand: the controller would kill those that have no eviction strategy, refuse
those that are to be stopped anyway, and lose the strategies under force.
"""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, POD, annotations_of, condition, field_is
from ..._clients.kube.marks import HARVESTER_FORCED, HARVESTER_REQUEST, HARVESTER_STATUS
from ..._clients.kube.watch import Watch
from ..._core.data import Json, listing
from ..._core.errors import Finding, MaintenanceError, Refused, TimedOut
from ..._core.run import Run
from ..observe.guests import ON_NODE, VMI, Vmi, finished_on
from ..observe.longhorn import VOLUME, volumes_of
from ..observe.model import Pod
from ..records.record import deleted, record_of, stored
from .drain import STILL_THERE, may_remain
from .evictions import ask_to_evict, words_of

_REFUSALS_FETCHED = 50


def hand_over(cluster: Cluster, name: str, force: bool, detaching: list[str], run: Run) -> None:
    subject = f"Node {name}"
    node = cluster.get(NODE, name)
    if node is None:
        raise deleted(name)
    if run.check_mode:
        if not _state(node):
            run.did(subject, "handed to Harvester's controller", "the driver is harvester")
        return
    if _request(node, force):
        if detaching:
            # It refuses a node whose last replica still runs, even for a VM that has just been stopped.
            volumes = Watch(cluster, VOLUME)
            run.wait(
                lambda: [
                    f"{v} to detach" for v in volumes_of(volumes.items(), ()) if v.name in detaching and v.attached_to
                ]
            )
        node = cluster.update(NODE, name, None, lambda now: _request(now, force), node)
        run.did(subject, "handed to Harvester's controller", "the driver is harvester")
    # Made after the request, so that it cannot show the node as it was before.
    watch = Watch(cluster, NODE, fields=field_is("metadata.name", name))
    vmis = functools.cache(lambda: Watch(cluster, VMI))

    def pending() -> list[str]:
        if (now := watch.get(name)) is None:
            raise deleted(name)
        if (state := _state(now)) == "completed":
            return []
        if state in ("", "error"):
            _withdraw(cluster, name, "Harvester refused it")
            raise Refused(f"drain node {name}", [_refusal(cluster, now)])
        if state == "running" and _completed_in_its_stead(cluster, name, vmis()):
            return []
        return [f"Harvester to drain {subject} ({state})"]

    try:
        run.wait(pending)
    except TimedOut:
        with run.overtime(min(20, max(5, run.timeout / 4))):
            # The controller would try for ever, and cordon the node again whenever someone uncordons it.
            _withdraw(cluster, name, "it timed out")
            left = _pods_left(cluster, name)
        lines = "".join(f"\n- {line}" for line in left)
        message = f"Harvester did not drain {subject} in time, so the request was withdrawn. Still there:{lines}"
        raise TimedOut(f"{message}\n{STILL_THERE}", waiting_for=left) from None


def _completed_in_its_stead(cluster: Cluster, name: str, vmis: Watch) -> bool:
    """The controller has drained the node, but never says so if a guest has shut itself down there meanwhile."""
    counted = [vmi for vmi in map(Vmi.of, vmis.items()) if vmi.labels.get(ON_NODE) == name]
    if not counted or finished_on(counted, [name]) != counted:
        return False

    def completed(node: Json) -> Json | None:
        return {"metadata": {"annotations": {HARVESTER_STATUS: "completed"}}} if _state(node) == "running" else None

    why = f"Harvester waits only for the finished instance of {listing(map(str, counted))}"
    cluster.run.do(f"Node {name}", "marked as drained", why, lambda: cluster.update(NODE, name, None, completed))
    return True


def _state(node: Json) -> str:
    """Empty where nothing is asked or under way. A proposed release reports by a condition, so both are read."""
    annotations, mode = annotations_of(node), condition(node, "MaintenanceMode")
    if HARVESTER_STATUS in annotations:
        return annotations[HARVESTER_STATUS]
    if mode.get("status") == "True":
        return str(mode.get("reason", "running")).lower()
    return "requested" if HARVESTER_REQUEST in annotations else ""


def _request(node: Json, force: bool) -> Json | None:
    """Never twice: a member in maintenance counts against itself, and the refusal then erases its status."""
    record = record_of(node)
    if record is None or record.requested or _state(node):
        return None
    request = {HARVESTER_REQUEST: "true", **({HARVESTER_FORCED: "true"} if force else {})}
    return {"metadata": {"annotations": {**request, **stored(replace(record, requested=True))}}}


def _withdraw(cluster: Cluster, name: str, why: str) -> None:
    def withdrawn(node: Json) -> Json | None:
        record = record_of(node)
        if record is None or not record.requested or HARVESTER_STATUS in annotations_of(node):
            return None
        cleared = {HARVESTER_REQUEST: None, HARVESTER_FORCED: None}
        return {"metadata": {"annotations": {**cleared, **stored(replace(record, requested=False))}}}

    cluster.run.do(f"Node {name}", "request withdrawn", why, lambda: cluster.update(NODE, name, None, withdrawn))


def _refusal(cluster: Cluster, node: Json) -> Finding:
    """The controller gives its reason only to its log, so its rules are gone through here."""
    name = node["metadata"]["name"]
    away = [
        other["metadata"]["name"]
        for other in cluster.list(NODE, metadata_only=True)
        if HARVESTER_STATUS in annotations_of(other) and other["metadata"]["name"] != name
    ]
    cause = condition(node, "MaintenanceMode").get("message") or (
        f"It takes a member only while no other is in maintenance, and these are: {', '.join(away)}"
        if away
        else "It refuses when it finds a VM that cannot migrate, or one whose only started replica is on the node"
    )
    remedy = "The log of the harvester pods has the cause. Fix that and run it again, or leave and use driver: direct."
    return Finding("harvester_refused", f"Node {name}", f"Harvester erased the request. {cause.rstrip('.')}.", remedy)


def _pods_left(cluster: Cluster, name: str) -> list[str]:
    pods = [
        pod for pod in map(Pod.of, cluster.list(POD, fields=field_is("spec.nodeName", name))) if not may_remain(pod)
    ]
    lines = [str(pod) for pod in pods]
    with contextlib.suppress(MaintenanceError):
        for index, pod in enumerate(pods[:_REFUSALS_FETCHED]):
            refusal = ask_to_evict(cluster, pod, dry_run=True)
            lines[index] += f": {words_of(refusal)}" if refusal else ""
    return lines
