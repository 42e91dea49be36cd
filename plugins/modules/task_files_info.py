#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: task_files_info
short_description: Find and check the user's task files before any work begins
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - A step of the C(maintain) role, which runs on the controller.
  - A relative path is looked for beside the playbook, in the current folder, and beside the inventory.
extends_documentation_fragment:
  - edgeops.maintenance.attributes.info
options:
  files:
    description: Each variable's name, and the path that it holds, which may be empty.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Find the work
  edgeops.maintenance.task_files_info:
    files:
      maintain_tasks: tasks/patch.yml
"""

RETURN = r"""
files:
  description: The same names, with absolute paths.
  returned: success
  type: dict
"""
