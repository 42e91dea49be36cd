"""What we keep on a VM that we stopped, until its node leaves maintenance."""

from __future__ import annotations

import contextlib
from dataclasses import asdict, dataclass

from ..._clients.kube.kinds import annotations_of
from ..._core import records
from ..._core.data import Json
from ..._core.errors import MaintenanceError
from ..observe.guests import NODE_NAME, STOPPED


@dataclass(frozen=True, slots=True)
class StopRecord:
    node: str
    # restart_elsewhere or restart_after. With shutdown, it starts again only if the drain is undone.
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


def awaited_node(vm: Json) -> str | None:
    """For a listing, which an unreadable record must not hide."""
    with contextlib.suppress(MaintenanceError):
        if NODE_NAME not in annotations_of(vm) and (record := stop_record(annotations_of(vm).get(STOPPED), "")):
            return None if record.action == "shutdown" else record.node
    return annotations_of(vm).get(NODE_NAME)


def stored_stop(record: StopRecord) -> str:
    return records.encode(asdict(record))
