#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: ibu_rollout_info
short_description: Plan a fleet's upgrade in batches, and say when it must stop
version_added: 0.1.0
description:
  - Puts the canaries first and the other clusters in batches. It contacts nothing.
  - The rollout must stop when a canary has failed, or more clusters than O(max_failures).
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.attributes.info
options:
  hosts:
    description: The clusters, in order. At most 100,000.
    type: list
    elements: str
    required: true
  canaries:
    description: The names of the clusters that go first, or a count or percentage to take from the front.
    type: list
    elements: str
    default: ["1"]
  batches:
    description: The size of each further batch, as a count or a percentage of all. The last size repeats.
    type: list
    elements: str
    default: ["5", "25", "50"]
  max_failures:
    description: How many clusters may fail, as a count or a percentage of all, rounded down.
    type: str
    default: "0"
  failures:
    description: The clusters that have failed so far.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Plan the rollout
  edgeops.maintenance.ibu_rollout_info:
    hosts: "{{ ansible_play_hosts_all }}"
    canaries: [lab1, lab2]
    batches: [10, 25%]
    max_failures: 2%
  run_once: true
  register: rollout
"""

RETURN = r"""
order:
  description: The clusters in the order of their turns.
  returned: success
  type: list
  elements: str
canaries:
  description: The names of the canaries.
  returned: success
  type: list
  elements: str
sizes:
  description: The size of each batch, the canaries' first, for a play's C(serial).
  returned: success
  type: list
  elements: int
stop:
  description: Why no further cluster may start, or empty.
  returned: success
  type: str
"""

from ..module_utils._ansible import run_module
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._rollout import schedule

SPEC: Json = {
    "hosts": {"type": "list", "elements": "str", "required": True},
    "canaries": {"type": "list", "elements": "str", "default": ["1"]},
    "batches": {"type": "list", "elements": "str", "default": ["5", "25", "50"]},
    "max_failures": {"type": "str", "default": "0"},
    "failures": {"type": "list", "elements": "str", "default": []},
}


def perform(options: Json, run: Run) -> Json:
    hosts = list(dict.fromkeys(options["hosts"]))
    count, named = schedule.canaries_of(hosts, options["canaries"])
    canaries = named or hosts[:count]
    rest = schedule.batches_of([host for host in hosts if host not in canaries], len(hosts), options["batches"])
    batches = [canaries, *rest] if canaries else rest
    budget = schedule.amount(options["max_failures"], len(hosts), "max_failures")
    return {
        "order": [host for batch in batches for host in batch],
        "canaries": canaries,
        "sizes": [len(batch) for batch in batches],
        "stop": schedule.reason_to_stop(options["failures"], canaries, budget),
    }


OPERATION = Operation(SPEC, perform, acts=False)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
