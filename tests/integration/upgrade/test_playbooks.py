"""The upgrade playbook, and the upgrade's part in maintain and restore."""

import json
import os
import signal
import sys
from datetime import UTC, datetime

import pytest
import yaml

from lab import openshift
from lab.hub import NO_IMPORT
from lab.light_fleet import LightFleet
from lab.playbooks import Ansible
from lab.processes import free_port
from lab.single_node import NEW, OLD
from lab.upgrade_driver import CAUSE, IMAGE
from support import debian_program, succeed

UPGRADE, MAINTAIN, RESTORE = (f"edgeops.maintenance.{name}" for name in ("upgrade", "maintain", "restore"))
REAL_MODULES = {"edgeops_in_process": False, "ansible_python_interpreter": sys.executable}


@pytest.fixture
def ansible(sno, hub, tmp_path):
    host = {
        "maintain_kubeconfig": sno.kubeconfig,
        "maintain_seed_image": IMAGE,
        "maintain_seed_version": NEW,
        "upgrade_check_seed": "no",
        "upgrade_hub_kubeconfig": hub.kubeconfig,
    }
    return Ansible(tmp_path, {"sno": host})


def file(folder, name, content):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder / name


def report(folder):
    return {
        row["name"]: row
        for row in json.loads(max(folder.glob("maintenance-reports/*/report.json")).read_text())["hosts"]
    }


@pytest.mark.slow
def test_prep_ahead_then_a_soak_then_the_finalize(sno, hub, ansible, tmp_path):
    sno.add(*openshift.oadp())
    manifest = json.dumps(openshift.thing("ConfigMap", "site", openshift.AGENT, data={"a": "{{ 7 * 7 }}"}))
    files = {
        "upgrade_oadp_files": [file(tmp_path, "oadp.yaml", openshift.backup_and_restore())],
        "upgrade_extra_manifest_files": file(tmp_path, "extra.json", manifest),
        "upgrade_pull_secret_file": file(tmp_path, "pull.json", {"auths": {"r.example": {"auth": "aHVudGVyMg=="}}}),
    }
    assert ansible.run(UPGRADE, "--check", **files).succeeded().changed
    assert sno.plane.writes() == []

    output = ansible.run(UPGRADE, "-vvvv", upgrade_state="prepared", **files).succeeded().output
    assert "aHVudGVyMg" not in output + json.dumps(report(tmp_path))
    assert (sno.agent.started, hub.writes()) == (["Prep"], [])
    stored = sno.api.get(f"/api/v1/namespaces/{openshift.AGENT}/configmaps/edgeops-upgrade-manifests")
    assert list(stored["data"].values()) == [manifest]

    # As a real module, which is what a bastion runs.
    output = ansible.run(UPGRADE, "-vvvv", upgrade_state="upgraded", **files, **REAL_MODULES).succeeded().output
    assert ("AnsiballZ_operation.py" in output, "aHVudGVyMg" in output) == (True, False)
    assert (sno.agent.started, len(hub.writes()), hub.annotations("sno")) == (["Prep", "Upgrade"], 2, {})

    ansible.run(UPGRADE, upgrade_test_tasks=None, upgrade_window=None, maintain_id="CHG 7/a").succeeded()
    assert (tmp_path / "maintenance-reports/CHG_7_a/report.json").exists()
    assert sno.agent.started == ["Prep", "Upgrade", "Finalizing"]
    assert {event["objectRef"]["resource"] for event in sno.plane.writes()} == {
        "imagebasedupgrades",
        "configmaps",
        "secrets",
        "leases",
    }


@pytest.mark.parametrize(("choice", "release"), [("", OLD), ("keep", NEW)])
def test_a_failed_test_plan_rolls_back_or_leaves_the_upgrade_open(sno, ansible, tmp_path, choice, release):
    tests = file(tmp_path, "tests.yml", [{"name": "Call the app", "ansible.builtin.fail": {}}])
    assert ansible.run(UPGRADE, upgrade_test_tasks=tests, upgrade_on_failed_test=choice).code == 2
    assert (sno.release(), "Finalizing" in sno.agent.started) == (release, False)
    row = report(tmp_path)["sno"]
    assert (row["outcome"], "Call the app" in row["message"]) == ("failed", True)


