"""The store that a task's options name."""

from __future__ import annotations

from ..._clients.kube import config
from ..._clients.kube.cluster import Cluster
from ..._core.data import Json
from ..._core.errors import MaintenanceError
from ..._core.run import Run
from .base import Store
from .config_maps import ConfigMaps
from .folder import Folder


def has_store(options: Json) -> bool:
    return bool(options.get("store") or options.get("store_kubeconfig") or config.is_configured(options))


def open_store(options: Json, run: Run) -> Store:
    if options.get("store") and options.get("store_kubeconfig"):
        raise MaintenanceError("Both store and store_kubeconfig are set. Give only one of them.")
    if options.get("store"):
        return Folder(options["store"], run)
    if not has_store(options):
        raise MaintenanceError("There is no store for windows. Set store to a folder, or name a cluster by kubeconfig.")
    hub = options.get("store_kubeconfig")
    cluster = Cluster({"kubeconfig": hub}, run, title="hub") if hub else Cluster(options, run)
    return ConfigMaps(cluster, options["store_namespace"])
