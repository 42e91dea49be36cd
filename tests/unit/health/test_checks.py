import json

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.kube.kinds import Kind
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._health.checks import read_checks
from ansible_collections.edgeops.maintenance.plugins.module_utils._health.objects import judged
from hypothesis import given
from hypothesis import strategies as st

from support import fail

WEB = {"api_version": "apps/v1", "kind": "Deployment", "name": "web", "condition": "Available"}


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("https://ops:secret@example.net", "is not a list of checks"),
        (["https://ops:secret@example.net"], "exactly one of the keys"),
        ([WEB | {"url": "http://a"}], "exactly one of the keys"),
        ([WEB, WEB | {"namspace": "a"}], "maintain_health, check 2: It has namspace"),
        ([{"kind": "Pod"}], "no api_version and no condition"),
        ([WEB | {"label_selectors": "a=b"}], "both name and label_selectors"),
        ([WEB | {"api_version": "../v1"}], "v1 or apps/v1"),
        ([WEB | {"condition": "Ready=yes"}], "Degraded=False"),
        ([WEB | {"condition": True}], "Put it in quotes"),
        ([{"url": "ftp://ops:secret@example.net"}], "not an HTTP URL"),
        ([{"url": "http://ops:12/secret@example.net"}], "not an HTTP URL"),
        ([{"url": "http://a", "validate_certs": "maybe"}], "true or false"),
        ([{"alerts": None}], "It has no alerts"),
        ([{"alerts": "DiskFull"}], "Write severity=critical"),
        ([{"alerts": "severity='critical'"}], "Write severity=critical"),
        ([{"alerts": "severity==critical"}], "Write severity=critical"),
        ([{"alerts": [], "alertmanager_url": "http://ops:secret@a"}], "holds a credential"),
        ([WEB] * 51, "Give up to 50"),
    ],
)
def test_a_bad_check_is_named_and_no_login_is_quoted(value, said):
    with pytest.raises(MaintenanceError) as refusal:
        read_checks(value, "maintain_health")
    assert said in str(refusal.value)
    assert "secret" not in str(refusal.value)


def test_a_bad_soak_is_refused():
    assert "soak is -1" in fail("health_info", soak=-1)["msg"]


TEXT = st.text('ab=~!,"\\{} \n1')
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT, lambda v: st.lists(v) | st.dictionaries(TEXT, v), max_leaves=4
)


@given(
    st.sampled_from([WEB, {"url": "http://a"}, {"alerts": []}]),
    st.sampled_from([*WEB, "url", "alerts", "label_selectors", "token"]),
    VALUES,
)
def test_any_value_is_refused_or_reads_the_same_again(check, key, value):
    try:
        checks = read_checks([check | {key: value}], "checks")
    except MaintenanceError as error:
        assert str(error).startswith("checks, check 1: ")
    else:
        assert read_checks(json.dumps(checks), "checks") == checks


@given(st.dictionaries(st.sampled_from("abc"), TEXT))
def test_a_labels_value_never_becomes_another_matcher(labels):
    (check,) = read_checks({"alerts": labels}, "checks")
    assert read_checks(check, "checks") == [check]
    assert {matcher[0]: json.loads(matcher[2:]) for matcher in check["alerts"]} == {
        k: v.strip() for k, v in labels.items()
    }


@pytest.mark.parametrize(
    ("of_condition", "of_status", "found"),
    [
        ({}, {}, []),
        ({}, {"observedGeneration": 1}, ["stale_status"]),
        ({"observedGeneration": 1}, {"observedGeneration": 2}, ["stale_status"]),
        ({}, {"observedGeneration": "a-hash"}, []),
        # A running VM whose spec was edited, and an object that was restored from a backup.
        ({}, {"observedGeneration": 1, "desiredGeneration": 2}, []),
        ({}, {"observedGeneration": 7}, []),
        ({}, {"conditions": {"Ready": True}}, ["unhealthy"]),
    ],
)
def test_which_generation_a_condition_is_of(of_condition, of_status, found):
    status = {"conditions": [{"type": "Ready", "status": "True", **of_condition}], **of_status}
    symptoms = judged(
        Kind("a/v1", "A", "as"),
        "A",
        {"condition": "Ready"},
        True,
        [{"metadata": {"name": "a", "generation": 2}, "status": status}],
    )
    assert [symptom.finding.code for symptom in symptoms] == found
