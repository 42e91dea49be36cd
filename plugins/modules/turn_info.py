#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: turn_info
short_description: Say where a host stands in its site's rolling maintenance
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - A step of the C(maintain) role, which runs on the controller. It fails if anything blocks the host's site.
extends_documentation_fragment:
  - edgeops.maintenance.attributes.info
options:
  hosts:
    description: The node name of each of the site's hosts, in the inventory's order.
    type: dict
    required: true
  preview:
    description: The site's result of M(edgeops.maintenance.impact_info). Left out, the hosts are not drained.
    type: dict
  failed_hosts:
    description: The site's hosts that have failed their checks.
    type: list
    elements: str
    default: []
  max_unavailable:
    description: The size of a wave, where there is no O(preview).
    type: int
    default: 1
  earlier_outcome:
    description: The host's outcome in earlier runs of the change, where there is no O(preview).
    type: str
"""

EXAMPLES = r"""
- name: Find the host's wave
  edgeops.maintenance.turn_info:
    hosts: {a.example.org: node-a, b.example.org: node-b}
    preview: "{{ impact }}"
"""

RETURN = r"""
pending:
  description: Whether the host still has work to do.
  returned: success
  type: bool
begun:
  description: Whether its node is in maintenance already.
  returned: success
  type: bool
wave:
  description: The number of its wave, from 0.
  returned: success
  type: int
after:
  description: The nodes of the wave before it.
  returned: success
  type: list
  elements: str
"""
