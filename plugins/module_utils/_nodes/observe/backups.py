"""Harvester's VM backups. While one is running or has failed, it refuses to halt a VM whose run strategy is Always."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import Kind, name_of, namespace_of
from ..._clients.kube.transport import ApiError
from ..._core.data import Json, dig
from ..._core.errors import Finding

BACKUP = Kind("harvesterhci.io/v1beta1", "VirtualMachineBackup", "virtualmachinebackups")
# How Harvester's webhook words its refusal.
REFUSAL = "vmbackup in progress"


@dataclass(frozen=True, slots=True)
class Backup:
    namespace: str
    name: str
    vm_uid: str
    # Empty while it runs.
    failure: str

    def __str__(self) -> str:
        return BACKUP.label(self.name, self.namespace)

    def blocker(self, vm: object) -> Finding:
        message = f"Harvester does not let it stop, as {self} has failed: {self.failure.rstrip('.')}."
        remedy = f"Delete that backup: kubectl -n {self.namespace} delete {BACKUP.plural}.harvesterhci.io {self.name}"
        return Finding("backup_failed", str(vm), message, remedy)


def observe_backups(cluster: Cluster) -> list[Backup] | None:
    """None for an account that may not read them, as they hold copies of their VMs' cloud-init Secrets."""
    try:
        return unfinished_backups(cluster.list(BACKUP))
    except ApiError as error:
        if error.code != 403:
            raise
        return None


def unfinished_backups(backups: Iterable[Json]) -> list[Backup]:
    found = []
    for obj in backups:
        status = obj.get("status") or {}
        failure = "" if status.get("error") is None else dig(status, "error", "message") or "no reason given"
        if failure or not status.get("readyToUse"):
            found.append(Backup(namespace_of(obj), name_of(obj), status.get("sourceUID", ""), failure))
    return found
