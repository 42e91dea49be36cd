"""The preview's plan, as a file and as an artifact of AWX."""

from __future__ import annotations

import shlex

from ...module_utils._core.data import Json
from ...module_utils._core.files import write_atomically
from ...module_utils._rollout import approval
from ...module_utils._rollout.board import Board
from .._in_process import display
from .._report.folder import ReportFolder


def publish_plan(board: Board, folder: ReportFolder, check_mode: bool) -> Json:
    plan = approval.plan_of(board)
    if not check_mode:
        write_atomically(file := folder.path / approval.FILE, approval.as_text(plan))
        display.display(f"To bind a run to this plan, add: -e maintain_plan={shlex.quote(str(file))}")
    return {approval.ARTIFACT: plan}
