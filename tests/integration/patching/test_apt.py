"""host_updates with the real apt and dpkg."""

import os
import shlex
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.apt_repository import HOLD, PAUSE, PAUSED, build_deb
from lab.processes import until
from support import codes

NOTHING = {
    "packages": [],
    "behind": [],
    "interrupted": False,
    "reboot": False,
    "reboot_expected": False,
    "reboot_reason": "",
}


def row(name, old, new):
    return {"name": name, "old": old, "new": new}


def versions(host):
    return dict(line.split() for line in host.run("dpkg-query -W").splitlines())


def test_a_month_of_security_updates(debian):
    debian.have("overtaken", "kubelet")
    debian.have("user", fields={"Depends": "lib"})
    debian.run("apt-mark auto lib")
    debian.repository.add("kubelet", "2", security=True)
    reason = "it is held by default, until maintain_packages_exclude has !kubelet"
    reason += "; to upgrade it, use maintain_kubernetes_version"
    held = NOTHING | {"behind": [{"name": "kubelet", "version": "2", "reason": reason}]}
    assert debian.pending("security", reboot=True) == held
    assert debian.trips == 1

    debian.repository.add("app", "2")
    debian.repository.add("lib", "1:1.1~deb12u1", security=True, reboot=True, fields={"Depends": "helper"})
    debian.repository.add("helper", "5")
    debian.repository.add("overtaken", "2", security=True)
    debian.repository.add("overtaken", "3")
    expected = [row("helper", None, "5"), row("lib", "1", "1:1.1~deb12u1"), row("overtaken", "1", "3")]
    checked = debian.succeed("check", "security", reboot=True)
    assert checked["pending"] == held | {"packages": expected}
    assert not checked["changed"]
    assert checked["cautions"] == []

    before = versions(debian)
    for step in ("stage", "install"):
        assert debian.succeed(step, "security", context={"check_mode": True})["changed"]
    assert not debian.has("/var/lib/edgeops-maintenance")
    debian.succeed("stage", "security")
    assert versions(debian) == before

    debian.run("rm -r /srv/apt/pool")
    installed = debian.succeed("install", "security", id="CHG-1", approved_packages=expected)
    assert installed["packages"] == expected
    assert versions(debian) == before | {change["name"]: change["new"] for change in expected}
    assert debian.run("apt-mark showauto; apt-mark showhold").split() == ["helper", "lib"]
    assert debian.succeed("reboot_check")["reason"] == "/run/reboot-required exists, for lib"

    debian.run("reboot")
    assert debian.pending("security", reboot=True) == held
    again = debian.succeed("install", "security", id="CHG-1")
    assert (again["changed"], again["packages"]) == (False, expected)
    assert debian.succeed("install", "security", id="CHG-2")["packages"] == []


def test_holds_and_what_depends_on_them(debian):
    debian.have("runc", "podman", "pinned", "rival", "victim")
    debian.run("apt-mark hold pinned")
    for name in ("app", "lib", "runc", "pinned"):
        debian.repository.add(name, "2")
    debian.repository.add("podman", "2", fields={"Depends": "runc (>= 2)"})
    debian.repository.add("rival", "2", fields={"Conflicts": "victim", "Replaces": "victim", "Priority": "required"})
    assert debian.offered(exclude=["!*"]) == dict.fromkeys(["app", "lib", "podman", "runc"], "2")

    installed = debian.succeed("install", exclude=["l*"])
    assert installed["packages"] == [row("app", "1", "2")]
    assert debian.behind("all", exclude=["l*"]) == {
        "lib=2": "it is held by l* in maintain_packages_exclude",
        "pinned=2": "it is held by apt-mark",
        "podman=2": "it needs runc 2, which is held",
        "rival=2": "it conflicts with victim, which would be removed",
        "runc=2": "it is held by default, until maintain_packages_exclude has !runc",
    }
    assert debian.run("apt-mark showhold; ls /etc/apt/preferences.d").split() == ["pinned"]


