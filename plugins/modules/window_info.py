#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: window_info
short_description: List maintenance windows, and say whether one is open
description:
  - Reads the store only. Occurrences are worked out from each window's rule when asked.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.windows.store
  - edgeops.maintenance.attributes.info
options:
  name:
    description: One window. Left out, all of them.
    type: str
  at:
    description: The moment to ask about. It is now unless given.
    type: raw
  timezone:
    description: The zone of O(at), if it names none. Left out, it is the zone that the windows have in common.
    type: str
  timeout:
    description: Seconds for the whole task.
    type: int
    default: 60
"""

EXAMPLES = r"""
- name: Look at the windows
  edgeops.maintenance.window_info:
  register: planned

- name: Publish them as a calendar
  ansible.builtin.copy:
    content: "{{ planned.icalendar }}"
    dest: /srv/www/maintenance.ics
    mode: "0644"
"""

RETURN = r"""
windows:
  description: Each as M(edgeops.maintenance.window) returns it, with its C(services) and its C(log).
  returned: success
  type: list
  elements: dict
open:
  description: Whether O(at) falls in an occurrence of any of them, started or not.
  returned: success
  type: bool
icalendar:
  description: Their occurrences in the year from O(at), as the text of an iCalendar file.
  returned: success
  type: str
cautions:
  description: Warnings, each with C(code), C(object), C(message) and C(remedy).
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._core.operation import Operation
from ..module_utils._windows.listing import describe
from ..module_utils._windows.options import STORE_OPTIONS

OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        **STORE_OPTIONS,
        "name": {"type": "str"},
        "at": {"type": "raw"},
        "timezone": {"type": "str"},
        "timeout": {"type": "int", "default": 60},
    },
    describe,
    acts=False,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
