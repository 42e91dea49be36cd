"""What a host is asked before its reboot and after it, with the real apt."""

import pytest

from lab.processes import until
from support import codes

OLD, NEW = "6.1.0-9-amd64", "6.1.0-18-amd64"
CHECKS = {"checks": ["proof"]}
LOADER = "import mmap, os, sys, time; m = mmap.mmap(os.open(sys.argv[1], 0), 0, prot=mmap.PROT_READ); time.sleep(600)"


def behind(result):
    return {row["name"]: row["reason"] for row in result["behind"]}


def night(host, change, packages="all", **options):
    """The steps of patch day. Returns the proof, and whether there was a reboot."""
    options |= {"id": change, "reboot": True}
    host.pending(packages, remember=True, **options)
    host.succeed("begin", **CHECKS, **options)
    host.succeed("install", packages, **options)
    if rebooted := host.succeed("reboot_check", **options)["reboot"]:
        host.run("reboot")
    proof = host.attempt("prove", packages, rebooted=rebooted, **options)
    host.succeed("settle", passed=not proof.get("failed"), **CHECKS, **options)
    return proof, rebooted


@pytest.fixture
def host(debian):
    debian.write(f"/boot/vmlinuz-{OLD}", "a kernel")
    debian.write(f"/boot/initrd.img-{OLD}", "an initramfs")
    debian.run("reboot")
    return debian


def after_the_boot(host):
    """Files and the boot are timed by the second."""
    host.run('while [ "$(date +%s)" -le "$(cut -d" " -f2 /proc/stat)" ]; do sleep 0.1; done; sleep 0.02')


def offer_kernel(host, initramfs=f"echo made > /boot/initrd.img-{NEW}"):
    host.have("linux-image")
    host.repository.add("linux-image", "2", files={f"/boot/vmlinuz-{NEW}": "a kernel"}, postinst=initramfs)
    after_the_boot(host)


def test_the_kernel_that_runs_is_read_back(host):
    offer_kernel(host)
    proof, rebooted = night(host, "night-1")
    assert (rebooted, proof.get("msg"), proof["kernel"], proof["behind"]) == (True, None, {"old": OLD, "new": NEW}, [])
    host.trips = 0
    assert (host.succeed("check", remember=True)["unproven"], host.trips) == (None, 1)


def test_an_older_kernel_fails_every_night_until_the_new_one_runs(host):
    offer_kernel(host)
    host.pin_kernel(OLD)
    for change, expected in (("night-1", True), ("night-2", False)):
        proof, rebooted = night(host, change)
        assert (codes(proof["blockers"]), rebooted) == (["older_kernel_booted"], expected)
        assert proof["kernel"] == {"old": OLD, "new": OLD}
    host.pin_kernel(None)
    host.run("reboot")
    assert "failed" not in night(host, "night-3")[0]


def test_a_kernel_that_was_passed_over_before_we_came_is_behind(host):
    host.pin_kernel(OLD)
    host.run(f"cd /boot; cp vmlinuz-{OLD} vmlinuz-{NEW}; cp initrd.img-{OLD} initrd.img-{NEW}; reboot")
    pending = host.pending(reboot=True)
    assert not pending["reboot"] and NEW in behind(pending)["reboot"]
    host.repository.add("app", "2", reboot=True)
    proof, rebooted = night(host, "night-1")
    assert rebooted and "failed" not in proof and NEW in behind(proof)["reboot"]


def test_a_kernel_without_its_initramfs_is_not_booted(host):
    offer_kernel(host, initramfs=f"echo half > /boot/initrd.img-{NEW}.new")
    host.pending()
    host.succeed("install")
    for step in ("reboot_check", "boot_check"):
        assert codes(host.fail(step)["blockers"]) == ["no_initramfs"]
    host.write("/etc/os-release", "ID=alpine\n")
    host.write(f"/boot/initrd.img-{NEW}", "")
    assert NEW in host.fail("boot_check")["msg"]
    host.write(f"/boot/efi/EFI/Linux/alpine-{NEW}+3.efi", "a unified kernel image")
    host.succeed("boot_check")
    host.run("rm -r /boot/efi /boot/initrd*")
    host.succeed("boot_check")


def test_a_command_that_always_says_yes_gets_one_reboot(debian):
    always = {"packages": "none", "reboot_check": "test ! -e /tmp/no"}
    for change, expected in (("night-1", True), ("night-2", False)):
        proof, rebooted = night(debian, change, **always)
        assert (codes(proof["blockers"]), rebooted) == (["reboot_did_not_help"], expected)
    debian.pending("none", reboot=True, remember=True)
    pending = debian.pending(**always, reboot=True, remember=True)
    assert not pending["reboot"] and "did not help" in behind(pending)["reboot"]
    assert debian.pending("none", reboot=True, reboot_check="true")["reboot"]

    debian.run("touch /tmp/no")
    assert "failed" not in night(debian, "night-3", **always)[0]
    debian.run("rm /tmp/no")
    assert debian.pending(**always, reboot=True)["reboot"]


def test_a_flag_that_comes_back_with_each_boot_does_not_hide_a_new_kernel(host):
    host.run("echo 'touch /run/reboot-required' >> /usr/local/bin/reboot; touch /run/reboot-required")
    assert codes(night(host, "night-1")[0]["blockers"]) == ["reboot_did_not_help"]
    assert not host.pending(reboot=True)["reboot"]
    offer_kernel(host)
    assert night(host, "night-2")[1] and host.kernel == NEW