def test_only_approved_packages_are_installed_though_the_mirror_has_moved_on(debian):
    debian.repository.add("lib", "2")
    debian.repository.add("helper", "1")
    debian.repository.add("app", "2", fields={"Depends": "lib (= 2), helper"})
    approved = debian.pending()["packages"]
    for name, version in (("lib", "3"), ("helper", "2"), ("app", "3")):
        debian.repository.add(name, version)
    debian.run("apt-get update")
    assert debian.succeed("install", approved_packages=[])["packages"] == []
    assert debian.behind("all", approved_packages=approved) == dict.fromkeys(
        ("app=3", "lib=3"), "the approved plan does not have it"
    )
    debian.succeed("stage", approved_packages=approved)
    assert debian.succeed("install", approved_packages=approved)["packages"] == approved
    assert versions(debian) == {"app": "2", "helper": "1", "lib": "2"}
    assert debian.run("apt-mark showauto").split() == ["helper"]


def test_an_approved_version_that_is_gone_is_refused_and_no_other_comes(debian):
    debian.repository.add("app", "2")
    approved = debian.pending()["packages"]
    debian.repository.add("app", "3")
    debian.repository.drop("app", "2")
    for step in ("check", "stage", "install"):
        refused = debian.fail(step, approved_packages=approved)
        assert codes(refused["blockers"]) == ["packages_not_approved"]
        assert "has app 2, which its repositories no longer have. They offer app 3." in refused["msg"]
    assert versions(debian)["app"] == "1"


@pytest.mark.parametrize("hold", ["apt-mark hold app", "pin", "exclude"])
def test_a_plan_lifts_no_hold(debian, hold):
    debian.repository.add("app", "2")
    approved = debian.pending()["packages"]
    debian.repository.add("app", "3")
    if hold == "pin":
        debian.write("/etc/apt/preferences.d/app", "Package: app\nPin: version 2\nPin-Priority: -1\n")
    elif hold != "exclude":
        debian.run(hold)
    options = {"approved_packages": approved, "exclude": ["app=2"] * (hold == "exclude")}
    debian.attempt("check", **options)
    debian.attempt("install", **options)
    assert versions(debian)["app"] == "1"


def test_nothing_prompts_and_no_daemon_blocks_the_next_run(debian):
    debian.have("tuned", files={"/etc/tuned.conf": "first"})
    debian.write("/etc/tuned.conf", "the operator's")
    script = 'echo "$DEBIAN_FRONTEND $NEEDRESTART_MODE $(umask)" > /tmp/seen; read answer; sleep 600 >/dev/null 2>&1 &'
    debian.repository.add("tuned", "2", files={"/etc/tuned.conf": "second"}, postinst=script)
    debian.pending()
    debian.succeed("install")
    assert debian.run("cat /tmp/seen /etc/tuned.conf") == "noninteractive l 0022\nthe operator's"
    assert debian.pending(timeout=120) == NOTHING


def test_a_locked_dpkg_is_waited_for_and_not_taken_for_interrupted(debian):
    deb = debian.repository.add("other", "1", pause=True)
    debian.repository.add("app", "2")
    debian.run(f"touch {HOLD}")
    other = debian.start(f"dpkg -i /srv/apt/pool/{deb.name}")
    until(lambda: debian.has(PAUSED), "the other dpkg")
    # Nor may a host be reset meanwhile, though no packages were asked for.
    for step in (("check", "all"), ("check", "none"), ("reboot_check", "none")):
        assert "Could not get lock" in debian.fail(*step, reboot=True, timeout=1)["msg"]

    pending = debian.pending(context={"say": lambda line: debian.run(f"rm -f {HOLD}")})
    assert pending == NOTHING | {"packages": [row("app", "1", "2")]}
    assert other.communicate() and other.returncode == 0


def test_an_install_outlives_its_connection(debian):
    debian.repository.add("app", "2", pause=True, postinst="echo ran >> /tmp/runs")
    debian.pending()
    debian.run(f"touch {HOLD}")
    with ThreadPoolExecutor() as pool:
        install = pool.submit(debian.succeed, "install")
        until(lambda: debian.has(PAUSED), "the postinst")
        dropped = debian.session
        os.killpg(dropped.pid, signal.SIGKILL)
        until(lambda: debian.session is not dropped, "a new connection")
        debian.run(f"rm {HOLD}")
    assert install.result()["packages"] == [row("app", "1", "2")]
    assert debian.run("cat /tmp/runs") == "ran\n"


