"""A Node's machine with a real apt, whose reboot takes the Node down, and the kinds of update that it is offered."""

from __future__ import annotations

import threading
import time
from enum import StrEnum
from pathlib import Path

from .apt_repository import AptRepository
from .held_reboots import HeldReboot
from .kubelet import Kubelet
from .package_host import PackageHost


class Update(StrEnum):
    """Each is the name of its package."""

    # Nothing that runs uses its files.
    TOOL = "tool"
    # It runs, and its package restarts it.
    DAEMON = "timed"
    # A process keeps the old one loaded until the next boot.
    LIBRARY = "libssl"
    KERNEL = "linux-image-lab"


_LIBRARY, _DAEMON = "/opt/lab/libssl.so.3", "/opt/lab/timed.sh"
_LOAD = "import mmap, os, sys, time; m = mmap.mmap(os.open(sys.argv[1], 0), 0, prot=mmap.PROT_READ); time.sleep(1e6)"
_DETACHED = "</dev/null >/dev/null 2>&1 & echo $! >> /run/lab-daemons"
_START_DAEMON = f"setsid sh {_DAEMON} {_DETACHED}; echo $! > /run/timed.pid"
_AT_BOOT = f'setsid python3 -c "{_LOAD}" {_LIBRARY} {_DETACHED}\n{_START_DAEMON}\n'


class PatchedNode(PackageHost):
    def __init__(self, folder: Path, name: str, kubelet: Kubelet) -> None:
        super().__init__(folder, mirror=False)
        self.name, self._kubelet = name, kubelet
        self._repository = AptRepository(self.root / "srv/apt")
        self._versions = dict.fromkeys(Update, 0)
        self.write("/etc/apt/sources.list", self._repository.sources("copy:/srv/apt"))
        self.write("/local/bin/reboot", (self.root / "local/bin/reboot").read_text() + _AT_BOOT)
        for update in Update:
            self.offer(update)
        self.run("dpkg -i /srv/apt/pool/*.deb; reboot")
        self._reboot = HeldReboot(self)
        self.variables = self._reboot.variables
        self.reboots = 0
        self._ended = threading.Event()
        self._follower = threading.Thread(target=self._follow_reboots, daemon=True)
        self._follower.start()

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._follower.join()
        super().__exit__(*exception)

    def offer(self, update: Update) -> None:
        self._versions[update] += 1
        version = str(self._versions[update])
        packages: dict[Update, dict[str, object]] = {
            Update.TOOL: {},
            Update.DAEMON: {
                "files": {_DAEMON: f"# {version}\nwhile sleep 5; do :; done\n"},
                "postinst": f"[ ! -e /run/timed.pid ] || {{ kill $(cat /run/timed.pid); {_START_DAEMON}; }}",
            },
            Update.LIBRARY: {"files": {_LIBRARY: version}},
            Update.KERNEL: {
                "postinst": f"echo image | tee /boot/vmlinuz-6.1.0-{version}-lab /boot/initrd.img-6.1.0-{version}-lab"
            },
        }
        self._repository.add(update.value, version, security=True, **packages[update])

    @property
    def is_current(self) -> bool:
        installed = all((self.root / "opt/lab" / name).read_text() == str(n) for name, n in self._versions.items())
        return installed and not self.needs_reboot

    @property
    def needs_reboot(self) -> bool:
        """For the flag file, a newer kernel, or a replaced library that is still loaded."""
        signs = (
            "ls /run/reboot-required",
            'ls /boot | grep ^vmlinuz- | sort -V | tail -n 1 | grep -vx "vmlinuz-$(uname -r)"',
            r'grep -lsE "\.so.* \(deleted\)$" /proc/[0-9]*/maps',
        )
        return bool(self.run(f"{{ {' || '.join(signs)} || true; }} 2>/dev/null"))

    def _follow_reboots(self) -> None:
        while not self._ended.wait(0.05):
            if self._reboot.is_down:
                self._kubelet.reboot(self.name)
                # A host answers before its kubelet does.
                time.sleep(max(0, self._kubelet.boot_seconds - 1))
                self._reboot.boot()
                self.reboots += 1