def test_what_is_missing_after_the_work_is_named(host):
    offer_kernel(host)
    host.have("runc")
    host.repository.add("runc", "2")
    host.pending()
    host.succeed("install")
    host.repository.add("app", "2")
    assert set(behind(host.pending())) == {"runc", "reboot"}
    assert set(behind(host.pending(reboot=True))) == {"runc"}
    assert set(behind(host.succeed("prove"))) == {"app", "runc", "reboot"}
    assert NEW in behind(host.pending(reboot=True, reboot_check="false"))["reboot"]


def test_a_package_that_is_gone_again_fails_the_proof(debian):
    debian.repository.add("app", "2")
    debian.repository.add("lib", "2")
    debian.pending()
    debian.succeed("begin", id="CHG-1", **CHECKS)
    debian.succeed("install", id="CHG-1")
    debian.run("dpkg -r lib")
    debian.succeed("prove", id="CHG-1")
    # apt keeps its cache if dpkg's status file has the same size, and was written in the same second.
    debian.run("dpkg -i /srv/apt/pool/app_1_all.deb; rm -f /var/cache/apt/*.bin")
    assert "app 2" in debian.fail("prove", id="CHG-1")["msg"]
    debian.succeed("settle", id="CHG-1", passed=False, **CHECKS)
    assert "app 2" in debian.fail("prove", id="CHG-1")["msg"]
    assert set(behind(debian.succeed("prove", id="CHG-1", exclude=["app"]))) == {"app"}


def test_a_replaced_library_in_use_needs_a_reboot(debian):
    def load(file, prefix=""):
        debian.start_daemon(f'{prefix} python3 -c "{LOADER}" {file}')
        until(lambda: debian.run(f"grep -ls {file} /proc/[0-9]*/maps || true"), "the daemon")

    libraries = {name: f"/opt/lab/lib{name}.so.3" for name in ("ssl", "pod")}
    for name, file in libraries.items():
        debian.have(name, files={file: "1"})
        debian.repository.add(name, "2", files={file: "2"})
    debian.write("/opt/agent/libown.so", "of no package")
    load(libraries["pod"], "unshare --pid --fork --kill-child")
    load("/opt/agent/libown.so")
    debian.run("rm /opt/agent/libown.so")
    load(libraries["ssl"])
    debian.pending()
    debian.succeed("install", exclude=["ssl"])
    assert not debian.succeed("reboot_check")["reboot"]

    debian.succeed("install")
    reason = f"replaced files are still in use, by python3: {libraries['ssl']}"
    assert debian.succeed("reboot_check")["reason"] == reason
    assert reason in behind(debian.succeed("prove"))["reboot"]
    debian.run("reboot")
    assert debian.succeed("prove", rebooted=True)["behind"] == []


def test_a_removed_program_of_the_system_counts_without_a_package(debian):
    debian.run("mkdir /usr/src; cp /usr/bin/sleep /usr/src/daemon")
    debian.start_daemon("/usr/src/daemon 600")
    until(lambda: debian.run("grep -lsx daemon /proc/[0-9]*/comm || true"), "the daemon")
    assert not debian.succeed("reboot_check")["reboot"]
    debian.run("rm /usr/src/daemon")
    assert debian.succeed("reboot_check")["reason"].endswith("by daemon: /usr/src/daemon")


@pytest.mark.parametrize("backend", ["ostree", "composefs"])
def test_a_staged_deployment_needs_a_reboot_unless_it_is_locked(debian, backend):
    debian.run(f"mkdir /run/{backend}; touch /run/{backend}/staged-deployment")
    assert "staged" in debian.pending("none", reboot=True)["reboot_reason"]
    debian.run(f"touch /run/{backend}/staged-deployment-locked")
    assert not debian.succeed("reboot_check")["reboot"]


def test_a_host_that_is_back_on_its_old_deployment_fails(debian):
    debian.write(
        "/local/bin/ostree", '#!/bin/sh\necho "  fedora 00.0 (rollback)"; echo "* fedora $(cat /tmp/booted).0"\n'
    )
    debian.run("echo a1 > /tmp/booted; mkdir /run/ostree; touch /run/ostree-booted /run/ostree/staged-deployment")
    for change in ("night-1", "night-2"):
        assert codes(night(debian, change, "none")[0]["blockers"]) == ["update_rolled_back"]
    debian.run("touch /run/ostree/staged-deployment; echo 'echo b2 > /tmp/booted' >> /usr/local/bin/reboot")
    proof, rebooted = night(debian, "night-3", "none")
    assert rebooted and "failed" not in proof


def test_a_clock_that_is_behind_after_the_boot_is_no_sign(host):
    """As on a host whose clock has no battery, until it has reached its time server."""
    offer_kernel(host)
    host.have("libc6")
    host.pending()
    host.succeed("install")
    host.run("reboot")
    host.write("/local/bin/date", "#!/bin/sh\necho 1060\n")
    host.run("echo btime 1000 > /var/lab/stat")
    assert host.succeed("prove", rebooted=True)["behind"] == []
