#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: site_pause
short_description: Stop further nodes of a cluster from entering maintenance, or let them go on
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - The pause is stored in the cluster, so it holds for runs on every controller. It lasts until it is removed.
  - A node that is in maintenance already is finished. Once this task has returned, no other node is cordoned.
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.attributes
options:
  state:
    description: V(present) pauses, V(absent) unpauses, and V(query) only reads.
    type: str
    choices: [present, absent, query]
    default: present
  reason:
    description: Why. Waiting runs show it. A new reason replaces that of a pause that is there already.
    type: str
  by:
    description: Who asks. Left out, the login and host name where the task runs.
    type: str
  wait:
    description: With O(state=query), wait up to so many seconds for the pause to end. The task succeeds either way.
    type: int
    default: 0
  timeout:
    description: The seconds that the whole task may take, O(wait) included.
    type: int
    default: 120
"""

EXAMPLES = r"""
- name: Start no further node
  edgeops.maintenance.site_pause:
    reason: storm warning
  delegate_to: localhost

- name: Go on
  edgeops.maintenance.site_pause:
    state: absent
  delegate_to: localhost
"""

RETURN = r"""
paused:
  description: Who paused the site, when and why. Empty if it is not paused.
  returned: success
  type: str
begun:
  description: The nodes that are in maintenance already.
  returned: on pausing
  type: list
  elements: str
actions:
  description: What was done, with C(time), C(object), C(what), C(why) and C(outcome).
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._operations.site_pause import OPERATION


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
