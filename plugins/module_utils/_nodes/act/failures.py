"""The errors of single VMs, kept until all the other VMs have been served."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ..._clients.kube.transport import ApiError
from ..._core.errors import MaintenanceError
from ..._core.records import UnreadableRecord


class Failures:
    def __init__(self) -> None:
        self.lines: list[str] = []

    @contextlib.contextmanager
    def noted_as(self, what: str) -> Iterator[None]:
        """Keeps a refusal or an unreadable record. An outage is no VM's own error, and is raised."""
        try:
            yield
        except (ApiError, UnreadableRecord) as error:
            if isinstance(error, ApiError) and error.passing:
                raise
            self.lines.append(f"{what}: {error}")

    def raise_any(self) -> None:
        if self.lines:
            lines = "".join(f"\n- {line}" for line in self.lines)
            raise MaintenanceError(
                f"All other VMs were served, but not these:{lines}\n"
                "Remove the cause, and run this again. The restore playbook and state: absent try again too."
            )
