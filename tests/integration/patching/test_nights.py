"""Night after night over hosts with a real apt and no cluster, judged by what the hosts have."""

import json
import os
import signal

import pytest

from lab.package_fleet import PATCH_DAY, STATE, boot_of, in_a_cluster
from lab.processes import until


@pytest.mark.long
def test_a_bad_package_is_on_one_of_six_sites_after_three_nights(fleet_of):
    fleet = fleet_of("abcdef")
    fleet.publish("app", "2")
    for _ in range(3):
        assert fleet.night(maintain_test_tasks=fleet.bad_version) == (2, ["failed", *["not_started"] * 5])
        assert fleet.versions() == "211111"
        fleet.forget()
    fleet.publish("app", "3")
    assert fleet.night(maintain_test_tasks=fleet.bad_version) == (0, ["done"] * 6)
    assert fleet.versions() == "333333"
    assert fleet.night(maintain_test_tasks=fleet.bad_version) == (0, ["current"] * 6)


@pytest.mark.long
def test_a_failed_host_stops_the_rollout_also_when_it_cannot_be_tested_again(fleet_of, tmp_path):
    fleet = fleet_of("ab")
    fleet.publish("app", "2")
    stopped = (2, ["failed", "not_started"])
    assert fleet.night(maintain_test_tasks=fleet.bad_version) == stopped
    assert fleet.night() == stopped
    assert "Run again with maintain_test_tasks" in fleet.output
    (fleet.hosts["a"].folder / "ssh").write_text("#!/bin/sh\nexit 255\n")
    for _ in range(2):
        assert fleet.night(maintain_test_tasks=fleet.bad_version) == stopped
    assert fleet.versions() == "21"


@pytest.mark.long
def test_a_failed_version_that_was_taken_off_goes_to_no_site_again(fleet_of):
    fleet = fleet_of("ab")
    fleet.publish("app", "2")
    tested = {"maintain_test_tasks": fleet.bad_version}
    assert fleet.night(**tested, maintain_canaries=["b"]) == (2, ["not_started", "failed"])
    fleet.hosts["b"].run("dpkg -i /srv/apt/pool/app_1_all.deb")
    fleet.forget()
    assert fleet.night(**tested) == (0, ["behind", "behind"])
    assert fleet.versions() == "11" and "taken back on b" in fleet.report["hosts"][0]["message"]
    assert fleet.night(**tested, maintain_packages_exclude=["app=2"]) == (0, ["behind", "behind"])


def test_a_host_that_does_not_answer_stops_nobody(fleet_of):
    fleet = fleet_of("ab")
    fleet.publish("app", "2")
    (fleet.hosts["a"].folder / "ssh").write_text("#!/bin/sh\nexit 255\n")
    assert fleet.night() == (2, ["unreachable", "done"])
    assert [row["site"] for row in fleet.report["hosts"]] == ["site_a", "site_b"]
    assert fleet.versions() == "12"


def test_a_held_fix_leaves_the_host_behind_on_both_nights(fleet_of):
    fleet = fleet_of("a")
    fleet.publish("app", "2")
    fleet.publish("lib", "2")
    fleet.hosts["a"].run("apt-mark hold lib")
    for _ in range(2):
        assert fleet.night() == (0, ["behind"])
        assert [item["name"] for row in fleet.report["behind"] for item in row["lacks"]] == ["lib"]
        assert fleet.report["hosts"][0]["message"].startswith("It lacks lib 2: ")
    assert fleet.versions() == "2"


def test_a_reboot_that_is_not_allowed_leaves_the_host_behind(fleet_of):
    fleet = fleet_of("a")
    fleet.publish("app", "2", reboot=True)
    boot = boot_of(fleet.hosts["a"])
    assert fleet.night(maintain_action="none") == (0, ["behind"])
    assert "It lacks a reboot" in fleet.output and boot_of(fleet.hosts["a"]) == boot


def test_a_reboot_check_that_always_says_yes_gets_one_reboot(fleet_of):
    fleet = fleet_of("a")
    boots = [boot_of(fleet.hosts["a"])]
    for _ in range(2):
        assert fleet.night(maintain_reboot_check="true") == (2, ["failed"])
        boots.append(boot_of(fleet.hosts["a"]))
    assert boots[0] != boots[1] == boots[2]


def test_check_tasks_that_always_say_yes_get_one_reboot(fleet_of):
    fleet = fleet_of("a")
    always = fleet.tasks("check.yml", {"ansible.builtin.set_fact": {"maintain_needed": True}})
    boots = [boot_of(fleet.hosts["a"])]
    for _ in range(2):
        night = fleet.night(maintain_packages="none", maintain_action="reboot", maintain_check_tasks=always)
        assert night == (2, ["failed"])
        boots.append(boot_of(fleet.hosts["a"]))
    assert boots[0] != boots[1] == boots[2]


