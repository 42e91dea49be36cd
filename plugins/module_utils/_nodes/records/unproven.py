"""Work whose checks have not passed. A Node remembers it beyond `restore`, as a host's ledger does."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, annotations_of, name_of
from ..._core import records
from ..._core.data import Json, listing
from .record import held_record

UNPROVEN = records.PREFIX + "unproven"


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


def unproven_of(node: Json) -> Unproven | None:
    if (text := annotations_of(node).get(UNPROVEN)) is None:
        return None
    where = f"the annotation {UNPROVEN} of Node {name_of(node)}"
    stored, blank = records.decode(text, where), asdict(Unproven())
    if wrong := [key for key, value in blank.items() if type(stored.get(key)) is not type(value)]:
        raise records.unreadable(where, f"it has no valid {listing(wrong)}")
    return Unproven(**{key: stored[key] for key in blank})


def store_unproven(cluster: Cluster, name: str, unproven: Unproven | None) -> None:
    """None clears it. Only the run that holds the node may do either."""

    def patch(node: Json) -> Json | None:
        held_record(node, cluster.run)
        if unproven_of(node) == unproven:
            return None
        return {"metadata": {"annotations": {UNPROVEN: records.encode(asdict(unproven)) if unproven else None}}}

    if not cluster.run.check_mode:
        cluster.update(NODE, name, None, patch)
