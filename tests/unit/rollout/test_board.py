import resource
import signal

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.board import Board


def test_a_short_write_fails_and_spoils_no_other_line(tmp_path):
    board = Board(tmp_path / "board")
    board.put("outcome", "first")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (board.path.stat().st_size + 20, limits[1]))
    try:
        with pytest.raises(MaintenanceError):
            board.put("outcome", "second" * 10)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    board.put("other", 1)
    assert (Board(board.path).get("outcome"), Board(board.path).get("other")) == ("first", 1)
