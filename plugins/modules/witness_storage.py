#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: witness_storage
short_description: Make the default StorageClass fit two data nodes
description:
  - A witness holds no data, so beside two data nodes a Longhorn volume of three replicas is always degraded.
  - A class's parameters are immutable. This copies the default class with two replicas, and makes the copy the default.
  - Volumes are left alone; those that will stay degraded are listed. A cluster without Longhorn is left as it is.
options:
  storage_class:
    description: The name of the new StorageClass.
    type: str
    default: longhorn-two-replicas
  source_class:
    description:
      - The Longhorn class to copy. Left out, it is the default class.
      - Name one to replace a default class that is not Longhorn's, which is otherwise left in place.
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
- name: Give new volumes two replicas
  edgeops.maintenance.witness_storage:
    kubeconfig: site-a.kubeconfig
"""

RETURN = r"""
default_class:
  description: The default class afterwards. Empty if there is none.
  returned: success
  type: str
degraded_volumes:
  description: The volumes with more C(replicas) than there are data nodes, with C(name), C(namespace) and C(claim).
  returned: success
  type: list
  elements: dict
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
from ..module_utils._membership import storage


def perform(options: Json, run: Run) -> Json:
    cluster = Cluster(options, run)
    run.result["degraded_volumes"] = storage.degraded_volumes(cluster, list(cluster.list(NODE)))
    return {"default_class": storage.ensure_default(cluster, options["storage_class"], options["source_class"])}


OPERATION = Operation(
    {**CLUSTER_OPTIONS, **storage.STORAGE_OPTIONS, "timeout": {"type": "int", "default": 120}}, perform
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
