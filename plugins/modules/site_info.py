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
  id:
    description: With O(identify), the change of which each node says what it has done.
    type: str
    version_added: 0.3.0
  kind:
    description: With O(identify), the kind of work of which each node says whether it is unproven.
    type: str
    version_added: 0.3.0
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
    - Also how far that change has come, what the node has C(finished) under RV(id), and its C(unproven) work.
    - With O(versions), also its C(kubelet) and C(os_image).
  returned: with O(identify)
  type: dict
id:
  description: O(id). In place of an id that a run has made up, that of the same work if a node has not finished it.
  returned: with O(identify)
  type: str
  version_added: 0.3.0
cautions:
  description: What you should know about the connection.
  returned: always
  type: list
  elements: dict
"""

import contextlib
import hashlib
from dataclasses import asdict

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.cluster import Cluster
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS, connect, is_configured
from ..module_utils._clients.kube.kinds import NAMESPACE, NODE, name_of
from ..module_utils._core.data import Json, dig
from ..module_utils._core.errors import MaintenanceError
from ..module_utils._core.operation import Operation
from ..module_utils._core.records import UnreadableRecord
from ..module_utils._core.run import Run
from ..module_utils._nodes.records.finished import revision, work_under
from ..module_utils._nodes.records.hold import is_same_change
from ..module_utils._nodes.records.record import Record, record_of
from ..module_utils._nodes.records.unproven import kind_of, unproven_of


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
    change = _unfinished_id(nodes, options["id"] or "")
    described = {"id": change, "nodes": {name_of(node): _described(node, change, options["kind"]) for node in nodes}}
    return {
        "has_cluster": has_cluster,
        "site": options["site"] or (has_cluster and options["context"]) or address or "standalone",
        "group": "edgeops_site_" + hashlib.sha256(repr([*identity, options["site"]]).encode()).hexdigest()[:12],
        **(described if options["identify"] else {}),
    }


def _unfinished_id(nodes: list[Json], change: str) -> str:
    ids = [record.id for node in nodes if (record := _record(node))]
    with contextlib.suppress(UnreadableRecord):
        ids += [unproven.id for node in nodes for unproven in unproven_of(node)]
    return next((other for other in ids if is_same_change(other, change)), change)


def _record(node: Json) -> Record | None:
    try:
        return record_of(node)
    except UnreadableRecord:
        # The site's plan reports it.
        return Record()


def _described(node: Json, change: str, kind: str | None) -> Json:
    record, info = _record(node), dig(node, "status", "nodeInfo", default={})
    found: Json = {
        "change": record.id if record else None,
        "kubelet": info.get("kubeletVersion", ""),
        "os_image": info.get("osImage", ""),
    }
    if record and not record.parked:
        failed = bool(record.failure) and record.phase != "draining"
        found |= {"done": record.done, "failed": failed, "worked": failed or bool(record.done or record.reboot)}
    try:
        unproven = next((one for one in unproven_of(node) if kind_of(one.work) == kind), None)
        found |= {"finished": work_under(node, change), "revision": revision(node)}
    except UnreadableRecord as error:
        return found | {"unreadable": str(error)}
    return found | {"unproven": asdict(unproven) if unproven else None}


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
        "id": {"type": "str"},
        "kind": {"type": "str"},
        "via": {"type": "str"},
    },
    perform,
    acts=False,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
