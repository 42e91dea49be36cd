#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: reboot_host
short_description: One step of a reboot, on the side of the host
description:
  - The C(maintain) role builds its reboot from this and M(edgeops.maintenance.reboot_step). In a playbook of your
    own, use M(edgeops.maintenance.reboot).
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.etcd
  - edgeops.maintenance.bmc.lockdown
  - edgeops.maintenance.attributes
options:
  step:
    description: The step.
    type: str
    required: true
    choices:
      check: Only reads. Refuses a lockdown or an in-band reboot that cannot work.
      prepare: Locks the host down until it is silent, or reboots it in-band, as the ticket says.
      prove: Waits for the host's new boot id.
  ticket:
    description: What M(edgeops.maintenance.reboot_step) returned.
    type: dict
    required: true
  node:
    description:
      - For V(prepare), the host's Node. The cluster is then read from the controller as the last thing before an
        in-band reboot, which is not sent unless the node is still drained, the quorum is safe, and the ticket holds it.
    type: str
  id:
    description:
      - For V(prepare) on a host without a cluster, the change's name. It is kept in
        C(/var/lib/edgeops-maintenance), so that a host that has rebooted for it is not reset again.
    type: str
  before:
    description: For V(prove), what V(prepare) returned.
    type: dict
    suboptions:
      boot_id:
        description: The boot that was to end, if the host told it.
        type: str
        default: ""
      time:
        description: When that was, in seconds since 1970.
        type: float
        required: true
      locked_until:
        description: When a reset would come too late for the lockdown, or zero without one.
        type: float
        required: true
      silenced:
        description: Whether the host was seen to fall silent.
        type: bool
        required: true
      rebooted:
        description: Whether an earlier run has rebooted it for O(id).
        type: bool
        required: true
  timeout:
    description: Seconds for the whole task.
    type: int
    default: 1800
notes:
  - This is an action, so it cannot run with C(async).
"""

EXAMPLES = r"""
- name: Check that the host can be locked down
  edgeops.maintenance.reboot_host:
    step: check
    ticket: "{{ checked.ticket }}"
  become: true
"""

RETURN = r"""
before:
  description: The host just before its reset, for V(prove).
  returned: from prepare
  type: dict
boot_id:
  description: The new boot id.
  returned: from prove
  type: str
actions:
  description: What was done, with time, object, what, why and outcome.
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._clients.etcd import ETCD_OPTIONS
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._core.operation import Operation
from ..module_utils._power.host_access import without_a_host
from ..module_utils._power.lockdown.procedure import HOST_OPTIONS

_BEFORE = {
    "boot_id": {"type": "str", "default": ""},
    "time": {"type": "float", "required": True},
    "locked_until": {"type": "float", "required": True},
    "silenced": {"type": "bool", "required": True},
    "rebooted": {"type": "bool", "required": True},
}
OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        **ETCD_OPTIONS,
        **HOST_OPTIONS,
        "step": {"type": "str", "required": True, "choices": ["check", "prepare", "prove"]},
        "ticket": {"type": "dict", "required": True},
        "node": {"type": "str"},
        "id": {"type": "str"},
        "before": {"type": "dict", "options": _BEFORE},
        "timeout": {"type": "int", "default": 1800},
    },
    without_a_host,
    rules={"required_if": [("step", "prove", ("before",))]},
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
