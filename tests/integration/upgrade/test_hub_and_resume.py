"""The hub's annotation, restore, and runs that are cut off."""

import threading

import pytest

from lab.api import ApiFailure
from lab.hub import NO_IMPORT
from lab.ibu_status import Status
from lab.processes import free_port
from lab.programs import SHARED
from lab.single_node import NEW, OLD, SingleNode
from lab.upgrade_driver import CAUSE, SEED, Driver
from lab.web import Reply
from support import codes, fail


@pytest.mark.slow
def test_18_and_19_import_is_disabled_from_the_upgrade_stage_to_its_confirmed_end(sno, drive, hub):
    drive.run("prepared", **SEED, **hub.options)
    plan = [action["what"] for action in drive.run("upgraded", **hub.options, check_mode=True)["actions"]]
    assert plan == ["disable automatic import", "request stage Upgrade", "enable automatic import"]
    assert hub.writes() == []
    sno.agent.script.hold.add("post-pivot")
    task = drive.start("upgraded", **hub.options)
    drive.until_in("post-pivot")
    requests = [event for event in sno.plane.writes() if event["objectRef"]["resource"] == "imagebasedupgrades"]
    assert hub.writes()[0]["stageTimestamp"] < requests[-1]["stageTimestamp"]
    assert NO_IMPORT in hub.annotations("sno")
    drive.release()
    assert [action["what"] for action in task.result()["actions"]] == plan
    assert hub.annotations("sno") == {}


def test_19_an_annotation_that_has_to_stay_is_reported_and_restore_waits_to_remove_it(sno, drive, hub):
    drive.to("after_pivot")
    assert codes(drive.run("upgraded", **hub.options, timeout=2)["cautions"]) == ["import_disabled"]
    task = drive.start(None, "ibu_restore", **hub.options)
    assert NO_IMPORT in hub.annotations("sno")
    drive.release()
    assert (task.result()["outcome"], hub.annotations("sno"), drive.requested()) == ("upgraded", {}, [])


def test_an_annotation_of_someone_else_stays(drive, hub):
    hub.manage("sno", {NO_IMPORT: "false"})
    assert drive.run("upgraded", **SEED, **hub.options)["outcome"] == "upgraded"
    assert (hub.annotations("sno"), hub.writes()) == ({NO_IMPORT: "false"}, [])


@pytest.mark.parametrize("step", ["pre-pivot", "post-pivot"])
def test_a_failed_upgrade_releases_the_hub(sno, drive, hub, step):
    sno.agent.script.fail[step] = CAUSE
    assert drive.run("upgraded", **SEED, **hub.options)["failed"]
    assert (len(hub.writes()), hub.annotations("sno")) == (2, {})


def test_an_unknown_managed_cluster_is_refused_before_any_write(sno, drive, hub):
    result = drive.run("upgraded", **SEED, **hub.options | {"managed_cluster": "snow"})
    assert "The nearest names are: sno" in result["msg"]
    assert sno.plane.writes() == []


def test_a_hub_that_is_away_does_not_hold_up_an_abort(sno, drive, hub):
    drive.to("before_pivot")
    away = hub.kubeconfig_for("operator", f"https://127.0.0.1:{free_port()}")
    result = drive.run(None, "ibu_restore", hub_kubeconfig=away, managed_cluster="sno")
    assert (result["failed"], codes(result["cautions"])) == (True, ["import_disabled"])
    assert Status(sno.ibu()).holds("Idle")


def test_restore_aborts_the_upgrade_that_a_killed_run_left_waiting(sno, drive, hub):
    sno.agent.script.hold.add("pre-pivot")
    task = drive.start("upgraded", **SEED, **hub.options)
    drive.until_in("pre-pivot")
    drive.kill(task)
    assert NO_IMPORT in hub.annotations("sno")
    assert drive.run(None, "ibu_restore", **hub.options)["outcome"] == "aborted"
    assert (hub.annotations("sno"), sno.reboots, Status(sno.ibu()).holds("Idle")) == ({}, 0, True)
    assert not drive.run(None, "ibu_restore", **hub.options)["changed"]


@pytest.mark.parametrize("row", ["preparing", "prepared", "upgraded", "auto_rolled_back", "abort_failed"])
def test_restore_leaves_alone_what_will_not_reboot(sno, drive, row):
    drive.to(row)
    assert not drive.run(None, "ibu_restore").get("failed")
    assert sno.plane.writes() == []


def test_a_cluster_without_the_agent_needs_no_restore_and_cannot_be_upgraded(drive, hub):
    for user in ("operator", "nobody"):
        result = drive.run(None, "ibu_restore", kubeconfig=hub.kubeconfig_for(user))
        assert (result["outcome"], result["changed"]) == ("no_agent", False)
    assert "Install the Lifecycle Agent" in drive.run("upgraded", **SEED, kubeconfig=hub.kubeconfig)["msg"]


