"""The playbook rollback and maintain_rollback, night after night, over hosts with a real apt."""

import os
import signal

import pytest

from lab.apt_repository import HOLD, PAUSED
from lab.package_fleet import PATCH_DAY, STATE, boot_of, in_a_cluster
from lab.processes import until


def bad_update(fleet, **package):
    fleet.publish("app", "2", **package)
    for host in fleet.hosts.values():
        host.repository.drop("app", "1")


def silence(host):
    (host.folder / "ssh").write_text("#!/bin/sh\nexit 255\n")


def is_in_service(site, name):
    node = site.node(name)
    return not node["spec"].get("unschedulable") and STATE not in node["metadata"].get("annotations", {})


def kill_at_the_pause(fleet, host, playbook, **variables):
    run = fleet.ansible.start(f"edgeops.maintenance.{playbook}", **variables)
    until(lambda: host.has(PAUSED), "the old package's script", timeout=240)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    host.run(f"rm {HOLD} {PAUSED}")


@pytest.mark.slow
def test_a_failed_test_takes_the_update_back_and_no_site_gets_it_again(fleet_of):
    fleet = fleet_of("ab")
    bad_update(fleet)
    tested = {"maintain_test_tasks": fleet.bad_version, "maintain_rollback": True}
    assert fleet.night(**tested) == (2, ["rolled_back", "not_started"])
    assert fleet.versions() == "11"

    fleet.publish("lib", "2")
    assert fleet.night(**tested) == (0, ["behind", "behind"])
    assert fleet.versions() == "11" and "taken back on a" in fleet.report["hosts"][1]["message"]
    assert [host.run("cat /opt/lab/lib") for host in fleet.hosts.values()] == ["2", "2"]


@pytest.mark.long
def test_the_ban_holds_on_another_controller_while_the_host_that_failed_is_silent(fleet_of):
    fleet = fleet_of("ab")
    bad_update(fleet)
    tested = {"maintain_test_tasks": fleet.bad_version, "maintain_rollback": True}
    assert fleet.night(**tested) == (2, ["rolled_back", "not_started"])
    fleet.forget()
    silence(fleet.hosts["a"])
    assert fleet.night(**tested) == (2, ["unreachable", "behind"])
    assert fleet.versions() == "11"
    assert fleet.night(maintain_hosts="b", maintain_packages_exclude=["!app=2"]) == (0, ["done"])
    assert fleet.versions() == "12"


@pytest.mark.long
def test_a_host_that_was_not_in_the_run_is_told_by_the_preview_and_under_its_plan(fleet_of):
    fleet = fleet_of("ab")
    bad_update(fleet)
    assert fleet.night(maintain_hosts="a") == (0, ["done"])
    assert fleet.play("rollback", maintain_hosts="a") == (0, ["done"])
    fleet.publish("lib", "2")
    preview = fleet.ansible.run("edgeops.maintenance.preview", **PATCH_DAY, maintain_report_dir="plan").succeeded()
    assert "taken back on a" in " ".join(preview.output.split())
    assert fleet.night(maintain_plan="plan/plan.json") == (0, ["behind", "behind"])
    assert fleet.versions() == "11"
    fleet.publish("app", "3")
    assert fleet.night() == (0, ["done", "done"])


@pytest.mark.long
def test_a_run_that_is_killed_on_its_way_back_is_finished_by_the_next(fleet_of):
    fleet = fleet_of("ab")
    host = fleet.hosts["a"]
    host.have("app", pause=True)
    bad_update(fleet)
    host.run(f"touch {HOLD}")
    tested = {"maintain_test_tasks": fleet.bad_version, "maintain_rollback": True}
    kill_at_the_pause(fleet, host, "maintain", **PATCH_DAY, **tested)
    fleet.forget()
    assert fleet.night(**tested) == (2, ["rolled_back", "behind"])
    assert fleet.night(**tested) == (0, ["behind", "behind"])
    assert fleet.versions() == "11"


@pytest.mark.long
def test_a_fix_still_comes_where_the_old_packages_fail_too(fleet_of):
    fleet = fleet_of("a")
    bad_update(fleet)
    test = fleet.tasks("three.yml", {"ansible.builtin.raw": '[ "$(cat /opt/lab/app)" = 3 ]'})
    tested = {"maintain_test_tasks": test, "maintain_rollback": True}
    for _ in range(2):
        assert fleet.night(**tested) == (2, ["failed"])
        assert fleet.versions() == "1"
    fleet.publish("app", "3")
    assert fleet.night(**tested) == (0, ["done"])


