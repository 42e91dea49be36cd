"""Whether the cluster can spare a node: quorum, the control plane, the limit on absences, and Harvester's rule."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from ..._core.data import listing
from ..._core.errors import Finding
from ..._quorum.guard import quorum_blockers, returned
from ..._quorum.members import ETCD_LABEL, Member, has_label
from ..observe.guests import finished_on
from ..observe.model import Node
from ..observe.snapshot import Snapshot
from ..records.record import has_failed, is_in_service, stoppage_of
from ..settings import Settings
from .other_tools import hold_blockers, lock_blockers
from .steps import Plan

_FIRST_WITH_REQUESTS = (1, 1, 2)
_AFTER_A_FAILURE = "Repair the cause and run that change again, or run restore."


def turn_blockers(
    nodes: Collection[Node],
    members: list[Member],
    taking: Collection[str],
    settings: Settings,
    returning: Collection[str] = (),
) -> list[Finding]:
    """What depends on the other nodes' state alone, and so is judged again under the Lease."""
    if held := hold_blockers((n for n in nodes if n.name in taking and n.name not in returning), settings.recover):
        return held
    blockers = quorum_blockers(returned(members, returning), taking)
    subject = f"Node {listing(taking)}"
    others = [node for node in nodes if node.name not in taking]
    away = [node for node in others if node.out and node.name not in returning]
    entering = any(node.name in taking and not node.in_maintenance for node in nodes)
    failed = [node for node in away if has_failed(node.raw)] if _heeds_failures(nodes, taking, settings) else []
    if entering:
        blockers += lock_blockers(subject, away)
    if entering and settings.max_unavailable and len(away) + len(taking) > settings.max_unavailable:
        message = f"max_unavailable is {settings.max_unavailable}, and in maintenance already: {_described(away)}."
        first = "Let that finish" if away and all(n.hold for n in away) else "Finish or restore that maintenance"
        remedy = _AFTER_A_FAILURE if failed else f"{first} first, or raise max_unavailable."
        blockers.append(Finding("max_unavailable", subject, message, remedy))
    elif entering and failed:
        message = f"The site has stopped at {_described(failed)}."
        blockers.append(Finding("site_halted", subject, message, _AFTER_A_FAILURE))
    serves = any(n.control_plane and n.ready and not stays_in_service(n, settings) for n in nodes if n.name in taking)
    spare = any(n.control_plane and (n.name in returning or (n.ready and not n.out)) for n in others)
    if serves and others and not spare and not settings.allow_control_plane_outage:
        message = "It is the only control-plane node in service, so the API is gone while it is down."
        blockers.append(Finding("control_plane", subject, message, "Set allow_control_plane_outage to accept that."))
    return blockers


def stays_in_service(node: Node, settings: Settings) -> bool:
    """A drain that has begun is finished, whatever is asked for now."""
    is_undrained = not node.in_maintenance or is_in_service(node.raw)
    return settings.for_node(node.name).in_service and node.ready and is_undrained


def choose_driver(snapshot: Snapshot, taking: Collection[str], settings: Settings, plan: Plan) -> None:
    if settings.driver == "direct" or (settings.driver == "auto" and snapshot.harvester_version is None):
        return
    subject = f"Node {listing(taking)}"
    objection = harvester_objection(snapshot, taking)
    if not objection and (kept := plan.kept_pods()):
        objection = f"Harvester's controller would evict {listing(map(str, kept), 3)}, which must stay"
    if not objection:
        plan.driver = "harvester"
    elif settings.driver == "harvester":
        plan.block("harvester_refuses", subject, f"{objection}.", "Use driver: direct.")
    else:
        plan.caution("driver_direct", subject, f"{objection}, so it is drained directly.", "No action is needed.")


def harvester_objection(snapshot: Snapshot, taking: Collection[str]) -> str:
    if snapshot.harvester_version is None:
        return "The cluster is not Harvester, as it has no setting server-version"
    release = re.match(r"v?(\d+)\.(\d+)\.(\d+)", snapshot.harvester_version)
    if release and tuple(map(int, release.groups())) < _FIRST_WITH_REQUESTS:
        return f"Harvester {snapshot.harvester_version} takes no requests by annotation"
    members = [node.name for node in snapshot.nodes.values() if node.control_plane or has_label(node.raw, ETCD_LABEL)]
    if len(members) != 3 and any(name in taking for name in members):
        return f"Harvester's controller takes a member only from exactly 3, and this cluster has {len(members)}"
    if finished := finished_on(snapshot.vmis, taking):
        return f"Harvester's controller would wait for ever for the finished instance of {listing(map(str, finished))}"
    return ""


def _heeds_failures(nodes: Iterable[Node], taking: Collection[str], settings: Settings) -> bool:
    """A failure stops every change. It stops neither a drain by itself, nor the rescue of a node that is down."""
    is_a_change = bool(settings.id) or any(settings.for_node(name).work for name in taking)
    is_a_rescue = settings.recover and not any(node.ready for node in nodes if node.name in taking)
    return is_a_change and not is_a_rescue


def _described(nodes: Iterable[Node]) -> str:
    def described(node: Node) -> str:
        if why := stoppage_of(node.raw):
            return f"{node.name} ({why})"
        return f"{node.name}, held by {node.hold}" if node.hold else node.name

    return listing(map(described, nodes)) or "none"
