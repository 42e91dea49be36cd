"""Every check that applies before a stage, so that all blockers are reported together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NAMESPACE, NODE
from ..._core.data import dig, listing
from ..._core.errors import Finding
from .. import content
from ..plan import Goal, Verb, next_step
from ..request import MANIFEST_COUNT, SWITCH, SWITCHES, Request
from ..status import LABEL, Phase, Reading
from . import health, seed
from .manifests import Manifests


def outlook(cluster: Cluster, request: Request, now: Reading) -> list[Finding]:
    """What would stop an upgrade from here. With no seed named, an idle cluster is checked for any upgrade."""
    if now.phase is Phase.IDLE and not request.seed and now.seed_version in ("", now.running):
        return blockers(
            cluster, request, replace(now, obj={**now.obj, "spec": {**now.spec, "seedImageRef": {}}}), "Prep"
        )
    step = next_step(Goal.UPGRADED, now, request)
    if step.finding or step.verb is Verb.DONE:
        return [step.finding] if step.finding else []
    stage = {Phase.IDLE: "Prep", Phase.PREPARING: "Prep", Phase.PREPARED: "Upgrade", Phase.BEFORE_PIVOT: "Upgrade"}
    return blockers(cluster, request, now, stage[now.phase]) if now.phase in stage else []


def blockers(cluster: Cluster, request: Request, now: Reading, stage: str) -> list[Finding]:
    """`stage` is Prep or Upgrade. Warnings, and the blockers that the user ignores, become cautions."""
    found = list(dict.fromkeys(_findings(cluster, request, now, stage)))
    # Ignoring these would have us overwrite someone's object, or lose a window.
    ignored = set(request.options["ignore_blockers"]) - {"not_ours", "window_in_cluster"}
    cluster.run.caution(*(replace(item, remedy="It is ignored, as asked.") for item in found if item.code in ignored))
    return [item for item in found if item.code not in ignored]


def _findings(cluster: Cluster, request: Request, now: Reading, stage: str) -> Iterator[Finding]:
    spec, annotations = request.spec_over(now.spec), request.annotations_over(now.annotations)
    reference, nodes = spec["seedImageRef"], list(cluster.list(NODE))
    yield from window(cluster, request)
    yield from health.findings(cluster, nodes)
    pending = content.wanted(request, stage)
    yield from filter(None, (content.obstacle(cluster, item) for item in pending))
    manifests = Manifests(cluster, pending)
    if spec.get("oadpContent"):
        yield from manifests.oadp(spec["oadpContent"])
    yield from manifests.extra(spec.get("extraManifests") or [])
    if MANIFEST_COUNT in annotations and reference.get("version"):
        yield from manifests.count(annotations[MANIFEST_COUNT], reference["version"])
    if off := [key.removeprefix(SWITCH) for key in SWITCHES.values() if annotations.get(key) == "Disabled"]:
        message = f"Automatic rollback is off for {listing(off)}."
        cluster.run.caution(Finding("auto_rollback_off", LABEL, message, "A failure may need someone at the site."))
    for node in nodes[:1]:
        yield from seed.cpus(cluster, node, request.options)
        if stage == "Prep":
            config = seed.machine_config(cluster, node)
            yield from seed.mount(cluster, node, config)
            if reference.get("version") and reference.get("image"):
                yield from seed.image(cluster, request, reference, node, config)
    if reference.get("version"):
        yield from seed.version_order(reference["version"], now.running)


def window(cluster: Cluster, request: Request) -> Iterator[Finding]:
    given = request.options.get("window")
    if not given or given.get("store"):
        return
    if given.get("store_kubeconfig"):
        store = Cluster({"kubeconfig": given["store_kubeconfig"]}, cluster.run, title="hub")
        # By identity, as one cluster can have several addresses.
        if len({dig(side.get(NAMESPACE, "kube-system"), "metadata", "uid") for side in (cluster, store)}) == 2:
            return
    message = "It is stored in the cluster that is upgraded, where the pivot would erase it."
    remedy = "Keep it in a folder with store, or on the hub with store_kubeconfig."
    yield Finding("window_in_cluster", f"Window {given.get('name', '')}".strip(), message, remedy)