def killed_run(host):
    """Its install is left paused on the host."""
    host.pending()
    host.run(f"touch {HOLD}")
    killed = []
    with ThreadPoolExecutor() as pool:
        install = pool.submit(host.fail, "install", context={"cancelled": lambda: bool(killed)})
        until(lambda: host.has(PAUSED), "the package's script")
        killed.append(True)
        os.killpg(host.session.pid, signal.SIGKILL)
    assert "cancelled" in install.result()["msg"]


def test_the_next_run_waits_for_the_install_of_a_killed_run_and_reports_it(debian):
    debian.repository.add("app", "2", pause=True)
    killed_run(debian)
    for step in ("check", "reboot_check"):
        assert "an earlier run started" in debian.fail(step, timeout=1)["msg"]
    debian.run(f"rm {HOLD}")
    assert debian.pending() == NOTHING | {"interrupted": True}
    assert debian.succeed("install")["packages"] == [row("app", "1", "2")]
    assert debian.pending() == NOTHING


@pytest.mark.parametrize("script", ["preinst", "postinst"])
def test_a_killed_dpkg_is_found_and_repaired(debian, script):
    debian.repository.add("app", "2", fields={"Depends": "lib (= 2)"})
    debian.repository.add("lib", "2", fields={"Breaks": "app (<< 2)"}, **{script: f"echo $$ > /tmp/script; {PAUSE}"})
    killed_run(debian)
    # The whole session of the install, as a power cut would end it.
    debian.run(f"kill -KILL -$(cut -d' ' -f6 /proc/$(cat /tmp/script)/stat); rm {HOLD}")
    assert debian.run("dpkg --audit || true")

    assert debian.pending()["interrupted"]
    debian.succeed("stage")
    expected = [row("app", "1", "2"), row("lib", "1", "2")]
    assert debian.succeed("install", approved_packages=expected)["packages"] == expected
    assert debian.run("dpkg --audit; apt-get -qq check") == ""
    assert debian.pending() == NOTHING


def test_a_failing_script_fails_the_install_and_stays_pending(debian):
    debian.repository.add("app", "2", postinst="[ -e /tmp/corrected ] || { echo no database; exit 1; }")
    debian.pending()
    failed = debian.fail("install")
    assert "no database" in failed["msg"]
    assert failed["changed"]
    assert debian.pending()["interrupted"]
    assert "no database" in debian.fail("install")["msg"]
    debian.run("touch /tmp/corrected")
    assert debian.succeed("install")["packages"] == [row("app", "1", "2")]


def test_a_drained_host_gets_what_has_replaced_a_missing_or_bad_package(debian):
    gone = debian.repository.add("app", "2")
    approved = debian.pending()["packages"]
    gone.unlink()
    assert codes(debian.fail("install")["blockers"]) == ["mirror_failed"]
    debian.repository.add("app", "3", postinst="echo bad release; exit 1")
    assert codes(debian.fail("install", approved_packages=approved)["blockers"]) == ["mirror_failed"]
    assert "bad release" in debian.fail("install")["msg"]
    debian.repository.add("app", "4")
    assert debian.succeed("install")["packages"] == [row("app", "1", "4")]


def test_microcode_needs_one_reboot_though_it_leaves_no_flag(debian):
    assert not debian.succeed("reboot_check")["reboot"]
    debian.have("intel-microcode")
    assert debian.succeed("reboot_check")["reason"] == "updated after the boot: intel-microcode"
    debian.run("reboot")
    assert not debian.succeed("reboot_check")["reboot"]


def test_what_is_installed_is_flushed_before_the_install_counts_as_over(debian):
    seen = "$(cat /opt/lab/app) $(ls /var/lib/edgeops-maintenance/packages/unreported)"
    debian.write("/local/bin/sync", f'#!/bin/sh\necho "$* {seen}" >> /tmp/flushed\nexec /usr/bin/sync "$@"\n')
    debian.repository.add("app", "2")
    debian.pending()
    debian.succeed("install")
    assert "-f /boot 2 /var/lib/edgeops-maintenance/packages/unreported" in debian.run("cat /tmp/flushed")


