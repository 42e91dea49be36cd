"""The ibu module away from the plain transitions. A number names the public case that a test comes from."""

import json
from datetime import timedelta

import pytest

from lab import openshift
from lab.ibu_status import Status
from lab.lifecycle_agent import CLEANUP_DONE, TRIGGER
from lab.processes import free_port, until
from lab.single_node import NEW, OLD
from lab.upgrade_driver import CAUSE, IMAGE, SEED
from lab.web import Reply
from support import codes

RECORD = "edgeops.maintenance/upgrade"
SWITCH = "auto-rollback-on-failure.lca.openshift.io/"


def annotations(sno):
    return sno.ibu()["metadata"].get("annotations", {})


def is_idle(sno):
    return Status(sno.ibu()).holds("Idle")


def test_an_upgrade_returns_its_history_and_a_second_run_changes_nothing(sno, drive):
    assert drive.run("upgraded", **SEED)["outcome"] == "upgraded"
    result = drive.run("finalized")
    assert [entry["stage"] for entry in result["history"]] == ["Prep", "Upgrade"]
    assert "history" not in sno.ibu()["status"]
    expected = {"from_version": OLD, "to_version": NEW, "stage": "Idle", "outcome": "finalized", "cause": ""}
    assert result["upgrade"] == expected
    sno.plane.forget_requests()
    assert [drive.run(state, **SEED)["changed"] for state in ("prepared", "upgraded", "finalized")] == [False] * 3
    assert sno.plane.writes() == []


def test_a_new_version_alone_is_not_a_finished_upgrade(sno, drive):
    drive.to("after_pivot")
    assert sno.release() == NEW
    result = drive.run("upgraded", **SEED, timeout=1)
    assert (result["failed"], result["outcome"]) == (True, "timed_out")
    assert drive.requested() == []


def test_a_completed_upgrade_on_the_wrong_release_is_not_finalized(sno, drive):
    drive.to("upgraded")
    sno.run_release(OLD)
    assert [codes(drive.run(state)["blockers"]) for state in ("upgraded", "finalized")] == [["wrong_release"]] * 2


def test_1_a_rejected_stage_is_reported_at_once_and_idle_still_works(sno, drive):
    drive.to("before_pivot")
    with sno.agent.lock:
        ibu = sno.ibu()
        sno.agent.put_back({**ibu, "spec": {**ibu["spec"], "stage": "Rollback"}})
    drive.until_shown("RollbackInProgress False InvalidTransition")
    result = drive.run("upgraded")
    assert codes(result["blockers"]) == ["invalid_transition"]
    assert "Upgrade not started" in result["msg"]
    assert drive.run("aborted")["outcome"] == "aborted"
    assert drive.requested() == ["Idle"]


def test_2_stale_valid_stages_get_one_nudge(sno, drive):
    drive.to("prepared")
    with sno.agent.lock:
        sno.agent.script.asleep = True
        sno.api.patch(f"{sno.agent.path}/status", {"status": {"validNextStages": ["Idle"]}})
    assert drive.run("upgraded")["outcome"] == "upgraded"
    assert sum(TRIGGER in json.dumps(event.get("requestObject")) for event in sno.plane.writes()) == 1


def test_the_nudge_can_be_asked_for(sno, drive):
    assert drive.run("aborted", trigger_reconcile=True)["changed"]
    assert TRIGGER in annotations(sno)


def test_2_and_21_the_servers_refusal_is_passed_on(drive):
    refusal = Reply(422, {"kind": "Status", "message": "the stage transition is not permitted"})
    kubeconfig = drive.behind(lambda request, forward: refusal if request.method == "PATCH" else forward())
    result = drive.run("prepared", **SEED, kubeconfig=kubeconfig)
    assert "the stage transition is not permitted" in result["msg"]
    assert "validNextStages" in result["msg"]
    assert (result["outcome"], result["changed"]) == ("failed", False)


