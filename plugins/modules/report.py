#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: report
short_description: Write the report of a change
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - Writes C(report.json), C(report.md) and C(report.html) on the controller, from what this collection's modules
    journalled while the variable C(edgeops_journal) was set to a dict of C(dir), C(id) and C(site).
  - Runs of one change add to its report. The report of another change is moved to C(earlier/) in the folder.
  - It never reports a change, as the machines are not touched.
extends_documentation_fragment:
  - edgeops.maintenance.attributes.info
options:
  dir:
    description: The folder.
    type: path
    required: true
  id:
    description: The change's name.
    type: str
    required: true
  title:
    description: The heading.
    type: str
    default: Maintenance
  hosts:
    description: The hosts whose journals are taken in. Left out, all.
    type: list
    elements: str
  merge:
    description:
      - Other reports to take in, such as those of a job's slices.
      - Each is the path of a report or of a job's saved artifacts, a report's content, or the value of an
        C(edgeops_report_*) artifact.
    type: list
    elements: raw
  expected:
    description: Hosts that the reports in O(merge) should hold. One that none holds is listed as C(unreported).
    type: list
    elements: str
  show:
    description: Print the tables too.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Join the reports of three slices
  edgeops.maintenance.report:
    dir: reports/CHG-1042
    id: CHG-1042
    merge: [slice-1/report.json, slice-2/report.json, slice-3/report.json]
  run_once: true
"""

RETURN = r"""
files:
  description: The paths of the C(json), C(markdown) and C(html) files.
  returned: success
  type: dict
summary:
  description: The outcome in one line.
  returned: success
  type: str
outcomes:
  description: Each host's outcome, by its name.
  returned: success
  type: dict
artifacts:
  description:
    - The hosts' outcomes, for M(ansible.builtin.set_stats).
    - There is one top-level key for each site and set of hosts, so that AWX loses none when it joins slices.
    - One more, C(edgeops_report_*), counts each outcome in C(outcomes), and holds the whole report in packed form,
      for O(merge).
  returned: success
  type: dict
"""
