"""Taking a node out for good: maintenance, then its etcd member, then the Node."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, annotations_of, condition, field_is, name_of
from .._clients.kube.watch import Watch
from .._core.data import Json, listing, nearest
from .._core.errors import Finding, MaintenanceError, Refused
from .._nodes.act.admission import give_up_place, sweep_lease
from .._nodes.act.starting import stopped_for
from .._nodes.entering import enter
from .._nodes.observe.guests import NODE_NAME, STOPPED, VM
from .._nodes.records.record_copy import copies, drop_copy, with_deleted
from .._nodes.settings import Settings
from .._quorum.guard import quorum_blockers
from .._quorum.members import DISTRIBUTIONS, NOT_LISTED, Member, etcd_annotation, observe_members, was_removed
from .._quorum.roster import observe_roster
from .roles import labelled_role
from .vacating import data_blockers, drain_blockers

FEWEST_MEMBERS = 3


def remove(cluster: Cluster, name: str, settings: Settings, allow_degraded: bool) -> None:
    run = cluster.run
    nodes = list(cluster.list(NODE))
    if (node := _find(nodes, name)) is None:
        _finish_without_node(cluster, nodes, name, settings)
        drop_copy(cluster, name)
        give_up_place(cluster, name)
        return
    settings = replace(settings, reason=settings.reason or "it is to be removed", for_good=True)
    if blockers := _blockers(cluster, nodes, node, settings, allow_degraded):
        raise Refused(f"remove node {name}", dict.fromkeys(blockers + drain_blockers(cluster, name, settings)))
    enter(cluster, name, settings, run)
    # Leaving maintenance would do this, and the node never leaves.
    sweep_lease(cluster)
    # A drain takes long enough for another member or a replica to fail.
    nodes = list(cluster.list(NODE))
    if now := _find(nodes, name):
        if now["metadata"]["uid"] != node["metadata"]["uid"]:
            raise MaintenanceError(f"Node {name} has registered again during its drain. Check it, and run this again.")
        if blockers := _blockers(cluster, nodes, now, settings, allow_degraded):
            raise Refused(f"remove node {name}, which stays in maintenance", blockers)
        _remove_member(cluster, now, settings)
        drop_copy(cluster, name)
        _delete(cluster, now)
    give_up_place(cluster, name)
    _release_vms(cluster, name)


def removal_blockers(node: Json, nodes: Sequence[Json], members: Sequence[Member], degraded: bool) -> list[Finding]:
    name, subject = name_of(node), NODE.label(name_of(node))
    others = [other for other in nodes if name_of(other) != name]
    if not others or (labelled_role(node) == "management" and "management" not in map(labelled_role, others)):
        message = "It is the last node with the control plane, so the cluster would end with it."
        return [Finding("last_control_plane", subject, message, "Promote another node to management first.")]
    if (member := next((item for item in members if item.has_node and item.name == name), None)) is None:
        return []
    blockers = quorum_blockers(members, [name])
    if len(members) == 1:
        blockers.append(Finding("quorum", subject, "It is etcd's only member.", "Add other members first."))
    elif len(members) <= FEWEST_MEMBERS and not degraded:
        message = f"{len(members) - 1} members would be left, and the loss of any one would then stop the cluster."
        remedy = "Add a member first, or set allow_degraded and add one soon."
        blockers.append(Finding("degraded", subject, message, remedy))
    if not etcd_annotation(node, "node-name") and member.no_vote != NOT_LISTED:
        message = "It has no member annotation of RKE2 or k3s, so nothing would take its member out of etcd."
        remedy = (
            "Put it in maintenance, remove the member with etcdctl member remove or kubeadm reset, "
            "and run this again with etcd_endpoints."
        )
        blockers.append(Finding("unsupported", subject, message, remedy))
    return blockers


def _find(nodes: list[Json], name: str) -> Json | None:
    return next((node for node in nodes if name_of(node) == name), None)


def _blockers(cluster: Cluster, nodes: list[Json], node: Json, settings: Settings, degraded: bool) -> list[Finding]:
    members = observe_roster(cluster, with_deleted(nodes, copies(cluster), [name_of(node)]), settings.etcd)
    # A record on a VM that we cannot read refuses the run now, and not after the Node is gone.
    stopped_for(cluster, name_of(node))
    return removal_blockers(node, nodes, members, degraded) + data_blockers(cluster, nodes, name_of(node))


def _remove_member(cluster: Cluster, node: Json, settings: Settings) -> None:
    run, name = cluster.run, name_of(node)
    prefixes = (f"etcd.{distribution}.cattle.io/" for distribution in DISTRIBUTIONS)
    if prefix := next((p for p in prefixes if p + "node-name" in annotations_of(node)), None):
        if etcd_annotation(node, "remove") != "true":
            ask = partial(cluster.patch, NODE, name, None, {"metadata": {"annotations": {prefix + "remove": "true"}}})
            run.do(NODE.label(name), "ask for its etcd member to be removed", "one left behind still counts", ask)
    elif not was_removed(node):
        return
    if run.check_mode:
        return
    nodes = Watch(cluster, NODE)

    def pending() -> list[str]:
        if (now := nodes.get(name)) and not was_removed(now):
            vote = condition(now, "EtcdIsVoter").get("reason", "unknown")
            return [f"the cluster to confirm that the etcd member of {name} is removed (its state: {vote})"]
        members = observe_members(nodes.items(), settings.etcd, run)
        return [f"etcd to drop {member.name}" for member in members if member.runs_on(name)]

    run.wait(pending, remedy="The Node was not deleted. Read the log of RKE2 or k3s on a server, and run this again.")
    run.note(NODE.label(name), "its etcd member is removed", "the cluster has confirmed it")


def _delete(cluster: Cluster, node: Json) -> None:
    run, name, uid = cluster.run, name_of(node), node["metadata"]["uid"]
    run.do(NODE.label(name), "delete", "nothing depends on it any more", partial(cluster.delete, NODE, name, uid=uid))
    message = "A host that still runs Kubernetes registers its Node again."
    run.caution(Finding("uninstall", NODE.label(name), message, "Uninstall it there, or keep the host off."))
    if not run.check_mode:
        watch = Watch(cluster, NODE, fields=field_is("metadata.name", name))
        run.wait(
            lambda: [
                f"the finalizers of Node {name}: {listing(left['metadata'].get('finalizers', ()))}"
                for left in watch.items()
                if left["metadata"]["uid"] == uid
            ]
        )


def _finish_without_node(cluster: Cluster, nodes: list[Json], name: str, settings: Settings) -> None:
    """Either an earlier run deleted it, or someone else did, or the name is mistyped."""
    message = "Its Node is gone, but it still counts towards the quorum."
    members = observe_members(nodes, settings.etcd, cluster.run)
    if strays := [member.name for member in members if member.runs_on(name)]:
        remedy = "Take it out with etcdctl member remove."
        raise Refused(
            f"remove node {name}", [Finding("member_without_node", f"etcd member {listing(strays)}", message, remedy)]
        )
    if not _release_vms(cluster, name):
        message = f"The cluster has no such node. The nearest names are: {listing(nearest(name, map(name_of, nodes)))}."
        cluster.run.caution(
            Finding("unknown_node", NODE.label(name), message, "Check the name, unless it was removed.")
        )


def _release_vms(cluster: Cluster, name: str) -> bool:
    """The VMs that waited for the node stay off, as on Harvester. Last, so that until then restore can start them."""
    waiting = stopped_for(cluster, name)
    for vm in waiting:
        patch = {"metadata": {"annotations": {NODE_NAME: None, STOPPED: None}}}
        write = partial(cluster.update, VM, vm.name, vm.namespace, partial(_if_waiting, name, patch))
        cluster.run.do(str(vm), "clear its node-name annotation", f"node {name} will not come back", write)
        message = f"It was to restart with node {name}, and stays off."
        cluster.run.caution(Finding("left_off", str(vm), message, "Start it when it should run on another node."))
    return bool(waiting)


def _if_waiting(node: str, patch: Json, vm: Json) -> Json | None:
    return patch if annotations_of(vm).get(NODE_NAME, node) == node else None
