"""Every row of the transition table against every state, under the upstream CRD's validation rules if at hand."""

import pytest

from lab.api import ApiFailure
from lab.single_node import NEW, OLD
from lab.upgrade_driver import CAUSE, ROWS, SEED
from support import codes, shared

STATES = ("prepared", "upgraded", "finalized", "aborted", "rolled_back")
# For each state: the stages requested and the outcome, or "!" for the row's own failure, or "-" and a blocker.
TABLE = """
idle                | Prep prepared | Prep Upgrade upgraded | idle           | idle            | idle
aborting            | Prep prepared | Prep Upgrade upgraded | -would_abort   | aborted         | idle
finalizing          | current       | current               | finalized      | -would_finalize | -nothing_to_roll_back
abort_failed        | !             | !                     | -would_abort   | !               | !
finalize_failed     | !             | !                     | !              | -would_finalize | !
preparing           | prepared      | Upgrade upgraded      | -would_abort   | Idle aborted    | -before_pivot
prep_failed         | !             | !                     | -would_abort   | Idle aborted    | -before_pivot
prepared            | prepared      | Upgrade upgraded      | -would_abort   | Idle aborted    | -before_pivot
before_pivot        | before_pivot  | upgraded              | -would_abort   | Idle aborted    | -before_pivot
after_pivot         | after_pivot   | upgraded              | -past_pivot    | -past_pivot     | Rollback rolled_back
failed_before_pivot | !             | !                     | -would_abort   | Idle aborted    | -before_pivot
failed_after_pivot  | !             | !                     | -past_pivot    | -past_pivot     | Rollback rolled_back
auto_rolled_back    | !             | !                     | -would_abort   | Idle aborted    | auto_rolled_back
upgraded            | upgraded      | upgraded              | Idle finalized | -would_finalize | Rollback rolled_back
rolling_back        | !rolled_back  | !rolled_back          | -past_pivot    | -past_pivot     | rolled_back
rollback_failed     | !             | !                     | !              | !               | !
rolled_back         | !rolled_back  | !rolled_back          | Idle finalized | -would_finalize | rolled_back
"""
CELLS = {
    (row.strip(), state): cell.split()
    for row, *cells in (line.split("|") for line in TABLE.strip().splitlines())
    for state, cell in zip(STATES, cells, strict=True)
}


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("row", ROWS)
def test_each_row_goes_to_each_state_by_valid_transitions_only(sno, drive, row, state):
    *stages, outcome = CELLS[row, state]
    drive.to(row)
    assert drive.run(None, "ibu_info", **SEED)["phase"] == row
    rehearsal = drive.run(state, check_mode=True, **SEED)
    assert sno.plane.writes() == []

    task = drive.start(state, **SEED)
    drive.release()
    result = task.result()

    assert drive.requested() == stages
    assert not [e for e in sno.plane.writes() if e.get("responseStatus", {}).get("code") == 422]
    assert result["changed"] == bool(stages)
    assert [a["what"] for a in rehearsal["actions"]] == [f"request stage {stage}" for stage in stages]
    assert bool(result.get("failed")) == bool(rehearsal.get("failed")) == (outcome[0] in "!-")
    if outcome[0] == "-":
        assert codes(result["blockers"]) == [outcome[1:]]
    elif outcome == "!":
        assert result["outcome"] == row
        assert CAUSE in result["cause"]
        assert CAUSE in result["msg"]
    else:
        assert result["outcome"] == outcome.lstrip("!")
    if outcome in ("upgraded", "current", "aborted", "rolled_back"):
        assert sno.release() == (NEW if outcome in ("upgraded", "current") else OLD)


def test_the_rules_in_this_lab_do_refuse_a_stage_out_of_turn(sno):
    shared("crds/lca.openshift.io_imagebasedupgrades.yaml")
    with pytest.raises(ApiFailure, match="the stage transition is not permitted"):
        sno.api.patch(sno.agent.path, {"spec": {"stage": "Upgrade"}})
