"""What Longhorn's volumes and drain policy mean for a drain."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.data import listing
from ..observe.guests import Vmi
from ..observe.longhorn import DEFAULT_POLICY, DETACH_SETTING, Volume
from ..observe.model import Key, Pod
from ..observe.snapshot import Snapshot
from .steps import Plan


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


def judge_storage(snapshot: Snapshot, taking: Collection[str], stranded: list[Volume], plan: Plan) -> None:
    data_nodes = [node.name for node in snapshot.nodes.values() if not node.witness]
    for volume in stranded:
        _judge_last_replica(volume, snapshot, [name for name in data_nodes if name not in taking], plan)
    for volume in snapshot.storage.volumes:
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


def _judge_last_replica(volume: Volume, snapshot: Snapshot, others: list[str], plan: Plan) -> None:
    policy = snapshot.storage.drain_policy
    fact = f"Its last healthy replica is on {listing(sorted(volume.healthy_on))}"
    pods = [str(pod) for pod in _users(volume, snapshot) if not pod.vmi_uid and not pod.hotplug]
    if policy == DEFAULT_POLICY or (policy.startswith("block-for-eviction") and not others):
        remedy = "Add a replica on another node. For a reboot, allow-if-replica-is-stopped is a safe policy."
        plan.block(
            "drain_policy", volume, f"{fact}, and Longhorn's node-drain-policy {policy} holds the drain.", remedy
        )
    elif policy.startswith("block-for-eviction"):
        plan.caution("replica_moves", volume, f"{fact}; Longhorn copies it away first.", "Allow time for the copy.")
    elif pods:
        plan.block("last_replica", volume, f"{fact}, and {listing(pods)} uses it.", "Add a replica on another node.")
    else:
        remedy = "It is back with the node. Add a replica first if the node is to be wiped or removed."
        plan.caution("volume_offline", volume, f"{fact}, so it is unavailable meanwhile.", remedy)


def _users(volume: Volume, snapshot: Snapshot) -> list[Pod]:
    namespace, claim = volume.claim or ("", "")
    return [pod for pod in snapshot.live_pods_in[namespace] if claim in pod.claims]
