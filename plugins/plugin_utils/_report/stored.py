"""Reading the JSON files that runs have left."""

from __future__ import annotations

from pathlib import Path

from ...module_utils._core import records
from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError

REPORT, AUDIT = "report.json", "audit.json"
LARGEST_REPORT = 256 * 2**20


def read_record(path: Path, where: str) -> Json:
    """`where` names it in errors."""
    try:
        if path.stat().st_size > LARGEST_REPORT:
            raise records.unreadable(where, "it is over 256 MiB")
        return records.decode(path.read_bytes(), where)
    except OSError as error:
        raise MaintenanceError(f"Cannot read {where}: {error.strerror}. Check the path.") from None
