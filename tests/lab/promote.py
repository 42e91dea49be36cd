"""Stands in for Harvester's promote controller, and for the Job that it runs."""

from __future__ import annotations

from .api import Api, Json
from .controller import Controller
from .rke2 import CONTROL_PLANE, ETCD, Rke2

NAMESPACE = "harvester-system"
JOBS = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"
STATUS = "harvesterhci.io/promote-status"
MANAGED = "harvesterhci.io/managed"
WISH = "node-role.harvesterhci.io/"
ZONE = "topology.kubernetes.io/zone"


class Promote(Controller):
    """The Job of a node in `failing` runs out of retries."""

    def __init__(self, api: Api, rke2: Rke2) -> None:
        super().__init__(api)
        self.failing: set[str] = set()
        self._rke2 = rke2
        self.mirror("/api/v1/nodes")
        api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})

    def reconcile(self) -> None:
        nodes = self.api.list("/api/v1/nodes")
        for node in nodes:
            if _status(node) == "running":
                self._follow_job(node)
        if chosen := next_to_promote(nodes):
            self.api.apply(_job(chosen["metadata"]["name"]))
            self._write(chosen, "running", unschedulable=True)

    def _follow_job(self, node: Json) -> None:
        name = node["metadata"]["name"]
        path = f"{JOBS}/harvester-promote-{name}"
        if self.api.get(path) is None:
            self._write(node, "unknown")
        elif name in self.failing:
            why = {"status": "True", "reason": "BackoffLimitExceeded", "message": "Job has reached the backoff limit"}
            conditions = [{"type": kind, **why} for kind in ("FailureTarget", "Failed")]
            status = {"failed": 3, "startTime": node["metadata"]["creationTimestamp"], "conditions": conditions}
            self.api.patch(f"{path}/status", {"status": status})
            self._write(node, "failed")
        elif _is_management(node):
            self._write(node, "complete", unschedulable=None)
        else:
            self._rke2.start_server(name, control_plane=_labels(node).get(WISH + "witness") != "true")

    def _write(self, node: Json, status: str, **spec: bool | None) -> None:
        metadata = {"annotations": {STATUS: status}, "resourceVersion": node["metadata"]["resourceVersion"]}
        self.api.patch(f"/api/v1/nodes/{node['metadata']['name']}", {"metadata": metadata, "spec": spec})


def _labels(node: Json) -> Json:
    return node["metadata"].get("labels", {})


def _status(node: Json) -> str | None:
    return node["metadata"].get("annotations", {}).get(STATUS)


def _is_management(node: Json) -> bool:
    return any(_labels(node).get(label) == "true" for label in (ETCD, *CONTROL_PLANE))


def _is_eligible(node: Json) -> bool:
    true = [item["type"] for item in node["status"].get("conditions", ()) if item["status"] == "True"]
    free = not node["spec"].get("unschedulable") and WISH + "worker" not in _labels(node)
    return MANAGED in _labels(node) and free and true == ["Ready"]


def next_to_promote(nodes: list[Json]) -> Json | None:
    management = [node for node in nodes if _is_management(node)]
    rest = [node for node in nodes if not _is_management(node)]
    if any(_status(node) in ("running", "failed", "unknown") for node in nodes) or any(map(_status, rest)):
        return None
    witnesses = [node for node in management + rest if WISH + "witness" in _labels(node)]
    eligible = [node for node in rest if _is_eligible(node) and node not in witnesses[1:]]
    if len(management) >= 3 or len(management + eligible) < 3:
        return None
    if taken := {_labels(node).get(ZONE) for node in management} - {None}:
        if len({_labels(node).get(ZONE) for node in management + eligible} - {None}) < 3:
            return None
        eligible = [node for node in eligible if _labels(node).get(ZONE) not in {None, *taken}]
    groups = [[node for node in eligible if WISH + wish in _labels(node)] for wish in ("management", "witness")]
    first = next(filter(None, groups), eligible)
    return min(first, key=lambda node: node["metadata"]["creationTimestamp"], default=None)


def _job(node: str) -> Json:
    metadata = {"name": f"harvester-promote-{node}", "namespace": NAMESPACE}
    pod = {"restartPolicy": "Never", "containers": [{"name": "promote", "image": "promote"}]}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {**metadata, "labels": {"harvesterhci.io/promote-node": node}},
        "spec": {"backoffLimit": 2, "template": {"spec": pod}},
    }
