"""Work whose checks have not passed. A Node remembers it beyond `restore`, as a host's ledger does."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, annotations_of, name_of
from ..._core import records
from ..._core.data import Json, dig, listing
from .record import held_record

UNPROVEN = records.PREFIX + "unproven"
_MOST_KINDS = 10


@dataclass(frozen=True, slots=True)
class Unproven:
    id: str = ""
    # What tells this work from other work, whatever its id.
    work: str = ""
    # The checks that are still to pass, in their order.
    checks: list[str] = field(default_factory=list)
    # Whether the first of them has failed, as against never having ended.
    failed: bool = False
    why: str = ""
    # Whether the work has installed packages that the host still has.
    has_packages: bool = False


def kind_of(work: str) -> str:
    """Work is named KIND:DIGEST."""
    return work.partition(":")[0]


def unproven_of(node: Json) -> list[Unproven]:
    """One for each kind of work, the oldest first."""
    if (text := annotations_of(node).get(UNPROVEN)) is None:
        return []
    where = f"the annotation {UNPROVEN} of Node {name_of(node)}"
    stored, blank = records.decode(text, where).get("works"), asdict(Unproven())
    if not isinstance(stored, list):
        raise records.unreadable(where, "it has no list of works")
    if wrong := [key for one in stored for key, value in blank.items() if type(dig(one, key)) is not type(value)]:
        raise records.unreadable(where, f"it has no valid {listing(wrong)}")
    return [Unproven(**{key: one[key] for key in blank}) for one in stored]


def store_unproven(cluster: Cluster, name: str, unproven: Unproven) -> None:
    """In place of earlier work of its kind. With no checks, it clears that. The run must hold the node."""

    def patch(node: Json) -> Json | None:
        held_record(node, cluster.run)
        known = unproven_of(node)
        works = [other for other in known if kind_of(other.work) != kind_of(unproven.work)]
        works += [unproven] if unproven.checks else []
        if works == known:
            return None
        text = records.encode({"works": [asdict(one) for one in works[-_MOST_KINDS:]]}) if works else None
        return {"metadata": {"annotations": {UNPROVEN: text}}}

    if not cluster.run.check_mode:
        cluster.update(NODE, name, None, patch)
