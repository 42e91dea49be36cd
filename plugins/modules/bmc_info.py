#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: bmc_info
short_description: Read a machine's power state and firmware, and what its BMC can do
description:
  - Logs in to a BMC over Redfish or IPMI, and tells whether the machine can be restarted without a power-off.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.bmc
  - edgeops.maintenance.attributes.info
options:
  timeout:
    description: Seconds for the whole task.
    type: int
    default: 120
"""

EXAMPLES = r"""
- name: Ask the BMC
  edgeops.maintenance.bmc_info:
    address: ipmi://bmc1.example.com
    username: maintenance
    password: "{{ bmc_password }}"
  delegate_to: localhost
  register: bmc
"""

RETURN = r"""
protocol:
  description: V(redfish) or V(ipmi).
  returned: success
  type: str
power_state:
  description: V(on), V(off), V(powering_on), V(powering_off), V(paused) or V(unknown).
  returned: success
  type: str
reset_types:
  description: Every power request on offer, by its Redfish name on IPMI too. Null if the BMC does not say.
  returned: success
  type: list
  elements: str
restart_types:
  description: Those of them that restart the machine without a power-off. Null if the BMC does not say.
  returned: success
  type: list
  elements: str
boot_devices:
  description: What M(edgeops.maintenance.bmc_steps) can boot from.
  returned: success
  type: list
  elements: str
signs:
  description: The raw values of the fields that could confirm a restart. With none, only the host's boot id can.
  returned: success
  type: dict
system:
  description: What the BMC tells of the machine, such as its path, manufacturer, model and serial number.
  returned: success
  type: dict
firmware:
  description:
    - The firmware that runs, with C(id), C(name), C(version) and C(updateable), which is null if the BMC does not say.
    - M(edgeops.maintenance.bmc_firmware) takes the id or the name as its component.
    - Null over IPMI, and with a caution if the BMC does not give the list.
  returned: success
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._clients.bmc.base import Declined, Unanswered
from ..module_utils._clients.bmc.inventory import Inventory
from ..module_utils._clients.bmc.redfish import Redfish
from ..module_utils._core.data import Json
from ..module_utils._core.errors import Finding
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._power.connection import BMC_OPTIONS, connect
from ..module_utils._power.plan import RESTARTS


def perform(options: Json, run: Run) -> Json:
    bmc = connect(options, run)
    reading, offered = bmc.read(), bmc.offered()
    return {
        "protocol": bmc.protocol,
        "power_state": reading.power,
        "reset_types": offered,
        "restart_types": None if offered is None else [name for name in RESTARTS if name in offered],
        "boot_devices": bmc.boot_devices(),
        "signs": reading.signs,
        "system": bmc.identity(),
        "firmware": _firmware(bmc) if isinstance(bmc, Redfish) else None,
    }


def _firmware(bmc: Redfish) -> list[Json] | None:
    try:
        found = bmc.patiently(Inventory(bmc).all, patience=5)
    except (Declined, Unanswered) as error:
        # An account that may only control power must still get the rest.
        bmc.run.caution(Finding("firmware_unread", bmc.label, "Its firmware cannot be listed.", str(error)))
        return None
    return [
        {"id": item.id, "name": item.name, "version": item.version, "updateable": item.updateable} for item in found
    ]


OPERATION = Operation({**BMC_OPTIONS, "timeout": {"type": "int", "default": 120}}, perform, acts=False)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
