"""What we keep on a VM that we stopped and must start again."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from .._core import records
from .._core.data import Json
from .guests import STOPPED


@dataclass(frozen=True, slots=True)
class StopRecord:
    node: str
    # restart_elsewhere or restart_after.
    action: str
    run_strategy: str
    # Set while a node selector of ours ties it to its node: {had_selector: whether its template had one before}.
    pinned: Json | None = None


def stop_record(text: str | None, vm: str) -> StopRecord | None:
    if text is None:
        return None
    where = f"the annotation {STOPPED} of {vm}"
    stored = records.decode(text, where)
    texts = [stored.get(key) for key in ("node", "action", "run_strategy")]
    if not all(isinstance(value, str) for value in texts) or not isinstance(stored.get("pinned") or {}, dict):
        raise records.unreadable(where, "a field is missing or has the wrong type")
    return StopRecord(stored["node"], stored["action"], stored["run_strategy"], stored.get("pinned"))


def stored_stop(record: StopRecord) -> str:
    return records.encode(asdict(record))
