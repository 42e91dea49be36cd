"""A host with a root, users, processes and a network of its own, in which real package managers run.

It borrows the programs in this machine's /usr or in another, read-only, and sees nothing else of this machine.
Its mirror listens on its own loopback. Its ssh, reboot and uname are stand-ins.
"""

from __future__ import annotations

import shutil
import subprocess
import time
import uuid
from pathlib import Path

from .host import UNSHARE
from .processes import Server

MIRROR = "http://127.0.0.1:8080"
_SETUP = """
    set -e
    PATH=$PATH:/usr/sbin:/sbin
    mount --bind {root} {root}
    cd {root}
    for part in bin sbin lib lib64 libexec share; do
        [ -d {usr}/$part ] || continue
        mkdir -p usr/$part; mount --rbind {usr}/$part usr/$part; mount -o remount,bind,ro usr/$part
    done
    for own in etc var tmp srv; do mount --bind $own $own; done
    mount --bind local usr/local
    [ ! -d usr/lib/sysimage ] || mount --bind var/lib/sysimage usr/lib/sysimage
    mount -t tmpfs run run
    mount -t proc proc proc
    mount --bind var/lab/boot_id proc/sys/kernel/random/boot_id
    mount --bind var/lab/stat proc/stat
    for device in null zero urandom; do touch dev/$device; mount --bind /dev/$device dev/$device; done
    ip link set lo up
    pivot_root . mnt
    umount -l /mnt
    {mirror} &
    touch /var/lab/ready
    while :; do sleep 3600 & wait; done
"""
_SERVE = "/usr/bin/python3 -u -m http.server --bind 127.0.0.1 --directory /srv 8080 >/var/lab/mirror 2>&1"
_ENTER = """#!/bin/sh
exec nsenter --preserve-credentials -U -n -m -p -t "$(cat {folder}/pid)" \\
    env -i HOME=/root PATH=/usr/local/bin:/usr/bin:/usr/sbin "$@"
"""
_SSH = """#!/bin/sh
case " $* " in *" -O "*) exit 0 ;; esac
for command; do :; done
exec {folder}/enter sh -c "$command"
"""
# Like GRUB, it starts the newest kernel unless one is pinned. A snapshot is an RPM database, as in package_tools.py.
_REBOOT = """#!/bin/sh
rm -rf /run/reboot-* /run/ostree/staged-* /run/composefs/staged-*
for pid in $(cat /run/lab-daemons 2>/dev/null); do
    kill -9 $pid 2>/dev/null; while grep -qs . /proc/$pid/maps; do sleep 0.01; done
done
rm -f /run/lab-daemons
kernel=$(cat /var/lab/pinned 2>/dev/null || ls /boot | sed -n 's/^vmlinuz-//p' | sort -V | tail -n 1)
[ -z "$kernel" ] || echo "$kernel" > /var/lab/kernel
snapshot=$(cat /var/lab/pinned-snapshot 2>/dev/null || cat /var/lab/default 2>/dev/null)
[ -z "$snapshot" ] || mount --bind /.snapshots/$snapshot/snapshot/var/lib/rpm /var/lib/rpm
echo "btime $(($(date +%s) + 1))" > /var/lab/stat
cat /proc/sys/kernel/random/uuid > /var/lab/boot_id
"""
_UNAME = """#!/bin/sh
[ -e /var/lab/kernel ] || exec /usr/bin/uname "$@"
said=$(/usr/bin/uname "$@") || exit
echo "$said" | sed "s/$(/usr/bin/uname -r)/$(cat /var/lab/kernel)/"
"""
_FOLDERS = (
    "usr/local dev proc run mnt tmp srv boot opt root local/bin var/lab var/tmp var/log/apt var/lib/dpkg/updates "
    "var/lib/dpkg/info var/lib/apt/lists/partial var/cache/apt/archives/partial etc/apt/apt.conf.d "
    "etc/apt/preferences.d etc/alternatives var/lib/sysimage"
)


