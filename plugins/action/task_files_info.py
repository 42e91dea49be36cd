# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils._core.data import Json
from ..module_utils._core.errors import MaintenanceError
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..plugin_utils import _user_files
from ..plugin_utils._in_process import InProcessAction
from ..plugin_utils._tasks.fleet_files import FleetFiles, TaskFile, runs_in_step

ARGUMENT_SPEC = {"files": {"type": "dict", "required": True}}


class ActionModule(InProcessAction):
    controller_only = True

    def chosen_operation(self) -> Operation:
        return Operation(ARGUMENT_SPEC, self._perform, acts=False)

    def _perform(self, options: Json, run: Run) -> Json:
        given = {name: str(path or "").strip() for name, path in options["files"].items()}
        return {"files": {name: path and self._checked(name, path) for name, path in given.items()}}

    def _checked(self, variable: str, path: str) -> str:
        file = _user_files.find(variable, path, self.variable("playbook_dir"), self.variable("inventory_dir"))
        files = (TaskFile(variable, file, runs_in_step(self._task)),)
        found = FleetFiles(self._task, self._loader, self._templar).of_host(files, self.variables, has_plan=False)
        if faults := found.inputs[variable].faults:
            raise MaintenanceError("\n".join(f"{variable} {fault}" for fault in faults))
        return str(file)
