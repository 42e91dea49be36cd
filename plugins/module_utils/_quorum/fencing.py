"""Two-node OpenShift with fencing, where Pacemaker runs etcd and powers off a peer that falls silent."""

from __future__ import annotations

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import Kind
from .._core.data import dig

INFRASTRUCTURE = Kind("config.openshift.io/v1", "Infrastructure", "infrastructures")


def is_fenced(cluster: Cluster) -> bool:
    return bool(dig(cluster.get(INFRASTRUCTURE, "cluster"), "status", "controlPlaneTopology") == "DualReplica")
