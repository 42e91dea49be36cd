"""A reboot's intent and proof, kept in the Node's record so that no run sends a reset that another has sent."""

from __future__ import annotations

import secrets
from dataclasses import asdict, dataclass, fields, replace

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import is_ready, name_of
from .._clients.kube.marks import STATE
from .._core import records
from .._core.data import Json, dig, listing, timestamp
from .._nodes.act.carried import with_last_containers
from .._nodes.observe.snapshot import Snapshot
from .._nodes.records.record import Record, amend, record_of
from .._nodes.records.record_copy import drop_copy, keep_copy


@dataclass(frozen=True, slots=True)
class Intent:
    """Written before lockdown, since the API server may go down with the host."""

    # The boot that is to end.
    boot_id: str = ""
    time: str = ""
    # Resets that may have been sent.
    count: int = 0
    # Tells the run that wrote this from one that raced it. A number, as a password could mask part of a text.
    claim: int = 0
    # The one reset that `recover` permits has been used.
    recovered: bool = False
    # The reset acts at once, so a machine that keeps running has ignored it.
    forced: bool = False
    new_boot_id: str = ""
    proved: str = ""


def boot_id_of(node: Json) -> str:
    return str(dig(node, "status", "nodeInfo", "bootID", default=""))


def intent_of(node: Json) -> Intent:
    record = record_of(node)
    return _parsed(record.reboot if record else {}, name_of(node))


def has_rebooted(intent: Intent, node: Json) -> bool:
    return intent.count > 0 and boot_id_of(node) not in ("", intent.boot_id)


def is_over(intent: Intent, node: Json) -> bool:
    return bool(intent.proved) or has_rebooted(intent, node)


def may_reset(intent: Intent, node: Json, recover: bool) -> bool:
    if intent.count == 0:
        return True
    back = is_ready(node) and is_over(intent, node)
    return recover and not intent.recovered and not back


def claim(cluster: Cluster, node: Json, recover: bool, forced: bool, snapshot: Snapshot) -> int:
    """The claim's number, or 0 if another run has claimed the reset since `node` was read."""
    seen = intent_of(node)
    recovering = recover and (seen.count > 0 or not is_ready(node))
    ours = Intent(boot_id_of(node), timestamp(), seen.count + 1, secrets.randbelow(2**48) + 1, recovering, forced)
    written = _swap(cluster, node, ours, snapshot)
    if intent_of(written) != ours:
        return 0
    keep_copy(cluster, written)
    return ours.claim


def withdraw(cluster: Cluster, node: Json, number: int) -> bool:
    """Take back a claim whose reset certainly was not carried out. False if the record no longer holds it."""
    if (seen := intent_of(node)).claim != number:
        return False
    drop_copy(cluster, name_of(node))
    earlier = replace(seen, count=seen.count - 1, claim=0, recovered=False)
    _swap(cluster, node, earlier if earlier.count else Intent())
    return True


def record_proof(cluster: Cluster, node: Json) -> None:
    seen = intent_of(node)
    # First, so that no copy outlasts the intent that leads a later run to it.
    drop_copy(cluster, name_of(node))
    _swap(cluster, node, replace(seen, new_boot_id=boot_id_of(node), proved=timestamp()))


def forget(cluster: Cluster, node: Json) -> None:
    """Makes room for another reboot, once the last one is over."""
    drop_copy(cluster, name_of(node))
    _swap(cluster, node, Intent())


def _swap(cluster: Cluster, node: Json, wanted: Intent, snapshot: Snapshot | None = None) -> Json:
    """Replaces the intent if it is still that of `node`. The answer is the Node as it then is."""
    name, expected = name_of(node), intent_of(node)

    def change(record: Record) -> Record:
        if _parsed(record.reboot, name) != expected:
            return record
        record = with_last_containers(snapshot, name, record) if snapshot else record
        return replace(record, reboot=asdict(wanted) if wanted.count else {})

    return amend(cluster, name, change, node)


def _parsed(stored: Json, name: str) -> Intent:
    known = {item.name: stored[item.name] for item in fields(Intent) if item.name in stored}
    wrong = [key for key, value in known.items() if type(value) is not type(getattr(Intent(), key))]
    if wrong or (stored and known.get("count", 0) < 1):
        cause = f"its reboot has no valid {listing(wrong or ['count'])}"
        raise records.unreadable(f"the annotation {STATE} of Node {name}", cause)
    return Intent(**known)