class PackageHost:
    """`system` is the ID in its os-release. Its mirror serves its folder /srv."""

    def __init__(self, folder: Path, system: str = "debian", mirror: bool = True, usr: Path = Path("/usr")) -> None:
        self.folder, self.root = folder, folder / "root"
        for name in _FOLDERS.split():
            (self.root / name).mkdir(parents=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (self.root / name).symlink_to(f"usr/{name}")
        (self.root / "var/run").symlink_to("/run")
        (self.root / "etc/alternatives/awk").symlink_to(Path(shutil.which("awk") or "").resolve())
        (self.root / "etc/mtab").symlink_to("/proc/self/mounts")
        for path, text in {
            "/etc/os-release": f'ID={system}\nVERSION_ID="1"\nPRETTY_NAME="Lab {system}"\n',
            "/etc/passwd": "root:x:0:0::/root:/bin/sh\n",
            "/etc/group": "root:x:0:\n",
            "/etc/apt/apt.conf.d/lab": 'APT::Sandbox::User "root";\nAcquire::Retries "0";\nDpkg::Use-Pty "0";\n',
            "/var/lib/dpkg/status": "",
            "/var/lab/boot_id": f"{uuid.uuid4()}\n",
            "/var/lab/stat": f"btime {int(time.time()) - 60}\n",
            "/local/bin/reboot": _REBOOT,
            "/local/bin/uname": _UNAME,
        }.items():
            self.write(path, text)
        for name, script in {"enter": _ENTER, "ssh": _SSH}.items():
            (folder / name).write_text(script.format(folder=folder))
            (folder / name).chmod(0o755)
        self.variables = {
            "ansible_ssh_executable": str(folder / "ssh"),
            "ansible_host": "127.0.0.1",
            "ansible_user": "root",
            "ansible_pipelining": True,
            "ansible_python_interpreter": "/usr/bin/python3",
        }
        script = _SETUP.format(root=self.root, usr=usr, mirror=_SERVE if mirror else "true")
        self._server = Server([*UNSHARE, "sh", "-c", script], folder / "log").start()
        self._server.wait_until((self.root / "var/lab/ready").exists)
        if mirror:
            log = self.root / "var/lab/mirror"
            self._server.wait_until(lambda: log.exists() and "Serving" in log.read_text())
        assert self._server.process
        parent = self._server.process.pid
        (folder / "pid").write_text(Path(f"/proc/{parent}/task/{parent}/children").read_text().strip())

    def __enter__(self) -> PackageHost:
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop()

    def write(self, path: str, text: str) -> None:
        """Its /usr/local is /local here, and its /run cannot be written this way."""
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755 if text.startswith("#!") else 0o644)

    def copy(self, folder: Path, path: str) -> None:
        shutil.copytree(folder, self.root / path.lstrip("/"))

    def start(self, script: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [self.folder / "enter", "sh", "-c", script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, script: str) -> str:
        process = self.start(f"set -e; {script}")
        output = process.communicate(timeout=600)[0]
        assert process.returncode == 0, output
        return output

    @property
    def kernel(self) -> str:
        return self.run("uname -r").strip()

    def run_kernel(self, release: str) -> None:
        """As if it had booted this one. Its files in /boot are for the test to make."""
        self.write("/var/lab/kernel", f"{release}\n")

    def pin_kernel(self, release: str | None) -> None:
        """A reboot starts this one or, with None, the newest in /boot."""
        if release:
            self.write("/var/lab/pinned", f"{release}\n")
        else:
            (self.root / "var/lab/pinned").unlink(missing_ok=True)

    def start_daemon(self, command: str) -> None:
        """It runs until the next reboot."""
        self.run(f"setsid {command} >/dev/null 2>&1 & echo $! >> /run/lab-daemons")

    def has(self, path: str) -> bool:
        return bool(self.run(f"[ ! -e {path} ] || echo yes"))
