"""Bastions that cannot serve: one that an AWX slice does not know, and one that would find no cluster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._clients.kube.config import is_configured
from ..module_utils._core.data import Json
from ..module_utils._core.errors import MaintenanceError


def is_a_slice(variables: Mapping[str, Any]) -> bool:
    """AWX gives a slice no number. It runs the slices in a workflow that it names after their template."""
    template = variables.get("awx_job_template_name")
    return bool(template) and template == variables.get("awx_workflow_job_name")


def check_bastion(bastion: str | None, variables: Mapping[str, Any]) -> None:
    """Refuses a bastion that a slice knows by a bare name only. A full name or an address can do without variables."""
    if not (bastion and is_a_slice(variables)) or bastion == "localhost" or bastion in variables["groups"]["all"]:
        return
    if not {".", ":"} & set(bastion):
        raise MaintenanceError(
            f"The bastion {bastion} is not in this slice of the job. AWX gives each slice only some of the inventory's "
            "hosts, so its address and user are missing here. Set maintain_bastion to its full DNS name or IP address, "
            "or add it with add_host before the playbook is imported, or do not slice the job."
        )


def require_the_same_cluster(found: Json, arguments: Json) -> None:
    """`found` is what site_info said on the bastion."""
    if found.get("has_cluster") is False and arguments.get("cluster") in (None, "") and is_configured(arguments):
        raise MaintenanceError(
            "The controller has a default cluster and the bastion has none, so the host would not be drained. "
            "Set maintain_kubeconfig, or set maintain_cluster to false if it is in no cluster."
        )
