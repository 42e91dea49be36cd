"""What Longhorn's volumes and drain policy mean for a drain."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from ..._core.data import listing
from ..observe.guests import Vmi
from ..observe.longhorn import DETACH_SETTING, Volume
from ..observe.model import Key, Pod
from ..observe.snapshot import Snapshot
from ..permissions import Allow, Entry
from ..settings import Settings
from .budget_counts import can_spare
from .permission_rules import OPTION, permissions_of
from .steps import Action, Plan, Step

_ADD_A_REPLICA = "Add a replica on another node."
_MANAGERS = ("longhorn.io/component=instance-manager",)


def stranded_volumes(snapshot: Snapshot, taking: Collection[str], returning: Collection[str]) -> list[Volume]:
    """The volumes that would have no healthy replica left on a node in service."""
    usable = {
        node.name
        for node in snapshot.nodes.values()
        if node.name not in taking and (node.name in returning or (node.ready and not node.out))
    }
    # A replica on a node that is away has failed, and is rebuilt before that node gives up its place.
    rebuilt = any(snapshot.nodes[name].out and not snapshot.nodes[name].witness for name in returning)
    volumes = (volume for volume in snapshot.storage.volumes if volume.only_on(taking, usable))
    return [volume for volume in volumes if not (rebuilt and volume.wanted_replicas > 1)]


def stranded_claims(volumes: list[Volume]) -> dict[Key, Volume]:
    return {volume.claim: volume for volume in volumes if volume.claim}


def stranded_by(user: Pod | Vmi, claims: dict[Key, Volume]) -> str:
    return next((str(claims[key]) for claim in user.claims if (key := (user.namespace, claim)) in claims), "")


def tied_claims(snapshot: Snapshot, taking: Collection[str], stranded: list[Volume], settings: Settings) -> set[Key]:
    """The claims whose data is away with the nodes. A drain waits for a copy only by waiting to evict the manager."""
    if stranded and _copies_away(snapshot, taking):
        pods = (pod for name in taking for pod in snapshot.pods_on[name] if not pod.ended)
        kept = (pod for pod in pods if Allow.RESTART_IN_PLACE in permissions_of(pod, settings, snapshot.jobs))
        if not _needing_managers(kept, snapshot):
            return set()
    return set(stranded_claims(stranded))


def judge_storage(
    snapshot: Snapshot, taking: Collection[str], stranded: list[Volume], settings: Settings, plan: Plan
) -> None:
    data_nodes = [node.name for node in snapshot.nodes.values() if not node.witness]
    tied = tied_claims(snapshot, taking, stranded, settings)
    in_use = [volume for volume in stranded if volume.claim in tied and _users(volume, snapshot)]
    serving = _needing_managers(plan.kept_pods(), snapshot)
    for volume in in_use:
        if _judge_users(volume, snapshot, taking, settings, plan):
            serving |= volume.healthy_on
    _keep_managers(serving, plan)
    for volume in stranded:
        if volume not in in_use:
            _judge_last_replica(volume, snapshot, taking, volume.healthy_on.intersection(taking) <= serving, plan)
    judged = {volume.name for volume in stranded}
    evicted = (step.subject for step in plan.steps if step.action is Action.EVICT)
    losing_managers = {pod.node for pod in evicted if isinstance(pod, Pod) and pod.longhorn_manager}
    for volume in snapshot.storage.volumes:
        if volume.name not in judged and losing_managers & (volume.healthy_on | volume.failed_on):
            _judge_unprotected(volume, snapshot, taking, plan)
        if (node := snapshot.storage.by_hand.get(volume.name, "")) in taking:
            _judge_attachment(volume, node, snapshot, plan)
    if over := [volume.name for volume in snapshot.storage.volumes if volume.wanted_replicas > len(data_nodes)]:
        message = f"They want more replicas than the {len(data_nodes)} data nodes can hold, and stay degraded."
        remedy = f"Use a StorageClass with numberOfReplicas: {len(data_nodes)}. Recovery waits for that many only."
        plan.caution("replicas_exceed_nodes", f"Longhorn volumes {listing(over)}", message, remedy)


def _judge_attachment(volume: Volume, node: str, snapshot: Snapshot, plan: Plan) -> None:
    fact = f"It is attached to {node} by hand"
    if snapshot.storage.cordon_detaches:
        remedy = "Stop whatever uses it on the host first, and attach it again afterwards."
        plan.caution("volume_detached", volume, f"{fact}, and Longhorn detaches it at the cordon.", remedy)
    else:
        remedy = f"Detach it in Longhorn, or turn on Longhorn's setting {DETACH_SETTING}."
        plan.block("volume_attached", volume, f"{fact}, so Longhorn would hold the drain for ever.", remedy)


def _judge_users(volume: Volume, snapshot: Snapshot, taking: Collection[str], settings: Settings, plan: Plan) -> bool:
    """Whether all the pods that use its last replica may go down with that."""
    fact, before, kept = _last_replica(volume), len(plan.needs), {pod.uid for pod in plan.kept_pods()}
    users = [pod for pod in _users(volume, snapshot) if pod.uid not in kept]
    if here := [pod for pod in users if pod.node in taking]:
        message = f"{fact}, and {listing(map(str, here))} uses it."
        plan.need("last_replica", volume, message, _ADD_A_REPLICA, here, Allow.RESTART_IN_PLACE)
    for pod in (pod for pod in users if pod.node not in taking):
        allowed = permissions_of(pod, settings, snapshot.jobs)
        message = f"{fact}, and {pod} uses it from {pod.node or 'another node'}. It loses its disk as in a power cut."
        needed = [Allow.WAIT_FOR_NODE]
        if not can_spare(pod, snapshot, taking, users):
            message += " Its disruption budget cannot spare it."
            needed.append(Allow.RESTART_IN_PLACE)
        # An option for all pods is no consent to that, as it was given for pods that stop cleanly.
        if all(allow in allowed.own for allow in needed) and not settings.for_good:
            plan.caution("volume_cut_off", volume, message, "To spare it that, add a replica or stop the pod first.")
            reason = f"it may wait for the node that has the last replica of {volume}"
            loses = "what it has not yet written to its volume"
            plan.steps.append(Step(pod, Action.STAY, reason, outage=True, kept=True, loses=loses))
        elif settings.for_good:
            plan.block("last_replica", volume, message, _ADD_A_REPLICA)
        else:
            # Its own node's drain needs no further entry then.
            also = [Allow.LOSE_EMPTYDIR] if pod.empty_dirs and Allow.RESTART_IN_PLACE not in allowed else []
            also += [Allow.LOSE_POD] if pod.runs_to_an_end and not pod.controller else []
            plan.need("last_replica", volume, message, _ADD_A_REPLICA, [pod], *needed, *also)
    return len(plan.needs) == before


def _needing_managers(kept: Iterable[Pod], snapshot: Snapshot) -> set[str]:
    """The nodes on which a volume stays attached, or whose manager is itself to restart in place."""
    claims = {volume.claim for volume in snapshot.storage.volumes}
    return {p.node for p in kept if p.longhorn_manager or any((p.namespace, claim) in claims for claim in p.claims)}


def _keep_managers(nodes: Collection[str], plan: Plan) -> None:
    """Longhorn never lets go of one that has an attached volume, and to evict one would fail the volume."""
    for index, step in enumerate(plan.steps):
        pod = step.subject
        if isinstance(pod, Pod) and pod.longhorn_manager and pod.node in nodes and not (pod.ended or pod.deleting):
            reason = "it serves Longhorn's volumes until the host stops"
            plan.steps[index] = replace(step, action=Action.STAY, reason=reason, outage=False, kept=True)


def _judge_last_replica(
    volume: Volume, snapshot: Snapshot, taking: Collection[str], manager_stays: bool, plan: Plan
) -> None:
    """Longhorn's policy acts only through the budget of its manager."""
    policy, fact = snapshot.storage.drain_policy, _last_replica(volume)
    if _copies_away(snapshot, taking) and not manager_stays:
        plan.caution("replica_moves", volume, f"{fact}; Longhorn copies it away first.", "Allow time for the copy.")
    elif policy.startswith("block-") and not manager_stays:
        remedy = f"{_ADD_A_REPLICA} For a reboot, allow-if-replica-is-stopped is a safe policy."
        if manager := next((p for n in taking for p in snapshot.pods_on[n] if p.longhorn_manager), None):
            entry = Entry(manager.namespace, "", _MANAGERS, frozenset([Allow.RESTART_IN_PLACE]))
            remedy += f" Or add this to {OPTION}: {entry}"
        message = f"{fact}, and Longhorn's node-drain-policy {policy} holds the drain."
        plan.block("drain_policy", volume, message, remedy)
    else:
        remedy = "It is back with the node. Add a replica first if the node is to be wiped or removed."
        plan.caution("volume_offline", volume, f"{fact}, so it is unavailable meanwhile.", remedy)


