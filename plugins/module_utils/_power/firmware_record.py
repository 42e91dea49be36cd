"""The updates that may have been sent, kept in the Node's record so that no run sends one that another has sent."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields, replace

from .._clients.kube.cluster import Cluster
from .._clients.kube.marks import STATE
from .._core import records
from .._core.data import Json
from .._core.errors import MaintenanceError
from .._nodes.records.record import Record, amend

SENDING, ACCEPTED, STAGED, BMC_RESTARTED, DONE = STATES = ("sending", "accepted", "staged", "bmc_restarted", "done")


@dataclass(frozen=True, slots=True)
class Sent:
    """Written before the request leaves. It holds no URL, as that may be a secret."""

    component: str = ""
    old: str = ""
    new: str = ""
    state: str = SENDING
    time: str = ""
    task: str = ""
    # Until the task is known: the ids of those that were there before, so that ours can be told from them.
    earlier_tasks: list[str] = field(default_factory=list)
    # The BMC has asked for a power cycle.
    cuts_power: bool = False


class Ledger:
    """By each update's mark. Without a cluster it lasts only as long as the task."""

    def __init__(self, cluster: Cluster | None = None, name: str = "", record: Record | None = None) -> None:
        self._cluster, self._name = cluster, name
        self.entries = {mark: _parsed(item, name) for mark, item in (record.firmware if record else {}).items()}

    @property
    def lasts(self) -> bool:
        return self._cluster is not None

    @property
    def is_unfinished(self) -> bool:
        return any(sent.state != DONE for sent in self.entries.values())

    def write(self, mark: str, sent: Sent | None) -> None:
        """None takes the entry out. The same write proves that this run holds the node."""
        seen = self.entries.get(mark)

        def change(record: Record) -> Record:
            found = _parsed(record.firmware[mark], self._name) if mark in record.firmware else None
            if found not in (seen, sent):
                raise MaintenanceError(f"Another run updates the firmware of node {self._name}. Let that run end.")
            others = {key: item for key, item in record.firmware.items() if key != mark}
            return replace(record, firmware=others | ({mark: asdict(sent)} if sent else {}))

        if self._cluster and sent != seen and not self._cluster.run.check_mode:
            amend(self._cluster, self._name, change)
        if sent:
            self.entries[mark] = sent
        else:
            self.entries.pop(mark, None)


def _parsed(stored: Json, name: str) -> Sent:
    blank = Sent()
    if isinstance(stored, dict):
        known = {item.name: stored[item.name] for item in fields(Sent) if item.name in stored}
        if known.get("state") in STATES and all(type(v) is type(getattr(blank, key)) for key, v in known.items()):
            return Sent(**known)
    raise records.unreadable(f"the annotation {STATE} of Node {name}", "its firmware has an entry that is not valid")