def test_3_a_slow_abort_is_waited_for_and_nothing_is_deleted(sno, drive):
    drive.to("preparing")
    sno.agent.script.hold.add("cleanup")
    task = drive.start("aborted")
    drive.until_said("Aborting")
    assert not task.done()
    drive.release()
    assert task.result()["outcome"] == "aborted"
    assert {event["verb"] for event in sno.plane.writes()} == {"patch"}


@pytest.mark.parametrize(("row", "state"), [("abort_failed", "aborted"), ("finalize_failed", "finalized")])
def test_4_a_failed_cleanup_is_confirmed_only_on_request(sno, drive, row, state):
    drive.to(row)
    assert "manual_cleanup_done" in drive.run(state)["msg"]
    assert sno.plane.writes() == []
    assert drive.run(state, manual_cleanup_done=True, check_mode=True)["changed"]
    assert drive.run(state, manual_cleanup_done=True)["outcome"] == state
    assert is_idle(sno)
    assert CLEANUP_DONE not in annotations(sno)


def test_4_a_cleanup_that_fails_again_is_confirmed_once(sno, drive):
    drive.to("abort_failed")
    sno.agent.script.fail["cleanup"] = "still no luck"
    assert "still no luck" in drive.run("aborted", manual_cleanup_done=True)["cause"]
    assert len(sno.plane.writes()) == 1


def test_5_a_wait_has_our_deadline_and_names_the_agents_last_message(drive):
    drive.to("preparing")
    result = drive.run("prepared", timeout=1)
    assert result["outcome"] == "timed_out"
    assert "Stateroot setup job in progress" in result["msg"]


@pytest.mark.parametrize("row", ["prep_failed", "failed_before_pivot", "auto_rolled_back", "rolled_back"])
def test_7_a_retry_goes_through_idle(sno, drive, row):
    drive.to(row)
    assert drive.run("upgraded", **SEED, retry=True)["outcome"] == "upgraded"
    assert drive.requested() == ["Idle", "Prep", "Upgrade"]


def test_7_a_retry_is_made_once(sno, drive):
    drive.to("prep_failed")
    sno.agent.script.fail["prep"] = "again"
    assert drive.run("prepared", **SEED, retry=True)["cause"] == "again"
    assert drive.requested() == ["Idle", "Prep"]


@pytest.mark.parametrize("row", ["preparing", "prepared", "after_pivot", "upgraded"])
def test_8_another_seed_in_mid_flow_is_refused(sno, drive, row):
    drive.to(row)
    for other in ({"seed_image": f"{IMAGE}-2"}, {"seed_version": "4.17.0"}):
        assert codes(drive.run("upgraded", **SEED | other)["blockers"]) == ["another_seed"]
    assert sno.plane.writes() == []


def test_8_seeds_are_switched_through_idle_and_the_old_secret_goes(sno, drive):
    drive.run("prepared", **SEED, pull_secret_json={"auths": {}})
    drive.run("aborted")
    assert drive.run("prepared", **SEED | {"seed_image": f"{IMAGE}-2"})["outcome"] == "prepared"
    assert sno.ibu()["spec"]["seedImageRef"] == {"image": f"{IMAGE}-2", "version": NEW}


@pytest.mark.parametrize("late", [{"init_monitor_timeout": 60}, {"auto_rollback": {"init_monitor": False}}])
def test_what_prep_has_fixed_is_not_silently_dropped(drive, late):
    drive.to("prepared")
    assert codes(drive.run("upgraded", **late)["blockers"]) == ["fixed_by_prep"]
    assert drive.run("upgraded", oadp_content=[], init_monitor_timeout=0)["outcome"] == "upgraded"


