"""The units of examples/unattended, and the exit codes that its page lists."""

import os
import re
import shlex
import signal
import subprocess

import pytest

from lab.example import EXAMPLES
from lab.playbooks import Ansible
from lab.processes import until
from lab.programs import CHECKOUT
from support import debian_program

UNITS = EXAMPLES / "unattended/systemd"
MAINTAIN = "edgeops.maintenance.maintain"


def setting(unit, name):
    return shlex.split(re.search(rf"^{name}=(.*)", (UNITS / unit).read_text(), re.MULTILINE)[1])


def test_systemd_has_nothing_to_say_of_the_units():
    units = sorted([*UNITS.glob("*.service"), *UNITS.glob("*.timer")])
    command = [debian_program("systemd-analyze", "systemd"), "verify", *units]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (len(units), done.returncode, "edgeops" in done.stdout + done.stderr) == (4, 0, False), done
    for service in UNITS.glob("*.service"):
        assert (UNITS.parent / setting(service.name, "ExecStart")[-1]).is_file()


def test_only_old_hourly_reports_are_deleted(tmp_path):
    kept = ["CHG-1", "audit-20200101T000000Z", ".restarts"]
    for name in (*kept, "20200101T000000Z", "20200301T000000Z"):
        (tmp_path / "maintenance-reports" / name / ".journal").mkdir(parents=True)
    for name in (*kept, "20200101T000000Z"):
        os.utime(tmp_path / "maintenance-reports" / name, (0, 0))
    subprocess.run(setting("edgeops-audit.service", "ExecStopPost"), cwd=tmp_path, check=True)
    assert {folder.name for folder in (tmp_path / "maintenance-reports").iterdir()} == {*kept, "20200301T000000Z"}


@pytest.mark.long
def test_the_exit_codes_are_those_of_the_manual(tmp_path):
    def ended_by(number):
        (mark := tmp_path / "waiting").unlink(missing_ok=True)
        (tmp_path / "wait.yml").write_text(
            f"- ansible.builtin.raw: touch {mark}; while [ -e {mark} ]; do sleep 1; done"
        )
        with ansible.start(MAINTAIN, "--limit=here", maintain_tasks="wait.yml") as run:
            until(mark.exists, "the tasks")
            os.killpg(run.pid, number)
            mark.unlink()
            run.communicate()
        return run.returncode if run.returncode >= 0 else 128 - run.returncode

    def code(playbook, *arguments, **variables):
        return ansible.run(playbook, *arguments, **variables).code

    ansible = Ansible(tmp_path, {"here": {"ansible_connection": "local"}, "gone": {"maintain_site": "far"}})
    (tmp_path / "work.yml").write_text("- ansible.builtin.raw: 'true'")
    (tmp_path / "fail.yml").write_text("- ansible.builtin.fail:")
    (tmp_path / "bad.yml").write_text("- a: [")
    closed = {"name": "past", "start": "2020-01-01 00:00Z", "duration": "1h"}
    found = {
        0: [
            code(MAINTAIN, "--limit=here", maintain_tasks="work.yml"),
            code(MAINTAIN, "-lhere", maintain_window=closed),
        ],
        1: [code("none.yml"), code([{"import_playbook": "edgeops.absent.maintain"}]), code(MAINTAIN, "--limit=nobody")],
        2: [
            code(MAINTAIN, "--limit=here", maintain_tasks="fail.yml"),
            code(MAINTAIN, "--limit=here", maintain_action="dance"),
            code(MAINTAIN, "--limit=gone", maintain_packages="all"),
            code("edgeops.maintenance.audit", "--limit=gone"),
        ],
        4: [
            code("bad.yml"),
            code(MAINTAIN, "--limit=gone", maintain_tasks="work.yml"),
        ],
        99: [ended_by(signal.SIGINT)],
        143: [ended_by(signal.SIGTERM)],
    }
    assert {expected: set(codes) for expected, codes in found.items()} == {one: {one} for one in found}, found
    listed = re.findall(r"^\| (\d+) ", (CHECKOUT / "docs/unattended.md").read_text(), re.MULTILINE)
    assert list(map(int, listed)) == list(found)