def test_files_are_taken_as_people_name_and_save_them(sno, ansible, tmp_path):
    sno.add(*openshift.oadp())
    site = openshift.thing("ConfigMap", "site", openshift.AGENT, data={"city": "Zürich"})
    other = openshift.thing("ConfigMap", "other", openshift.AGENT)
    listed = yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [site]}, allow_unicode=True)
    (tmp_path / "listed.yaml").write_text(listed, encoding="utf-16", newline="\r\n")
    (tmp_path / "other.json").write_text(json.dumps(other), encoding="utf-8-sig")
    (tmp_path / "pull.json").write_text(secret := '{"auths": {}}', encoding="utf-8-sig")
    answers = {"upgrade_extra_manifest_files": "listed.yaml\nother.json\n", "upgrade_pull_secret_file": "~/pull.json"}
    answers |= {f"upgrade_{name}": "" for name in ("oadp_files", "managed_cluster", "canaries", "batches", "bastion")}

    ansible.run(UPGRADE, upgrade_state="prepared", **answers).succeeded()

    stored = sno.api.get(f"/api/v1/namespaces/{openshift.AGENT}/configmaps/edgeops-upgrade-manifests")["data"]
    assert list(map(json.loads, stored.values())) == [site, other]
    stored = sno.api.get(f"/api/v1/namespaces/{openshift.AGENT}/secrets/edgeops-upgrade-pull-secret")["data"]
    assert stored == openshift.pull_secret("any", secret)["data"]


def test_a_secret_pasted_in_place_of_its_path_is_refused_unseen(sno, ansible, tmp_path):
    file(tmp_path, "answers.json", {"upgrade_pull_secret_file": '{"auths": {"r.example": {"auth": "aHVudGVyMg=="}}}'})
    outcome = ansible.run(UPGRADE, "--extra-vars=@answers.json")
    assert "upgrade_pull_secret_file holds content" in report(tmp_path)["sno"]["message"]
    assert "aHVudGVyMg" not in outcome.output + json.dumps(report(tmp_path))
    assert sno.plane.writes() == []


def test_a_broken_manifest_is_refused_by_its_file_and_line(sno, ansible, tmp_path):
    broken = file(tmp_path, "secret.yaml", "kind: Secret\nstringData:\n\tkey: hunter2\n")
    outcome = ansible.run(UPGRADE, upgrade_extra_manifest_files=[broken])
    assert f"({broken}) is not valid YAML at line 3, which has a tab" in report(tmp_path)["sno"]["message"]
    assert ("hunter2" in outcome.output, sno.plane.writes()) == (False, [])


def test_a_missing_test_plan_is_refused_before_the_upgrade(sno, ansible, tmp_path):
    assert "names no file" in ansible.run(UPGRADE, upgrade_test_tasks=tmp_path / "absent.yml").output
    assert sno.plane.writes() == []


def test_a_closed_window_defers_the_cluster(sno, ansible, tmp_path):
    window = {"name": "later", "store": tmp_path / "windows"}
    succeed("window", **window, state="scheduled", start="2099-01-01T00:00:00Z", duration=3600)
    ansible.run(UPGRADE, upgrade_window=window).succeeded()
    assert (report(tmp_path)["sno"]["outcome"], sno.plane.writes()) == ("deferred", [])