def test_9_a_blocked_upgrade_is_armed_and_aborted_when_time_runs_out(sno, drive):
    drive.to("prepared")
    sno.agent.script.blocked = True
    sno.api.patch(sno.agent.path, {"spec": {"stage": "Upgrade"}})
    drive.until_shown("UpgradeInProgress False Blocked")
    assert drive.run(None, "ibu_info")["armed"]
    task = drive.start("upgraded", timeout=1)
    drive.until_shown("Idle False Blocked")
    sno.agent.script.blocked = False
    assert "IPC is not idle" in task.result()["msg"]
    assert (task.result()["outcome"], sno.reboots, is_idle(sno)) == ("aborted", 0, True)


def test_9_a_blocked_upgrade_is_followed_once_it_starts(sno, drive):
    drive.to("prepared")
    sno.agent.script.blocked = True
    sno.api.patch(sno.agent.path, {"spec": {"stage": "Upgrade"}})
    task = drive.start("upgraded")
    drive.until_said("IPC is not idle")
    sno.agent.script.blocked = False
    assert (task.result()["outcome"], drive.requested()) == ("upgraded", [])


def test_11_a_status_from_before_the_request_is_not_believed(sno, drive):
    drive.to("upgraded")
    sno.agent.script.asleep = True
    assert drive.run("rolled_back", timeout=2)["outcome"] == "timed_out"
    assert Status(sno.ibu()).holds("UpgradeCompleted")
    assert drive.run("finalized", timeout=1)["outcome"] == "timed_out"
    assert drive.requested() == ["Rollback"]


def test_12_an_abort_that_is_overtaken_by_the_upgrade_never_finalizes(sno, drive):
    drive.to("before_pivot")

    def overtake(request, forward):
        if request.method == "PATCH":
            drive.release()
            drive.until_shown("UpgradeCompleted True Completed")
        return forward()

    assert codes(drive.run("aborted", kubeconfig=drive.behind(overtake))["blockers"]) == ["would_finalize"]
    assert [event["responseStatus"]["code"] for event in sno.plane.writes()] == [409]
    assert sno.ibu()["spec"]["stage"] == "Upgrade"


def test_13_every_refusal_of_a_pivot_is_lived_through(sno, drive):
    drive.to("after_pivot")
    spells = []

    def refuse(request, forward):
        if spells and request.path.endswith("/upgrade"):
            return (code := spells.pop()) and Reply(code, {"message": "not yet"})
        return forward()

    task = drive.start("upgraded", kubeconfig=drive.behind(refuse))
    spells += [401, 403, 404, 500, 503, None]
    until(lambda: not spells, "every refusal to be met")
    drive.release()
    assert task.result()["outcome"] == "upgraded"


@pytest.mark.parametrize("moment", ["agent-start", "no-status", "stale-status"])
def test_nothing_is_written_while_the_agent_puts_its_object_back(sno, drive, moment):
    drive.to("prepared")
    sno.agent.script.hold.add(moment)
    sno.api.patch(sno.agent.path, {"spec": {"stage": "Upgrade"}})
    drive.until_in(moment)
    for state in ("aborted", "upgraded"):
        assert drive.run(state, timeout=1)["failed"]
    task = drive.start("upgraded")
    drive.release()
    assert task.result()["outcome"] == "upgraded"
    assert {event["objectRef"]["resource"] for event in sno.plane.writes()} <= {"leases"}


def test_14_the_watchdog_and_its_switches_are_set_with_prep_on_a_new_object(sno, drive):
    assert "autoRollbackOnFailure" not in sno.ibu()["spec"]
    sno.api.patch(sno.agent.path, {"metadata": {"annotations": {f"{SWITCH}upgrade-completion": "Disabled"}}})
    switches = {"init_monitor": "false", "post_reboot_config": False, "upgrade_completion": True}
    result = drive.run("prepared", **SEED, init_monitor_timeout=300, auto_rollback=switches, manifest_count=0)
    assert "auto_rollback_off" in codes(result["cautions"])
    assert sno.ibu()["spec"]["autoRollbackOnFailure"] == {"initMonitorTimeoutSeconds": 300}
    assert {key: value for key, value in annotations(sno).items() if key != RECORD} == {
        f"{SWITCH}init-monitor": "Disabled",
        f"{SWITCH}post-reboot-config": "Disabled",
        "lca.openshift.io/target-ocp-version-manifest-count": "0",
    }
    assert drive.requested() == ["Prep"]


