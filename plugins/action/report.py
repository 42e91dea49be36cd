# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..plugin_utils._in_process import InProcessAction, display
from ..plugin_utils._report.artifacts import artifacts_of, unpacked
from ..plugin_utils._report.folder import FILES, ReportFolder, read_report
from ..plugin_utils._report.model import new_report
from ..plugin_utils._report.tables import as_text
from ..plugin_utils._report.verdict import summary


def perform(options: Json, run: Run) -> Json:
    folder = ReportFolder(options["dir"], options["id"])
    others = [read_report(unpacked(source)) for source in options["merge"] or ()]
    others.sort(key=lambda other: str(other.get("written")))
    if options["expected"]:
        absent = {"site": "", "outcome": "unreported", "message": "No job reported on it. See the jobs' output."}
        known = {host["name"] for other in others for host in other.get("hosts", ())}
        missing = [{"name": name, **absent} for name in options["expected"] if name not in known]
        others.insert(0, new_report(options["id"], options["title"]) | {"hosts": missing})
    files = {kind: str(folder.path / name) for kind, name in FILES.items()}
    if run.check_mode:
        report = folder.current(options["title"], options["hosts"], others)
    else:
        report = folder.write(options["title"], options["hosts"], others)
    if options["show"]:
        display.display(as_text(report))
    if not run.check_mode:
        display.display(f"The report is in {files['html']}")
    return {
        "files": files,
        "summary": summary(report),
        "outcomes": {host["name"]: host["outcome"] for host in report["hosts"]},
        "artifacts": artifacts_of(report, options["hosts"] or None),
    }


class ActionModule(InProcessAction):
    controller_only = True
    operation = Operation(
        {
            "dir": {"type": "path", "required": True},
            "id": {"type": "str", "required": True},
            "title": {"type": "str", "default": "Maintenance"},
            "hosts": {"type": "list", "elements": "str"},
            "merge": {"type": "list", "elements": "raw"},
            "expected": {"type": "list", "elements": "str"},
            "show": {"type": "bool", "default": False},
        },
        perform,
        acts=False,
    )
