# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: files_unchanged
short_description: Fail if a file that the user's tasks read has changed since the run began
version_added: 0.3.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description: The role makes it a condition of each task of the user's, so that a file that was edited does not run.
options:
  _terms:
    description: The task file that the host is to run.
    type: list
    elements: str
    required: true
  play:
    description: As the option of M(edgeops.maintenance.rollout).
    type: str
    required: true
  has_begun:
    description: Whether Ansible has loaded that file already, so that only the files that it reads later matter.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Run your tasks
  ansible.builtin.include_tasks: /home/ops/work.yml
  when: lookup('edgeops.maintenance.files_unchanged', '/home/ops/work.yml', play='ours', has_begun=false)
"""

RETURN = r"""
_list:
  description: Always true.
  type: list
  elements: bool
"""

import multiprocessing
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils._core.data import listing
from ..plugin_utils._tasks import guard


class LookupModule(LookupBase):
    def run(self, terms: Any, variables: Any = None, **kwargs: Any) -> list[bool]:
        host, play = str(variables["inventory_hostname"]), str(kwargs["play"])
        if multiprocessing.parent_process() is None:
            # Only a meta task is judged in the playbook's own process, where an error would end the run for all hosts.
            return [True]
        for snapshot in guard.snapshots_of(host, play).values():
            if snapshot.file == terms[0] and (edited := snapshot.edited(kwargs.get("has_begun", True))):
                raise AnsibleLookupError(
                    f"{listing(edited)} has changed since this run began, so the tasks stop here. Run it again."
                )
        return [True]
