"""The preview's plan, as a file and as an artifact of AWX."""

from __future__ import annotations

import itertools
import re
import shlex
from pathlib import Path

from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._core.files import unwritable, write_atomically
from ...module_utils._rollout import approval
from ...module_utils._rollout.replies import Survey
from ...module_utils._rollout.rollout import Rollout
from ...module_utils._rollout.state import BLOCKED, TROUBLES
from .._in_process import display
from .._journal import digest
from .._report.folder import ReportFolder
from .._secrets import masked


def publish_plan(rollout: Rollout, folder: ReportFolder, check_mode: bool) -> Json:
    sites = {
        site.name: approval.PreviewedSite({h.name: (h.spec, h.state) for h in site.hosts}, site.survey or Survey())
        for site in rollout.sites
    }
    first = rollout.hosts[0].spec
    plan = masked(approval.plan_of(sites, first.id if first.named else ""))
    hosts = [host for site in plan["sites"].values() for host in site["hosts"].values()]
    unbound = list(dict.fromkeys(task for host in hosts for task in host["bound"].get("unbound", ())))
    for task in unbound:
        display.display(f"No run can be bound to this plan: {task}")
    if not check_mode:
        file = _write(plan, folder.path)
        if not unbound and not any(host["outcome"] in (BLOCKED, *TROUBLES) for host in hosts):
            display.display(f"To bind a run to this plan, add: -e maintain_plan={shlex.quote(str(file))}")
    return {approval.ARTIFACT: plan}


def _write(plan: approval.Plan, folder: Path) -> Path:
    """Any plan in the folder may have been approved. Another change's stays where it is, and this change's is kept."""
    name = re.sub(r"[^\w.-]", "_", plan["id"], flags=re.ASCII)[:100] or "unnamed"
    numbered = (f"plan-{name}-{number}.json" for number in itertools.count(2))
    files = (folder / one for one in itertools.chain([approval.FILE, f"plan-{name}.json"], numbered))
    try:
        file = next(file for file in files if not file.exists() or _is_of_the_same_change(plan, file))
        if file.exists():
            earlier = approval.as_text(approval.read_plan(file.read_bytes()))
            write_atomically(folder / "earlier" / f"plan-{name}-{digest(earlier)}.json", earlier)
    except OSError as error:
        raise unwritable(folder, error) from None
    write_atomically(file, approval.as_text(plan))
    if file.name != approval.FILE:
        display.display(f"{folder / approval.FILE} is the plan of another change, so this one is in {file.name}.")
    return file


def _is_of_the_same_change(plan: approval.Plan, file: Path) -> bool:
    try:
        return approval.is_of_the_same_change(plan, approval.read_plan(file.read_bytes()))
    except MaintenanceError:
        return False
