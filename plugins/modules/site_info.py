#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: site_info
short_description: Say which cluster, if any, the connection options lead to
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description: The roles group their hosts into sites with it. It contacts the cluster only for O(identify).
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.attributes.info
options:
  cluster:
    description: Whether the host is a node of a cluster. By default it is true when any cluster is configured.
    type: bool
  site:
    description: The site's name in reports. Left out, it is the context or the API server's address.
    type: str
  identify:
    description: Ask the cluster who it is, so that RV(group) is the same by whatever address or bastion it is reached.
    type: bool
    default: false
  versions:
    description: With O(identify), also read each node's kubelet version and OS image, which is a larger request.
    type: bool
    default: false
    version_added: 0.2.0
  timeout:
    description: The seconds that the whole task may take.
    type: int
    default: 600
  via:
    description: The bastion, as two sites may have the same address behind different ones.
    type: str
"""

EXAMPLES = r"""
- name: Find the host's site
  edgeops.maintenance.site_info:
    kubeconfig: ~/.kube/site-7
  delegate_to: localhost
  register: site
"""

RETURN = r"""
has_cluster:
  description: Whether a cluster is configured.
  returned: success
  type: bool
site:
  description: The site's name.
  returned: success
  type: str
group:
  description: A group name that is the same for all hosts of one site.
  returned: success
  type: str
nodes:
  description:
    - For each node, the id of the C(change) that has it in maintenance, or null.
    - With O(versions), also its C(kubelet) and C(os_image).
  returned: with O(identify)
  type: dict
cautions:
  description: One if no cluster is configured and O(cluster) does not say that this is meant.
  returned: always
  type: list
  elements: dict
"""

import hashlib

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.cluster import Cluster
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS, connect, is_configured
from ..module_utils._clients.kube.kinds import NAMESPACE, NODE, name_of
from ..module_utils._core.data import Json, dig
from ..module_utils._core.errors import Finding, MaintenanceError
from ..module_utils._core.operation import Operation
from ..module_utils._core.records import UnreadableRecord
from ..module_utils._core.run import Run
from ..module_utils._nodes.records.record import record_of


def perform(options: Json, run: Run) -> Json:
    has_cluster = is_configured(options) if options["cluster"] is None else options["cluster"]
    address, identity = "", []
    nodes: list[Json] = []
    if has_cluster:
        connection = connect(options, run)
        address = connection.host.partition("://")[2].rpartition("@")[2]
        # Sites that are built alike have the same private address.
        identity = [address, options["via"], connection.proxy, connection.ca]
        if options["identify"]:
            cluster = Cluster(options, run)
            nodes = list(cluster.list(NODE, metadata_only=not options["versions"]))
            identity = [*_uids_of(cluster, nodes)]
    elif options["cluster"] is None:
        message = "No cluster is configured for them, so they are not drained and no quorum is guarded."
        remedy = "Set maintain_kubeconfig or attach the credential, or else set maintain_cluster to false."
        run.caution(Finding("no_cluster", "Hosts without a cluster", message, remedy))
    return {
        "has_cluster": has_cluster,
        "site": options["site"] or (has_cluster and options["context"]) or address or "standalone",
        "group": "edgeops_site_" + hashlib.sha256(repr([*identity, options["site"]]).encode()).hexdigest()[:12],
        **({"nodes": {name_of(node): _described(node) for node in nodes}} if options["identify"] else {}),
    }


def _described(node: Json) -> Json:
    try:
        change = record.id if (record := record_of(node)) else None
    except UnreadableRecord:
        # The site's plan reports it.
        change = ""
    info = dig(node, "status", "nodeInfo", default={})
    return {"change": change, "kubelet": info.get("kubeletVersion", ""), "os_image": info.get("osImage", "")}


def _uids_of(cluster: Cluster, nodes: list[Json]) -> list[str]:
    """Clusters that were made from one image have the same kube-system, but each registers its own nodes."""
    if (namespace := cluster.get(NAMESPACE, "kube-system")) is None:
        raise MaintenanceError(f"{cluster.transport.host} has no namespace kube-system. Check the address.")
    _, oldest = min(((n["metadata"]["creationTimestamp"], n["metadata"]["uid"]) for n in nodes), default=("", ""))
    return [namespace["metadata"]["uid"], oldest]


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "identify": {"type": "bool", "default": False},
        "versions": {"type": "bool", "default": False},
        "timeout": {"type": "int", "default": 600},
        "cluster": {"type": "bool"},
        "site": {"type": "str"},
        "via": {"type": "str"},
    },
    perform,
    acts=False,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