def test_new_updates_under_a_finished_id_are_installed(fleet_of):
    fleet = fleet_of("a")
    for version in "23":
        boot = boot_of(fleet.hosts["a"])
        fleet.publish("app", version, reboot=True)
        assert fleet.night(maintain_id="monthly") == (0, ["done"])
        assert fleet.versions() == version and boot_of(fleet.hosts["a"]) != boot


def test_a_host_with_a_kubelet_is_not_rebooted_for_want_of_a_kubeconfig(fleet_of):
    fleet = fleet_of("a")
    host = fleet.hosts["a"]
    host.run("cp /usr/bin/sleep /opt/kubelet")
    host.start_daemon("/opt/kubelet 600")
    boot, reboot = boot_of(host), {"maintain_packages": "none", "maintain_action": "reboot"}
    assert fleet.night(**reboot) == (2, ["refused"])
    assert "Set maintain_kubeconfig" in fleet.output and boot_of(host) == boot
    assert fleet.night(**reboot, maintain_cluster=False) == (0, ["done"])
    assert boot_of(host) != boot and not fleet.report["cautions"]


@pytest.mark.long
def test_without_an_id_the_hosts_that_have_finished_are_not_rebooted_again(fleet_of):
    fleet = fleet_of("ab")
    test = fleet.tasks("b.yml", {"ansible.builtin.raw": "[ ! -e /opt/broken ]"})
    change = {"maintain_packages": "none", "maintain_action": "reboot", "maintain_site": "one"}
    fleet.hosts["b"].run("touch /opt/broken")
    assert fleet.night(**change, maintain_test_tasks=test) == (2, ["done", "failed"])
    boots = list(map(boot_of, fleet.hosts.values()))
    fleet.hosts["b"].run("rm /opt/broken")
    assert fleet.night(**change, maintain_test_tasks=test) == (0, ["skipped", "done"])
    assert list(map(boot_of, fleet.hosts.values())) == boots


def test_a_host_that_boots_its_old_kernel_fails_and_stops_the_rollout(fleet_of):
    fleet = fleet_of("ab")
    for host in fleet.hosts.values():
        host.have("linux-image-lab")
        host.run_kernel("6.1.0-1-lab")
        host.pin_kernel("6.1.0-1-lab")
    fleet.publish("linux-image-lab", "2", postinst="echo image > /boot/vmlinuz-6.1.0-2-lab")
    for _ in range(2):
        assert fleet.night() == (2, ["failed", "not_started"])
        assert [row["kernel"]["new"] for row in fleet.report["installed"]] == ["6.1.0-1-lab"]
    assert not fleet.hosts["b"].has("/boot/vmlinuz-6.1.0-2-lab")


def test_a_kernel_without_its_initramfs_is_not_booted(fleet_of):
    fleet = fleet_of("a")
    host = fleet.hosts["a"]
    host.have("linux-image-lab", postinst="echo image | tee /boot/vmlinuz-6.1.0-1-lab /boot/initrd.img-6.1.0-1-lab")
    host.run_kernel("6.1.0-1-lab")
    fleet.publish("linux-image-lab", "2", postinst="echo image > /boot/vmlinuz-6.1.0-2-lab")
    boot = boot_of(host)
    for action in ("reboot_if_needed", "reboot"):
        assert fleet.night(maintain_action=action) == (2, ["failed"])
        assert "initramfs" in fleet.output and boot_of(host) == boot


@pytest.mark.long
def test_a_fix_for_a_failed_test_gets_its_reboot(fleet_of):
    fleet = fleet_of("a")
    change = {"maintain_action": "reboot", "maintain_test_tasks": fleet.bad_version}
    fleet.publish("app", "2")
    assert fleet.night(**change) == (2, ["failed"])
    boot = boot_of(fleet.hosts["a"])
    assert fleet.night(**change) == (2, ["failed"])
    assert boot_of(fleet.hosts["a"]) == boot
    fleet.publish("app", "3")
    assert fleet.night(**change) == (0, ["done"])
    assert boot_of(fleet.hosts["a"]) != boot


@pytest.mark.long
def test_a_failed_node_stops_the_rollout_without_its_test_and_without_its_ssh(fleet_of, site):
    fleet = fleet_of("ab")
    in_a_cluster(fleet, site, "a")
    fleet.publish("app", "2")
    stopped = (2, ["failed", "not_started"])
    assert fleet.night(maintain_test_tasks=fleet.bad_version) == stopped
    assert fleet.night() == stopped
    assert "Run again with maintain_test_tasks" in fleet.output
    fleet.ansible.run("edgeops.maintenance.restore").succeeded()
    (fleet.hosts["a"].folder / "ssh").write_text("#!/bin/sh\nexit 255\n")
    for _ in range(2):
        assert fleet.night(maintain_test_tasks=fleet.bad_version) == stopped
    assert fleet.versions() == "21"


