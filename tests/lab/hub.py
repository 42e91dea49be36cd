"""A hub: a real API server that holds ManagedClusters."""

from __future__ import annotations

from pathlib import Path

from .api import path_of
from .control_plane import ControlPlane
from .crds import short_crd, upstream_crd

API_VERSION = "cluster.open-cluster-management.io/v1"
NO_IMPORT = "import.open-cluster-management.io/disable-auto-import"


class Hub(ControlPlane):
    def __init__(self, folder: Path, *, upstream: bool = False) -> None:
        super().__init__(folder, workloads=False)
        self._crd = (
            upstream_crd("cluster.open-cluster-management.io_managedclusters")
            if upstream
            else short_crd(API_VERSION, "ManagedCluster", namespaced=False)
        )

    def start(self) -> Hub:
        super().start()
        self.install_crds([self._crd])
        return self

    def manage(self, name: str, annotations: dict[str, str] | None = None) -> None:
        """Register the cluster afresh."""
        self.api.delete(path_of(API_VERSION, "ManagedCluster", name))
        metadata = {"name": name, "annotations": annotations or {}}
        spec = {"hubAcceptsClient": True}
        self.api.create({"apiVersion": API_VERSION, "kind": "ManagedCluster", "metadata": metadata, "spec": spec})

    def annotations(self, name: str) -> dict[str, str]:
        return self.api.get(path_of(API_VERSION, "ManagedCluster", name))["metadata"].get("annotations", {})
