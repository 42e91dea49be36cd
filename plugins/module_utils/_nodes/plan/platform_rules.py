"""Which pods are the platform's own, and what they are spared. Their makers expect them to be drained."""

from __future__ import annotations

from fnmatch import fnmatchcase

from ..observe.model import Pod
from ..settings import Settings
from .placement import Placement

PLATFORM_NAMESPACES = (
    "kube-system",
    "openshift-*",
    "cattle-*",
    "harvester-system",
    "longhorn-system",
    "kubevirt",
    "cdi",
    "calico-system",
    "calico-apiserver",
    "tigera-operator",
)


def is_platform(namespace: str, settings: Settings) -> bool:
    """The last pattern that matches decides, and one that begins with ! takes out."""
    for pattern in reversed((*PLATFORM_NAMESPACES, *settings.platform_namespaces)):
        if fnmatchcase(namespace, pattern.removeprefix("!")):
            return not pattern.startswith("!")
    return False


def is_guard(pod: Pod, settings: Settings) -> bool:
    """An operator's marker on one node. It is meant to be evicted, so that its budget can hold back other drains."""
    return not pod.controller and pod.ignores_cordon and not pod.mirror and is_platform(pod.namespace, settings)


def is_remade_by_owner(pod: Pod, settings: Settings) -> bool:
    """Its owner does not call itself a controller, as OpenShift's catalog sources do not."""
    return not pod.controller and pod.owned and is_platform(pod.namespace, settings)


def may_wait_for_its_node(pod: Pod, placement: Placement, settings: Settings) -> bool:
    """One replica of several, of which another serves on a node that stays, or will once its node has returned."""
    if not is_platform(pod.namespace, settings):
        return False
    nodes = placement.snapshot.nodes
    others = placement.snapshot.live_pods_of[pod.workload]
    return any(
        other.node in placement.returning or (other.ready and node.ready and not node.out)
        for other in others
        if (node := nodes.get(other.node)) and other.node not in placement.taking
    )
