#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: node_maintenance_info
short_description: Show which nodes are in maintenance, and how far each has come
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description: Reads our own records and Harvester's, so a maintenance begun in Harvester's UI shows too.
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.attributes.info
options:
  name:
    description: One node. Left out, all of them.
    type: str
  timeout:
    description: The seconds that the whole task may take.
    type: int
    default: 60
"""

EXAMPLES = r"""
- name: Look at the nodes
  edgeops.maintenance.node_maintenance_info:
  delegate_to: localhost
  register: cluster
"""

RETURN = r"""
nodes:
  description:
    - A row for each node, with C(name), C(role), C(ready), C(cordoned), C(boot_id), C(in_maintenance), C(state)
      (V(in_service), V(requested), V(draining), V(drained), V(serving), V(leaving), V(parked), V(failed) or
      V(unreadable)),
      C(ours), C(id), C(by) (who runs it), C(reason), C(since), C(failure), C(parked) (who, when and why),
      C(done) (steps), C(waiting_for),
      C(finished) (change ids), C(stopped_vms) and C(held_by) (another tool that is at work on it, with the sign that
      shows this).
  returned: success
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._operations.node_maintenance_info import OPERATION


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