def test_15_a_short_outage_is_not_taken_for_the_reboot(sno, drive):
    drive.to("before_pivot")
    answered = []

    def drop_a_few(request, forward):
        answered.append(request.path)
        return None if 3 <= len(answered) <= 6 else forward()

    result = drive.run("upgraded", kubeconfig=drive.behind(drop_a_few), timeout=2)
    assert (result["outcome"], sno.reboots, is_idle(sno)) == ("aborted", 0, True)


@pytest.mark.parametrize("clean_up", [False, True])
def test_15_and_16_an_automatic_rollback_is_reported_with_its_whole_cause(sno, drive, clean_up):
    sno.agent.script.fail["post-pivot"] = CAUSE
    result = drive.run("upgraded", **SEED, clean_up=clean_up)
    assert result["failed"]
    assert result["upgrade"] == {
        "from_version": OLD,
        "to_version": NEW,
        "stage": "Idle" if clean_up else "Upgrade",
        "outcome": "auto_rolled_back",
        "cause": f"Rollback due to {CAUSE}",
    }
    assert [entry["stage"] for entry in result["history"]] == ["Prep", "Upgrade"]
    assert is_idle(sno) == clean_up


def test_an_automatic_rollback_is_known_from_the_copy_that_was_saved_before_the_pivot(sno, drive):
    drive.to("after_pivot")
    sno.agent.script.fail["post-pivot"] = CAUSE
    sno.agent.script.hold = {"stale-status"}
    sno.agent.wake()
    until(lambda: sno.agent.step == "stale-status", "the old release to show its copy")
    assert sno.ibu()["status"]["validNextStages"] == ["Idle"]
    sno.agent.script.hold = set()
    sno.agent.wake()
    assert drive.run("upgraded")["outcome"] == "auto_rolled_back"


def test_an_upgrade_still_waiting_is_aborted_unless_the_user_asks_otherwise(sno, drive):
    drive.to("before_pivot")
    left = drive.run("upgraded", timeout=1, abort_on_timeout=False)
    assert "will reboot the node unattended" in left["msg"]
    assert drive.requested() == []
    aborted = drive.run("upgraded", timeout=1)
    assert (aborted["failed"], aborted["outcome"]) == (True, "aborted")
    assert "Waiting for system to stabilize" in aborted["msg"]
    assert (sno.agent.started[-1], sno.reboots, is_idle(sno)) == ("Aborting", 0, True)


def test_an_upgrade_that_the_agent_has_not_noticed_is_withdrawn_too(sno, drive):
    drive.to("prepared")
    sno.agent.script.asleep = True
    sno.api.patch(sno.agent.path, {"spec": {"stage": "Upgrade"}})
    assert "No abort could be confirmed" in drive.run("upgraded", timeout=1, abort_timeout=1)["msg"]
    assert sno.ibu()["spec"]["stage"] == "Idle"


def test_an_abort_that_the_agent_loses_is_not_reported_as_done(sno, drive):
    drive.to("before_pivot")
    sno.agent.script.loses_abort = True
    sno.agent.script.hold.add("post-pivot")
    result = drive.run("upgraded", timeout=1)
    assert "too late to abort" in result["msg"]
    assert (result["outcome"], sno.ibu()["spec"]["stage"]) == ("timed_out", "Upgrade")


