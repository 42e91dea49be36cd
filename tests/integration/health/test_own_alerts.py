"""The alerts of the shipped rules, on a real Alertmanager."""

from support import fail, succeed

OURS = "EdgeopsMaintenanceRebootOverdue"


def test_they_hold_no_run_up(alertmanager):
    asked = {"alertmanager_url": alertmanager.url, "checks": {"alerts": {"severity": "warning"}}, "timeout": 1}
    alertmanager.fire(OURS, severity="warning", site="oslo", host="a")
    succeed("health_info", **asked)
    alertmanager.fire("DiskFull", severity="warning")
    assert [row["object"] for row in fail("health_info", **asked)["blockers"]] == ["Alert DiskFull"]


def test_a_window_does_not_silence_them_and_their_label_site_does_not_widen_its_silences(alertmanager, tmp_path):
    alertmanager.fire(OURS, site="oslo", host="a")
    window = {"name": "night", "duration": "1h", "store": tmp_path, "alertmanager_url": alertmanager.url}
    window |= {"silence_labels": {"nodes": ["host"]}, "silence_also": [{"site": "oslo"}]}
    visit = {"window": window, "visitor": "a", "site": ["oslo"], "cluster": False}
    succeed("window_step", step="open", **visit)
    alertmanager.fire("Here", host="a")
    alertmanager.fire("Elsewhere", host="a", cluster="lima")
    assert alertmanager.silenced() == {"Here"}
    succeed("window_step", step="turn", **visit)
    assert len(alertmanager.silences()) == 2
    firing = succeed("window_step", step="close", **visit)["firing"]
    assert [row["name"] for row in firing if row["in_window"]] == ["Here"]
