"""An RPM install has worked only if its scripts have, and nothing is decided while another install runs."""

import pytest

from lab.processes import until
from support import codes

RECORD = "/var/lib/edgeops-maintenance/packages/scripts"
# Its output pushes the complaint about any earlier script out of the end of the log.
CHATTY = "%posttrans\nseq 100; echo chatty >> /tmp/ran"
FRAGILE = """%{phase}
if [ -e /tmp/kill ]; then rm /tmp/kill; kill -KILL -$(cut -d' ' -f6 /proc/$$/stat); fi
[ -e /tmp/corrected ] && echo {name} >> /tmp/ran"""
LOCKER = (
    "import fcntl, sys, time; fcntl.lockf(file := open(sys.argv[1], 'a'), fcntl.LOCK_EX); "
    "open('/tmp/locked', 'w'); time.sleep(600)"
)


@pytest.fixture(scope="module")
def repository(new_rpm_repository):
    repository = new_rpm_repository()
    repository.add("shell", "1", fields="Provides: /bin/sh")
    for name in ("early", "late", "verbose", "plain"):
        repository.add(name, "1")
    repository.add("early", "2", security=True, scripts=FRAGILE.format(phase="post", name="early"))
    repository.add("late", "2", security=True, scripts=FRAGILE.format(phase="posttrans", name="late"))
    repository.add("verbose", "2", security=True, scripts=CHATTY)
    repository.add("plain", "2")
    repository.publish()
    return repository


@pytest.mark.parametrize(("manager", "package"), [("dnf", "late"), ("zypper", "early"), ("zypper", "late")])
def test_a_failed_script_fails_every_run_until_a_reinstall_has_worked(manager, package, repository, new_rpm_host):
    host = new_rpm_host(manager, repository, ["shell", package, "verbose", "plain"])
    host.pending("security")
    for _night in range(2):
        failed = host.fail("install", "security")
        assert codes(failed["blockers"]) == ["script_failed"]
        assert package in failed["msg"]
    assert host.pending("security")["interrupted"]

    host.run("touch /tmp/corrected")
    installed = host.succeed("install", "security")["packages"]
    assert [row["name"] for row in installed] == [package, "verbose"]
    assert host.run("cat /tmp/ran").split() == ["chatty", package]
    assert host.has("/opt/lab/plain-1")
    assert not host.pending("security")["interrupted"]
    assert not host.has(RECORD)


def test_the_scripts_of_a_killed_install_are_run_again(repository, new_rpm_host):
    host = new_rpm_host("dnf", repository, ["shell", "late"])
    host.run("touch /tmp/kill /tmp/corrected")
    assert "interrupted" in host.fail("install")["msg"]
    assert not host.has("/tmp/ran")
    host.succeed("install")
    assert host.run("cat /tmp/ran") == "late\n"


def test_a_package_that_cannot_be_reinstalled_is_no_success(repository, new_rpm_host):
    host = new_rpm_host("dnf", repository, ["shell", "early", "late"])
    host.fail("install")
    host.run("touch /tmp/corrected; rm /srv/lab/noarch/late-2*; createrepo_c /srv/lab; dnf clean all")
    assert RECORD in host.fail("install")["msg"]


def test_a_damaged_record_of_scripts_is_reported(repository, new_rpm_host):
    host = new_rpm_host("zypper", repository, ["shell"])
    host.write(RECORD, '{"format":1,"planned":["late"]}\n')
    assert f"Cannot read {RECORD}" in host.fail("check")["msg"]


@pytest.mark.parametrize(
    "lock", ["/run/dnf/rpmtransaction.lock", "/var/lib/dnf/system-repo.lock", "/var/lib/rpm/.rpm.lock"]
)
def test_no_reboot_is_decided_during_an_install_of_dnf5_or_rpm(lock, repository, new_rpm_host):
    host = new_rpm_host("dnf5", repository, ["shell"])
    host.write("/tmp/locker.py", LOCKER)
    other = host.start(f"mkdir -p /run/dnf /var/lib/dnf; echo $$ > /tmp/pid; exec python3 /tmp/locker.py {lock}")
    until(lambda: host.has("/tmp/locked"), "the lock")
    assert f"{lock} is locked" in host.fail("reboot_check", timeout=1)["msg"]
    host.run("kill $(cat /tmp/pid)")
    other.communicate()
    host.succeed("reboot_check")


def test_a_broken_rpm_is_not_taken_for_a_host_that_needs_no_reboot(repository, new_rpm_host):
    host = new_rpm_host("dnf", repository, ["shell"])
    host.write("/local/bin/rpm", "#!/bin/sh\necho 'error: cannot open Packages database'; exit 1\n")
    assert "cannot open Packages database" in host.fail("reboot_check")["msg"]
