"""A real kernel under QEMU's software emulation, with systemd and sshd. It reaches only servers of the lab."""

from __future__ import annotations

import json
import re
import shlex
import socket
import subprocess
from pathlib import Path

from .guest_image import guest_image
from .processes import Server, free_port, until

_SSH = "-F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR"
KERNEL_OPTIONS = (
    "console=ttyS0 quiet mitigations=off init_on_alloc=0 no_timer_check cryptomgr.notests "
    # QEMU translates code anew for each address that it runs at.
    "norandmaps nokaslr "
    # On a busy machine the kernel would come to distrust this clock, and the next best is far slower to read.
    "tsc=reliable"
)
_MIB = 2**20
_MEMORY = 768 * _MIB
QEMU = ("qemu-system-x86_64", "-accel", "tcg", "-m", f"{_MEMORY}B", "-nodefaults", "-display", "none")
# Where the guest finds the lab's servers.
API_SERVER = "10.0.2.100:6443"
REPOSITORY = "10.0.2.101:80"


class Guest:
    """With `api_port` it runs containerd, and a kubelet once it has a kubeconfig. It reaches only these ports."""

    def __init__(self, folder: Path, api_port: int | None = None, repository_port: int | None = None) -> None:
        self._image = image = self._build()
        self._port, self._monitor = free_port(), free_port()
        network = f"user,model=virtio-net-pci,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{self._port}-:22"
        for address, port in ((API_SERVER, api_port), (REPOSITORY, repository_port)):
            if port:
                # Only a command is run anew for each connection.
                network += f",guestfwd=tcp:{address}-cmd:{shlex.quote(str(image / 'busybox'))} nc 127.0.0.1 {port}"
        # Loaded over the memory at each reset. Else every write to a page that held code is checked against all that
        # QEMU translated from it, and a second boot takes many times as long as the first.
        with (zeros := folder / "zeros").open("wb") as file:
            file.truncate(_MEMORY - _MIB)
        command = [
            *QEMU,
            *self._boot_options(folder, "node.target" if api_port else "host.target"),
            *("-drive", f"file={image / 'disk'},format=raw,if=virtio,snapshot=on"),
            *("-device", f"loader,file={zeros},addr={_MIB},force-raw=on", "-nic", network),
            *("-serial", f"file:{folder / 'console'}", "-qmp", f"tcp:127.0.0.1:{self._monitor},server,wait=off"),
        ]
        self.console = folder / "console"
        self.variables = {
            "ansible_host": "127.0.0.1",
            "ansible_port": self._port,
            "ansible_user": "root",
            "ansible_ssh_private_key_file": str(image / "key"),
            "ansible_ssh_common_args": _SSH,
            "ansible_pipelining": True,
            "ansible_python_interpreter": "/usr/bin/python3",
        }
        self._server = Server(command, folder / "qemu.log", {"TMPDIR": str(folder)}).start()
        self._server.wait_until(lambda: self.console.exists() and True in self.link_history and self.answers(), 400)

    def run(self, script: str) -> str:
        done = self._ssh(script, 120)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def answers(self) -> bool:
        return self._ssh("true", 10).returncode == 0

    def await_answer(self) -> None:
        until(lambda: self.link_history[-1] and self.answers(), "the guest to answer", timeout=400, pause=0.5)

    @property
    def boot_id(self) -> str:
        return self.run("cat /proc/sys/kernel/random/boot_id")

    @property
    def told(self) -> list[str]:
        """All that the lab's scripts and containers have written to its serial console."""
        return re.findall(r"lab: ([^\r\n]*)\r*\n", self.console.read_text(errors="replace"))

    @property
    def link_history(self) -> list[bool]:
        """Each state that its link has been in."""
        return [line == "link 1" for line in self.told if line.startswith("link ")]

    def reset(self) -> None:
        """The reset line: the kernel is not told, and the power stays on."""
        with socket.create_connection(("127.0.0.1", self._monitor), 60) as monitor, monitor.makefile("rw") as stream:
            for command in ("qmp_capabilities", "system_reset"):
                print(json.dumps({"execute": command}), file=stream, flush=True)
                while "return" not in json.loads(stream.readline()):
                    pass

    def stop(self) -> None:
        self._server.stop()

    def _build(self) -> Path:
        return guest_image()

    def _boot_options(self, folder: Path, target: str) -> list[object]:
        """What QEMU needs to start a kernel."""
        kernel = ["-kernel", self._image / "vmlinuz", "-initrd", self._image / "initramfs"]
        return [*kernel, "-append", f"{KERNEL_OPTIONS} target={target}"]

    def _ssh(self, script: str, patience: int) -> subprocess.CompletedProcess[str]:
        options = f"{_SSH} -o ConnectTimeout={patience} -o ServerAliveInterval={patience} -o BatchMode=yes".split()
        command = ["ssh", *options, "-i", str(self._image / "key"), "-p", str(self._port), "root@127.0.0.1", script]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
