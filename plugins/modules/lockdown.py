#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: lockdown
short_description: Make a host ready for a hard reset, and take it off the network
description:
  - Arms a timer, stops services and containers, finalizes a staged ostree or bootc deployment, flushes the disks,
    and replies. Two seconds later it freezes the file systems, and takes the links down.
  - If no reset comes within O(undo_after), file systems, links, addresses, routes and services come back by themselves.
  - It needs root, Linux and Python 3.9, and no other library. It refuses the controller itself.
  - M(edgeops.maintenance.reboot) does this, the reset and the proof in one task.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.bmc.lockdown
  - edgeops.maintenance.attributes
options:
  stop_containers:
    description: Whether to stop the containers of all pods too, where workloads remain as on a one-node cluster.
    type: bool
    default: true
  hard_reset:
    description:
      - Whether a hard reset follows.
      - With V(false), the file systems stay writable and a staged deployment is left to the system's own shutdown.
    type: bool
    default: true
  container_grace:
    description: Seconds between asking those containers to end and killing them.
    type: int
    default: 60
  timeout:
    description: Seconds for stopping and flushing. Past them, the links stay up and the services start again.
    type: int
    default: 600
  controller:
    description: What tells the controller from the host. The action plugin sets it, whatever the task says.
    type: dict
notes:
  - It cannot run with C(async).
"""

EXAMPLES = r"""
- name: Lock the host down for at most ten minutes
  edgeops.maintenance.lockdown:
    services: [kubelet, telemetry-agent]
    undo_after: 600
  become: true
"""

RETURN = r"""
boot_id:
  description: The boot that is locked down.
  returned: success
  type: str
links:
  description: The links that go down.
  returned: success
  type: list
  elements: str
kept_links:
  description: The links that stay up and lose their addresses.
  returned: success
  type: list
  elements: str
services:
  description: The services that were stopped.
  returned: success
  type: list
  elements: str
containers:
  description: How many containers were stopped.
  returned: success
  type: int
devices:
  description: The block devices that were flushed.
  returned: success
  type: list
  elements: str
frozen:
  description: The mount points of the file systems that are frozen, or made read-only if they cannot freeze.
  returned: success
  type: list
  elements: str
finalized:
  description: The units that were stopped in order to finalize a staged deployment.
  returned: success
  type: list
  elements: str
kubelet_stays:
  description: Whether a kubelet keeps running, as it is in none of the services that were stopped.
  returned: success
  type: bool
actions:
  description: What was done, with time, object, what, why and outcome.
  returned: always
  type: list
  elements: dict
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._power.lockdown.identity import LockdownError
from ..module_utils._power.lockdown.procedure import HOST_OPTIONS, lock_down

# Not an Operation: the core needs a newer Python than a host may have.
ARGUMENT_SPEC: dict[str, Any] = {
    **HOST_OPTIONS,
    "stop_containers": {"type": "bool", "default": True},
    "hard_reset": {"type": "bool", "default": True},
    "container_grace": {"type": "int", "default": 60},
    "timeout": {"type": "int", "default": 600},
    "controller": {"type": "dict"},
}


def main() -> None:
    module = AnsibleModule(ARGUMENT_SPEC, supports_check_mode=True)
    result: dict[str, Any] = {"changed": False}
    try:
        lock_down(module.params, module.check_mode, result)
    except LockdownError as error:
        module.fail_json(str(error), **result)
    except OSError as error:
        module.fail_json(f"Lockdown failed, and the links stay up: {error}. See the host's journal.", **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
