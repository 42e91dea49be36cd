import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.outline import Outline
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.seen import Seen
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.sites import judge


@pytest.mark.parametrize(
    ("survey", "outcome"),
    [
        ({"safe": True, "blockers": []}, "safe"),
        ({"safe": False, "blockers": []}, "uncertain"),
        ({"safe": False, "blockers": [{"code": "capacity"}]}, "blocked"),
        ({"msg": "Cannot reach the cluster."}, "failed"),
    ],
)
def test_a_preview_is_safe_only_if_its_plan_is(survey, outcome):
    verdict = judge({"a": Outline(preset="preview", node="a")}, {"a": Seen()}, survey, {})
    assert verdict.seen["a"].outcome == outcome