@pytest.mark.parametrize(("days", "expected"), [(1, []), (-1, ["rollback_expired"])])
def test_a_rollback_warns_once_it_has_expired(sno, drive, days, expected):
    sno.agent.script.rollback_lasts = timedelta(days)
    drive.to("upgraded")
    result = drive.run("rolled_back", clean_up=True, reason="tests failed")
    assert (codes(result["cautions"]), result["outcome"], result["cause"]) == (expected, "rolled_back", "tests failed")
    assert sno.agent.started[-2:] == ["Rollback", "Finalizing"]


def test_a_rollback_is_resumed_while_the_old_etcd_still_shows_the_upgrade(sno, drive):
    drive.run("upgraded", **SEED)
    sno.agent.script.hold.add("agent-start")
    task = drive.start("rolled_back")
    until(lambda: sno.reboots == 2, "the second reboot")
    drive.until_shown("UpgradeInProgress True InProgress")
    drive.kill(task)
    task = drive.start("rolled_back")
    drive.release()
    assert task.result()["outcome"] == "rolled_back"


def test_a_rollback_is_followed_when_the_old_etcd_returns_between_two_looks(sno, drive):
    drive.to("rolling_back")
    looks = []

    def reboot_before_the_second_look(request, forward):
        if request.path == sno.agent.path:
            looks.append(request)
            if len(looks) == 2:
                sno.agent.script.hold = {"agent-start"}
                sno.agent.wake()
                drive.until_shown("UpgradeInProgress True InProgress")
            elif len(looks) == 3:
                drive.release()
        return forward()

    assert drive.run("rolled_back", kubeconfig=drive.behind(reboot_before_the_second_look))["outcome"] == "rolled_back"


def test_a_request_whose_answer_is_lost_is_not_repeated(sno, drive):
    def lose_answers(request, forward):
        reply = forward()
        return None if request.method == "PATCH" else reply

    result = drive.run("upgraded", **SEED, kubeconfig=drive.behind(lose_answers))
    assert (result["outcome"], result["changed"], drive.requested()) == ("upgraded", True, ["Prep", "Upgrade"])


