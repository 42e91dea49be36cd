"""How a run ends, and what it leaves behind, judged from outside the playbook."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pytest

from lab import manifests
from lab.held_reboots import HeldReboot
from lab.light_fleet import LightFleet
from lab.package_host import PackageHost
from lab.playbooks import Ansible
from lab.processes import until
from lab.web import Reply, WebServer
from support import debian_program
from users_files import MAINTAIN, OFFLINE

LOCAL = {"ansible_connection": "local"}
NEEDS_ITS_HOST = {"ansible.builtin.raw": "true"}
MARKER = "LAB_RUN"
PATIENCE = 90
LONG = pytest.mark.long


def processes():
    """The state and the parent of each."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
            found[int(stat.parent.name)] = (state, int(parent))
    return found


class Playbook:
    """A running ansible-playbook. All processes that come from it carry a marker in their environment."""

    def __init__(self, ansible, playbook, *arguments, **variables):
        self._marker = uuid.uuid4().hex
        self.lines = []
        self.process = subprocess.Popen(
            ansible.command(playbook, *arguments, **variables),
            cwd=ansible.folder,
            env=ansible.env | {MARKER: self._marker},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell starts its background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                self.lines.append(line.rstrip("\n"))

    @property
    def output(self):
        return "\n".join(self.lines)

    @property
    def after_the_recap(self):
        return self.output.partition("PLAY RECAP")[2]

    @property
    def failed_tasks(self):
        """The message of each."""
        results = re.findall(r"^(?:fatal|failed): \[.*? => (\{.*\})$", self.output, re.M)
        return [json.loads(result).get("msg", "") for result in results]

    def marked(self):
        found = []
        for pid in processes():
            with contextlib.suppress(OSError):
                if f"{MARKER}={self._marker}".encode() in Path(f"/proc/{pid}/environ").read_bytes():
                    found.append(pid)
        return found

    def zombies(self):
        marked = self.marked()
        return {pid for pid, (state, parent) in processes().items() if state == "Z" and parent in marked}

    def coordinator(self):
        """The one process that carries the marker, and descends from no other that does."""
        marked, known = self.marked(), processes()
        roots = [pid for pid in marked if pid != self.process.pid and pid in known and known[pid][1] not in marked]
        assert len(roots) == 1, f"{len(roots)} processes have left the playbook's tree"
        return roots[0]

    def wait_for(self, condition, what):
        with contextlib.suppress(TimeoutError):
            until(lambda: condition() or self.process.poll() is not None, what, PATIENCE)
        assert condition(), f"It never came to {what}:\n{self.output}"

    def end(self):
        """Its exit code, once all its processes are gone and its output is whole."""
        self.wait_for(lambda: self.process.poll() is not None, "its end")
        until(lambda: not self.marked(), "the end of all its processes", 10)
        self._reader.join(10)
        return self.process.returncode

    def kill(self):
        while marked := self.marked():
            for pid in marked:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture
def start():
    started = []

    def start(*arguments, **variables):
        started.append(Playbook(*arguments, **variables))
        return started[-1]

    yield start
    for playbook in started:
        playbook.kill()


@pytest.fixture
def chat():
    heard = []
    server = WebServer(lambda request: heard.append(request.json()) or Reply(200))
    server.heard, server.address = heard, server.url.replace("http", "json")
    yield server
    server.stop()


def assert_all(playbook, facts):
    """One run shows much, so a failure names all that is wrong with it."""
    facts = facts | {"no play is empty": "no hosts matched" not in playbook.output}
    wrong = [fact for fact, holds in facts.items() if not holds]
    assert not wrong, f"Not true: {'; '.join(wrong)}.\n{playbook.output}"


def rows(ansible):
    """Of the hosts in the newest report, if there is one."""
    files = sorted(ansible.folder.glob("maintenance-reports/*/report.json"), key=lambda file: file.stat().st_mtime)
    return {row["name"]: row for row in json.loads(files[-1].read_text())["hosts"]} if files else {}


def outcomes(ansible):
    return {name: row.get("progress") or row["outcome"] for name, row in rows(ansible).items()}


def record(roll, node):
    return json.loads(roll.site.node(node)["metadata"].get("annotations", {}).get("edgeops.maintenance/state", "{}"))


def cordoned(roll):
    return [node for node in roll.nodes if roll.site.node(node)["spec"].get("unschedulable")]


def says_what_to_run(playbook):
    return bool(re.search(r"ansible-playbook .*edgeops\.maintenance\.", playbook.after_the_recap))


def test_a_run_ends_properly_when_its_only_host_with_tasks_is_lost(roll, start, chat):
    roll.hosts["node-a"]["maintain_tasks"] = roll.tasks("work.yml", roll.logging(), NEEDS_ITS_HOST)
    ansible = roll.ansible()
    playbook = start(ansible, MAINTAIN, maintain_hosts="node-a", maintain_notify=chat.address)
    code = playbook.end()
    assert (roll.log(), cordoned(roll)) == (["node-a ran"], ["node-a"]), playbook.output
    failures = [message["title"] for message in chat.heard if message["type"] == "failure"]
    assert_all(
        playbook,
        {
            "it fails": code != 0,
            "the table is printed": re.search(r"node-a +(failed|unfinished)", playbook.output),
            "the report is final": outcomes(ansible).get("node-a") in ("failed", "unfinished"),
            "the chat hears of the failure": any("node-a" in title for title in failures),
            "the chat hears of the end": any("has ended" in title for title in failures[-1:]),
            "the Node has the failure": record(roll, "node-a").get("failure"),
            "the last lines say what to run": says_what_to_run(playbook),
        },
    )


def test_another_site_works_when_the_only_host_with_check_tasks_is_lost(roll, start):
    lost = OFFLINE | {"maintain_site": "lima", "maintain_check_tasks": roll.tasks("check.yml", NEEDS_ITS_HOST)}
    roll.hosts = {"lost": lost, "node-a": roll.hosts["node-a"]}
    ansible = roll.ansible()
    playbook = start(ansible, MAINTAIN, maintain_action="reboot")
    code = playbook.end()
    assert_all(
        playbook,
        {
            "it fails": code != 0,
            "the other site is rebooted": roll.resets() == [1, 0, 0],
            "the report has both": outcomes(ansible) == {"lost": "unreachable", "node-a": "done"},
        },
    )


def test_the_role_finishes_under_the_free_strategy_with_fewer_forks_than_nodes(roll, start):
    play = {"hosts": "all", "gather_facts": False, "strategy": "free", "roles": [MAINTAIN]}
    playbook = start(roll.ansible(), [play], "--forks=2", maintain_tasks=roll.tasks("work.yml", roll.logging()))
    assert playbook.end() == 0, playbook.output
    assert (sorted(roll.log()), cordoned(roll)) == ([f"{node} ran" for node in roll.nodes], [])


@pytest.mark.parametrize("seconds_down", [6, pytest.param(70, marks=LONG)])
def test_more_sites_than_forks_reboot_at_once_and_leave_no_zombies(tmp_path, start, seconds_down):
    debian_program("ip", "iproute2")
    forks = 2
    with contextlib.ExitStack() as stack:
        names = [f"edge-{number}" for number in range(5)]
        hosts = {name: HeldReboot(stack.enter_context(PackageHost(tmp_path / name, mirror=False))) for name in names}
        inventory = {name: host.variables | {"maintain_site": name} for name, host in hosts.items()}
        ansible = Ansible(tmp_path / "ansible", inventory)
        together = {"maintain_canaries": 0, "maintain_batches": "100%"}
        playbook = start(ansible, MAINTAIN, f"--forks={forks}", maintain_action="reboot", **together)
        playbook.wait_for(lambda: all(host.is_down for host in hosts.values()), "the reboot of all hosts")
        time.sleep(seconds_down - 2)
        earlier = playbook.zombies()
        time.sleep(2)
        lasting = earlier & playbook.zombies()
        for host in hosts.values():
            host.boot()
        code = playbook.end()
    assert_all(
        playbook,
        {
            "it succeeds": code == 0,
            "all are done": outcomes(ansible) == dict.fromkeys(names, "done"),
            # Ansible reaps a worker only when it needs its place.
            "no zombies pile up": len(lasting) <= forks,
        },
    )


def test_a_failure_is_in_the_last_failed_task_and_the_output_ends_with_what_to_run(roll, start):
    roll.hosts = {"edge": LOCAL}
    work = roll.tasks("work.yml", {"ansible.builtin.fail": {"msg": "The till is down"}})
    playbook = start(roll.ansible(), MAINTAIN, maintain_tasks=work)
    code = playbook.end()
    assert_all(
        playbook,
        {
            "it fails": code != 0,
            "the last failed task has the cause": "The till is down" in "".join(playbook.failed_tasks[-1:]),
            "the last lines say what to run": says_what_to_run(playbook),
        },
    )


@pytest.mark.parametrize("name", ["maintain", "preview"])
def test_a_blocker_is_in_the_message_of_the_failed_task(roll, start, name):
    roll.site.add(manifests.pod("ownerless", "node-b"))
    playbook = start(roll.ansible(), f"edgeops.maintenance.{name}")
    code, messages = playbook.end(), playbook.failed_tasks
    assert_all(
        playbook,
        {
            "it fails": code != 0,
            "each failed task has the cause": messages and all("ownerless" in message for message in messages),
            "the last lines say what to run": name == "preview" or says_what_to_run(playbook),
        },
    )


@LONG
def test_the_other_playbooks_have_no_empty_play(roll, start):
    with LightFleet(roll.folder, 1) as fleet:
        runs = {name: (roll.ansible(), {}) for name in ("pause", "status", "unpause", "restore")}
        runs["upgrade"] = (Ansible(roll.folder / "fleet", fleet.hosts()), fleet.variables())
        with_an_empty_play = []
        for name, (ansible, variables) in runs.items():
            playbook = start(ansible, f"edgeops.maintenance.{name}", **variables)
            assert playbook.end() == 0, playbook.output
            if "no hosts matched" in playbook.output:
                with_an_empty_play.append(name)
    assert with_an_empty_play == []


class HeldDrain:
    """The pods on node-a do not stop until `release`. Their names would fill a long line."""

    def __init__(self, roll):
        self._site = roll.site
        names = [f"{'a-workload-with-a-long-name-' * 2}{number}" for number in range(5)]
        self._site.add(*(manifests.workload("Deployment", name) for name in names), on="node-a")
        self._site.kubelet.stop_seconds = 600
        self.tasks = [roll.logging()]

    def is_reached(self, playbook):
        evicted = all(pod["metadata"].get("deletionTimestamp") for pod in self._site.pods("node-a"))
        return evicted and any("waiting for" in line and "a-workload" in line for line in playbook.lines)

    def release(self):
        self._site.kubelet.stop_seconds = 0.05
        for pod in self._site.pods("node-a"):
            self._site.api.delete(f"/api/v1/namespaces/default/pods/{pod['metadata']['name']}", gracePeriodSeconds=0)


class HeldTasks:
    def __init__(self, roll):
        self._roll = roll
        self.tasks = [roll.pausing(), roll.logging()]

    def is_reached(self, playbook):
        return self._roll.is_paused()

    def release(self):
        self._roll.go()


def ctrl_c(playbook):
    os.killpg(playbook.process.pid, signal.SIGINT)
    playbook.process.wait(10)


def kill_the_playbook(playbook):
    playbook.process.kill()
    playbook.process.wait()


def kill_the_coordinator(playbook):
    os.kill(playbook.coordinator(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("cut", "held_at", "runs_again"),
    [
        (ctrl_c, HeldDrain, False),
        (kill_the_coordinator, HeldDrain, False),
        pytest.param(kill_the_coordinator, HeldTasks, True, marks=LONG),
        pytest.param(ctrl_c, HeldTasks, True, marks=LONG),
        pytest.param(kill_the_playbook, HeldDrain, True, marks=LONG),
        pytest.param(kill_the_playbook, HeldTasks, True, marks=LONG),
    ],
)
def test_a_run_that_is_cut_off_writes_no_more_and_a_second_finishes_it(roll, start, chat, cut, held_at, runs_again):
    held, ansible = held_at(roll), roll.ansible()
    change = {"maintain_id": "CHG-1", "maintain_hosts": "node-a", "maintain_tasks": roll.tasks("work.yml", *held.tasks)}
    playbook = start(ansible, MAINTAIN, **change, maintain_notify=chat.address)
    playbook.wait_for(lambda: held.is_reached(playbook), "the place of the cut")
    cut(playbook)
    cut_at = datetime.now(UTC)
    held.release()
    until(lambda: not playbook.marked(), "the end of all its processes", 10)
    code = playbook.end()

    written_at = [datetime.fromisoformat(write["requestReceivedTimestamp"]) for write in roll.site.plane.writes()]
    facts = {
        "it fails": code != 0,
        "it wrote before the cut, and not after": written_at and max(written_at) < cut_at,
        "the node stays cordoned": cordoned(roll) == ["node-a"],
        "a line of waiting is short": all(len(line) <= 200 for line in playbook.lines if "waiting for" in line),
    }
    if cut is kill_the_coordinator:
        facts["its failed task says to run it again"] = re.search(r"(?i)run .*again", " ".join(playbook.failed_tasks))
    else:
        facts["the report is final"] = outcomes(ansible).get("node-a") in ("failed", "unfinished")
        facts["the chat is told"] = [message["type"] for message in chat.heard[-1:]] == ["failure"]
    assert_all(playbook, facts)

    if runs_again:
        second = start(ansible, MAINTAIN, **change)
        assert second.end() == 0, second.output
        assert (outcomes(ansible), cordoned(roll), roll.log()[-1:]) == ({"node-a": "done"}, [], ["node-a ran"])