@pytest.mark.slow
def test_runs_killed_in_prep_in_the_outage_and_after_a_real_pivot_are_finished_by_the_next(tmp_path, hub):
    """The old release serves v1alpha1, and the seed v1."""
    with SingleNode(tmp_path, upstream=(SHARED / "crds").exists(), version="v1alpha1") as sno, Driver(sno) as drive:
        sno.seed_serves = "v1"
        first = sno.ibu()["metadata"]["uid"]
        sno.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "old-etcd"}})
        steps = ["prep", "outage", "restore", "agent-start", "stale-status", "post-pivot"]
        sno.agent.script.hold.update(steps)
        task = drive.start("upgraded", **SEED, **hub.options)
        for step in steps:
            drive.until_in(step)
            drive.kill(task)
            assert (NO_IMPORT in hub.annotations("sno")) == (step != "prep")
            task = drive.start("upgraded", **SEED, **hub.options)
            sno.agent.script.hold.remove(step)
        result = task.result()
        assert (result["outcome"], result["upgrade"]["from_version"], result["version"]) == ("upgraded", OLD, NEW)
        assert (hub.annotations("sno"), sno.agent.started, sno.reboots) == ({}, ["Prep", "Upgrade"], 1)
        assert (sno.ibu()["metadata"]["generation"], sno.ibu()["metadata"]["uid"] != first) == (1, True)
        with pytest.raises(ApiFailure, match="404"):
            sno.api.call("GET", "/api/v1/namespaces/old-etcd")

        assert drive.run("rolled_back", **hub.options)["version"] == OLD
        assert sno.api.get("/api/v1/namespaces/old-etcd")
        accepted = [e["objectRef"] for e in sno.plane.writes() if e["responseStatus"]["code"] == 200]
        written = [ref["apiVersion"] for ref in accepted if ref["resource"] == "imagebasedupgrades"]
        assert written == ["v1alpha1", "v1alpha1", "v1"]


def test_the_hub_is_released_before_a_finalize_that_follows_at_once(sno, drive, hub):
    options = {**SEED, **hub.options, "finalize": True}
    plan = [action["what"] for action in drive.run("upgraded", **options, check_mode=True)["actions"]]
    sno.agent.script.fail["cleanup"] = CAUSE
    result = drive.run("upgraded", **options)
    assert [action["what"] for action in result["actions"]] == plan
    assert plan[-2:] == ["enable automatic import", "request stage Idle"]
    assert (result["outcome"], hub.annotations("sno")) == ("finalize_failed", {})


@pytest.mark.parametrize("with_hub", [False, True])
def test_restore_does_not_wait_for_a_silent_cluster_with_no_sign_of_an_upgrade(sno, drive, hub, with_hub):
    hub.manage("sno", {NO_IMPORT: "set by someone else"})
    nowhere = sno.plane.kubeconfig_for("operator", f"https://127.0.0.1:{free_port()}")
    result = drive.run(None, "ibu_restore", kubeconfig=nowhere, timeout=30, **(hub.options if with_hub else {}))
    assert (result["outcome"], result["msg"].startswith("Cannot reach")) == ("failed", True)


def test_restore_passes_over_the_kind_that_an_uninstalled_agent_left(drive):
    def without_the_object(request, forward):
        missing = Reply(404, {"kind": "Status", "code": 404, "details": {"name": "upgrade"}})
        return missing if request.path.endswith("/upgrade") else forward()

    result = drive.run(None, "ibu_restore", kubeconfig=drive.behind(without_the_object), timeout=30)
    assert (result["outcome"], codes(result["cautions"]), result.get("failed")) == ("no_agent", ["no_agent"], None)


def test_restore_waits_through_an_outage_while_the_hub_shows_our_upgrade(sno, drive, hub):
    drive.to("before_pivot")
    drive.run("upgraded", **hub.options, timeout=1, abort_on_timeout=False)
    back = threading.Event()
    away = drive.behind(lambda _request, forward: forward() if back.is_set() else Reply(401, {"message": "who?"}))
    task = drive.start(None, "ibu_restore", kubeconfig=away, **hub.options)
    drive.until_said("may be rebooting")
    back.set()
    assert (task.result()["outcome"], hub.annotations("sno")) == ("aborted", {})


def test_a_refusal_by_the_hub_is_not_laid_at_the_clusters_door(sno, hub):
    options = hub.options | {"hub_kubeconfig": hub.kubeconfig_for("nobody"), "kubeconfig": sno.kubeconfig}
    assert fail("ibu", state="prepared", **options)["msg"].startswith("The hub answered 403")
