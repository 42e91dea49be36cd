import base64
import json
import zlib

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.connection import BMC_OPTIONS
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._bmc_login import with_bmc_login
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.artifacts import artifacts_of, unpacked
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.model import new_report
from hypothesis import given
from hypothesis import strategies as st


def report_of(*hosts, title="Maintenance", message=""):
    rows = [{"name": name, "site": "north", "outcome": "done", "message": message} for name in hosts]
    return new_report("CHG-1", title) | {"hosts": rows}


@given(st.text())
def test_a_report_survives_as_an_artifact(message):
    report = report_of("a", message=message)
    [artifact] = [value for key, value in artifacts_of(report, None).items() if key.startswith("edgeops_report_")]
    assert unpacked(json.loads(json.dumps(artifact))) == report | {"format": 1}


def test_slices_and_previews_share_no_key():
    reports = [report_of("a"), report_of("b"), report_of("a", title="Preview")]
    assert len({key for report in reports for key in artifacts_of(report, None)}) == 6


@pytest.mark.parametrize("packed", ["", "not base64", 7, None, base64.b64encode(zlib.compress(b"[]")).decode()])
def test_a_damaged_artifact_is_refused(packed):
    with pytest.raises(MaintenanceError, match="damaged"):
        unpacked({"packed": packed})


@pytest.mark.parametrize(
    ("options", "variables", "login"),
    [
        ({}, {}, {"username": "env", "password": "env-secret"}),
        ({}, {"edgeops_bmc_username": "u", "edgeops_bmc_password": "p"}, {"username": "u", "password": "p"}),
        ({"username": "own"}, {}, {"username": "own"}),
    ],
)
def test_a_login_comes_whole_from_the_nearest_source(monkeypatch, options, variables, login):
    monkeypatch.setenv("BMC_USERNAME", "env")
    monkeypatch.setenv("BMC_PASSWORD", "env-secret")
    assert with_bmc_login(BMC_OPTIONS, {"address": "a", **options}, variables.get) == {"address": "a", **login}


def test_half_a_login_names_the_remedy(monkeypatch):
    monkeypatch.setenv("BMC_PASSWORD", "env-secret")
    with pytest.raises(MaintenanceError, match="edgeops_bmc_password"):
        with_bmc_login(BMC_OPTIONS, {"address": "a"}, {"edgeops_bmc_username": "u"}.get)