@pytest.mark.long
def test_the_playbook_takes_back_one_change_once(fleet_of):
    fleet = fleet_of("ab")
    first = fleet.hosts["a"]
    first.have("app", reboot=True)
    first.run("reboot")
    bad_update(fleet)
    assert fleet.night(maintain_id="CHG-1", maintain_hosts="a") == (0, ["done"])
    fleet.publish("lib", "2")
    assert fleet.night(maintain_id="CHG-2", maintain_packages_exclude=["app"]) == (0, ["done", "behind"])

    shown = fleet.ansible.run("edgeops.maintenance.rollback", "--check", maintain_id="CHG-1").succeeded().output
    assert "[a] would put back app 1" in shown and fleet.versions() == "21"
    boot, never = boot_of(first), fleet.tasks("work.yml", {"ansible.builtin.fail": {}})
    change = {"maintain_id": "CHG-1", "maintain_tasks": never, "maintain_test_tasks": fleet.bad_version}
    assert fleet.play("rollback", **change) == (0, ["done", "current"])
    assert first.run("cat /opt/lab/app /opt/lab/lib") == "12" and boot_of(first) != boot
    assert fleet.play("rollback", **change, maintain_report_dir="maintenance-reports/again") == (0, ["current"] * 2)
    assert fleet.night() == (0, ["behind", "behind"])


@pytest.mark.long
def test_without_leave_to_reboot_the_playbook_says_what_is_lacking(fleet_of):
    fleet = fleet_of("a")
    host = fleet.hosts["a"]
    host.have("app", reboot=True)
    host.run("reboot")
    bad_update(fleet)
    fleet.night()
    boot = boot_of(host)
    assert fleet.play("rollback", maintain_action="none") == (0, ["behind"])
    assert (fleet.versions(), boot_of(host)) == ("1", boot)


@pytest.mark.long
@pytest.mark.parametrize("named", [{}, {"maintain_id": "CHG-1"}], ids=["unnamed", "named"])
def test_a_node_that_the_change_has_left_cordoned_ends_in_service(fleet_of, site, named):
    fleet = fleet_of("a")
    in_a_cluster(fleet, site, "a")
    bad_update(fleet)
    assert fleet.night(**named, maintain_test_tasks=fleet.bad_version) == (2, ["failed"])
    assert not is_in_service(site, "a")
    assert fleet.play("rollback", **named, maintain_test_tasks=fleet.bad_version) == (0, ["done"])
    assert fleet.versions() == "1" and is_in_service(site, "a")
    assert fleet.night() == (0, ["behind"])


@pytest.mark.long
def test_a_node_is_drained_only_for_what_can_go_and_a_killed_rollback_goes_on(fleet_of, site):
    fleet = fleet_of("a")
    in_a_cluster(fleet, site, "a")
    host = fleet.hosts["a"]
    host.have("app", pause=True)
    for version in "23":
        fleet.publish("app", version)
        assert fleet.night(maintain_id=f"CHG-{version}") == (0, ["done"])
    before = site.node("a")["metadata"]["annotations"]
    assert fleet.play("rollback", maintain_id="CHG-2") == (2, ["refused"])
    assert "a later update has installed 3" in fleet.output and site.node("a")["metadata"]["annotations"] == before

    assert fleet.play("rollback") == (0, ["done"])
    host.run(f"touch {HOLD}")
    kill_at_the_pause(fleet, host, "rollback", maintain_id="CHG-2")
    assert not is_in_service(site, "a")
    assert fleet.play("rollback", maintain_id="CHG-2") == (0, ["done"])
    assert fleet.versions() == "1" and is_in_service(site, "a")


@pytest.mark.long
def test_a_host_that_cannot_try_its_old_kernel_is_not_worked_on_in_vain(fleet_of):
    fleet = fleet_of("a")
    host = fleet.hosts["a"]
    host.have("linux-image-lab")
    host.write("/boot/vmlinuz-6.1.0-1-lab", "image")
    host.run_kernel("6.1.0-1-lab")
    fleet.publish("linux-image-6.1.0-2-lab", "2", files={"/boot/vmlinuz-6.1.0-2-lab": "image"})
    fleet.publish("linux-image-lab", "2", fields={"Depends": "linux-image-6.1.0-2-lab"})
    assert fleet.night() == (0, ["done"])
    for _ in range(2):
        assert fleet.play("rollback") == (0, ["behind"])
        assert "the older one must be booted first" in fleet.report["hosts"][0]["message"]
    assert "took back" not in fleet.output and "needs no reboot" not in fleet.output
    host.run_kernel("6.1.0-1-lab")
    fleet.play("rollback")
    assert not host.has("/boot/vmlinuz-6.1.0-2-lab")
