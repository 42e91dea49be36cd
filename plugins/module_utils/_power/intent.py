"""A reboot's intent and proof, kept in the Node's record so that no run sends a reset that another has sent."""

from __future__ import annotations

import secrets
from dataclasses import asdict, dataclass, field, fields, replace

from .._clients.bmc.base import LogMarks
from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import is_ready, name_of
from .._clients.kube.marks import STATE
from .._core import records
from .._core.data import Json, dig, listing, timestamp
from .._nodes.act.carried import with_last_containers
from .._nodes.observe.snapshot import Snapshot
from .._nodes.records.record import Record, amend, record_of
from .._nodes.records.record_copy import drop_copy, keep_copy
from .._nodes.renamed import same_uuid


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
    # It ends a hang before the change's work, and so leaves the change its own reboot.
    revives: bool = False
    # Where the BMC's logs ended.
    log: LogMarks = field(default_factory=list)
    # The other Nodes that had its systemUUID, and so are not this machine under a new name.
    clones: list[str] = field(default_factory=list)


def boot_id_of(node: Json) -> str:
    return str(dig(node, "status", "nodeInfo", "bootID", default=""))


def intent_of(node: Json) -> Intent:
    record = record_of(node)
    return _parsed(record.reboot if record else {}, name_of(node))


def has_rebooted(intent: Intent, node: Json) -> bool:
    return intent.count > 0 and boot_id_of(node) not in ("", intent.boot_id)


def is_over(intent: Intent, node: Json) -> bool:
    return bool(intent.proved) or has_rebooted(intent, node)


def is_back(intent: Intent, node: Json) -> bool:
    return is_ready(node) and is_over(intent, node)


def own_intent(node: Json) -> Intent:
    """That of the change's own reboot. A reset that has ended a hang before the work no longer counts."""
    intent = intent_of(node)
    return Intent() if intent.revives and (intent.proved or is_back(intent, node)) else intent


def may_reset(intent: Intent, node: Json, recover: bool, escalates: bool = False) -> bool:
    """`escalates` lets a forced reset follow a graceful one of `recover`, which a node that hangs has ignored."""
    if intent.count == 0:
        return True
    is_spent = intent.recovered and not (escalates and not intent.forced and not is_ready(node))
    return recover and not is_spent and not is_back(intent, node)


def claim(cluster: Cluster, node: Json, recover: bool, wanted: Intent, snapshot: Snapshot) -> Json | None:
    """Completes `wanted`, and records it. Returns the Node, or None if another run has claimed meanwhile."""
    seen = own_intent(node)
    others = same_uuid(node, (other.raw for other in snapshot.nodes.values()))
    ours = replace(
        wanted,
        boot_id=boot_id_of(node),
        time=timestamp(),
        count=seen.count + 1,
        claim=secrets.randbelow(2**48) + 1,
        recovered=recover and (seen.count > 0 or not is_ready(node)),
        revives=seen.revives if seen.count else wanted.revives,
        log=seen.log or wanted.log,
        clones=[name_of(other) for other in others if is_ready(other)],
    )
    written = _swap(cluster, node, ours, snapshot)
    if intent_of(written) != ours:
        return None
    keep_copy(cluster, written)
    return written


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
