"""What KubeVirt asks of a node for a guest: the spec of its launcher pod, and the labels and devices that meet it."""

from __future__ import annotations

import copy
import re

from .api import Json

CPU_VENDOR, CPU_FEATURE = "cpu-vendor.node.kubevirt.io/", "cpu-feature.node.kubevirt.io/"
CPU_MODEL, MIGRATION_MODEL = "cpu-model.node.kubevirt.io/", "cpu-model-migration.node.kubevirt.io/"
HOST_MODEL, HOST_FEATURE = "host-model-cpu.node.kubevirt.io/", "host-model-required-features.node.kubevirt.io/"
OBSOLETE_MODEL = "node-labeller.kubevirt.io/obsolete-host-model"
SCHEDULABLE = "kubevirt.io/schedulable"
SELECTOR = {SCHEDULABLE: "true", "kubernetes.io/arch": "amd64", "machine-type.node.kubevirt.io/q35": "true"}
DEVICES = [f"devices.kubevirt.io/{name}" for name in ("kvm", "tun", "vhost-net")]
_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
# For QEMU, libvirt and one virtual CPU. The page tables come on top.
_OVERHEAD = 268 * _UNITS["Mi"]
_CONSOLE_LOG = {
    "name": "guest-console-log",
    "image": "virt-launcher",
    "restartPolicy": "Always",
    "resources": {"requests": {"cpu": "5m", "memory": "35M"}},
}


def with_handler(node: Json) -> Json:
    """The Node as virt-handler leaves it. Its own labels win, and so does a CPU model that it names."""
    labels = node["metadata"]["labels"]
    named = any(key.startswith((HOST_MODEL, MIGRATION_MODEL)) for key in labels)
    model = {} if named else {HOST_MODEL + "Lab": "true", MIGRATION_MODEL + "Lab": "true"}
    room = {**dict.fromkeys(DEVICES, "1k"), "ephemeral-storage": "100Gi", **node["status"]["allocatable"]}
    return node | {
        "metadata": node["metadata"] | {"labels": SELECTOR | model | labels},
        "status": node["status"] | {"capacity": room, "allocatable": room},
    }


def claims_of(vmi: Json) -> list[str]:
    volumes = vmi["spec"].get("volumes", ())
    names = [
        v.get("persistentVolumeClaim", {}).get("claimName") or v.get("dataVolume", {}).get("name") for v in volumes
    ]
    return list(filter(None, names))


def launcher_spec(vmi: Json, migration: Json | None) -> Json:
    disks = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims_of(vmi)]
    spec: Json = {
        "restartPolicy": "Never",
        "containers": [{"name": "compute", "image": "virt-launcher", "resources": _resources(vmi["spec"]["domain"])}],
        "initContainers": [_CONSOLE_LOG],
        "volumes": [{"name": "private", "emptyDir": {}}, *disks],
        **{
            key: copy.deepcopy(vmi["spec"][key])
            for key in ("nodeSelector", "affinity", "tolerations", "schedulerName")
            if key in vmi["spec"]
        },
    }
    _ask_for_its_cpu(vmi, spec)
    if "lab/sidecar" in vmi["metadata"].get("annotations", {}):
        spec["containers"].append({"name": "hook-sidecar-0", "image": "hook"})
    if migration:
        # The VM's own key wins.
        spec["nodeSelector"] = migration["spec"].get("addedNodeSelector", {}) | spec["nodeSelector"]
        itself = {"matchLabels": {"kubevirt.io/created-by": vmi["metadata"]["uid"]}}
        apart = spec.setdefault("affinity", {}).setdefault("podAntiAffinity", {})
        terms = apart.setdefault("requiredDuringSchedulingIgnoredDuringExecution", [])
        terms.append({"topologyKey": "kubernetes.io/hostname", "labelSelector": itself})
    return spec


def for_the_sources_cpu(vmi: Json, selector: Json, source_selector: Json, source_labels: Json) -> Json:
    """A target pod's selector. Unlike the real one, it lets a host-model guest leave a node that names no model."""
    if _cpu_model(vmi) == "host-model":
        kept = [key for key in source_selector if key.startswith((CPU_FEATURE, MIGRATION_MODEL))]
        own = [key for key in source_labels if key.startswith((HOST_MODEL, HOST_FEATURE))]
        first = [key.replace(HOST_MODEL, MIGRATION_MODEL).replace(HOST_FEATURE, CPU_FEATURE) for key in own]
        selector = selector | dict.fromkeys(kept or first, "true")
    if any(key.startswith(CPU_VENDOR) for key in selector):
        return selector
    return selector | {key: "true" for key in source_labels if key.startswith(CPU_VENDOR)}


def _resources(domain: Json) -> Json:
    requests = domain.get("resources", {}).get("requests", {})
    number, unit = re.fullmatch(r"(\d+)(\w*)", str(requests.get("memory") or domain["memory"]["guest"])).groups()
    guest = int(number) * _UNITS[unit]
    devices = dict.fromkeys(DEVICES, "1")
    memory = str(guest + guest // 512 + _OVERHEAD)
    return {
        "requests": {"cpu": "100m", "ephemeral-storage": "50M", **requests, "memory": memory, **devices},
        "limits": devices,
    }


def _cpu_model(vmi: Json) -> str:
    return vmi["spec"]["domain"].get("cpu", {}).get("model", "host-model")


def _ask_for_its_cpu(vmi: Json, spec: Json) -> None:
    model, features = _cpu_model(vmi), vmi["spec"]["domain"].get("cpu", {}).get("features", ())
    wanted = [CPU_FEATURE + item["name"] for item in features if item.get("policy", "require") == "require"]
    wanted += [] if model in ("host-model", "host-passthrough") else [CPU_MODEL + model]
    spec["nodeSelector"] = SELECTOR | spec.get("nodeSelector", {}) | dict.fromkeys(wanted, "true")
    shunned = [CPU_FEATURE + item["name"] for item in features if item.get("policy") == "forbid"]
    for key in shunned + ([OBSOLETE_MODEL] if model == "host-model" else []):
        affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
        required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {"nodeSelectorTerms": [{}]})
        for term in required["nodeSelectorTerms"]:
            term.setdefault("matchExpressions", []).append({"key": key, "operator": "DoesNotExist"})
