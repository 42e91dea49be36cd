"""The objects of a healthy single-node OpenShift cluster, as far as an upgrade looks at them."""

from __future__ import annotations

import base64
import json
from typing import Any

from .api import Json
from .crds import short_crd

NODE = "sno"
AGENT = "openshift-lifecycle-agent"
OADP = "openshift-adp"
CONTAINERS = "/dev/disk/by-partlabel/var-lib-containers"
CPUS, RESERVED = 16, "0-1,8-9"

# Each kind's API version, and whether it is namespaced.
PLATFORM = {
    "ClusterVersion": ("config.openshift.io/v1", False),
    "ClusterOperator": ("config.openshift.io/v1", False),
    "Proxy": ("config.openshift.io/v1", False),
    "MachineConfig": ("machineconfiguration.openshift.io/v1", False),
    "MachineConfigPool": ("machineconfiguration.openshift.io/v1", False),
    "PerformanceProfile": ("performance.openshift.io/v2", False),
    "ClusterServiceVersion": ("operators.coreos.com/v1alpha1", True),
}
OPERATORS = {
    "DataProtectionApplication": ("oadp.openshift.io/v1alpha1", True),
    "BackupStorageLocation": ("velero.io/v1", True),
    "Backup": ("velero.io/v1", True),
    "Restore": ("velero.io/v1", True),
    "Policy": ("policy.open-cluster-management.io/v1", True),
}


def platform_crds() -> list[Json]:
    return [short_crd(version, kind, namespaced=namespaced) for kind, (version, namespaced) in PLATFORM.items()]


def operator_crds() -> list[Json]:
    return [short_crd(version, kind, namespaced=namespaced) for kind, (version, namespaced) in OPERATORS.items()]


def thing(kind: str, name: str, namespace: str = "", metadata: Json | None = None, **fields: Any) -> Json:
    api_version = (PLATFORM | OPERATORS).get(kind, ("v1",))[0]
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def conditions(**holding: bool) -> Json:
    return {"conditions": [{"type": kind, "status": str(holds)} for kind, holds in holding.items()]}


def cluster_version(release: str) -> Json:
    return thing("ClusterVersion", "version", status={"desired": {"version": release}, **conditions(Available=True)})


def node(name: str = NODE, ready: bool = True, roles: tuple[str, ...] = ("control-plane", "master", "worker")) -> Json:
    metadata = {
        "labels": {f"node-role.kubernetes.io/{role}": "" for role in roles},
        "annotations": {"machineconfiguration.openshift.io/currentConfig": "rendered-master"},
    }
    info = {"bootID": "first-boot", "architecture": "amd64"}
    status = {"capacity": {"cpu": str(CPUS)}, "nodeInfo": info, **conditions(Ready=ready)}
    return thing("Node", name, metadata=metadata, status=status)


def machine_config(containers: str | None = CONTAINERS, fips: bool = False) -> Json:
    unit = {"name": "var-lib-containers.mount", "enabled": True, "contents": f"[Mount]\nWhat={containers}\n"}
    config = {"systemd": {"units": [unit] if containers else []}}
    return thing("MachineConfig", "rendered-master", spec={"fips": fips, "config": config})


def healthy_cluster(release: str) -> list[Json]:
    return [
        node(),
        cluster_version(release),
        machine_config(),
        thing(
            "ClusterOperator", "authentication", status=conditions(Available=True, Progressing=False, Degraded=False)
        ),
        thing("MachineConfigPool", "master", status={"machineCount": 1, "readyMachineCount": 1}),
        thing("PerformanceProfile", "du", spec={"cpu": {"reserved": RESERVED}}),
        thing("Proxy", "cluster", spec={"trustedCA": {"name": ""}}),
    ]


def oadp() -> list[Json]:
    """A working OADP operator."""
    return [
        thing("ClusterServiceVersion", "oadp-operator.v1.4.0", OADP, status={"phase": "Succeeded"}),
        thing("DataProtectionApplication", "dpa", OADP, status=conditions(Reconciled=True)),
        thing("BackupStorageLocation", "default", OADP, status={"phase": "Available"}),
    ]


def backup_and_restore(name: str = "apps") -> str:
    pair = thing("Backup", name, OADP, spec={}), thing("Restore", name, OADP, spec={"backupName": name})
    return "\n---\n".join(map(json.dumps, pair))


def pull_secret(name: str, text: str, namespace: str = AGENT, key: str = ".dockerconfigjson") -> Json:
    return thing("Secret", name, namespace, data={key: base64.b64encode(text.encode()).decode()})


def seed_labels(release: str, seed_format: str = "4", **info: Any) -> dict[str, str]:
    cluster = {
        "seed_cluster_ocp_version": release,
        "has_proxy": False,
        "has_fips": False,
        "additionalTrustBundle": {"hasUserCaBundle": False, "proxyConfigmapName": ""},
        "container_storage_mountpoint_target": CONTAINERS,
    }
    return {
        "com.openshift.lifecycle-agent.seed_format_version": seed_format,
        "com.openshift.lifecycle-agent.seed_cluster_info": json.dumps(cluster | info),
    }
