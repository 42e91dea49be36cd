#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: status_info
short_description: Say what maintenance is under way at a site
description:
  - Reads one cluster once, and waits for nothing. The C(status) playbook prints this for a whole fleet.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.attributes.info
options:
  window:
    description:
      - The options of M(edgeops.maintenance.window), by which the site's window is judged.
      - Of a folder or a hub, only the window with that name is read. Left out, the cluster's own windows are.
    type: dict
  hosts:
    description: The site's hosts, by which a window that they left open under an earlier definition is found.
    type: list
    elements: str
    default: []
  timeout:
    description: Seconds to wait for a cluster that does not answer.
    type: int
    default: 3
"""

EXAMPLES = r"""
- name: Look at the site
  edgeops.maintenance.status_info:
  register: site

- name: Stop if a node is out
  ansible.builtin.assert:
    that: not site.status.out
"""

RETURN = r"""
status:
  description: Where the site stands. If the nodes cannot be read, the task fails, and this has only C(error).
  returned: always
  type: dict
  contains:
    nodes:
      description: How many nodes the cluster has.
      type: int
    out:
      description:
        - The nodes that are in maintenance, cordoned, not Ready, or held by another tool.
        - Each has C(name), C(in_service), C(change), C(step), C(age) in seconds, C(waits_for), C(note) and C(run),
          which is V(alive), V(dead) or V(none) for a node in a maintenance of this collection.
      type: list
      elements: dict
    paused:
      description: Who paused the site, when and why. Empty if it is not paused.
      type: str
    upgrade:
      description: An image based upgrade that is not idle, with C(version), C(phase), C(failed), C(age), C(message).
      type: dict
    windows:
      description: The windows that are open, or started and not ended, with C(name), C(state), C(open) and C(end).
      type: list
      elements: dict
    unread:
      description: What could not be read, and why.
      type: list
      elements: str
cautions:
  description: Warnings, each with C(code), C(object), C(message) and C(remedy).
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._operations.status_info import OPERATION


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
