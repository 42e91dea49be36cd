# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: rollout_hosts
short_description: The hosts that need a task of their own in a part of the rollout under way
version_added: 0.2.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description: The playbooks name their plays' hosts with it, so that the other hosts cost no fork.
options:
  _terms:
    description: V(read), V(ask), V(plan), V(open), V(work), V(close), or V(all).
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

from ..module_utils._rollout.crews import PLAYS, forked
from ..module_utils._rollout.steps import Stage
from ..plugin_utils._rollout.playbook_run import joined, latest_board

_STAGES = {**PLAYS, "close": (Stage.CLOSE,)}


class LookupModule(LookupBase):
    def run(self, terms: Any, variables: Any = None, **kwargs: Any) -> list[str]:
        if terms[0] == "read":
            return joined()[:1] or ["!all"]
        if not (board := latest_board()) or not board.version:
            return ["!all"]
        if terms[0] in _STAGES:
            return forked(board, *_STAGES[terms[0]]) or ["!all"]
        if terms[0] == "work":
            return list(board.get("crews") or ["!all"])
        # The status of a fleet is one table, and no host has a result of its own.
        return board.rollout.hosts[: 1 if board.rollout.preset == "status" else None]
