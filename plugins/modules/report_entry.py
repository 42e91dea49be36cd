#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: report_entry
short_description: Put the host's outcome into the report
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - Adds to the journal that M(edgeops.maintenance.report) reads. It runs on the controller.
  - With no option it checks that the journal can be written and that an earlier report can be read, as the roles do
    before they begin.
extends_documentation_fragment:
  - edgeops.maintenance.attributes.info
options:
  outcome:
    description: One word, such as V(done), V(skipped), V(deferred) or V(failed).
    type: str
  message:
    description: A sentence about it.
    type: str
  what:
    description: Something that was done, for the list of actions.
    type: str
"""

EXAMPLES = r"""
- name: Note a step of our own
  edgeops.maintenance.report_entry:
    what: flashed the firmware
    message: the vendor's advisory asks for 2.19
"""

RETURN = r"""
earlier_outcome:
  description: The host's outcome in earlier runs of the change, or empty.
  returned: when called with no option
  type: str
"""
