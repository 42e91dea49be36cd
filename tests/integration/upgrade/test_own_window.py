"""The upgrade playbook judges a cluster by its own definition of the window."""

from datetime import UTC, datetime, timedelta

from lab.light_fleet import LightFleet
from lab.playbooks import Ansible
from support import succeed


def test_a_stored_window_that_is_open_does_not_let_in_a_cluster_of_another_zone(tmp_path):
    start = f"{datetime.now(UTC) - timedelta(minutes=5):%H:%M}"
    window = {"name": "night", "store": tmp_path / "windows", "start": start, "duration": "1h", "repeat": "daily"}
    succeed("window", **window, timezone="UTC")
    with LightFleet(tmp_path, 1) as fleet:
        elsewhere = window | {"timezone": "Australia/Perth"}
        ansible = Ansible(tmp_path, fleet.hosts())
        outcome = ansible.run("edgeops.maintenance.upgrade", **fleet.variables(), upgrade_window=elsewhere)
        assert ("deferred" in outcome.succeeded().output, "Upgrade" in fleet.clusters["sno001"].times) == (True, False)
