import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.replies import Survey
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.sites import judge
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.spec import HostSpec
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.state import HostState


@pytest.mark.parametrize(
    ("survey", "outcome"),
    [
        ({"safe": True, "blockers": []}, "safe"),
        ({"safe": False, "blockers": []}, "uncertain"),
        ({"safe": False, "blockers": [{"code": "capacity"}]}, "blocked"),
        ({"failed": True, "msg": "Cannot reach the cluster."}, "failed"),
    ],
)
def test_a_preview_is_safe_only_if_its_plan_is(survey, outcome):
    verdict = judge({"a": HostSpec(preset="preview", node="a")}, {"a": HostState()}, Survey(**survey), {})
    assert verdict.states["a"].outcome == outcome
