"""Kinds of objects, their URLs, and reading their common fields."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import quote

from ..._core.data import Json, dig
from ..._core.errors import MaintenanceError

LONGEST_NAME = 253
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")


@dataclass(frozen=True, slots=True)
class Kind:
    api_version: str
    name: str
    plural: str

    def path(self, name: str | None = None, namespace: str | None = None, subresource: str | None = None) -> str:
        root = f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"
        parts = ["namespaces", namespace] if namespace else []
        parts += [part for part in (self.plural, name, subresource) if part is not None]
        for part in parts:
            if part in ("", ".", "..") or "/" in part or "%" in part:
                raise MaintenanceError(f"{part!r} cannot name a {self.name} or its namespace. Check the spelling.")
        return "/".join([root, *(quote(part, safe="") for part in parts)])

    def label(self, name: str, namespace: str | None = None) -> str:
        """How messages and the action log name an object."""
        return f"{self.name} {namespace}/{name}" if namespace else f"{self.name} {name}"


NODE = Kind("v1", "Node", "nodes")
POD = Kind("v1", "Pod", "pods")
NAMESPACE = Kind("v1", "Namespace", "namespaces")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
SECRET = Kind("v1", "Secret", "secrets")
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
# The namespace of the Leases that the kubelets renew.
HEARTBEATS = "kube-node-lease"


def is_name(text: object) -> bool:
    """Whether Kubernetes accepts it as the name of an object."""
    return isinstance(text, str) and len(text) <= LONGEST_NAME and bool(_NAME.fullmatch(text))


def name_of(obj: Json) -> str:
    name: str = obj["metadata"]["name"]
    return name


def namespace_of(obj: Json) -> str:
    namespace: str = obj["metadata"].get("namespace", "")
    return namespace


def labels_of(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations_of(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def condition(obj: Json, kind: str) -> Json:
    """The status condition of that type, or an empty one."""
    return next((item for item in dig(obj, "status", "conditions", default=()) if item.get("type") == kind), {})


def is_ready(obj: Json) -> bool:
    return condition(obj, "Ready").get("status") == "True"


def is_static(pod: Json) -> bool:
    """Whether it is the mirror of a pod that a kubelet runs from a file."""
    return "kubernetes.io/config.mirror" in annotations_of(pod)


def field_is(field: str, value: str) -> str:
    """A field selector in which the value stays text."""
    return field + "=" + value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
