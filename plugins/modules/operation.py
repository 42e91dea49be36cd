#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: operation
short_description: Carry one operation of a run to a bastion
version_added: 0.4.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - The playbooks and roles call it by themselves. Its operations and their options change between releases.
extends_documentation_fragment:
  - edgeops.maintenance.attributes
options:
  name:
    description: The operation.
    type: str
    required: true
  options:
    description: Its options.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Find out which cluster the bastion reaches
  edgeops.maintenance.operation:
    name: site_info
  delegate_to: bastion
"""

RETURN = r"""
msg:
  description: Why the operation has failed. What else is returned depends on the operation.
  returned: failure
  type: str
"""

from ..module_utils._ansible import carry_operation
from ..module_utils._operations.registry import OPERATIONS


def main() -> None:
    carry_operation(OPERATIONS)


if __name__ == "__main__":
    main()
