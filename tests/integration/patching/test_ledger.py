"""What a host remembers from one night to the next, with the real apt."""

import json
import os
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.host_access import Silent

from lab.apt_repository import HOLD, PAUSED
from lab.processes import until
from support import codes

FOLDER = "/var/lib/edgeops-maintenance"
LEDGER = f"{FOLDER}/ledger.json"
CHANGE = {"id": "CHG-1", "by": "o'neil $(reboot)", "work": "w1"}
APP_2 = [{"name": "app", "old": "1", "new": "2"}]


def stored(host):
    return json.loads((host.root / LEDGER.lstrip("/")).read_text())


def owed(host, **options):
    return host.succeed("check", **options)["unproven"]


def recalled(host):
    return host.succeed("recall")["unproven"]


def as_user(host):
    """Without root's rights, though it still owns the files."""
    as_root = host.start
    host.start = lambda script: as_root(f"unshare --map-user=1000 sh -c {shlex.quote(script)}")


@pytest.fixture
def failed(debian):
    """It has app 2, whose test has failed."""
    debian.repository.add("app", "2")
    debian.pending()
    debian.succeed("begin", **CHANGE, checks=["proof", "tests", "health"])
    debian.succeed("install", **CHANGE)
    debian.succeed("settle", **CHANGE, passed=False, checks=["tests", "health"], why="its tests failed")
    return debian


def test_a_failed_test_is_owed_until_it_passes(failed):
    unproven = owed(failed, remember=True)
    assert unproven == recalled(failed)
    assert abs((datetime.now(UTC) - datetime.fromisoformat(unproven.pop("time"))).total_seconds()) < 600
    assert unproven == CHANGE | {
        "checks": ["tests", "health"],
        "why": "its tests failed",
        "failed": True,
        "packages": APP_2,
    }
    assert [row[:2] for row in stored(failed)["failed_versions"]] == [["app", "2"]]

    failed.succeed("begin", id="CHG-2", work="w2", checks=["verify"])
    failed.succeed("settle", id="CHG-2", passed=True, checks=["verify", "health"])
    taken_over = recalled(failed)
    assert [taken_over[key] for key in ("id", "checks", "failed", "packages")] == ["CHG-2", ["tests"], True, APP_2]

    assert failed.succeed("settle", id="CHG-3", passed=True, checks=["tests"])["changed"]
    assert owed(failed) is None
    assert not failed.succeed("settle", id="CHG-3", passed=True, checks=["tests"])["changed"]
    history = stored(failed)["history"]
    assert [(entry["id"], entry["passed"]) for entry in history] == [("CHG-1", False), ("CHG-2", True), ("CHG-3", True)]
    assert (history[0]["by"], history[0]["packages"]) == (CHANGE["by"], [["app", "1", "2"]])
    assert history[0]["began_at"] <= history[0]["installed_at"] <= history[0]["ended_at"]


def test_a_newer_version_still_owes_the_test_and_the_old_one_does_not(failed):
    failed.run(f"dpkg -i /srv/apt/pool/{failed.repository.add('app', '3').name}")
    assert owed(failed)["failed"]
    failed.run("dpkg -i /srv/apt/pool/app_1_all.deb")
    assert owed(failed) is None
    assert recalled(failed)["failed"]
    assert owed(failed, packages="none", remember=True) is None
    assert recalled(failed) is None


def test_a_failed_version_that_was_taken_off_waits_for_a_decision(failed):
    failed.run("dpkg -i /srv/apt/pool/app_1_all.deb; rm -f /var/cache/apt/*.bin")
    for _ in range(2):
        result = failed.succeed("check", remember=True)
        assert [(ban["name"], ban["version"], ban["id"]) for ban in result["bans"]] == [("app", "2", "CHG-1")]
        assert not result["pending"]["packages"] and "!app=2" in result["pending"]["behind"][0]["reason"]
    assert failed.offered(exclude=["!app"]) == {}
    assert failed.offered(exclude=["!app=2"]) == {"app": "2"}
    assert list(failed.behind("all", exclude=["app=2"])) == ["app=2"]
    failed.repository.add("app", "3")
    assert failed.offered() == {"app": "3"}


