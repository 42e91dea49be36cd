"""An RPM install has worked only if its scripts have, and nothing is decided while another install runs."""

import pytest

from lab.processes import until
from lab.rpm_repository import RpmRepository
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
    repository.add("slow", "1", scripts="%post\ntouch /tmp/begun; while [ -e /tmp/begun ]; do sleep 0.2; done")
    repository.publish()
    return repository


@pytest.mark.parametrize(
    ("manager", "package"),
    [
        ("dnf", "late"),
        ("dnf5", "late"),
        pytest.param("dnf5", "early", marks=pytest.mark.long),
        ("zypper", "early"),
        ("zypper", "late"),
    ],
)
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


@pytest.mark.parametrize("manager", ["dnf", pytest.param("dnf5", marks=pytest.mark.long)])
def test_the_scripts_of_a_killed_install_are_run_again(manager, repository, new_rpm_host):
    host = new_rpm_host(manager, repository, ["shell", "late"])
    host.run("touch /tmp/kill /tmp/corrected")
    assert "interrupted" in host.fail("install")["msg"]
    assert not host.has("/tmp/ran")
    host.succeed("install")
    assert host.run("cat /tmp/ran") == "late\n"


@pytest.mark.parametrize("manager", ["dnf", pytest.param("dnf5", marks=pytest.mark.long)])
def test_a_package_that_cannot_be_reinstalled_is_no_success(manager, repository, new_rpm_host):
    host = new_rpm_host(manager, repository, ["shell", "early", "late"])
    host.fail("install")
    (host.root / "srv/lab/noarch/late-2-1.noarch.rpm").unlink()
    RpmRepository(host.root / "srv/lab").publish()
    host.run("touch /tmp/corrected; dnf clean all")
    assert RECORD in host.fail("install")["msg"]


def test_a_damaged_record_of_scripts_is_reported(repository, new_rpm_host):
    host = new_rpm_host("zypper", repository, ["shell"])
    host.write(RECORD, '{"format":1,"planned":["late"]}\n')
    assert f"Cannot read {RECORD}" in host.fail("check")["msg"]


def test_nothing_is_decided_during_another_install_of_dnf5(repository, new_rpm_host):
    host = new_rpm_host("dnf5", repository, ["shell"])
    # It has its first lock from the question on, and takes a second one for the transaction.
    answer = "until [ -e /tmp/yes ]; do sleep 0.2; done; echo y"
    other = host.start(f"({answer}) | dnf install slow >/tmp/said 2>&1")
    until(lambda: "Is this ok" in host.run("cat /tmp/said || true"), "the question")
    assert "system-repo.lock is locked" in host.fail("check", timeout=1)["msg"]
    host.run("touch /tmp/yes")
    until(lambda: host.has("/tmp/begun"), "the script")
    assert "rpmtransaction.lock is held" in host.fail("reboot_check", timeout=1)["msg"]
    host.run("rm /tmp/begun")
    other.communicate()
    host.succeed("reboot_check")


def test_no_reboot_is_decided_while_rpm_itself_is_locked(repository, new_rpm_host):
    host, lock = new_rpm_host("dnf", repository, ["shell"]), "/var/lib/rpm/.rpm.lock"
    host.write("/tmp/locker.py", LOCKER)
    other = host.start(f"echo $$ > /tmp/pid; exec python3 /tmp/locker.py {lock}")
    until(lambda: host.has("/tmp/locked"), "the lock")
    assert f"{lock} is locked" in host.fail("reboot_check", timeout=1)["msg"]
    host.run("kill $(cat /tmp/pid)")
    other.communicate()
    host.succeed("reboot_check")


def test_a_broken_rpm_is_not_taken_for_a_host_that_needs_no_reboot(repository, new_rpm_host):
    host = new_rpm_host("dnf", repository, ["shell"])
    host.write("/local/bin/rpm", "#!/bin/sh\necho 'error: cannot open Packages database'; exit 1\n")
    assert "cannot open Packages database" in host.fail("reboot_check")["msg"]
