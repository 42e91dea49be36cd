# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: host_pattern
short_description: A host pattern, unless it leaves its play with no host
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - Ansible counts a play with no hosts as a success. In a play's C(hosts), this fails the run instead.
  - It respects C(--limit). A slice of an AWX job passes, because the hosts may be in other slices.
  - So does any run with the extra variable C(edgeops_allow_no_hosts=true).
options:
  _terms:
    description: The host pattern.
    type: list
    elements: raw
    required: true
  variable:
    description: The name of the variable that sets the pattern, for the message.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Patch
  hosts: "{{ query('edgeops.maintenance.host_pattern', patch_hosts, variable='patch_hosts') }}"
  tasks: []
"""

RETURN = r"""
_list:
  description: The pattern as it was given.
  type: list
  elements: str
"""

from collections.abc import Mapping
from typing import Any

from ansible import context
from ansible.errors import AnsibleLookupError
from ansible.inventory.manager import PATTERN_WITH_SUBSCRIPT, InventoryManager, split_host_pattern
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.lookup import LookupBase

from ..module_utils._core.data import listing, nearest
from ..plugin_utils._bastion import is_a_slice


# Not a play on localhost, which --limit would skip.
class LookupModule(LookupBase):
    def run(self, terms: Any, variables: Any = None, **kwargs: Any) -> list[str]:
        self.set_options(direct=kwargs)
        pattern = [str(item) for term in terms for item in (term if isinstance(term, list) else [term])]
        if not context.CLIARGS.get("syntax") and (fault := self._fault(pattern, variables)):
            raise AnsibleLookupError(f"Nothing was done, as {fault}")
        return pattern

    def _fault(self, pattern: list[str], variables: Any) -> str:
        parts = split_host_pattern(pattern)
        named = f"{self.get_option('variable')} ({listing(parts)})"
        if is_a_slice(variables):
            if any(PATTERN_WITH_SUBSCRIPT.match(part) for part in parts if not part.startswith("~")):
                return f"{named} picks hosts by position, which means others in each slice. Name the hosts, or a group."
            return ""
        if boolean(variables.get("edgeops_allow_no_hosts", False), strict=False):
            return ""
        return _why_no_hosts(variables["groups"], pattern, named, variables.get("ansible_limit"))


def _why_no_hosts(groups: Mapping[str, list[str]], pattern: list[str], named: str, limit: str | None) -> str:
    inventory = InventoryManager(DataLoader(), parse=False)
    for group, hosts in groups.items():
        inventory.add_group(group)
        for host in hosts:
            inventory.add_host(host, group)
    inventory.subset(limit or None)
    if inventory.get_hosts(pattern):
        return ""
    if inventory.get_hosts(pattern, ignore_limits=True):
        return f"--limit ({limit}) leaves out every host of {named}. Widen one of them."
    if not groups["all"]:
        return (
            "the inventory has no hosts. Name it with -i, fix the errors in the warnings above, "
            "and check it with `ansible-inventory --graph`."
        )
    known = {*groups, *inventory.hosts}
    unknown = next((name for part in split_host_pattern(pattern) if (name := part.lstrip("&!")) not in known), None)
    hint = f" The nearest names are: {listing(nearest(unknown, known))}." if unknown else ""
    return f"{named} matches no host.{hint} Correct it; `ansible-inventory --graph` lists the hosts and groups."