def _judge_unprotected(volume: Volume, snapshot: Snapshot, taking: Collection[str], plan: Plan) -> None:
    """Longhorn holds on to a replica, even a failed one, until a healthy one is on a node that is not cordoned."""
    if not (policy := snapshot.storage.drain_policy).startswith("block-"):
        return
    others = [node for name in sorted(volume.healthy_on) if name not in taking and (node := snapshot.nodes.get(name))]
    # It puts no copy on a cordoned node either.
    closed = {node.name for node in snapshot.nodes.values() if node.cordoned and not node.out}
    if not volume.healthy_on:
        fact, remedy = "All its replicas have failed", "Salvage it or delete it"
    elif others and all(node.name in closed for node in others) and not _copies_away(snapshot, {*taking, *closed}):
        names = listing(node.name for node in others)
        fact, remedy = f"Its other healthy replicas are behind the cordon of {names}", f"Uncordon {names}"
    else:
        return
    message = f"{fact}, and Longhorn's node-drain-policy {policy} holds the drain."
    plan.block("drain_policy", volume, message, f"{remedy}, or change the policy.")


def _copies_away(snapshot: Snapshot, taking: Collection[str]) -> bool:
    others = any(not node.witness and node.name not in taking for node in snapshot.nodes.values())
    return others and snapshot.storage.drain_policy.startswith("block-for-eviction")


def _last_replica(volume: Volume) -> str:
    return f"Its last healthy replica is on {listing(sorted(volume.healthy_on))}"


def _users(volume: Volume, snapshot: Snapshot) -> list[Pod]:
    """VMs have rules of their own."""
    namespace, claim = volume.claim or ("", "")
    pods = snapshot.live_pods_in[namespace]
    return [pod for pod in pods if claim in pod.claims and not (pod.vmi_uid or pod.hotplug or pod.deleting)]
