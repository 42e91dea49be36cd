# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ansible.errors import AnsibleError

from ..module_utils._core.data import Json
from ..module_utils._core.errors import MaintenanceError
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..plugin_utils import _user_files
from ..plugin_utils._in_process import InProcessAction

ARGUMENT_SPEC = {"files": {"type": "dict", "required": True}}


class ActionModule(InProcessAction):
    controller_only = True

    def chosen_operation(self) -> Operation:
        return Operation(ARGUMENT_SPEC, self._perform, acts=False)

    def _perform(self, options: Json, run: Run) -> Json:
        given = {name: str(path or "").strip() for name, path in options["files"].items()}
        return {"files": {name: path and self._checked(name, path) for name, path in given.items()}}

    def _checked(self, variable: str, path: str) -> str:
        """Ansible would find a fault only on reaching the file, with the node drained, and past any rescue."""
        file = _user_files.find(variable, path, self.variable("playbook_dir"), self.variable("inventory_dir"))
        try:
            tasks = self._loader.load_from_file(str(file), cache="none") or []
        except AnsibleError as error:
            cause = str(error.message).splitlines()[0].rstrip(".")
            raise MaintenanceError(f"{variable} ({file}) cannot be read: {cause}. Repair it.") from None
        if not isinstance(tasks, list) or not all(isinstance(task, dict) and "hosts" not in task for task in tasks):
            raise MaintenanceError(f"{variable} ({file}) is not a list of tasks. Leave out any play around them.")
        return str(file)