def test_a_record_of_a_newer_release_stops_the_stage(debian):
    debian.write("/var/lib/edgeops-maintenance/packages/before", '{"format":2}\n')
    assert "has format 2" in debian.fail("stage")["msg"]


def test_bad_mirrors_and_full_disks_fail_before_the_install(debian):
    deb = debian.repository.add("app", "2", files={"/opt/lab/noise": os.urandom(100_000).hex()})
    debian.pending()
    good = deb.read_bytes()
    deb.write_bytes(good[::-1])
    assert codes(debian.fail("stage")["blockers"]) == ["wrong_checksum"]
    deb.unlink()
    assert codes(debian.fail("stage")["blockers"]) == ["mirror_failed"]
    deb.write_bytes(good)

    debian.run("mount -t tmpfs -o size=16k small /var/cache/apt/archives")
    assert codes(debian.fail("stage")["blockers"]) == ["disk_full"]
    debian.run("umount /var/cache/apt/archives")

    debian.repository.add("lib", "2", fields={"Installed-Size": str(10**11)})
    debian.pending()
    assert "MB in /usr" in debian.fail("stage")["msg"]

    debian.write("/etc/apt/sources.list", debian.repository.sources("http://user:secret@127.0.0.1:8081/apt"))
    debian.run("apt-get update")
    dead = debian.fail("check")
    assert codes(dead["blockers"]) == ["mirror_failed"]
    assert "127.0.0.1:8081" in dead["msg"]
    assert "secret" not in str(dead)
    assert versions(debian) == {"app": "1", "lib": "1"}


def test_a_new_kernel_needs_one_reboot_and_room_in_boot(debian):
    running = os.uname().release
    newer = "99" + running
    debian.have("linux-image-lab")
    debian.repository.add("linux-image-lab", "2", fields={"Depends": "linux-image-99"})
    debian.repository.add("linux-image-99", "1", files={f"/boot/vmlinuz-{newer}": "a kernel"})
    pending = debian.pending(reboot=True)
    assert (pending["reboot"], pending["reboot_expected"]) == (False, True)

    debian.run(f"mount -t tmpfs -o size=3m boot /boot; head -c 2000000 /dev/zero > /boot/initrd.img-{running}")
    assert "in /boot" in debian.fail("stage")["msg"]
    debian.run("umount /boot")

    assert debian.succeed("install")["kernel"] == {"old": running, "new": newer}
    assert debian.succeed("reboot_check")["reason"] == f"kernel {newer} is installed, and {running} is running"
    debian.run("reboot")
    assert debian.pending(reboot=True) == NOTHING


def test_the_users_reboot_check_replaces_the_signs(debian):
    debian.run("touch /run/reboot-required")
    assert not debian.succeed("reboot_check", reboot_check="test 'a b' = \"$HOME\" # )")["reboot"]
    assert debian.pending("none", reboot=True, reboot_check="exit 0")["reboot"]
    assert "exited with 127" in debian.fail("reboot_check", reboot_check="needs-restartng")["msg"]


def test_hosts_that_are_refused(debian):
    def refusal():
        refused = debian.fail("check")
        assert not debian.run("ls /var/lib/apt/lists | grep Release || true")
        return refused["blockers"][0]

    assert "'a b'" in debian.fail("check", exclude=["a b"])["msg"]
    debian.run("touch /run/ostree-booted /run/reboot-required")
    assert "bootc upgrade" in refusal()["remedy"]
    assert debian.pending("none", reboot=True)["reboot"]
    debian.run("rm /run/ostree-booted")

    debian.run("mkdir /run/cos; touch /run/cos/active_mode /etc/kairos-release")
    assert "kairos-agent upgrade" in refusal()["remedy"]
    debian.run("rm -r /run/cos /etc/kairos-release")

    debian.write("/etc/os-release", 'ID=alpine\nPRETTY_NAME="Alpine Linux"\n')
    assert refusal()["code"] == "unknown_package_manager"

    debian.write("/etc/os-release", "ID=debian\n")
    as_root = debian.start
    debian.start = lambda script: as_root(f"unshare --map-user=1000 sh -c {shlex.quote(script)}")
    assert refusal()["code"] == "not_root"
    assert debian.succeed("reboot_check")["reboot"]
    debian.start = as_root

    debian.run("umount /proc/sys/kernel/random/boot_id")
    assert refusal()["code"] == "host_is_controller"


