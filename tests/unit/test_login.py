import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.login import login


@pytest.mark.parametrize(
    ("environment", "who"),
    [
        ({}, "root"),
        ({"SUDO_USER": "root"}, "root"),
        ({"SUDO_USER": "ada"}, "ada (as root)"),
        ({"TRIGGER_UNIT": "patch.timer", "INVOCATION_ID": "1"}, "root (patch.timer)"),
        ({"INVOCATION_ID": "1", "TERM": "xterm"}, "root"),
    ],
)
def test_the_person_or_the_timer_behind_the_account(monkeypatch, environment, who):
    for name in ("SUDO_USER", "DOAS_USER", "TRIGGER_UNIT", "INVOCATION_ID", "TERM"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"LOGNAME": "root", **environment}.items():
        monkeypatch.setenv(name, value)
    assert login() == who
