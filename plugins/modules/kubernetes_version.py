#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: kubernetes_version
short_description: Check a Kubernetes upgrade beforehand, and prove it afterwards
description:
  - It installs nothing, and writes nothing to the cluster.
  - The check applies the version skew policy, and gives the order of the nodes. It finds a downgrade, a version of
    another distribution, an unsafe step to etcd 3.6, and a cluster whose version another tool manages.
  - The proof waits until the Node reports the version, is Ready, and has sent a heartbeat since. The API server may
    restart meanwhile.
options:
  step:
    description: V(check) returns its blockers, and does not fail on them. V(prove) does not wait in check mode.
    type: str
    choices: [check, prove]
    default: check
  version:
    description: The C(kubeletVersion) to end with, such as V(v1.34.3+rke2r1). The C(v) may be left out.
    type: str
    required: true
  nodes:
    description: The nodes to upgrade. Left out, all. V(prove) takes exactly one.
    type: list
    elements: str
  ignore_manager:
    description: Whether to go on in spite of signs that Rancher, Harvester, OpenShift or a Plan manages the version.
    type: bool
    default: false
  grace:
    description:
      - Seconds that a Ready node may go on reporting another version. V(prove) fails two heartbeats later.
      - Time in which the node is not Ready, or the API server is away, starts the count again.
    type: int
    default: 60
  timeout:
    description: Seconds that the whole task may take.
    type: int
    default: 900
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.attributes.info
"""

EXAMPLES = r"""
- name: Check that the whole cluster can go to this version
  edgeops.maintenance.kubernetes_version:
    version: v1.34.3+rke2r3
  register: upgrade
  failed_when: upgrade.blockers | length > 0

- name: Wait until one node runs it
  edgeops.maintenance.kubernetes_version:
    step: prove
    version: v1.34.3+rke2r3
    nodes: [node-a]
"""

RETURN = r"""
blockers:
  description: Why the upgrade must not begin. Each has C(code), C(object), C(message) and C(remedy).
  returned: for check
  type: list
  elements: dict
order:
  description: Lists of node names. No node may start before all nodes of the earlier lists are done.
  returned: for check
  type: list
  elements: list
  sample: [[witness], [node-a], [node-b], [worker-1, worker-2]]
kubernetes:
  description: The version that the node now runs, as C(new).
  returned: for prove
  type: dict
cautions:
  description: Warnings. Each has C(code), C(object), C(message) and C(remedy).
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._operations.kubernetes_version import OPERATION


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
