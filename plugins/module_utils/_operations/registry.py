"""The operations of a run that can be carried to a bastion, by their names."""

from __future__ import annotations

from .._core.operation import Operation
from . import (
    firmware_step,
    health_info,
    ibu,
    ibu_restore,
    impact_info,
    kubernetes_version,
    node_histories,
    node_hold,
    node_maintenance,
    node_maintenance_info,
    node_progress,
    reboot_step,
    site_info,
    site_pause,
    status_info,
    window_step,
)

OPERATIONS: dict[str, Operation] = {
    "firmware_step": firmware_step.OPERATION,
    "health_info": health_info.OPERATION,
    "ibu": ibu.OPERATION,
    "ibu_restore": ibu_restore.OPERATION,
    "impact_info": impact_info.OPERATION,
    "kubernetes_version": kubernetes_version.OPERATION,
    "node_histories": node_histories.OPERATION,
    "node_hold": node_hold.OPERATION,
    "node_maintenance": node_maintenance.OPERATION,
    "node_maintenance_info": node_maintenance_info.OPERATION,
    "node_progress": node_progress.OPERATION,
    "reboot_step": reboot_step.OPERATION,
    "site_info": site_info.OPERATION,
    "site_pause": site_pause.OPERATION,
    "status_info": status_info.OPERATION,
    "window_step": window_step.OPERATION,
}
