#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: site_info
short_description: Say which cluster, if any, the connection options lead to
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description: The roles group their hosts into sites with it. It reads the kubeconfig, and contacts no server.
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.attributes.info
options:
  cluster:
    description: Whether the host is a node of a cluster. Left out, it is if any cluster is configured.
    type: bool
  site:
    description: The site's name in reports. Left out, it is the context or the API server's address.
    type: str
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
cautions:
  description: One if no cluster is configured and O(cluster) does not say that this is meant.
  returned: always
  type: list
  elements: dict
"""

import hashlib

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS, connect, is_configured
from ..module_utils._core.data import Json
from ..module_utils._core.errors import Finding
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run


def perform(options: Json, run: Run) -> Json:
    has_cluster = is_configured(options) if options["cluster"] is None else options["cluster"]
    address, identity = "", []
    if has_cluster:
        connection = connect(options, run)
        address = connection.host.partition("://")[2].rpartition("@")[2]
        # Sites that are built alike have the same private address.
        identity = [address, options["via"], connection.proxy, connection.ca]
    elif options["cluster"] is None:
        message = "No cluster is configured for them, so they are not drained and no quorum is guarded."
        remedy = "Set maintain_kubeconfig or attach the credential, or else set maintain_cluster to false."
        run.caution(Finding("no_cluster", "Hosts without a cluster", message, remedy))
    return {
        "has_cluster": has_cluster,
        "site": options["site"] or (has_cluster and options["context"]) or address or "standalone",
        "group": "edgeops_site_" + hashlib.sha256(repr([*identity, options["site"]]).encode()).hexdigest()[:12],
    }


OPERATION = Operation(
    {**CLUSTER_OPTIONS, "cluster": {"type": "bool"}, "site": {"type": "str"}, "via": {"type": "str"}},
    perform,
    acts=False,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
