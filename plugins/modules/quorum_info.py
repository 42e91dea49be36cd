#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: quorum_info
short_description: Count the etcd members, and how many may be down
description:
  - Counts members, not nodes. A member is available if it is Ready, votes, and is neither in maintenance nor asked
    into it.
  - A cluster that shows no member Nodes, such as a managed one, has no members here.
options:
  timeout:
    description: Seconds that the whole task may take.
    type: int
    default: 60
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.etcd
  - edgeops.maintenance.attributes.info
"""

EXAMPLES = r"""
- name: Ask the Nodes and etcd itself
  edgeops.maintenance.quorum_info:
    kubeconfig: site-a.kubeconfig
    etcd_endpoints: [https://10.0.0.11:2379, https://10.0.0.12:2379]
    etcd_ca_cert: etcd/server-ca.crt
    etcd_client_cert: etcd/client.crt
    etcd_client_key: etcd/client.key
  register: etcd
  failed_when: etcd.can_lose < 1
"""

RETURN = r"""
members:
  description: The members, by name.
  returned: success
  type: list
  elements: dict
  contains:
    name:
      description: The Node's name, or etcd's own name for a member that has no Node.
      type: str
    available:
      description: Whether the quorum can count on it.
      type: bool
    reason:
      description: Why it is not available.
      type: str
    ready:
      description: False if its Node is not Ready.
      type: bool
    voter:
      description: False for a learner, and for a member that is unhealthy or being removed.
      type: bool
    in_maintenance:
      description: Whether it is in maintenance or asked into it.
      type: bool
    held_by:
      description: The other tool that is at work on its node, such as kured. Empty if there is none.
      type: str
    witness:
      description: Whether it is the witness.
      type: bool
    has_node:
      description: False for a member that only etcd knows.
      type: bool
quorum:
  description: How many members etcd needs to accept a write. On a two-node cluster with fencing, one is enough.
  returned: success
  type: int
can_lose:
  description: How many more of the available members may be down.
  returned: success
  type: int
cautions:
  description: Warnings. Each has C(code), C(object), C(message) and C(remedy).
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._clients.etcd import ETCD_OPTIONS
from ..module_utils._clients.kube.cluster import Cluster
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._nodes.records.record_copy import known_nodes
from ..module_utils._quorum import guard
from ..module_utils._quorum.roster import observe_roster


def perform(options: Json, run: Run) -> Json:
    cluster = Cluster(options, run)
    members = observe_roster(cluster, known_nodes(cluster), options)
    run.caution(*guard.quorum_cautions(members))
    return {
        "members": [member.as_dict() for member in members],
        "quorum": guard.quorum_of(members),
        "can_lose": guard.can_lose(members),
    }


OPERATION = Operation(
    {**CLUSTER_OPTIONS, **ETCD_OPTIONS, "timeout": {"type": "int", "default": 60}}, perform, acts=False
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
