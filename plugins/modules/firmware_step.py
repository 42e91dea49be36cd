#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: firmware_step
short_description: One step of a host's firmware updates
description:
  - The C(maintain) playbook does C(maintain_firmware) with this, so that it can run on a bastion.
    In a playbook of your own, use M(edgeops.maintenance.bmc_firmware).
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.bmc.nested
  - edgeops.maintenance.holder
  - edgeops.maintenance.attributes
options:
  step:
    description: The step.
    type: str
    required: true
    choices:
      check: Only reads. Finds what is not at its version, and refuses what cannot work.
      stage: Only reads. Makes sure that each image can be read, and that its checksum is right.
      send: Sends each image once, and waits until it runs or waits for the host's reboot.
      prove: Waits until the BMC shows each version.
  firmware:
    description: The updates, as in C(maintain_firmware).
    type: raw
    required: true
  node:
    description: The host's Node. For V(send) it must be in maintenance, and its record keeps what was sent.
    type: str
  reboots:
    description: Whether the change may reboot the host.
    type: bool
    default: true
  disable_power_off:
    description: Whether the machine must not be powered off, as for M(edgeops.maintenance.reboot).
    type: bool
  recover:
    description: Send again what an earlier run may have sent, if it has had no effect.
    type: bool
    default: false
  pending:
    description: For V(prove), what V(check) found. It has the old versions of a host without a cluster.
    type: list
    elements: dict
  timeout:
    description: Seconds for the whole task.
    type: int
    default: 3600
"""

EXAMPLES = r"""
- name: Ask what is to be updated
  edgeops.maintenance.firmware_step:
    step: check
    bmc: "{{ maintain_bmc }}"
    firmware: "{{ maintain_firmware }}"
  delegate_to: localhost
"""

RETURN = r"""
pending:
  description: Under C(firmware), each update that is due, with component, old, new and needs.
  returned: from check
  type: dict
reboot:
  description: Whether an image waits for the host's reboot.
  returned: from send
  type: bool
firmware:
  description: What was updated, with component, old and new.
  returned: from prove
  type: list
  elements: dict
actions:
  description: What was done, with time, object, what, why and outcome.
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.cluster import Cluster
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._core.data import Json
from ..module_utils._core.errors import MaintenanceError
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._nodes.events import narrate
from ..module_utils._nodes.records import hold
from ..module_utils._nodes.records.record import existing_node, record_of
from ..module_utils._power.connection import NESTED_BMC
from ..module_utils._power.firmware import Firmware
from ..module_utils._power.firmware_plan import read_updates
from ..module_utils._power.firmware_record import Ledger
from ..module_utils._power.firmware_rules import Limits
from ..module_utils._power.intent import intent_of
from ..module_utils._power.policy import forbids_power_off


def perform(options: Json, run: Run) -> Json:
    step, name = options["step"], options["node"]
    updates = read_updates(options["firmware"], "maintain_firmware")
    if not options["bmc"]:
        raise MaintenanceError("maintain_firmware needs the host's BMC. Give it as maintain_bmc.")
    # The check has reached the cluster, so from then on an API server that is away is waited for.
    cluster = Cluster(options, run, step != "check") if name else None
    node = existing_node(cluster, name) if cluster else None
    limits = Limits(forbids_power_off(options, cluster, node), _no_reboot(options["reboots"], node))
    firmware = Firmware(options["bmc"], updates, limits, Ledger(cluster, name, record_of(node) if node else None), run)
    if step == "prove":
        return {"firmware": [] if run.check_mode else firmware.prove(options["pending"] or [])}
    due = firmware.check(patient=step == "send")
    if step == "check":
        return {"pending": {"firmware": [firmware.row(update) | {"needs": update.needs} for update in due]}}
    if step == "stage":
        firmware.stage(due)
        return {}
    if cluster:
        narrate(cluster, name, "Firmware")
        run.cleanup.enter_context(hold.watched(cluster, name))
    return {"reboot": firmware.send(due, options["recover"])}


def _no_reboot(reboots: bool, node: Json | None) -> str:
    if not reboots:
        return "Set maintain_action to reboot_if_needed, or correct its needs."
    if node and intent_of(node).count:
        return "The node has had its one reboot in this maintenance. Run restore, and then run this again."
    return ""


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "step": {"type": "str", "required": True, "choices": ["check", "stage", "send", "prove"]},
        "bmc": NESTED_BMC,
        # Not a list, as Ansible would repeat an entry that it cannot read, with the login in its URL.
        "firmware": {"type": "raw", "required": True},
        "node": {"type": "str"},
        "holder": {"type": "str"},
        "reboots": {"type": "bool", "default": True},
        "disable_power_off": {"type": "bool"},
        "recover": {"type": "bool", "default": False},
        "pending": {"type": "list", "elements": "dict"},
        "timeout": {"type": "int", "default": 3600},
    },
    perform,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