def test_an_install_that_failed_is_tried_again(debian):
    debian.repository.add("app", "2")
    debian.pending()
    debian.succeed("begin", **CHANGE, checks=["tests"])
    debian.write("/etc/apt/apt.conf.d/fail", 'DPkg::Pre-Invoke { "false"; };\n')
    debian.fail("install", **CHANGE)
    debian.succeed("settle", **CHANGE, passed=False, checks=["tests"])
    assert debian.offered() == {"app": "2"}


def test_a_dead_mirror_does_not_hide_a_failure(failed):
    failed.run("sed -i s/8080/8081/ /etc/apt/sources.list")
    assert failed.fail("check")["unproven"]["failed"]


def test_a_run_killed_during_the_install_leaves_its_versions_unproven(debian):
    debian.repository.add("app", "2", pause=True)
    debian.pending()
    debian.succeed("begin", **CHANGE, checks=["tests"])
    debian.run(f"touch {HOLD}")
    killed = []
    with ThreadPoolExecutor() as pool:
        install = pool.submit(debian.fail, "install", **CHANGE, context={"cancelled": lambda: bool(killed)})
        until(lambda: debian.has(PAUSED), "the package's script")
        killed.append(True)
        os.killpg(debian.session.pid, signal.SIGKILL)
    assert "cancelled" in install.result()["msg"]
    assert (recalled(debian)["failed"], recalled(debian)["packages"]) == (False, APP_2)
    assert "an earlier run started" in debian.fail("boot_check", timeout=1)["msg"]
    debian.run(f"rm {HOLD}")
    assert owed(debian)["packages"] == APP_2


def test_a_night_with_nothing_new_is_one_round_trip_and_writes_nothing(debian):
    debian.pending(remember=True)
    assert (debian.trips, debian.has(FOLDER)) == (1, False)
    debian.have("runc")
    debian.repository.add("runc", "2")
    debian.pending()
    debian.pending(remember=True, context={"check_mode": True})
    assert debian.succeed("begin", checks=["tests"], context={"check_mode": True})["changed"]
    assert not debian.has(FOLDER)

    assert not debian.succeed("check", remember=True)["changed"]
    [first] = stored(debian)["pending"]
    assert first[:3] == ["runc", "1", "2"]
    inode, debian.trips = debian.run(f"ls -i {LEDGER}"), 0
    debian.pending(remember=True)
    assert (debian.trips, debian.run(f"ls -i {LEDGER}")) == (1, inode)

    debian.succeed("install", exclude=["!runc"])
    debian.pending(remember=True)
    assert stored(debian)["pending"] == []


def test_a_damaged_ledger_is_no_pass_and_is_kept(failed):
    good = failed.run(f"cat {LEDGER}")
    file = failed.root / LEDGER.lstrip("/")
    mistyped = good.replace('"failed":true', '"failed":0').encode()
    for damage in (b"", good[:-40].encode(), mistyped, b'{"format":1}', b"\0\xff" * 50):
        file.write_bytes(damage)
        unproven = recalled(failed)
        assert (unproven["checks"], unproven["failed"]) == (["tests"], False)
        assert LEDGER in unproven["why"] and "remove that file" in unproven["why"]
    failed.repository.add("app", "3")
    assert owed(failed, remember=True)["checks"] == ["tests"]
    assert file.read_bytes() == damage

    failed.succeed("begin", id="CHG-2", checks=["proof"])
    assert file.with_suffix(".json.damaged").read_bytes() == damage
    failed.succeed("settle", id="CHG-2", passed=True, checks=["proof"])
    assert recalled(failed)["checks"] == ["tests"]


def test_the_ledger_of_a_newer_release_is_refused_and_left(debian):
    debian.write(LEDGER, '{"format":2}')
    debian.repository.add("app", "2")
    for step in ("check", "recall", "begin", "install", "prove", "settle"):
        assert "has format 2" in debian.fail(step, checks=["tests"], passed=True)["msg"]
    assert debian.run(f"cat {LEDGER} /opt/lab/app") == '{"format":2}1'


def test_it_is_flushed_before_and_after_it_replaces_the_old_one(debian):
    seen = f"$(ls {LEDGER} 2>/dev/null)"
    debian.write("/local/bin/sync", f'#!/bin/sh\necho "$* {seen}" >> /tmp/flushed\nexec /usr/bin/sync "$@"\n')
    debian.succeed("begin", checks=["tests"])
    new, folders = debian.run("cat /tmp/flushed").splitlines()
    assert new.endswith(".new ") and folders == f". .. {LEDGER}"
    assert debian.run(f"stat -c %a {FOLDER} {LEDGER}").split() == ["755", "644"]


