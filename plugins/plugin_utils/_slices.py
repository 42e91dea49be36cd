"""What follows from AWX giving each slice of a job only its share of the inventory's hosts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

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
