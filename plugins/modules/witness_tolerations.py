#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: witness_tolerations
short_description: Let node-level workloads run on the witness
description:
  - Adds a toleration of every NoExecute taint to each named workload that does not yet tolerate the witness's.
  - A changed DaemonSet replaces its pods by its own update strategy. At most 500 workloads can be named.
options:
  daemonsets:
    description: DaemonSets that must run on the witness, each as C(NAMESPACE/NAME).
    type: list
    elements: str
    default: []
  cronjobs:
    description: CronJobs whose pods must be able to run on the witness, each as C(NAMESPACE/NAME).
    type: list
    elements: str
    default: []
  jobs:
    description: Jobs, each as C(NAMESPACE/NAME). Kubernetes lets only a suspended Job that never started be changed.
    type: list
    elements: str
    default: []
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
- name: Keep the node exporter and the CA sync on the witness
  edgeops.maintenance.witness_tolerations:
    kubeconfig: site-a.kubeconfig
    daemonsets: [monitoring/node-exporter]
    cronjobs: [kube-system/sync-ca]
"""

RETURN = r"""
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
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._membership import tolerations


def perform(options: Json, run: Run) -> Json:
    tolerations.ensure(Cluster(options, run), options)
    return {}


OPERATION = Operation(
    {**CLUSTER_OPTIONS, **tolerations.TOLERATION_OPTIONS, "timeout": {"type": "int", "default": 120}}, perform
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
