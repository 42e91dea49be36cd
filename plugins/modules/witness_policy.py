#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: witness_policy
short_description: Have the API server protect the witness
description:
  - Installs a ValidatingAdmissionPolicy, so that the API server refuses a control-plane label on the witness, and the
    witness's label or taint on any other node, whoever asks. Every other Node update passes.
  - Returns once the API server is seen to enforce it. Needs Kubernetes 1.30 or later.
options:
  state:
    description: Whether the policy is installed.
    type: str
    choices: [present, absent]
    default: present
  witness:
    description:
      - The one node that may be the witness. It need not have joined yet.
      - Left out, it is the cluster's witness, or else the one that the policy already names.
    type: str
  timeout:
    description: Seconds that the whole task may take.
    type: int
    default: 120
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.attributes
"""

EXAMPLES = r"""
- name: Let only edge-3 be the witness
  edgeops.maintenance.witness_policy:
    kubeconfig: site-a.kubeconfig
    witness: edge-3
"""

RETURN = r"""
witness:
  description: The node that the policy names.
  returned: when O(state=present)
  type: str
actions:
  description: What was done, or in check mode would be. Each has C(time), C(object), C(what), C(why) and C(outcome).
  returned: always
  type: list
  elements: dict
cautions:
  description: Warnings. Each has C(code), C(object), C(message) and C(remedy).
  returned: always
  type: list
  elements: dict
blockers:
  description: Why nothing was done, in the form of RV(cautions).
  returned: when refused
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.cluster import Cluster
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._clients.kube.kinds import NODE
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._membership import policy


def perform(options: Json, run: Run) -> Json:
    cluster = Cluster(options, run)
    nodes = list(cluster.list(NODE))
    if options["state"] == "absent":
        policy.remove(cluster, nodes)
        return {}
    return {"witness": policy.ensure(cluster, nodes, options["witness"])}


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "witness": {"type": "str"},
        "timeout": {"type": "int", "default": 120},
    },
    perform,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
