"""Restore beside a run that follows an upgrade."""

import pytest

from lab.hub import NO_IMPORT
from lab.playbooks import Ansible
from lab.single_node import HEARTBEAT, NEW
from lab.upgrade_driver import IMAGE, SEED
from lab.web import Reply
from support import codes


@pytest.mark.slow
def test_restore_leaves_a_live_upgrade_alone(sno, hub, drive, tmp_path):
    host = {"maintain_kubeconfig": sno.kubeconfig, "upgrade_hub_kubeconfig": hub.kubeconfig}
    hosts = {"sno": host | {"upgrade_seed_image": IMAGE, "upgrade_seed_version": NEW, "upgrade_check_seed": False}}
    sno.agent.script.hold.add("pre-pivot")
    with Ansible(tmp_path / "live", hosts).start("edgeops.maintenance.upgrade") as live:
        try:
            drive.until_in("pre-pivot")
            restore = Ansible(tmp_path / "restore", hosts).run("edgeops.maintenance.restore")
            import_is_off = NO_IMPORT in hub.annotations("sno")
        finally:
            drive.release()
            output = live.communicate()[0]
    assert (sno.agent.started, live.returncode, import_is_off) == (["Prep", "Upgrade", "Finalizing"], 0, True), output
    assert (restore.code, "set restore_force" in restore.output) == (2, True), restore.output
    assert sno.api.get(HEARTBEAT) is None


def test_a_live_run_is_aborted_only_by_force_and_then_does_not_start_again(sno, drive):
    sno.agent.script.hold.add("pre-pivot")
    live = drive.start("upgraded", **SEED)
    drive.until_in("pre-pivot")
    assert drive.run(None, "ibu_restore").items() >= {"status": "held", "changed": False}.items()
    assert drive.run(None, "ibu_restore", force=True)["outcome"] == "aborted"
    assert (live.result()["failed"], live.result()["outcome"]) == (True, "aborted")
    assert (sno.agent.started, sno.api.get(HEARTBEAT)) == (["Prep", "Upgrade", "Aborting"], None)


def test_a_run_does_not_undo_an_administrators_abort(sno, drive):
    sno.agent.script.hold.add("prep")
    live = drive.start("prepared", **SEED, timeout=15)
    drive.until_in("prep")
    sno.api.patch(sno.agent.path, {"spec": {"stage": "Idle"}})
    assert "Someone else aborted" in live.result()["msg"]
    assert drive.requested() == ["Prep"]


def test_an_account_without_the_lease_upgrades_and_is_warned(drive):
    forbidden = Reply(403, {"kind": "Status", "message": "forbidden"})
    kubeconfig = drive.behind(lambda request, forward: forbidden if request.path == HEARTBEAT else forward())
    result = drive.run("upgraded", **SEED, kubeconfig=kubeconfig)
    assert (result["outcome"], "no_heartbeat" in codes(result["cautions"])) == ("upgraded", True)
