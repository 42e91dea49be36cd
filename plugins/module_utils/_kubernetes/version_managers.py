"""The tools that decide a cluster's Kubernetes version, and would undo an upgrade or collide with it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import Kind, annotations_of, field_is, labels_of, name_of, namespace_of
from .._core.data import Json, dig
from .._core.errors import Finding
from .._quorum.signs import UPGRADE_PLAN

_DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
_RANCHER_AGENT = "cattle-cluster-agent"
_UPGRADE_IMAGE = re.compile(r"(^|/)(k3s|rke2)-upgrade($|[:@])")
_OVERRIDE = "If it does not manage the version, set maintain_kubernetes_unmanaged (ignore_manager)."
# Harvester comes first, as its Nodes have Rancher's marks too.
_NODE_MARKS = {
    "harvesterhci.io/managed": ("Harvester", "Upgrade Harvester instead."),
    "rke.cattle.io/machine": ("Rancher", "Change the version in Rancher."),
    "cluster.x-k8s.io/machine": ("Rancher or Cluster API", "Change the version there."),
    "machineconfiguration.openshift.io/currentConfig": ("OpenShift", "Upgrade OpenShift instead."),
}


def observe_manager(cluster: Cluster, nodes: Sequence[Json]) -> Finding | None:
    agents = cluster.list(_DEPLOYMENT, "cattle-system", fields=field_is("metadata.name", _RANCHER_AGENT))
    return manager_of(nodes, list(cluster.list(UPGRADE_PLAN)), has_rancher_agent=bool(list(agents)))


def manager_of(nodes: Sequence[Json], plans: Sequence[Json], has_rancher_agent: bool) -> Finding | None:
    """Only the surest sign is named."""
    for tool, sign, remedy in _signs(nodes, plans, has_rancher_agent):
        message = f"Its Kubernetes version is managed by {tool} ({sign})."
        return Finding("version_managed", "Cluster", message, f"{remedy} {_OVERRIDE}")
    return None


def _signs(nodes: Sequence[Json], plans: Sequence[Json], has_rancher_agent: bool) -> Iterator[tuple[str, str, str]]:
    for mark, (tool, remedy) in _NODE_MARKS.items():
        for node in nodes:
            if mark in labels_of(node) or mark in annotations_of(node):
                yield tool, f"Node {name_of(node)} has {mark}", remedy
    for plan in plans:
        label = UPGRADE_PLAN.label(name_of(plan), namespace_of(plan))
        if "rancher-managed" in labels_of(plan):
            yield "Rancher", label, "Change the version in Rancher."
        elif _UPGRADE_IMAGE.search(dig(plan, "spec", "upgrade", "image", default="")):
            yield "system-upgrade-controller", label, "Change the version in that Plan, or delete the Plan."
    # Rancher manages an imported cluster by default, and makes its Plans only for the first upgrade.
    if has_rancher_agent:
        yield "Rancher", _DEPLOYMENT.label(_RANCHER_AGENT, "cattle-system"), "Change the version in Rancher."
