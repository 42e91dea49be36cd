# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: documents
short_description: The texts of the YAML or JSON files that a variable names
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - Looks for a relative path beside your playbook and in its C(files), in the current folder, and beside the inventory.
  - Reads UTF-8, UTF-16 and UTF-32, with or without a byte order mark, and any line ends. A file may have up to 4 MiB.
  - A file that cannot be parsed is refused by its name and line. Its content is never quoted.
options:
  _terms:
    description: Paths, as lists or as text with one on each line. Blank ones are left out.
    type: list
    elements: raw
    required: true
  variable:
    description: The variable that holds the paths, for error messages.
    type: str
    default: A variable
"""

EXAMPLES = r"""
- name: Check an upgrade with the manifests that a survey names
  edgeops.maintenance.ibu_info:
    extra_manifests_yaml: "{{ query('edgeops.maintenance.documents', manifest_files, variable='manifest_files') }}"
"""

RETURN = r"""
_list:
  description: One text for each file.
  type: list
  elements: str
"""

from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..module_utils._core.errors import MaintenanceError
from ..module_utils._rollout.variables import paths
from ..plugin_utils import _user_files


class LookupModule(LookupBase):
    def run(self, terms: Any, variables: Any = None, **kwargs: Any) -> list[str]:
        self.set_options(direct=kwargs)
        name = self.get_option("variable")
        folders = variables["playbook_dir"], variables.get("inventory_dir")
        try:
            given = [path for term in terms for path in paths(term, name)]
            return [_user_files.document(name, _user_files.find(name, path, *folders, ("files", ""))) for path in given]
        except MaintenanceError as error:
            raise AnsibleError(str(error)) from None
