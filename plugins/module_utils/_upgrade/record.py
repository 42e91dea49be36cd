"""What we keep on the ImageBasedUpgrade object, the one thing in the cluster that outlives the pivot."""

from __future__ import annotations

from .._core import records
from .._core.data import Json
from .status import LABEL, Reading

KEY = records.PREFIX + "upgrade"


def stored(now: Reading, to_version: str, **more: str) -> dict[str, str | None]:
    """The annotation, for a merge patch. One that we cannot read is never overwritten."""
    _decoded(now)
    return {KEY: records.encode({"from_version": now.running, "to_version": to_version, **more})}


def recalled(now: Reading, key: str) -> str:
    """Empty if the record is missing, unreadable or of another upgrade. None of that may hold up an abort."""
    try:
        record = _decoded(now)
    except records.UnreadableRecord:
        return ""
    return str(record.get(key, "")) if record.get("to_version") == now.seed_version else ""


def _decoded(now: Reading) -> Json:
    text = now.annotations.get(KEY)
    return {} if text is None else records.decode(text, f"the annotation {KEY} of {LABEL}")
