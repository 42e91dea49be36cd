#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: vm_strategy
short_description: Set what happens to a VM when its node enters maintenance
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description: Sets the label C(harvesterhci.io/maintain-mode-strategy), on Harvester or on plain KubeVirt.
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.attributes
options:
  name:
    description: One VirtualMachine.
    type: str
  label_selectors:
    description: Selectors, such as V(tier=db), which a VM must all match.
    type: list
    elements: str
  namespace:
    description: Left out, it is V(default) for O(name), and every namespace for O(label_selectors).
    type: str
  strategy:
    description:
      - V(Migrate) moves the VM live. V(Shutdown) stops it, and it stays off.
      - V(ShutdownAndRestartAfterEnable) restarts it elsewhere once the node is empty.
      - V(ShutdownAndRestartAfterDisable) restarts it on the same node after the maintenance.
    type: str
    choices: [Migrate, ShutdownAndRestartAfterEnable, ShutdownAndRestartAfterDisable, Shutdown]
    required: true
  timeout:
    description: The seconds that the whole task may take.
    type: int
    default: 120
"""

EXAMPLES = r"""
- name: VMs with a GPU wait for their node
  edgeops.maintenance.vm_strategy:
    label_selectors: [gpu=true]
    strategy: ShutdownAndRestartAfterDisable
  delegate_to: localhost
"""

RETURN = r"""
vms:
  description: A row for each VM, with C(namespace), C(name), C(strategy), C(previous) and C(changed).
  returned: success
  type: list
  elements: dict
actions:
  description: What was done, with C(time), C(object), C(what), C(why) and C(outcome).
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.cluster import Cluster
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._nodes.observe.guests import Strategy
from ..module_utils._nodes.strategies import chosen_vms, set_strategy


def perform(options: Json, run: Run) -> Json:
    cluster = Cluster(options, run)
    vms = chosen_vms(cluster, options["name"], options["namespace"], options["label_selectors"])
    return {"vms": [set_strategy(cluster, vm, options["strategy"]) for vm in vms]}


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "name": {"type": "str"},
        "label_selectors": {"type": "list", "elements": "str"},
        "namespace": {"type": "str"},
        "strategy": {"type": "str", "choices": [strategy.value for strategy in Strategy], "required": True},
        "timeout": {"type": "int", "default": 120},
    },
    perform,
    rules={"mutually_exclusive": [("name", "label_selectors")], "required_one_of": [("name", "label_selectors")]},
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
