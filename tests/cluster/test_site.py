"""The machines can do nothing to this one, and nothing of them stays behind."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lab.guest_image import run
from lab.kubeadm.boot import FIRST_ID
from lab.kubeadm.build import build
from lab.kubeadm.cluster import running_site
from lab.kubeadm.janitor import cgroup_of, workspace
from lab.kubeadm.machine import PATIENCE
from lab.kubeadm.network import BRIDGE, NUMBERS, REGISTRY
from lab.processes import until
from lab.programs import CACHE, CHECKOUT

pytestmark = pytest.mark.cluster

BOOT = "cat /proc/sys/kernel/random/boot_id; sed -n 's/^btime //p' /proc/stat"
# With a container, so that there are mounts and cgroups that a machine has made itself.
OWNER = f"""
import sys
from lab.kubeadm.cluster import running_site
with running_site() as site:
    site.machines["node-a"].run('''
        systemctl start containerd
        ctr images pull --plain-http {REGISTRY}/busybox:1
        ctr run --detach --null-io {REGISTRY}/busybox:1 sleeper sleep 1000d
    ''')
    print(site.folder, flush=True)
    sys.stdin.read()
"""


def links():
    return {link["ifname"] for link in json.loads(run("ip", "-json", "link"))}


def name_of(pid):
    with contextlib.suppress(OSError):
        name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(") ")
        # One that has ended only waits for its parent.
        return "" if rest.startswith("Z") else name
    return ""


def test_a_machine_has_no_power_over_this_one_and_no_way_out():
    our_links, our_boot = links(), run("sh", "-c", BOOT)
    with running_site() as site:
        machine = site.machines["node-a"]
        assert machine.run("cat /proc/self/uid_map").split() == ["0", str(FIRST_ID), "65536"]
        own = ["/proc/sys/net/ipv4/ip_forward"]
        shared = ["/proc/sys/vm/overcommit_memory", "/proc/sys/kernel/panic", "/proc/sys/kernel/core_pattern"]
        assert (
            machine.run(f"find {' '.join(own + shared)} /sys/kernel /sys/module -type f -writable || :").split() == own
        )
        assert machine.run("find /dev -type b") == ""
        for kind in ("cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"):
            assert machine.run(f"readlink /proc/1/ns/{kind}") != os.readlink(f"/proc/thread-self/ns/{kind}")
        assert links() == {"lo", BRIDGE, *NUMBERS}
        assert run("ip", "route", "show", "default") == ""
        assert str(site.folder) not in Path("/proc/self/mounts").read_text()

        before = machine.run(BOOT).split()
        machine.attempt("sleep 2; touch /etc/kept /run/lost; reboot")
        until(lambda: machine.attempt(BOOT).stdout.split()[:1] not in ([], before[:1]), "a reboot", PATIENCE, pause=1)
        assert int(machine.run(BOOT).split()[1]) > int(before[1])
        machine.run("test -e /etc/kept; test ! -e /run/lost")
        groups = site.cgroup.folders
    assert (links(), run("sh", "-c", BOOT).split()[0]) == (our_links, our_boot.split()[0])
    assert [path for path in (site.folder, *groups) if path.exists()] == []


@pytest.mark.parametrize("with_its_janitor", [False, True])
def test_nothing_stays_of_a_site_whose_owner_is_killed(with_its_janitor):
    # So that the owner prints nothing but its folder.
    build()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = ["env", f"XDG_CACHE_HOME={CACHE.parent}", sys.executable, "-c", OWNER]
    with subprocess.Popen(command, cwd=CHECKOUT / "tests", start_new_session=True, **pipes) as owner:
        folder = Path(owner.stdout.readline().strip())
        cgroup = cgroup_of(folder)
        processes = {pid: name_of(pid) for pid in cgroup.processes()}
        assert {"systemd", "sshd", "containerd", "sleep"} <= set(processes.values())
        # The main thread has no other child.
        (janitor,) = map(int, Path(f"/proc/{owner.pid}/task/{owner.pid}/children").read_text().split())
        processes[janitor] = name_of(janitor)
        if with_its_janitor:
            os.kill(janitor, signal.SIGKILL)
        os.killpg(owner.pid, signal.SIGKILL)

    def running():
        return [pid for pid, name in processes.items() if name and name_of(pid) == name]

    until(lambda: not running(), "its processes to end", PATIENCE)
    if with_its_janitor:
        # Only the next site can remove what is no process.
        with workspace():
            pass
    assert [path for path in (folder, *cgroup.folders) if path.exists()] == []
    assert str(folder) not in Path("/proc/self/mounts").read_text()