@pytest.mark.long
def test_a_corrected_variable_reaches_the_hosts_that_had_the_wrong_value(fleet_of):
    fleet = fleet_of("ab")
    work = fleet.tasks("work.yml", {"ansible.builtin.raw": "printf {{ wanted }} > /opt/lab/app"})
    test = fleet.tasks("b.yml", {"ansible.builtin.fail": {}, "when": "wanted == 2 and inventory_hostname == 'b'"})
    change = {"maintain_packages": "none", "maintain_action": "none", "maintain_site": "one"}
    change |= {"maintain_tasks": work, "maintain_test_tasks": test}
    assert fleet.night(**change, wanted=2) == (2, ["done", "failed"])
    assert fleet.night(**change, wanted=3) == (0, ["done", "done"])
    assert fleet.versions() == "33"


@pytest.mark.long
def test_a_patch_night_does_not_erase_the_failure_of_another_change(fleet_of):
    fleet = fleet_of("ab")
    asked = {"ansible.builtin.raw": "cat /opt/lab/app", "register": "app"}
    change = {
        "maintain_packages": "none",
        "maintain_action": "none",
        "maintain_check_tasks": fleet.tasks(
            "check.yml", asked, {"set_fact": {"maintain_needed": "{{ '1' in app.stdout }}"}}
        ),
        "maintain_tasks": fleet.tasks("work.yml", {"ansible.builtin.raw": "printf 2 > /opt/lab/app"}),
        "maintain_test_tasks": fleet.bad_version,
    }
    assert fleet.night(**change) == (2, ["failed", "not_started"])
    fleet.hosts["a"].repository.add("lib", "2", security=True)
    assert fleet.night() == (0, ["done", "current"])
    assert fleet.night(**change) == (2, ["failed", "not_started"])
    assert fleet.versions() == "21"


@pytest.mark.long
def test_a_hold_on_the_canary_does_not_send_its_bad_version_on_and_check_tasks_keep_no_fix_from_it(fleet_of):
    fleet = fleet_of("ab")
    asked = {"ansible.builtin.raw": "cat /opt/lab/app", "register": "app"}
    check = fleet.tasks("check.yml", asked, {"set_fact": {"maintain_needed": "{{ '1' in app.stdout }}"}})
    change = {"maintain_test_tasks": fleet.bad_version, "maintain_check_tasks": check}
    fleet.publish("app", "2")
    assert fleet.night(**change) == (2, ["failed", "not_started"])
    preview = fleet.ansible.run("edgeops.maintenance.preview", **PATCH_DAY, **change).succeeded().output
    assert "uncertain" in preview and "is safe to run" not in preview
    fleet.hosts["a"].run("dpkg -i /srv/apt/pool/app_1_all.deb; apt-mark hold app; rm -f /var/cache/apt/*.bin")
    assert fleet.night(**change) == (2, ["failed", "not_started"])
    assert fleet.versions() == "11" and "!app=2" in json.dumps(fleet.report["behind"])
    fleet.hosts["a"].run("apt-mark unhold app; dpkg -i /srv/apt/pool/app_2_all.deb")
    fleet.publish("app", "3")
    assert fleet.night(**change) == (0, ["done", "done"])
    assert fleet.versions() == "33"


@pytest.mark.long
def test_a_node_that_is_finished_under_a_plan_says_what_has_come_since(fleet_of, site):
    fleet = fleet_of("a")
    in_a_cluster(fleet, site, "a")
    change = {"maintain_test_tasks": fleet.tasks("mended.yml", {"ansible.builtin.raw": "[ -e /opt/mended ]"})}
    fleet.publish("app", "2")
    fleet.ansible.run("edgeops.maintenance.preview", **PATCH_DAY, **change, maintain_report_dir="plan").succeeded()
    assert fleet.night(**change, maintain_plan="plan/plan.json") == (2, ["failed"])
    fleet.publish("app", "3")
    fleet.hosts["a"].run("touch /opt/mended")
    assert fleet.night(**change, maintain_plan="plan/plan.json") == (0, ["behind"])
    assert fleet.versions() == "2"


@pytest.mark.long
def test_restore_leaves_a_node_out_while_our_install_runs_on_it(fleet_of, site):
    fleet = fleet_of("a")
    in_a_cluster(fleet, site, "a")
    host = fleet.hosts["a"]
    fleet.publish("app", "2", postinst="touch /opt/begun; until [ -e /opt/go ]; do sleep 0.2; done")
    run = fleet.ansible.start("edgeops.maintenance.maintain", **PATCH_DAY)
    until(lambda: (host.root / "opt/begun").exists(), "the install to begin")
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    restore = fleet.ansible.start("edgeops.maintenance.restore", **PATCH_DAY)
    assert any("wait" in line and "install" in line for line in restore.stdout)
    assert STATE in site.node("a")["metadata"]["annotations"]
    host.run("touch /opt/go")
    restore.communicate()
    assert restore.returncode == 0 and STATE not in site.node("a")["metadata"].get("annotations", {})
