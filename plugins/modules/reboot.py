#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: reboot
short_description: Lock a host down, reset it once, and prove that it rebooted
description:
  - Checks the BMC's login and restart types, locks the host down, confirms that the host is silent and the BMC still
    answers, resets once, and waits for a new boot id. It fails if the boot id stays the same.
  - Without a BMC it reboots in-band. On any failure the machine stays on.
  - The task's host is the one to reboot, and lockdown and in-band need root there. The BMC and the cluster are
    reached from the controller; to reach them from a bastion, use the C(maintain) role.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.etcd
  - edgeops.maintenance.bmc.reboot
  - edgeops.maintenance.bmc.lockdown
  - edgeops.maintenance.attributes
notes:
  - This is an action, so it cannot run with C(async).
"""

EXAMPLES = r"""
- name: Reboot through a BMC that shares the port eno1
  edgeops.maintenance.reboot:
    bmc:
      address: https://bmc1.example.com
      username: maintenance
      password: "{{ bmc_password }}"
    keep_links: [eno1]
  become: true

- name: Reboot in-band
  edgeops.maintenance.reboot:
  become: true
"""

RETURN = r"""
boot_id:
  description: The new boot id, or null.
  returned: always
  type: str
confirmed:
  description: Whether the reboot was proved.
  returned: always
  type: bool
evidence:
  description: What proves it.
  returned: always
  type: list
  elements: str
reset_type:
  description: The request sent to the BMC, or null.
  returned: always
  type: str
actions:
  description: What was done, with time, object, what, why and outcome.
  returned: always
  type: list
  elements: dict
cautions:
  description: Warnings, with code, object, message and remedy.
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._core.operation import Operation
from ..module_utils._power.control import CONTROL_OPTIONS
from ..module_utils._power.host_access import without_a_host
from ..module_utils._power.lockdown.procedure import HOST_OPTIONS

OPERATION = Operation({**CONTROL_OPTIONS, **HOST_OPTIONS}, without_a_host)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
