"""Names that users give for objects which may not exist yet."""

from __future__ import annotations

from .._clients.kube.kinds import LONGEST_NAME, is_name
from .._core.errors import MaintenanceError


def check_name(option: str, name: str) -> None:
    if not is_name(name):
        raise MaintenanceError(
            f"{option} is {name[:80]!r}, which Kubernetes does not accept as a name. "
            f"Use up to {LONGEST_NAME} lower-case letters, digits, hyphens and dots."
        )