@pytest.mark.slow
def test_an_upgrade_that_still_waits_when_its_window_ends_is_aborted(tmp_path):
    with LightFleet(tmp_path, 1) as fleet:
        cluster, ansible = fleet.clusters["sno001"], Ansible(tmp_path, fleet.hosts())
        cluster.held = True
        # On a busy machine a short window ends before the Upgrade is requested.
        for seconds in (15, 45, 135):
            window = {"name": f"for-{seconds}", "store": tmp_path / "windows"}
            succeed("window", **window, state="scheduled", start=datetime.now(UTC).isoformat(), duration=seconds)
            outcome = ansible.run(UPGRADE, **fleet.variables(), upgrade_window=window, upgrade_timeout=200)
            if "Upgrade" in cluster.times:
                break
    assert (outcome.code, cluster.release, cluster.ibu["spec"]["stage"]) == (2, OLD, "Idle"), outcome.output
    assert "not_after has passed" in report(tmp_path)["sno001"]["message"]


def test_maintain_upgrades_and_tests_without_touching_the_node(sno, hub, ansible, tmp_path):
    tests = file(tmp_path, "tests.yml", [{"ansible.builtin.debug": {"msg": "the test plan ran"}}])
    outcome = ansible.run(MAINTAIN, maintain_action="upgrade", maintain_test_tasks=tests.name).succeeded()
    assert outcome.output.count("the test plan ran") == 1
    assert (sno.agent.started, len(hub.writes())) == (["Prep", "Upgrade", "Finalizing"], 2)
    assert {event["objectRef"]["resource"] for event in sno.plane.writes()} == {"imagebasedupgrades", "leases"}
    again = ansible.run(MAINTAIN, maintain_action="upgrade", maintain_tasks=tests).succeeded()
    assert (again.changed, "the test plan ran" in again.output) == (0, False)


def test_the_preview_checks_the_seed_where_asked(sno, hub, ansible, tmp_path):
    asked = {"maintain_action": "upgrade", "preview_check_hosts": True, "preview_fail_on_blockers": True}
    assert ansible.run("edgeops.maintenance.preview", **asked).succeeded().changed == 0
    assert report(tmp_path)["sno"]["outcome"] == "safe"
    older = ansible.run("edgeops.maintenance.preview", maintain_seed_version="4.1.0", **asked)
    assert older.code == 2 and "4.1.0" in report(tmp_path)["sno"]["message"]
    assert sno.plane.writes() == hub.writes() == []


def test_the_preview_of_an_upgrade_needs_no_node_name_and_skips_no_finished_id(sno, tmp_path):
    host = {"maintain_kubeconfig": sno.kubeconfig, "maintain_id": "CHG-1", "upgrade_check_seed": False}
    ansible = Ansible(tmp_path, {"site-7": host})
    ansible.run(MAINTAIN, maintain_node="sno").succeeded()
    asked = {"maintain_action": "upgrade", "maintain_seed_image": IMAGE, "preview_check_hosts": True}
    outcome = ansible.run("edgeops.maintenance.preview", maintain_seed_version="4.1.0", **asked)
    assert outcome.code == 2 and "4.1.0" in report(tmp_path)["site-7"]["message"]


def test_maintain_refuses_a_window_stored_in_the_cluster(sno, ansible):
    outcome = ansible.run(MAINTAIN, maintain_action="upgrade", maintain_window={"name": "night", "duration": 3600})
    assert (outcome.code, "the pivot would erase it" in outcome.output) == (2, True)
    assert sno.plane.writes() == []


def test_restore_disarms_what_a_killed_playbook_left(sno, hub, drive, ansible):
    sno.agent.script.hold.add("pre-pivot")
    with ansible.start(UPGRADE) as process:
        drive.until_in("pre-pivot")
        os.killpg(process.pid, signal.SIGKILL)
    assert NO_IMPORT in hub.annotations("sno")
    ansible.run(RESTORE).succeeded()
    assert (sno.agent.started[-1], sno.reboots, hub.annotations("sno")) == ("Aborting", 0, {})


