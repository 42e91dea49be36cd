# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import re

from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..plugin_utils._in_process import InProcessAction, display
from ..plugin_utils._journal import digest
from ..plugin_utils._report.folder import FILES, ReportFolder, read_report
from ..plugin_utils._report.model import merged
from ..plugin_utils._report.tables import as_text, summary


def perform(options: Json, run: Run) -> Json:
    folder = ReportFolder(options["dir"], options["id"])
    others = sorted(map(read_report, options["merge"] or ()), key=lambda other: str(other.get("written")))
    files = {kind: str(folder.path / name) for kind, name in FILES.items()}
    if run.check_mode:
        report = merged([*others, folder.current(options["title"], options["hosts"])])
    else:
        report = folder.write(options["title"], options["hosts"], others)
    if options["show"]:
        display.display(as_text(report))
    if not run.check_mode:
        display.display(f"The report is in {files['html']}")
    return {"files": files, "summary": summary(report), "artifacts": _artifacts(report, options["hosts"])}


def _artifacts(report: Json, hosts: list[str] | None) -> Json:
    sites: dict[str, Json] = {}
    for host in report["hosts"]:
        if hosts is None or host["name"] in hosts:
            sites.setdefault(host["site"], {})[host["name"]] = {key: host[key] for key in ("outcome", "message")}
    return {
        re.sub(
            r"\W", "_", f"edgeops_{report['title'].lower()}_{site}_{digest(repr(sorted(rows)))[:6]}", flags=re.ASCII
        ): {
            "id": report["id"],
            "site": site,
            "hosts": rows,
        }
        for site, rows in sites.items()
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
            "show": {"type": "bool", "default": False},
        },
        perform,
        acts=False,
    )
