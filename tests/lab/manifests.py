"""The objects that a site is made of."""

from __future__ import annotations

import uuid
from typing import Any

from .api import Json

HOSTNAME = "kubernetes.io/hostname"
STRATEGY = "harvesterhci.io/maintain-mode-strategy"
ETCD = "node-role.kubernetes.io/etcd"
ROLE_LABELS = {
    "management": ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", ETCD],
    "witness": [ETCD, "node-role.harvesterhci.io/witness"],
    "worker": [],
}


def manifest(api_version: str, kind: str, name: str, namespace: str | None = "default", **rest: Any) -> Json:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **rest.pop("metadata", {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}


def node(
    name: str, role: str = "worker", labels: Json | None = None, taints: list[Json] | None = None, **room: str
) -> Json:
    labels = {HOSTNAME: name, **dict.fromkeys(ROLE_LABELS[role], "true"), **(labels or {})}
    witness = [{"key": ETCD, "value": "true", "effect": "NoExecute"}] if role == "witness" else []
    room = {"cpu": "64", "memory": "256Gi", "pods": "250", **room}
    status = {
        "capacity": room,
        "allocatable": room,
        "conditions": [{"type": "Ready", "status": "True"}],
        "nodeInfo": {"bootID": str(uuid.uuid4())},
    }
    spec = {"taints": witness + (taints or [])}
    return manifest("v1", "Node", name, None, metadata={"labels": labels}, spec=spec, status=status)


def pod_spec(requests: Json | None = None, **spec: Any) -> Json:
    # An extended resource must be requested and limited alike.
    limits = {name: amount for name, amount in (requests or {}).items() if "/" in name}
    container = {"name": "app", "image": "app", "resources": {"requests": requests or {}, "limits": limits}}
    return {"containers": [container], **spec}


def pod(name: str, on: str | None, metadata: Json | None = None, namespace: str = "default", **spec: Any) -> Json:
    return manifest("v1", "Pod", name, namespace, metadata=metadata or {}, spec=pod_spec(nodeName=on, **spec))


def workload(kind: str, name: str, replicas: int | None = 1, metadata: Json | None = None, **spec: Any) -> Json:
    """A Deployment, ReplicaSet, StatefulSet or DaemonSet, whose pods are labelled app=NAME."""
    metadata = dict(metadata or {})
    metadata["labels"] = {"app": name, **metadata.get("labels", {})}
    body = {"selector": {"matchLabels": {"app": name}}, "template": {"metadata": metadata, "spec": pod_spec(**spec)}}
    body |= {} if kind == "DaemonSet" else {"replicas": replicas}
    return manifest("apps/v1", kind, name, spec=body)


def budget(name: str, app: str | None = None, **spec: Any) -> Json:
    return manifest(
        "policy/v1", "PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": app or name}}, **spec}
    )


def apart(app: str, key: str = HOSTNAME, kind: str = "podAntiAffinity") -> Json:
    """An affinity that keeps a pod away from the pods of `app`, or with `kind` podAffinity, near them."""
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def vm(
    name: str,
    strategy: str | None = None,
    run: str | bool = "Always",
    *,
    metadata: Json | None = None,
    devices: Json | None = None,
    memory: str = "1Gi",
    claim: str | None = None,
    instancetype: str | None = None,
    cpu: Json | None = None,
    **spec: Any,
) -> Json:
    """`metadata` is the template's; `run` true is the older spec.running. `instancetype` is a cluster-wide one."""
    domain = {"devices": devices or {}} | ({} if instancetype else {"resources": {"requests": {"memory": memory}}})
    domain |= {"cpu": cpu} if cpu else {}
    volumes = {"volumes": [{"name": "disk", "persistentVolumeClaim": {"claimName": claim}}]} if claim else {}
    template = {"metadata": metadata or {}, "spec": {"domain": domain, **volumes, **spec}}
    body = {"running" if isinstance(run, bool) else "runStrategy": run, "template": template}
    body |= {"instancetype": {"name": instancetype}} if instancetype else {}
    labels = {"labels": {STRATEGY: strategy}} if strategy else {}
    return manifest("kubevirt.io/v1", "VirtualMachine", name, metadata=labels, spec=body)


def instancetype(name: str, **spec: Any) -> Json:
    spec = {"cpu": {"guest": 1}, "memory": {"guest": "1Gi"}, **spec}
    return manifest("instancetype.kubevirt.io/v1beta1", "VirtualMachineClusterInstancetype", name, None, spec=spec)


def attaching_claim(name: str, unmount_seconds: float) -> list[Json]:
    """A volume that the kubelet reports as in use, and its claim."""
    volume, claim = bound_claim(name, "ReadWriteOnce", claimRef={"namespace": "default", "name": name})
    volume["metadata"]["labels"] = {"lab/unmount-seconds": str(unmount_seconds)}
    return [volume, claim]


def mounting(claim: str) -> list[Json]:
    """A pod's volumes."""
    return [{"name": "disk", "persistentVolumeClaim": {"claimName": claim}}]


def bound_claim(name: str, mode: str = "ReadWriteMany", namespace: str = "default", **volume: Any) -> list[Json]:
    """A PersistentVolume and its claim."""
    size = {"storage": "1Gi"}
    source = {"csi": {"driver": "driver.longhorn.io", "volumeHandle": name}}
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    claim = {"accessModes": [mode], "resources": {"requests": size}, "volumeName": name}
    return [
        manifest(
            "v1", "PersistentVolume", name, None, spec={"accessModes": [mode], "capacity": size, **source, **volume}
        ),
        manifest("v1", "PersistentVolumeClaim", name, namespace, metadata=bound, spec=claim),
    ]
