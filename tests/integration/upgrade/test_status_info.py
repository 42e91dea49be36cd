from engine import part
from lab.single_node import NEW
from support import succeed


def test_an_upgrade_is_in_the_status_until_it_is_idle(sno, drive):
    def status():
        return succeed("status_info", kubeconfig=sno.plane.kubeconfig_for("viewer"), timeout=60)["status"]

    assert (status()["upgrade"], status()["unread"]) == (None, [])
    drive.to("before_pivot")
    seen = status()
    assert [seen["upgrade"][key] for key in ("version", "phase", "failed")] == [NEW, "before_pivot", False]
    assert f"Image based upgrade to {NEW}: before pivot." in part("status").table({"sno": seen})