def test_a_read_only_usr_is_refused_unless_a_hook_of_apt_may_mount_it_anew(debian):
    debian.run("mount --rbind /usr /usr; mount -o remount,bind,ro /usr")
    debian.succeed("check")
    debian.repository.add("app", "2")
    for step in ("check", "stage", "install"):
        assert codes(debian.fail(step)["blockers"]) == ["read_only"]
    debian.write("/etc/apt/apt.conf.d/remount", 'DPkg::Pre-Invoke { "mount -o remount,bind,rw /usr"; };\n')
    debian.succeed("check")


def on_trial(packages):
    return [{"name": one["name"], "version": one["new"], "host": "a", "since": 1, "proved": 0} for one in packages]


@pytest.mark.parametrize("source", ["mirror", "file"])
def test_a_version_that_was_downloaded_ahead_outlives_its_mirror_unless_it_was_withdrawn(debian, source):
    if source == "file":
        debian.write("/etc/apt/sources.list", debian.repository.sources("file:/srv/apt"))
    debian.repository.add("lib", "1.5")
    for name in ("app", "lib"):
        debian.repository.add(name, "1:2~rc+b1")
    tried = debian.pending()["packages"]
    assert not debian.succeed("learn_of_trials", trials=on_trial(tried), versions=tried)["cautions"]
    debian.repository.add("app", "1:3")
    for name in ("app", "lib"):
        debian.repository.drop(name, "1:2~rc+b1")
    debian.run("apt-get clean; apt-get update")
    assert debian.succeed("install", versions=tried)["packages"] == [row("app", "1", "1:2~rc+b1")]
    debian.succeed("learn_of_trials")
    assert debian.run("ls /var/lib/edgeops-maintenance/packages/ahead") == ""


@pytest.mark.parametrize(
    ("source", "disk"),
    [
        ("mirror", "/var/cache/apt/archives"),
        pytest.param("mirror", "/var/lib/edgeops-maintenance", marks=pytest.mark.long),
        ("file", "/var/lib/edgeops-maintenance"),
    ],
)
def test_a_download_ahead_leaves_half_of_the_room_to_the_host(debian, source, disk):
    if source == "file":
        debian.write("/etc/apt/sources.list", debian.repository.sources("file:/srv/apt"))
    debian.repository.add("app", "2", files={"/opt/lab/noise": os.urandom(700_000)})
    tried = debian.pending()["packages"]
    debian.run(f"mkdir -p {disk}; mount -t tmpfs -o size=1m small {disk}")
    (caution,) = debian.succeed("learn_of_trials", trials=on_trial(tried), versions=tried)["cautions"]
    assert caution["code"] == "not_downloaded_ahead"
    assert f"half of the 1 MB that are free in /var/{disk.split('/')[2]}" in caution["message"]
    assert debian.run("find /var -name '*.deb'") == ""

    debian.run(f"mount -o remount,size=2m {disk}")
    for _night in range(2):
        assert not debian.succeed("learn_of_trials", trials=on_trial(tried), versions=tried)["cautions"]
    assert debian.run("ls /var/lib/edgeops-maintenance/packages/ahead") == "app_2\n"


@pytest.mark.long
def test_very_many_versions_that_the_mirror_has_dropped_are_installed_at_once(debian):
    # Their paths are longer together than the 128 kB that Linux allows for one argument.
    names = [f"{uuid.uuid5(uuid.NAMESPACE_OID, str(number))}{'-long' * 34}" for number in range(520)]
    debian.run("mkdir /tmp/old")
    for name in names:
        build_deb(debian.root / "tmp/old", name, "1")
        debian.repository.add(name, "2")
    debian.run("dpkg --force-unsafe-io -i /tmp/old/*")
    tried = debian.pending()["packages"]
    assert not debian.succeed("learn_of_trials", trials=on_trial(tried), versions=tried)["cautions"]
    for name in names:
        debian.repository.drop(name, "2")
        debian.repository.add(name, "3")
    debian.run("apt-get clean; apt-get update")
    assert debian.succeed("install", versions=tried)["packages"] == [row(name, "1", "2") for name in sorted(names)]
