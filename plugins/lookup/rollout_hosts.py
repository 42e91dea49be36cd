# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: rollout_hosts
short_description: The hosts that one play of the run under way needs
version_added: 0.2.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description: The playbooks name their plays' hosts with it, so that the other hosts cost no fork.
options:
  _terms:
    description: V(look), V(work), V(close), V(failed), or V(all).
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Work
  hosts: "{{ query('edgeops.maintenance.rollout_hosts', 'work') }}"
  tasks: []
"""

RETURN = r"""
_list:
  description: Their names, in the order in which they must get a fork.
  type: list
  elements: str
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils._rollout import playbook_process, roster


class LookupModule(LookupBase):
    def run(self, terms: Any, variables: Any = None, **kwargs: Any) -> list[str]:
        return roster.hosts_of(terms[0], playbook_process.dropped_hosts()) or ["!all"]
