"""Custom resource definitions: the project's own short ones, and upstream's."""

from __future__ import annotations

import yaml

from .api import Json, path_of
from .programs import SHARED


def short_crd(api_version: str, kind: str, *, namespaced: bool = True, status: bool = False) -> Json:
    """A definition that accepts any fields."""
    group, version = api_version.split("/")
    plural = path_of(api_version, kind).rpartition("/")[2]
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced" if namespaced else "Cluster",
            "names": {"kind": kind, "plural": plural},
            "versions": [served | ({"subresources": {"status": {}}} if status else {})],
        },
    }


def upstream_crd(name: str) -> Json:
    """`name` is a file in shared/crds, without its ending."""
    crd = yaml.load((SHARED / "crds" / f"{name}.yaml").read_text(), yaml.CSafeLoader)
    crd.pop("status", None)
    crd["metadata"] = {"name": crd["metadata"]["name"]}
    return crd
