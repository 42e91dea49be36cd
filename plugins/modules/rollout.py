#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: rollout
short_description: Start the coordinator of a run, or serve it
version_added: 0.2.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - The tasks of the playbooks and roles, which are the way to use it.
extends_documentation_fragment:
  - edgeops.maintenance.attributes
options:
  call:
    description:
      - The calls come in this order. V(serve) waits until the host has a file of the user's to run.
      - V(fail) follows a failure in such a file.
    type: str
    required: true
    choices: [join, begin, plan, serve, fail, report, conclude]
  stage:
    description: The stage that V(serve) is for.
    type: str
    choices: [look, trial, download, work, close]
    default: work
  preset:
    description: The playbook whose variables are read.
    type: str
    choices: [maintain, upgrade, preview, restore, rollback, audit, status, pause, unpause]
    default: maintain
  play:
    description:
      - V(ours) is a playbook of this collection. In a play of the V(users), a host that was never started fails too.
      - V(alone) is such a play in which each host goes by itself, and no report is written.
    type: str
    choices: [ours, users, alone]
    default: users
"""

EXAMPLES = r"""
- name: Take part in the run
  edgeops.maintenance.rollout:
    call: join
"""

RETURN = r"""
outcome:
  description: What became of the host, as in the report.
  returned: from V(conclude)
  type: str
"""

from ..module_utils._ansible import run_module
from ..module_utils._core.operation import Operation
from ..module_utils._power.host_access import without_a_host

_CALLS = ["join", "begin", "plan", "serve", "fail", "report", "conclude"]
_PRESETS = ["maintain", "upgrade", "preview", "restore", "rollback", "audit", "status", "pause", "unpause"]
OPERATION = Operation(
    {
        "call": {"type": "str", "required": True, "choices": _CALLS},
        "stage": {"type": "str", "choices": ["look", "trial", "download", "work", "close"], "default": "work"},
        "preset": {"type": "str", "choices": _PRESETS, "default": "maintain"},
        "play": {"type": "str", "choices": ["ours", "users", "alone"], "default": "users"},
    },
    without_a_host,
    acts=False,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