def test_a_full_disk_fails_the_write_and_keeps_the_old_ledger(debian):
    debian.run(f"mkdir {FOLDER}; mount -t tmpfs -o size=4k small {FOLDER}")
    debian.succeed("begin", **CHANGE, checks=["tests"])
    assert "Free some space" in debian.fail("settle", **CHANGE, passed=True, checks=["tests"])["msg"]
    assert recalled(debian)["checks"] == ["tests"]
    assert debian.run(f"ls {FOLDER}").split() == ["ledger.json", "ledger.lock"]


def test_a_ledger_too_large_for_one_command_and_two_runs_at_once(debian):
    checks = [f"{'check' * 20}{number}" for number in range(2000)]
    debian.succeed("begin", checks=checks)
    script = debian.script

    def overtaken(text, *how):
        if "printf %s" in text:
            debian.script = script
            debian.succeed("begin", id="other", checks=["other"])
        return script(text, *how)

    debian.script = overtaken
    debian.succeed("begin", id="ours", checks=["ours"])
    assert recalled(debian)["checks"] == [*checks, "other", "ours"]
    assert debian.run(f"ls {FOLDER}").split() == ["ledger.json", "ledger.lock"]


def test_without_root_it_is_read_and_work_that_would_be_forgotten_is_refused(failed):
    failed.run(f"chmod 555 {FOLDER}")
    as_user(failed)
    assert recalled(failed)["failed"]
    assert owed(failed, packages="none", remember=True)["failed"]
    assert codes(failed.fail("begin", id="CHG-2", checks=["tests"])["blockers"]) == ["ledger_not_writable"]
    failed.run(f"chmod 0 {FOLDER}")
    assert "cannot be read" in recalled(failed)["why"]
    failed.run(f"chmod 755 {FOLDER}")


def test_a_kubelet_counts_only_on_the_host_itself(debian, new_host):
    def runs(host=debian):
        return host.succeed("recall")["kubelet"]

    def start(name, prefix=""):
        debian.run(f"cp /usr/bin/sleep /tmp/{name}")
        debian.start_daemon(f"{prefix} /tmp/{name} 600")
        until(lambda: debian.run(f"grep -lsx {name} /proc/[0-9]*/comm || true"), name)

    start("kubelet-helper")
    start("kubelet", "unshare --pid --fork --kill-child")
    assert not runs()
    for name in ("k3s-server", "k3s-agent", "kubelite", "kubelet"):
        debian.run("reboot")
        until(lambda: not debian.run("grep -ls kubelet /proc/[0-9]*/maps || true"), "the container to end")
        assert not runs()
        start(name)
        assert runs()
    assert debian.succeed("check")["kubelet"]
    assert not runs(new_host("debian", "neighbour"))
    as_user(debian)
    assert runs()


def test_a_host_that_lacks_what_linux_has_gets_no_traceback(debian):
    debian.run("mount --bind /dev/null /proc/stat")
    debian.succeed("begin", checks=["tests"])
    debian.write("/local/bin/date", "#!/bin/sh\necho %s\n")
    assert "date +%s" in debian.fail("recall")["msg"]


def test_the_controller_keeps_no_ledger(debian):
    debian.run("umount /proc/sys/kernel/random/boot_id")
    for step in ("begin", "settle", "boot_check", "prove"):
        assert not debian.succeed(step, "none", checks=["tests"], passed=False)["changed"]
    answer = debian.succeed("recall")
    assert (answer["kubelet"], answer["unproven"], debian.has(FOLDER)) == (False, None, False)


def test_silence_is_told_apart_from_failure(debian):
    assert "silent" not in debian.fail("check", reboot_check="exit 9")

    def silent(script, *how):
        raise Silent("Host edge does not answer.")

    debian.script = silent
    for step in ("recall", "boot_check"):
        assert debian.succeed(step)["silent"]
    for step in ("check", "stage", "begin", "install", "reboot_check", "prove", "settle"):
        assert debian.fail(step, passed=True, timeout=1)["silent"]
