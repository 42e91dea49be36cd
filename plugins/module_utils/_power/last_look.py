"""What a reset depends on, read again as the last thing before it is sent."""

from __future__ import annotations

import contextlib
import math
import socket
from urllib.parse import urlsplit

from .._clients.etcd import ETCD_OPTIONS
from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, name_of
from .._clients.kube.transport import ApiError, Unreachable
from .._core.data import Json, dig
from .._core.errors import Finding, MaintenanceError, Refused, TimedOut
from .._nodes.emptiness import require_empty
from .._nodes.observe.model import Node
from .._nodes.records.record import existing_node, record_of
from .._nodes.records.record_copy import with_record_back
from .._quorum.heartbeats import silent_peers
from .._quorum.members import members_of
from .intent import has_rebooted, intent_of
from .ticket import Ticket

# For an API server that is expected to have gone down with the node's link.
_SHORT_PATIENCE = 3.0


def still_due(cluster: Cluster, options: Json, ticket: Ticket, lockdown_left: float | None = None) -> bool:
    """False if the node has rebooted since the intent. Raises if it must not be reset, or if that cannot be told."""
    name, run = options["node"], cluster.run
    expected_away = ticket.serves_api and lockdown_left is not None
    patience = math.inf if lockdown_left is None else lockdown_left
    if expected_away and not _answers(cluster, name):
        run.note(NODE.label(name), "read the cluster again", "the API server went down with its link", "skipped")
        return True
    try:
        with run.within(patience):
            return _judge(cluster, options, ticket)
    except MaintenanceError as error:
        if not is_outage(error):
            raise
        remedy = (
            " Either etcd has lost its quorum, or the kubeconfig's address leads only to this node: "
            "then give it the address of another node, or turn lockdown off (maintain_lockdown)."
        )
        raise MaintenanceError(
            f"The cluster did not answer just before the reset, so it may not be safe to reset node {name}. "
            f"{error}{remedy if ticket.lockdown else ''}"
        ) from None


def serves_api(cluster: Cluster, node: Json, nodes: list[Json]) -> bool:
    """Whether the API server, as this run reaches it, goes away with the node's link."""
    name, record = name_of(node), record_of(node)
    if record and record.in_place:
        return True
    if is_the_address(cluster, node):
        return True
    servers = [other.name for other in map(Node.of, nodes) if other.control_plane and other.ready]
    return [name] in (servers, [member.name for member in members_of(nodes)])


def is_the_address(cluster: Cluster, node: Json) -> bool:
    """Whether the kubeconfig names this very node."""
    host = urlsplit(cluster.transport.host).hostname or ""
    if not (own := {item.get("address") for item in dig(node, "status", "addresses", default=())}) or host in own:
        return host in own
    # Behind a proxy, the name may mean nothing here.
    with contextlib.suppress(OSError):
        return {found[4][0] for found in socket.getaddrinfo(host, None)} <= own
    return False


def unwatched(name: str) -> Finding:
    message = "The kubeconfig names this node, so the quorum cannot be read again between its lockdown and its reset."
    remedy = "Give the kubeconfig the cluster's shared address, or that of another node."
    return Finding("api_on_node", NODE.label(name), message, remedy)


def _judge(cluster: Cluster, options: Json, ticket: Ticket) -> bool:
    name = options["node"]
    blockers: list[Finding] = []
    # Without a lockdown, they were heard a moment ago, before the intent.
    silent = silent_peers(cluster, existing_node(cluster, name)) if ticket.lockdown else []
    try:
        require_empty(cluster, name, {key: options[key] for key in ETCD_OPTIONS}, ticket.lockdown, silent)
    except Refused as refusal:
        blockers = refusal.blockers
    node = with_record_back(cluster, existing_node(cluster, name))
    if (intent := intent_of(node)).claim != ticket.claim:
        message = "This run no longer holds it: another run has restored it, or has taken its reset over."
        blockers = [Finding("claim_lost", NODE.label(name), message, "Let that run end, and then run this again.")]
    elif has_rebooted(intent, node):
        cluster.run.note(NODE.label(name), "send no reset", "it has rebooted since the intent", "skipped")
        return False
    if blockers:
        raise Refused(f"reset node {name}", blockers)
    return True


def _answers(cluster: Cluster, name: str) -> bool:
    try:
        with cluster.run.within(_SHORT_PATIENCE):
            cluster.get(NODE, name)
    except MaintenanceError as error:
        if not is_outage(error):
            raise
        return False
    return True


def is_outage(error: MaintenanceError) -> bool:
    return isinstance(error, (Unreachable, TimedOut)) or (isinstance(error, ApiError) and error.code >= 500)
