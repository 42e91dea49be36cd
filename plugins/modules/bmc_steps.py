#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: bmc_steps
short_description: Run a servicing sequence on a BMC, such as booting a firmware image and returning to disk
description:
  - The whole list is checked against the BMC before the first step. A power-off in it is refused while
    O(disable_power_off) holds.
  - A step that fails ends the task, with no tear-down and no further reboot, so a firmware update is never cut short.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.bmc
  - edgeops.maintenance.bmc.power
  - edgeops.maintenance.attributes
options:
  steps:
    description: The steps in their order, at most 100.
    type: list
    elements: dict
    required: true
    suboptions:
      action:
        description: What the step does.
        type: str
        required: true
        choices:
          boot_once: Boot from O(steps[].device) the next time only.
          insert_media: Insert O(steps[].image). Redfish only.
          eject_media: Eject what is inserted.
          reboot: As M(edgeops.maintenance.bmc_power) with V(rebooted).
          power_on: Power on, if it is off.
          power_off: Power off, if it is on.
          wait: Wait for O(steps[].seconds).
          tear_down: Eject all media, and then reboot.
      device:
        description: For V(boot_once). M(edgeops.maintenance.bmc_info) lists those that a BMC offers.
        type: str
        choices: [disk, cdrom, pxe, usb, http, bios]
      uefi:
        description: For V(boot_once) over IPMI, V(false) asks for a legacy boot. Redfish keeps the machine's mode.
        type: bool
      image:
        description: For V(insert_media), a URL that the BMC can fetch. Its password and query are masked in the result.
        type: str
      media:
        description: The kind of slot. Left out, V(insert_media) uses V(cdrom), and V(eject_media) ejects all slots.
        type: str
        choices: [cdrom, usb, floppy]
      seconds:
        description: For V(wait).
        type: float
  timeout:
    description: Seconds for the whole task, waits included.
    type: int
    default: 3600
"""

EXAMPLES = r"""
- name: Boot a firmware image, and return to disk
  edgeops.maintenance.bmc_steps:
    address: https://bmc1.example.com
    username: maintenance
    password: "{{ bmc_password }}"
    steps:
      - action: insert_media
        image: https://images.example.com/firmware.iso
      - action: boot_once
        device: cdrom
      - action: reboot
      - action: wait
        seconds: 1200
      - action: tear_down
  delegate_to: localhost
"""

RETURN = r"""
completed:
  description: How many steps were finished. After a failure, go on with the steps that follow them.
  returned: always
  type: int
power_state:
  description: The state last seen.
  returned: always
  type: str
restarts:
  description: For each reboot, its step, power_state, reset_type, confirmed and evidence.
  returned: always
  type: list
  elements: dict
actions:
  description: What was done, with time, object, what, why and outcome.
  returned: always
  type: list
  elements: dict
blockers:
  description: Every fault in the list, with code, object, message and remedy.
  returned: when refused
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._power.connection import BMC_OPTIONS, POWER_OPTIONS
from ..module_utils._power.servicing import service
from ..module_utils._power.servicing_plan import STEP_OPTIONS


def perform(options: Json, run: Run) -> Json:
    service(options, run)
    return {}


OPERATION = Operation(
    {
        **BMC_OPTIONS,
        **POWER_OPTIONS,
        "steps": {"type": "list", "elements": "dict", "required": True, "options": STEP_OPTIONS},
        "timeout": {"type": "int", "default": 3600},
    },
    perform,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
