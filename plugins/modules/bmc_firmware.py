#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: bmc_firmware
short_description: Update one component's firmware through a Redfish BMC
description:
  - Does nothing if the component is at the version. Otherwise it sends the image once, and follows the BMC's task.
  - It neither drains nor reboots the host. An image that needs a reboot is staged, and RV(pending) is true.
    The variable C(maintain_firmware) of the C(maintain) playbook does all three.
  - It keeps no record. It knows an update that an earlier run has sent by the BMC's tasks.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.bmc
  - edgeops.maintenance.attributes
options:
  component:
    description:
      - V(bios), V(bmc), or an id or a name that M(edgeops.maintenance.bmc_info) lists. A C(*) stands for any text.
      - On iDRAC, the part of an id after C(__) is enough.
    type: str
    required: true
  version:
    description: The version that the BMC must show afterwards, exactly. Put it in quotes, as a number is refused.
    type: raw
    required: true
  image:
    description:
      - A URL that the BMC fetches, or a file that is pushed to it from where this task runs.
      - A login or a query in the URL is kept out of the output.
    type: str
    required: true
  checksum:
    description: Such as C(sha256:HEX). The image is read and compared before it is sent.
    type: str
  needs:
    description: What makes the image take effect. Left out, it is V(bmc_reset) for V(bmc), and otherwise V(reboot).
    type: str
    choices:
      none: Nothing. The task waits for the new version.
      reboot: A reboot of the host.
      bmc_reset: A restart of the BMC. The task restarts a BMC that does not do so by itself, and waits for it.
      power_cycle: Switching the host off and on. It is refused while O(disable_power_off) is true.
  settle:
    description:
      - For how many seconds the BMC must show no change before that counts, as for a task that stays in C(Starting).
      - A new version gets five times as long to appear. At most an eighth of O(timeout) is used.
    type: float
    default: 60
  parameters:
    description: More parameters for the Redfish request, such as C(Targets) or C(Oem). Null removes a default one.
    type: dict
  disable_power_off:
    description: While this is true, an update that needs a power cycle, or that can cut the power, is refused.
    type: bool
    default: true
  recover:
    description: Send the image again, although a task of the BMC that has ended shows that it was sent.
    type: bool
    default: false
  timeout:
    description: Seconds for the whole task.
    type: int
    default: 3600
"""

EXAMPLES = r"""
- name: Stage a BIOS for the next reboot
  edgeops.maintenance.bmc_firmware:
    address: https://bmc1.example.com
    username: maintenance
    password: "{{ bmc_password }}"
    component: bios
    version: "2.10.0"
    image: https://images.example.com/bios-2.10.0.bin
    needs: reboot
  delegate_to: localhost
  register: bios
"""

RETURN = r"""
version:
  description: The version that the BMC showed last.
  returned: success
  type: str
pending:
  description: Whether the image waits for the host's reboot. Run the task again after it, to see the new version.
  returned: success
  type: bool
actions:
  description: What was sent, with time, object, what, why and outcome.
  returned: always
  type: list
  elements: dict
cautions:
  description: Warnings, with code, object, message and remedy.
  returned: always
  type: list
  elements: dict
blockers:
  description: Why the update was refused, with code, object, message and remedy.
  returned: when refused
  type: list
  elements: dict
"""

from dataclasses import fields

from ..module_utils._ansible import run_module
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._power.connection import BMC_OPTIONS
from ..module_utils._power.firmware import Firmware
from ..module_utils._power.firmware_plan import NEEDS, SETTLE, Update, read_update
from ..module_utils._power.firmware_record import Ledger
from ..module_utils._power.firmware_rules import Limits


def perform(options: Json, run: Run) -> Json:
    update = read_update({item.name: options[item.name] for item in fields(Update)})
    limits = Limits("disable_power_off" if options["disable_power_off"] else "")
    firmware = Firmware(options, [update], limits, Ledger(), run)
    due = firmware.check()
    if update.checksum and run.check_mode:
        firmware.stage(due)
    pending = firmware.send(due, options["recover"])
    return {"version": firmware.version_of(update), "pending": pending}


OPERATION = Operation(
    {
        **BMC_OPTIONS,
        "component": {"type": "str", "required": True},
        "version": {"type": "raw", "required": True},
        "image": {"type": "str", "required": True},
        "checksum": {"type": "str"},
        "needs": {"type": "str", "choices": list(NEEDS)},
        "settle": {"type": "float", "default": SETTLE},
        "parameters": {"type": "dict"},
        "disable_power_off": {"type": "bool", "default": True},
        "recover": {"type": "bool", "default": False},
        "timeout": {"type": "int", "default": 3600},
    },
    perform,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
