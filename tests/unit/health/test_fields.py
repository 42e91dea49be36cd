import json

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.kinds import Kind
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._health.checks import read_checks
from ansible_collections.edgeops.maintenance.plugins.module_utils._health.objects import judged
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.binding import shown
from hypothesis import given
from hypothesis import strategies as st

KIND = Kind("ceph.rook.io/v1", "CephCluster", "cephclusters")
CEPH = {"api_version": KIND.api_version, "kind": KIND.name}
STATUS = {
    "ceph": {"health": "HEALTH_OK", "details": {}},
    "conditions": [{"type": "Progressing", "status": "False"}, {"type": "Ready", "status": "True"}],
    "osds": [{"up": True, "id": 0}, {"up": True, "id": 1}],
    "none": [],
}
METADATA = {"name": "a", "generation": 2, "labels": {"app": "x", "app.kubernetes.io/name": "HEALTH_OK"}}


def findings(field, equals, kind=KIND, **parts):
    (check,) = read_checks([CEPH | {"field": field, "equals": equals}], "checks")
    symptoms = judged(kind, "A", check, True, [{"metadata": METADATA, "status": STATUS, **parts}])
    return [symptom.finding for symptom in symptoms]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("status.ceph.health", "HEALTH_OK"),
        (" .status.ceph.health ", "HEALTH_OK"),
        ("{.status.ceph.health}", "HEALTH_OK"),
        ("$.status.ceph.health", "HEALTH_OK"),
        ("jsonpath='{ .status.ceph.health }'", "HEALTH_OK"),
        ("status['ceph'].health", "HEALTH_OK"),
        (r"metadata.labels.app\.kubernetes\.io/name", "HEALTH_OK"),
        ('metadata.labels["app.kubernetes.io/name"]', "HEALTH_OK"),
        (r"metadata.labels['app\.kubernetes\.io/name']", "HEALTH_OK"),
        ('.metadata.labels."app.kubernetes.io/name"', "HEALTH_OK"),
        ("metadata.labels.app.kubernetes.io/name", "HEALTH_OK"),
        ("status.conditions[1].type", "Ready"),
        ("status.conditions.1.type", "Ready"),
        ("status.conditions[-2].type", "Progressing"),
        ('{.status.conditions[?(@.type=="Ready")].status}', "True"),
        ("status.osds[?(@.id == 1)].up", True),
        ("status.osds[*].up", True),
    ],
)
def test_the_ways_to_write_a_path(field, value):
    assert findings(field, value) == []
    (finding,) = findings(field, "other")
    assert str(value).lower() in finding.message.lower().partition(" is ")[2]


@pytest.mark.parametrize(
    ("found", "equals", "holds"),
    [
        (3, "3", True),
        ("3", 3, True),
        (3, 3.0, True),
        (0, 0, True),
        (False, False, True),
        (False, "False", True),
        ("True", True, True),
        ("On", True, True),
        ("", "", True),
        ("HEALTH_WARN", ["HEALTH_OK", "HEALTH_WARN"], True),
        ("HEALTH_ERR", ["HEALTH_OK", "HEALTH_WARN"], False),
        ("HEALTH_OK", "health_ok", False),
        ("HEALTH_OK", "OK", False),
        (1, True, False),
        (False, 0, False),
        ("", False, False),
        ("1.10", 1.1, False),
        (2**60 + 1, str(2**60), False),
        (None, "None", False),
        ([], "[]", False),
    ],
)
def test_which_values_are_equal(found, equals, holds):
    assert (findings("spec.x", equals, spec={"x": found}) == []) == holds


@pytest.mark.parametrize(
    ("field", "said"),
    [
        ("status.ceph.health", "Its field status.ceph.health is 'HEALTH_OK', and must be 0 or false."),
        ("status.ceph.helth", "It has no field status.ceph.helth. The path ends at: details, health."),
        ("status.osds[2].up", "The path ends at a list of 2"),
        ("status.none[*].up", "It has no field"),
        ("status.ceph.health.more", "It has no field"),
        ("status.osds[*].id", "is 1,"),
        ("status.ceph", "is not one value"),
    ],
)
def test_the_message_says_what_is_there(field, said):
    (finding,) = findings(field, [0, False])
    assert said in f"{finding.message} {finding.remedy}"


