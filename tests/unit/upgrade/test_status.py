from datetime import UTC, datetime

import pytest
import yaml
from ansible_collections.edgeops.maintenance.plugins.module_utils._upgrade import summary
from ansible_collections.edgeops.maintenance.plugins.module_utils._upgrade.status import Phase, read

from support import shared

# The stage that a fragment belongs to, its phase, whether it can be believed, and how its message begins.
SAMPLES = {
    "ibu-autorollback-init-monitor": ("Upgrade", "auto_rolled_back", True, "Rollback due to LCA Init Monitor timeout"),
    "ibu-autorollback-postpivot-list": ("Upgrade", "auto_rolled_back", True, "Rollback due to postpivot failure"),
    "ibu-autorollback-service-unit": ("Upgrade", "auto_rolled_back", True, "Rollback due to service-unit failure"),
    "ibu-idle": ("Idle", "idle", True, "Idle"),
    "lca_v1_imagebasedupgrade": ("Idle", "unknown", False, ""),
    "status-abort-failed": ("Idle", "abort_failed", True, "failed to delete all the backup CRs"),
    "status-history": ("Rollback", "unknown", False, ""),
    "status-prep-completed": ("Prep", "prepared", True, "Prep stage completed"),
    "status-prep-precache": ("Prep", "preparing", True, "Precache job in progress"),
    "status-prep-stateroot": ("Prep", "preparing", True, "Stateroot setup job in progress"),
    "status-upgrade-completed": ("Upgrade", "upgraded", True, "Upgrade completed"),
    "status-upgrade-postpivot-waiting": ("Upgrade", "after_pivot", True, "Waiting for system to stabilize"),
}


def sample(name):
    document = yaml.safe_load(shared(f"samples/ibu/{name}.yaml").read_text())
    if "kind" in document:
        return document.get("items", [document])[0]
    status = document.get("status", document)
    # Two fragments are cut above this field.
    metadata = {"generation": status.setdefault("observedGeneration", 5)}
    return {"metadata": metadata, "spec": {"stage": SAMPLES[name][0]}, "status": status}


def test_no_upstream_status_is_left_out():
    files = [path.stem for pattern in ("ibu-*", "status-*") for path in shared("samples/ibu").glob(pattern)]
    assert files
    assert set(files) <= set(SAMPLES)


@pytest.mark.parametrize("name", SAMPLES)
def test_upstreams_statuses_are_read_rightly_in_any_order_of_conditions(name):
    obj = sample(name)
    for _order in range(2):
        now = read(obj, "4.14.7")
        assert (now.stage, now.phase, now.fresh) == SAMPLES[name][:3]
        assert now.message.startswith(SAMPLES[name][3])
        assert not now.armed
        obj.get("status", {}).get("conditions", []).reverse()


def test_a_cause_of_several_lines_the_history_and_the_expiry_are_kept():
    assert summary.described(read(sample("ibu-autorollback-postpivot-list"), ""))["cause"].endswith("exit status 125")
    assert [entry["stage"] for entry in read(sample("status-history"), "").history] == ["Prep", "Upgrade", "Rollback"]
    completed = read(sample("status-upgrade-completed"), "")
    assert [item.code for item in summary.rollback_expired(completed, datetime.now(UTC))] == ["rollback_expired"]
    assert list(summary.rollback_expired(completed, datetime(2020, 1, 1, tzinfo=UTC))) == []


@pytest.mark.parametrize(
    ("cause", "phase"),
    [("Uncontrolled rollback", Phase.AUTO_ROLLED_BACK), ("Failed backup CRs: apps", Phase.FAILED_BEFORE_PIVOT)],
)
def test_only_the_message_tells_a_rollback_from_a_failure_before_the_pivot(cause, phase):
    failed = {"type": "UpgradeInProgress", "status": "False", "reason": "Failed", "message": cause}
    assert (
        read({"metadata": {}, "spec": {"stage": "Upgrade"}, "status": {"conditions": [failed]}}, "4.1.0").phase is phase
    )