@pytest.mark.parametrize("text", ['{"format": 2}', "{broken"])
def test_a_record_that_we_cannot_read_is_kept_and_holds_up_no_abort(sno, drive, text):
    drive.to("prepared")
    sno.api.patch(sno.agent.path, {"metadata": {"annotations": {RECORD: text}}})
    assert "left untouched" in drive.run("upgraded")["msg"]
    assert drive.run("aborted")["outcome"] == "aborted"
    assert annotations(sno)[RECORD] == text


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"seed_version": "4.16"}, "such as 4.16.3"),
        ({"seed_version": ""}, "Give seed_image and seed_version"),
        ({"seed_image": "two words"}, "registry/repository:tag"),
        ({"init_monitor_timeout": -1}, "whole number"),
        ({"seed_reserved_cpus": "3-1"}, "0-1,32-33"),
        ({"oadp_content": [{"nmae": "x"}]}, "only name and namespace"),
        ({"extra_manifests": ["a/b/c"]}, "not a name"),
        ({"extra_manifests": ["x"] * 101}, "at most 100"),
        ({"oadp_yaml": ["#" * 1_000_001]}, "over 1 MB"),
        ({"pull_secret": '{"auths": "hunter2"}'}, "not a name"),
        ({"pull_secret_json": "hunter2"}, "not a pull secret"),
        ({"hub_context": "hub"}, "Set managed_cluster"),
        ({"abort_timeout": -1}, "0 or more"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(sno, drive, options, said):
    result = drive.run("upgraded", **SEED | options)
    assert said in result["msg"]
    assert "hunter2" not in json.dumps(result)
    assert sno.plane.writes() == []


def test_a_cluster_that_refuses_us_or_is_not_there_fails_without_the_long_wait(sno, drive):
    assert "rbac folder" in drive.run("upgraded", **SEED, kubeconfig=sno.plane.kubeconfig_for("nobody"))["msg"]
    assert "rbac folder" in drive.run("upgraded", **SEED, kubeconfig=sno.plane.kubeconfig_for("viewer"))["msg"]
    nowhere = sno.plane.kubeconfig_for("operator", f"https://127.0.0.1:{free_port()}")
    assert drive.run("prepared", **SEED, kubeconfig=nowhere)["msg"].startswith("Cannot reach the cluster")
    assert drive.run("upgraded", **SEED, kubeconfig=nowhere, connect_timeout=0)["msg"].startswith("Cannot reach")


def test_the_users_files_become_objects_and_a_secret_is_never_shown(sno, drive):
    sno.add(*openshift.oadp())
    files = {
        "oadp_yaml": [openshift.backup_and_restore()],
        "extra_manifests_yaml": [json.dumps(openshift.thing("ConfigMap", "site", "default", data={"a": "{{ b }}"}))],
        "pull_secret_json": json.dumps({"auths": {"registry.example": {"auth": "c2VjcmV0OnNlY3JldA=="}}}),
    }
    assert len(drive.run("upgraded", **SEED, **files, check_mode=True)["actions"]) == 5
    assert sno.plane.writes() == []
    result = drive.run("prepared", **SEED, **files, diff=True)
    assert "c2VjcmV0" not in json.dumps(result)
    spec = sno.ibu()["spec"]
    for key, option in (("oadpContent", "oadp_yaml"), ("extraManifests", "extra_manifests_yaml")):
        stored = sno.api.get("/api/v1/namespaces/{namespace}/configmaps/{name}".format(**spec[key][0]))
        assert list(stored["data"].values()) == files[option]
    secret = sno.api.get(
        f"/api/v1/namespaces/{openshift.AGENT}/secrets/{spec['seedImageRef']['pullSecretRef']['name']}"
    )
    assert secret["data"] == openshift.pull_secret("any", files["pull_secret_json"])["data"]
    assert not drive.run("prepared", **SEED, **files)["changed"]


def test_someone_elses_object_is_not_overwritten(sno, drive):
    sno.add(openshift.pull_secret("theirs", '{"auths": {"a.example": {}}}'))
    result = drive.run("prepared", **SEED, pull_secret="theirs", pull_secret_json='{"auths": {}}')
    assert codes(result["blockers"]) == ["not_ours"]
    assert sno.plane.writes() == []


def test_no_reboot_is_begun_after_not_after_and_the_prep_is_kept(sno, drive):
    result = drive.run("upgraded", **SEED, finalize=True, not_after="2020-01-01T00:00:00+01:00")
    assert (result["outcome"], result["phase"], drive.requested()) == ("deferred", "prepared", ["Prep"])
    assert drive.run("upgraded", not_after="2999-01-01T00:00:00Z")["outcome"] == "upgraded"


def test_an_upgrade_that_waits_past_not_after_is_aborted(sno, drive):
    drive.to("before_pivot")
    result = drive.run("upgraded", not_after="2020-01-01T00:00:00Z")
    assert (result["outcome"], sno.reboots, is_idle(sno)) == ("aborted", 0, True)
    assert "not_after has passed" in result["msg"]


def test_an_upgrade_that_has_pivoted_goes_on_past_not_after(drive):
    drive.to("after_pivot")
    task = drive.start("upgraded", not_after="2020-01-01T00:00:00Z")
    drive.release()
    assert (task.result()["outcome"], drive.requested()) == ("upgraded", [])


@pytest.mark.parametrize("text", ["tonight", "2030-01-01T04:00:00"])
def test_not_after_needs_a_time_and_its_zone(sno, drive, text):
    assert "Give a time with its zone" in drive.run("upgraded", **SEED, not_after=text)["msg"]
    assert sno.plane.writes() == []


def test_a_refusal_says_that_a_reboot_stays_armed(drive):
    drive.to("before_pivot")
    result = drive.run("upgraded", **SEED | {"seed_version": "9.9.9"})
    assert (codes(result["blockers"]), codes(result["cautions"])) == (["another_seed"], ["reboot_armed"])