def test_an_item_that_lacks_the_field_is_not_passed_over():
    assert findings("spec.x[*].up", True, spec={"x": [{"up": True}, {}]})


def test_only_a_field_of_the_status_can_be_behind():
    behind = STATUS | {"observedGeneration": 1}
    assert [finding.code for finding in findings("status.ceph.health", "HEALTH_OK", status=behind)] == ["stale_status"]
    assert findings("metadata.name", "a", status=behind) == []


@pytest.mark.parametrize(
    ("kind", "field"),
    [("Secret", "data.state"), ("Secret", "data"), ("ConfigMap", "data.password"), ("ConfigMap", "data.address")],
)
def test_a_secret_is_never_shown(kind, field):
    data = {"state": "aHVudGVyMg", "password": "aHVudGVyMg", "address": "https://ops:aHVudGVyMg@db"}
    (finding,) = findings(field, "other", Kind("v1", kind, ""), data=data)
    assert "aHVudGVyMg" not in repr(finding)


def test_a_plan_binds_the_accepted_values_but_not_a_secrets():
    (check,) = read_checks([CEPH | {"field": "data.a", "equals": "aHVudGVyMg"}], "checks")
    assert "aHVudGVyMg" in str(shown([check]))
    assert "aHVudGVyMg" not in str(shown([check | {"api_version": "v1", "kind": "secret"}]))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"field": "a"}, "It has no equals"),
        ({"field": "a", "equals": None}, "It has no equals"),
        ({"equals": False}, "It has no field"),
        ({}, "no condition, or field and equals"),
        ({"condition": "Ready", "field": "a", "equals": 1}, "both condition and field"),
        ({"condition": "Ready", "equals": False}, "both condition and equals"),
        ({"field": "a", "equals": []}, "equals must be a value"),
        ({"field": "a", "equals": {"b": 1}}, "equals must be a value"),
        ({"field": "a", "equals": [1, None]}, "equals must be a value"),
        ({"field": {".status.phase": None}, "equals": 1}, "Put it in quotes"),
        *(
            ({"field": field, "equals": 1}, "Write it as status.ceph.health")
            for field in ("a..b", "a.", "{.a", "{}", ".", "a[", "a[1:2]", "a b", "a=b", "{.a}{.b}", "a[0]b", "a.*")
        ),
    ],
)
def test_a_bad_check_of_a_field_is_refused(keys, said):
    with pytest.raises(MaintenanceError, match="maintain_health, check 1: ") as refusal:
        read_checks([CEPH | keys], "maintain_health")
    assert said in str(refusal.value)


SCALARS = st.booleans() | st.integers() | st.floats() | st.text("ab1. ", max_size=3)


@given(st.text("ab01.[]'\"\\{}$*?@()=- ", max_size=12), SCALARS | st.lists(SCALARS))
def test_any_path_is_refused_or_reads_the_same_again_and_can_be_judged(field, equals):
    try:
        checks = read_checks([CEPH | {"field": field, "equals": equals}], "checks")
    except MaintenanceError:
        return
    assert read_checks(json.dumps(checks), "checks") == checks
    assert len(findings(field, equals, a={"b": [{"a": 1}]}, b=[[0], "a"])) <= 1


@given(st.lists(st.text("ab1./- ", min_size=1) | st.integers(0, 2), max_size=4), st.booleans() | st.integers())
def test_any_value_is_found_by_its_path_in_brackets(steps, value):
    nested = value
    for step in reversed(steps):
        nested = {step: nested} if isinstance(step, str) else [*[None] * step, nested]
    field = "spec" + "".join(f"[{step!r}]" for step in steps)
    assert findings(field, value, spec=nested) == [] and findings(field, "other", spec=nested)
