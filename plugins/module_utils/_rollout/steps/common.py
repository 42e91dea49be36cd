"""What the steps of several subjects share: how they name the cluster, and how they wait for other runs."""

from __future__ import annotations

import time

from ..._core.operation import LONGEST_TIMEOUT
from ..change import Options
from ..host import Host, StepFailed
from ..replies import FindingRow, Reply
from ..runtime import Place, Request

# For writing down a failure, whose cause may be that nothing answers.
FAILURE_TIMEOUT = 30
# For each question of an audit to a cluster, as the hosts are asked only afterwards.
AUDIT_TIMEOUT = 20
# A node waits for its turn in slices, between which its window is kept open.
_SHORTEST_SLICE, _LONGEST_SLICE = 5, 30


class NotYet(Exception):
    """Another run, or a pause, holds the host up. It begins its turn again."""


class Deferred(Exception):
    """The host's work is left to a later run, for this reason."""


def cluster_of(host: Host) -> Options:
    return {"kubeconfig": host.change.kubeconfig, "context": host.change.context}


def own_cluster_of(host: Host) -> Options:
    """For an upgrade, that is the cluster which is upgraded."""
    if host.spec.action != "upgrade":
        return cluster_of(host)
    return {"kubeconfig": host.change.upgrade.kubeconfig, "context": host.change.upgrade.context}


def own_place_of(host: Host) -> Place:
    return Place.UPGRADED_CLUSTER if host.spec.action == "upgrade" else Place.SITE


def held_node_of(host: Host) -> Options:
    return cluster_of(host) | {"name": host.change.node, "id": host.spec.id, "holder": host.run.holder}


def wait_slice(host: Host) -> int:
    return int(min(max(_SHORTEST_SLICE, time.time() - host.state.started_at), _LONGEST_SLICE))


def patience(host: Host) -> int:
    """The seconds for which a cluster that does not answer is waited for."""
    connect = host.change.upgrade.connect_timeout if host.spec.action == "upgrade" else None
    return min(host.change.timeout if connect is None else connect, LONGEST_TIMEOUT - _LONGEST_SLICE)


def requeue_if_waiting(host: Host, request: Request, reply: Reply) -> None:
    """Raises NotYet while the operation waits, and gives up after maintain_turn_timeout."""
    if reply.paused and reply.paused != host.state.paused:
        host.note("waited", f"paused {reply.paused}")
    host.state.paused = reply.paused
    if reply.status != "waiting":
        return
    if time.time() - host.state.started_at < host.change.turn_timeout:
        raise NotYet
    if reply.paused:
        raise Deferred(f"Its site was paused {reply.paused}.")
    message = f"Its turn did not come within maintain_turn_timeout ({host.change.turn_timeout} s)."
    waited = host.printer.waits_for
    cause = f"It was {waited}." if waited else "See which node is out with node_maintenance_info."
    raise refusal(request.step, "turn_timeout", f"{message} {cause} Finish or restore that work.")


def refusal(step: str, code: str, message: str) -> StepFailed:
    blocker = FindingRow(code=code, object="", message=message, remedy="")
    return StepFailed(step, Reply(msg=message, blockers=[blocker]), is_gate=True)
