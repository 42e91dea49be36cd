"""Names that users give for objects which may not exist yet."""

from __future__ import annotations

import re

from .._core.errors import MaintenanceError

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_LONGEST = 253


def check_name(option: str, name: str) -> None:
    if len(name) > _LONGEST or not _NAME.fullmatch(name):
        raise MaintenanceError(
            f"{option} is {name[:80]!r}, which Kubernetes does not accept as a name. "
            f"Use up to {_LONGEST} lower-case letters, digits, hyphens and dots."
        )