def test_16_a_canary_that_rolls_back_stops_the_fleet(tmp_path):
    with LightFleet(tmp_path, 3) as fleet:
        fleet.clusters["sno003"].fails = CAUSE
        rollout = {"upgrade_canaries": ["sno003"], "upgrade_max_failures": "100%"}
        assert Ansible(tmp_path, fleet.hosts()).run(UPGRADE, **fleet.variables(), **rollout).code == 2
    assert [bool(cluster.times) for cluster in fleet.clusters.values()] == [False, False, True]
    rows = report(tmp_path)
    assert {name: row["outcome"] for name, row in rows.items()} == {
        "sno001": "not_started",
        "sno002": "not_started",
        "sno003": "failed",
    }
    assert CAUSE in rows["sno003"]["message"]


def test_20_no_cluster_waits_for_a_slow_one_of_its_batch_and_a_spent_budget_stops_the_next(tmp_path):
    with LightFleet(tmp_path, 8) as fleet:
        canary, slow, first_bad, good, second_bad, *unstarted = fleet.clusters.values()
        slow.held, first_bad.fails, second_bad.fails = True, CAUSE, CAUSE
        rollout = {"upgrade_batches": "4", "upgrade_max_failures": "1", "upgrade_timeout": 240}
        with Ansible(tmp_path, fleet.hosts()).start(UPGRADE, "--forks=2", **fleet.variables(), **rollout) as process:
            try:
                assert any("[sno004] finalized" in line for line in process.stdout)
            finally:
                slow.held = False
            process.communicate()
    assert process.returncode == 2
    assert canary.times["Idle ended"] < slow.times["Prep"]
    assert good.times["Idle ended"] < slow.times["Upgrade ended"]
    assert not any(cluster.times for cluster in unstarted)
    assert not any(cluster.managed["metadata"]["annotations"] for cluster in fleet.clusters.values())
    outcomes = [row["outcome"] for _name, row in sorted(report(tmp_path).items())]
    assert outcomes == ["done", "done", "failed", "done", "failed", *["not_started"] * 3]


def test_a_canary_that_its_test_plan_cannot_reach_is_not_finalized_and_stops_the_fleet(tmp_path):
    debian_program("ssh", "openssh-client")
    with LightFleet(tmp_path, 3) as fleet:
        hosts = {name: own | {"ansible_connection": "local"} for name, own in fleet.hosts().items()}
        hosts["sno001"] |= {"ansible_connection": "ssh", "ansible_host": "127.0.0.1", "ansible_port": free_port()}
        tests = file(tmp_path, "tests.yml", [{"ansible.builtin.raw": "true"}])
        outcome = Ansible(tmp_path, hosts).run(
            UPGRADE, **fleet.variables(), upgrade_canaries=2, upgrade_test_tasks=tests
        )
    assert outcome.code == 4
    assert [cluster.ibu["spec"]["stage"] for cluster in fleet.clusters.values()] == ["Upgrade", "Idle", "Idle"]
    assert [row["outcome"] for _name, row in sorted(report(tmp_path).items())] == ["unfinished", "done", "not_started"]


@pytest.mark.slow
def test_no_cluster_goes_before_a_named_canary_whose_window_is_closed(tmp_path):
    window = {"name": "later", "store": tmp_path / "windows"}
    succeed("window", **window, state="scheduled", start="2099-01-01T00:00:00Z", duration=3600)
    with LightFleet(tmp_path, 2) as fleet:
        hosts = fleet.hosts()
        hosts["sno001"]["upgrade_window"] = window
        ansible = Ansible(tmp_path, hosts)
        ansible.run(UPGRADE, **fleet.variables(), upgrade_canaries="sno001").succeeded()
        assert not any(cluster.times for cluster in fleet.clusters.values())
        assert [row["outcome"] for row in report(tmp_path).values()] == ["deferred", "deferred"]

        # A canary that is picked by number gives way.
        ansible.run(UPGRADE, **fleet.variables()).succeeded()
        assert [bool(cluster.times) for cluster in fleet.clusters.values()] == [False, True]
        ansible.run(UPGRADE, **fleet.variables(), upgrade_window={}).succeeded()
    assert [row["outcome"] for _name, row in sorted(report(tmp_path).items())] == ["done", "skipped"]
