#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: witness_plan
short_description: Plan the steps of the witness role
description:
  - Plans the tolerations, the removal of a former witness, the policy, the promotion and the StorageClass together,
    and fails with all their blockers at once. It changes nothing.
options:
  name:
    description: The node that is to be the witness.
    type: str
    required: true
  replaces:
    description: The former witness, which is to be removed first.
    type: str
  policy:
    description: Whether M(edgeops.maintenance.witness_policy) is one of the steps.
    type: bool
    default: true
  storage:
    description: Whether M(edgeops.maintenance.witness_storage) is one of the steps.
    type: bool
    default: true
  storage_class:
    description: The name of the new StorageClass.
    type: str
    default: longhorn-two-replicas
  source_class:
    description:
      - The Longhorn class to copy. Left out, it is the default class.
      - Name one to replace a default class that is not Longhorn's, which is otherwise left in place.
    type: str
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
  - edgeops.maintenance.etcd
  - edgeops.maintenance.drain.plan
  - edgeops.maintenance.attributes.info
"""

EXAMPLES = r"""
- name: See what it takes to replace the witness
  edgeops.maintenance.witness_plan:
    kubeconfig: site-a.kubeconfig
    name: edge-4
    replaces: edge-3
"""

RETURN = r"""
steps:
  description: The changes to make, in order, each as one line. Empty when the site is as it should be.
  returned: success
  type: list
  elements: str
platform:
  description: V(harvester), V(rke2), V(k3s) or V(other).
  returned: success
  type: str
configure_host:
  description: Whether the host must still be made an etcd-only server.
  returned: success
  type: bool
degraded_volumes:
  description: As M(edgeops.maintenance.witness_storage) will return them.
  returned: success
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
from ..module_utils._membership.site_plan import plan_site
from ..module_utils._membership.storage import STORAGE_OPTIONS
from ..module_utils._membership.tolerations import TOLERATION_OPTIONS
from ..module_utils._nodes.settings import PLAN_OPTIONS


def perform(options: Json, run: Run) -> Json:
    run.check_mode = True
    try:
        plan = plan_site(Cluster(options, run), options)
    finally:
        run.changed = False
    steps = [
        f"{step['object']}: {step['what']} ({step['why']})" for step in run.actions if step["outcome"] == "planned"
    ]
    return {**plan, "steps": steps}


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        **PLAN_OPTIONS,
        **STORAGE_OPTIONS,
        **TOLERATION_OPTIONS,
        "name": {"type": "str", "required": True},
        "replaces": {"type": "str"},
        "policy": {"type": "bool", "default": True},
        "storage": {"type": "bool", "default": True},
        "timeout": {"type": "int", "default": 120},
    },
    perform,
    acts=False,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
