#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: reboot_step
short_description: One step of a reboot, on the side of the BMC and the cluster
description:
  - The C(maintain) role builds its reboot from this and M(edgeops.maintenance.reboot_host), so that these steps can
    run on a bastion. In a playbook of your own, use M(edgeops.maintenance.reboot).
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.etcd
  - edgeops.maintenance.bmc.reboot
  - edgeops.maintenance.holder
  - edgeops.maintenance.attributes
options:
  step:
    description: The step.
    type: str
    required: true
    choices:
      check: Only reads. Logs in to the BMC, and refuses what cannot work.
      begin: Checks again, and records the intent on the Node.
      finish: Reads the cluster once more, sends the reset if the ticket says so, and waits for the Node's proof.
      withdraw: Takes the intent back, and fails with O(cause).
      power_on: Powers on a machine that an unfinished reboot has left off, unless a live run holds its node.
  ticket:
    description: What V(begin) returned.
    type: dict
  lockdown_left:
    description: For V(finish), the seconds until a host that is locked down comes back by itself.
    type: float
  host_silent:
    description: For V(finish), whether the host did not answer when it was to be locked down or rebooted in-band.
    type: bool
    default: false
  prefer_shutdown:
    description:
      - For V(check) and V(begin), whether what O(lockdown) and O(restart) leave open is decided for a clean shutdown,
        as in the C(maintain) role. With neither of them, the host is then rebooted in-band.
    type: bool
    default: false
  cause:
    description: For V(withdraw), what went wrong before the reset.
    type: str
    default: A task before the reset failed.
  id:
    description: For V(power_on), the change that the node must be in maintenance for. Without it, any will do.
    type: str
  force:
    description: For V(power_on), whether the node is taken away from a live run.
    type: bool
    default: false
  switches_network:
    description: For V(check) and V(begin), whether the machine's network is switched between lockdown and reset.
    type: bool
    default: false
  allow_disabling_power_off:
    description: For V(check), whether that may be done to a machine that cannot be powered off.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Check that the node can be rebooted
  edgeops.maintenance.reboot_step:
    step: check
    node: node1
    bmc: "{{ maintain_bmc }}"
  delegate_to: localhost
"""

RETURN = r"""
ticket:
  description: What is left to do, for the later steps.
  returned: from check and begin
  type: dict
boot_id:
  description: The Node's new boot id.
  returned: from finish, with a Node
  type: str
evidence:
  description: What proves the reboot.
  returned: from finish, with a Node
  type: list
  elements: str
status:
  description: V(powered_on), V(untouched), or V(held) if a live run holds the node.
  returned: from power_on
  type: str
actions:
  description: What was done, with time, object, what, why and outcome.
  returned: always
  type: list
  elements: dict
"""

from dataclasses import asdict

from ..module_utils._ansible import run_module
from ..module_utils._core.data import Json
from ..module_utils._core.errors import MaintenanceError
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._power.control import CONTROL_OPTIONS, Control
from ..module_utils._power.ticket import ticket_from


def perform(options: Json, run: Run) -> Json:
    step = options["step"]
    # The check has reached the cluster, so from then on an API server that is away is waited for.
    control = Control(options, run, patient=step != "check")
    if step == "check":
        return {"ticket": asdict(control.check(options["allow_disabling_power_off"]))}
    if step == "begin":
        return {"ticket": asdict(control.begin())}
    if step == "power_on":
        return {"status": control.power_on(options["id"] or "", options["force"])}
    ticket = ticket_from(options["ticket"])
    if step == "withdraw":
        raise control.withdrawn(ticket, MaintenanceError(options["cause"]))
    proof = control.finish(ticket, options["lockdown_left"], options["host_silent"])
    if not options["node"]:
        control.see_it_on()
    return proof


OPERATION = Operation(
    {
        **CONTROL_OPTIONS,
        "step": {"type": "str", "required": True, "choices": ["check", "begin", "finish", "withdraw", "power_on"]},
        "holder": {"type": "str"},
        "ticket": {"type": "dict"},
        "lockdown_left": {"type": "float"},
        "host_silent": {"type": "bool", "default": False},
        "prefer_shutdown": {"type": "bool", "default": False},
        "cause": {"type": "str", "default": "A task before the reset failed."},
        "id": {"type": "str"},
        "force": {"type": "bool", "default": False},
        "switches_network": {"type": "bool", "default": False},
        "allow_disabling_power_off": {"type": "bool", "default": False},
    },
    perform,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
