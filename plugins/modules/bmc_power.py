#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: bmc_power
short_description: Power a machine on or off, or restart it exactly once
description:
  - Talks to a BMC over Redfish or IPMI. A restart is sent once, and never again when its reply is lost.
  - By default nothing that can cut power is sent. A machine that is off is powered on instead of restarted.
  - It does nothing on the host. M(edgeops.maintenance.reboot) also flushes the disks, and proves the reboot.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.bmc
  - edgeops.maintenance.bmc.power
  - edgeops.maintenance.attributes
options:
  state:
    description: What to reach. V(rebooted) acts every time.
    type: str
    choices: ["on", "off", rebooted]
    required: true
  timeout:
    description: Seconds for the whole task. Powering a machine on again may take up to 90 more.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Restart the machine without ever powering it off
  edgeops.maintenance.bmc_power:
    address: redfish://bmc1.example.com/redfish/v1/Systems/1
    username: maintenance
    password: "{{ bmc_password }}"
    ca_cert: /etc/pki/bmc-ca.pem
    state: rebooted
  delegate_to: localhost
"""

RETURN = r"""
power_state:
  description: The state last seen, V(on), V(off), V(powering_on), V(powering_off), V(paused) or V(unknown).
  returned: always
  type: str
reset_type:
  description: The request that was chosen, by its Redfish name on IPMI too. Null when none was needed.
  returned: always
  type: str
  sample: ForceRestart
confirmed:
  description: Whether the BMC showed that the state was reached. An accepted restart alone is not enough.
  returned: always
  type: bool
evidence:
  description: The fields that moved.
  returned: always
  type: list
  elements: str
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
  description: Why nothing was sent, with code, object, message and remedy.
  returned: when refused
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._power.connection import BMC_OPTIONS, POWER_OPTIONS, connect
from ..module_utils._power.switching import Switch, check_settle


def perform(options: Json, run: Run) -> Json:
    check_settle(options["settle"])
    switch = Switch(connect(options, run, options["disable_power_off"]), run.result)
    switch.reach(options["state"], options["restart"], options["settle"])
    return {}


OPERATION = Operation(
    {
        **BMC_OPTIONS,
        **POWER_OPTIONS,
        "state": {"type": "str", "choices": ["on", "off", "rebooted"], "required": True},
        "timeout": {"type": "int", "default": 300},
    },
    perform,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
