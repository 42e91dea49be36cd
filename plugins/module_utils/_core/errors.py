"""The failures that users see. Each message names the cause and the remedy."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from .data import Json


@dataclass(frozen=True, slots=True)
class Finding:
    """A blocker or a caution."""

    code: str
    object: str
    message: str
    remedy: str

    def as_dict(self) -> Json:
        return asdict(self)

    def __str__(self) -> str:
        return f"{self.object}: {self.message} {self.remedy}"


class MaintenanceError(Exception):
    """Fails the task with this message; `details` join its result."""

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.details = details


class Refused(MaintenanceError):
    """The plan has blockers, so nothing is done."""

    def __init__(self, what: str, blockers: Iterable[Finding], **details: Any) -> None:
        self.blockers = list(blockers)
        lines = "".join(f"\n- {blocker}" for blocker in self.blockers)
        super().__init__(f"Refused to {what}:{lines}", blockers=[b.as_dict() for b in self.blockers], **details)


class TimedOut(MaintenanceError):
    """A deadline passed."""


class Cancelled(MaintenanceError):
    """The job that asked for the work is gone."""


class MissingLibrary(MaintenanceError):
    def __init__(self, package: str) -> None:
        super().__init__(
            f"The Python library '{package}' is missing where this task runs. "
            f"Install it with: {sys.executable} -m pip install {package}"
        )
