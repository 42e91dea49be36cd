#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: ibu_restore
short_description: Clean up after an interrupted image based upgrade
version_added: 0.1.0
description:
  - Aborts an Upgrade that still waits before the pivot, and would reboot the node unattended.
  - Waits for an upgrade or rollback that is past its pivot to end, then enables the hub's automatic import again if
    this collection disabled it.
  - Leaves alone an upgrade that a live run follows. It takes up to 20 seconds to see that a run has died.
  - Keeps a Prep, and never finalizes or rolls back. Does nothing on a cluster without the Lifecycle Agent.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.upgrade.task
  - edgeops.maintenance.attributes
options:
  force:
    description: Act also if a live run follows the upgrade. That run then fails, and does not start it again.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Leave no reboot armed
  edgeops.maintenance.ibu_restore:
    kubeconfig: sno1.kubeconfig
    hub_kubeconfig: hub.kubeconfig
    managed_cluster: sno1
"""

RETURN = r"""
outcome:
  description: V(aborted), V(held), V(no_agent), or the phase that the cluster is in.
    The other keys of M(edgeops.maintenance.ibu) come with it.
  returned: success
  type: str
status:
  description: V(held).
  returned: when a live run follows the upgrade, and nothing was done
  type: str
actions:
  description: What was done, each with C(time), C(object), C(what), C(why) and C(outcome).
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._upgrade.plan import Goal
from ..module_utils._upgrade.request import Request
from ..module_utils._upgrade.task import TASK_OPTIONS, Task


def perform(options: Json, run: Run) -> Json:
    return Task(Goal.RESTORED, Request(options=options), run).perform()


OPERATION = Operation({**CLUSTER_OPTIONS, **TASK_OPTIONS, "force": {"type": "bool", "default": False}}, perform)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
