# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..plugin_utils._in_process import InProcessAction
from ..plugin_utils._journal import VARIABLE
from ..plugin_utils._report.folder import ReportFolder

ARGUMENT_SPEC = {"outcome": {"type": "str"}, "message": {"type": "str"}, "what": {"type": "str"}}


class ActionModule(InProcessAction):
    controller_only = True

    def chosen_operation(self) -> Operation:
        return Operation(ARGUMENT_SPEC, self._perform, acts=False)

    def _perform(self, options: Json, run: Run) -> Json:
        if not any(options.values()):
            return {"earlier_outcome": self._begin()}
        message = options["message"] or ""
        if options["what"]:
            run.note(f"Host {self.host}", options["what"], message)
        if options["outcome"]:
            self.record(outcome={"outcome": options["outcome"], "message": message})
        return {}

    def _begin(self) -> str:
        if not (settings := self.variable(VARIABLE)):
            return ""
        report = ReportFolder(str(settings["dir"]), str(settings["id"])).current(hosts=[self.host])
        if self.journal:
            self.journal.add({})
        return next((str(host["outcome"]) for host in report["hosts"] if host["name"] == self.host), "")
