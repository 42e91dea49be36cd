"""All the steps of the witness role, planned together so that it refuses before the first."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, name_of
from .._clients.kube.marks import in_maintenance
from .._core.data import Json, listing
from .._core.errors import Finding, Refused
from .._nodes.settings import Settings
from .._quorum.guard import described
from .._quorum.members import DISTRIBUTIONS, Member, is_witness, observe_members
from . import policy, storage, tolerations
from .promotion import Promotion
from .removal import remove


def plan_site(cluster: Cluster, options: Json) -> Json:
    """The steps land in the run's action log, so the run must be in check mode."""
    run, name, former = cluster.run, options["name"], options["replaces"] or ""
    settings, nodes = Settings.of(options), list(cluster.list(NODE))
    old = next((node for node in nodes if name_of(node) == former), None)
    if old and (former == name or not is_witness(old)):
        raise Refused(f"make node {name} the witness", [_not_replaceable(former, name)])
    staying = [node for node in nodes if node is not old]
    # The former witness gives up its place in maintenance before the new one needs it.
    room = replace(settings, max_unavailable=2 if old and in_maintenance(old) else 1)
    promotion = Promotion(cluster, name, "witness", room, former if old else "", heed_policy=not options["policy"])
    members = observe_members(nodes, settings.etcd, run)
    joining = [name_of(node) for node in promotion.joining()]
    blockers = _partner_blockers([m for m in members if m.name not in (name, former, *joining)], len(joining), name)
    with _collecting(blockers):
        tolerations.ensure(cluster, options)
    with _collecting(blockers):
        if former:
            remove(cluster, former, replace(settings, max_unavailable=1), allow_degraded=True)
    with _collecting(blockers):
        if options["policy"]:
            policy.ensure(cluster, staying, name)
    with _collecting(blockers):
        promotion.request(must_start=True)
    configure_host = promotion.platform in DISTRIBUTIONS and not promotion.is_held()
    if configure_host:
        run.did(f"Host {name}", "run as an etcd-only server", f"{promotion.platform} then joins it to etcd")
    elif not promotion.is_held():
        run.note(NODE.label(name), "wait for its member to vote", "labels are no promotion", "planned")
    for partner in joining:
        run.note(NODE.label(partner), "wait for its member to vote", "Harvester promotes it to management", "planned")
    with _collecting(blockers):
        if options["storage"]:
            storage.ensure_default(cluster, options["storage_class"], options["source_class"])
    if blockers:
        raise Refused(f"make node {name} the witness", dict.fromkeys(blockers))
    return {"configure_host": configure_host, "degraded_volumes": storage.degraded_volumes(cluster, staying, name)}


@contextmanager
def _collecting(blockers: list[Finding]) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        blockers += refusal.blockers


def _partner_blockers(others: list[Member], joining: int, name: str) -> list[Finding]:
    partners = [member for member in others if not member.witness]
    if (count := len(partners) + joining) < 2:
        message = f"A witness breaks the tie between two members, and there are {count}."
        remedy = (
            "Promote a node to management first. On Harvester it is enough that one has joined, is Ready and is not "
            "labelled as a worker; if any of the three has a zone, each needs its own."
        )
        return [Finding("too_few_members", NODE.label(name), message, remedy)]
    if out := [described(member) for member in partners if not member.available]:
        message = f"etcd's members should change only while the others are healthy: {listing(out)}."
        return [Finding("member_out", NODE.label(name), message, "Bring them back first.")]
    return []


def _not_replaceable(former: str, name: str) -> Finding:
    if former == name:
        remedy = "To reuse the name, run node_removal, install the host again, and leave witness_replaces out."
        return Finding("not_replaceable", NODE.label(former), "It cannot replace itself.", remedy)
    remedy = "Name the former witness; other nodes are removed with node_removal."
    return Finding("not_replaceable", NODE.label(former), "It is not a witness.", remedy)
