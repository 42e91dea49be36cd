"""A machine of the site. It boots again whenever its systemd asks for a reboot."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from ..guest_image import run, write_files
from ..processes import until
from ..programs import CHECKOUT
from . import boot, system
from .boot import FIRST_ID
from .cgroups import Cgroup
from .network import BRIDGE, NUMBERS, address_of, ip

# For anything, on a busy machine.
PATIENCE = 900
# The cgroup of all that we start outside the machines.
CONTROLLER = "controller"


class Machine:
    """While `may_boot` is cleared, a reboot stops half way, as if in the firmware. `is_on` is false there."""

    def __init__(self, name: str, build: Path, workspace: Path, cgroup: Cgroup) -> None:
        self.name, self.address = name, address_of(name)
        self.may_boot = threading.Event()
        self.may_boot.set()
        self.is_on = False
        self._tree, self._folder, self._cgroup = build / "tree", workspace / name, cgroup.child(name)
        self._controller = cgroup.child(CONTROLLER)
        self._power: threading.Thread | None = None
        # Its /var can be read here, also while it is off.
        self.var = self._folder / "disk-var"
        for part in ("disk", "work", "root"):
            (self._folder / part).mkdir(parents=True)
        write_files(self._folder / "disk", system.files_of(name))
        run("cp", "-a", self._tree / "var", self.var)
        run("chown", "-hR", f"{FIRST_ID}:{FIRST_ID}", self._folder)
        known_hosts = self._folder / "known_hosts"
        known_hosts.write_text(f"{self.address} {(build / 'key.pub').read_text()}")
        self.key = build / "key"
        self.ssh_options = ["-F/dev/null", "-oIdentitiesOnly=yes", f"-oUserKnownHostsFile={known_hosts}"]

    def power_on(self) -> None:
        self._power = threading.Thread(target=self._keep_booting, name=self.name, daemon=True)
        self._power.start()

    def cut_power(self) -> None:
        """The cable goes first, so that no peer is told that its connections have ended."""
        self._unplug()
        self.may_boot.set()
        while self._power and self._power.is_alive():
            self._cgroup.kill()
            self._power.join(0.1)

    def wait_for_ssh(self) -> None:
        def answers() -> bool:
            if not (self._power and self._power.is_alive()):
                raise RuntimeError(f"{self.name} is off:\n{(self._folder / 'boot.log').read_text()}")
            return self.attempt("true").returncode == 0

        until(answers, f"{self.name} to boot", PATIENCE, pause=0.5)

    def attempt(self, script: str, text: str = "") -> subprocess.CompletedProcess[str]:
        login = ["-i", self.key, "-oBatchMode=yes", "-oConnectTimeout=60", f"root@{self.address}"]
        command = self._controller.command("ssh", *self.ssh_options, *login, f"set -e\n{script}")
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=PATIENCE)

    def run(self, script: str, text: str = "") -> str:
        """What the script prints, as root and with `text` as its input."""
        done = self.attempt(script, text)
        if done.returncode:
            raise RuntimeError(f"{self.name}: {script}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
        return done.stdout.strip()

    def _keep_booting(self) -> None:
        # That is how the kernel ends the first process of a namespace in which reboot(2) was called.
        while self._boot() == signal.SIGHUP:
            self.may_boot.wait()

    def _boot(self) -> int:
        self._cgroup.create()
        self._cgroup.delegate(FIRST_ID)
        command = self._cgroup.command(sys.executable, "-m", boot.__name__, self._tree, self._folder)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with (
            (self._folder / "boot.log").open("a") as log,
            subprocess.Popen(command, cwd=CHECKOUT / "tests", stderr=log, start_new_session=True, **pipes) as process,
        ):
            if process.stdout.readline():
                self._connect(process.pid)
                os.write(process.stdin.fileno(), b"go\n")
                self.is_on = True
            process.wait()
        self._unplug()
        self._cgroup.remove()
        self.is_on = False
        return process.returncode

    def _connect(self, pid: int) -> None:
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{pid}/{name}").write_text(f"0 {FIRST_ID} 65536")
        # Its uptime begins now.
        clocks = {"monotonic": time.CLOCK_MONOTONIC, "boottime": time.CLOCK_BOOTTIME}
        offsets = "".join(f"{name} -{int(time.clock_gettime(clock))} 0\n" for name, clock in clocks.items())
        Path(f"/proc/{pid}/timens_offsets").write_text(offsets)
        far_end = f"name eth0 address 02:00:00:00:00:{NUMBERS[self.name]} netns {pid}"
        ip(f"link add {self.name} master {BRIDGE} up type veth peer {far_end}")

    def _unplug(self) -> None:
        # The kernel may have been quicker.
        with contextlib.suppress(RuntimeError):
            ip(f"link delete {self.name}")
