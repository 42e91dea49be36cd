"""Builds the guest's kernel, initramfs and disk from Debian's packages. They are unpacked, and never installed here."""

from __future__ import annotations

import compileall
import fcntl
import hashlib
import lzma
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .programs import CACHE

KERNEL = "linux-image-cloud-amd64"
PACKAGES = "systemd systemd-sysv openssh-server python3 iproute2 busybox-static dash coreutils grep mount base-files"
_DRIVERS = ("virtio_pci", "virtio_blk", "virtio_net", "ext4")

_INIT = """#!/busybox sh
/busybox mount -t devtmpfs dev /dev
for module in /modules/*; do /busybox insmod $module; done
until [ -b /dev/vda ]; do /busybox sleep 0.1; done
/busybox mount -t ext4 -o commit=3600 /dev/vda /root
exec /busybox switch_root /root /lib/systemd/systemd --unit=lab.target
"""
_SCRIPTS = {
    "boot": """
        # Nothing reaches the disk unless someone asks for it.
        echo 0 > /proc/sys/vm/dirty_writeback_centisecs
        ip link set lo up
        ip link set eth0 up
        ip address add 10.0.2.15/24 dev eth0
        ip address add fd00::15/64 dev eth0 nodad
        ip route add default via 10.0.2.2
        ip route add 198.51.100.0/24 via 10.0.2.9 table 7
        mkdir -p /run/sshd
        exec /usr/sbin/sshd -D -e -f /etc/lab/sshd_config
    """,
    # What the network cannot tell while it is down.
    "link": """
        { echo now; ip -o monitor link; } | while read event; do
            read flags < /sys/class/net/eth0/flags
            [ "$flags" = "$told" ] || echo "lab: link $((flags & 1))" > /dev/console
            told=$flags
        done
    """,
    "kubelet": "trap 'echo stopped > /data/kubelet; exit' TERM; sleep infinity & wait",
    "pod": "trap 'echo stopped > /data/pod; exit' TERM; sleep infinity & wait",
}
_FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\n",
    "etc/shadow": "root:*:1::::::\n",
    "etc/group": "root:x:0:\ntty:x:5:\nnogroup:x:65534:\n",
    "etc/machine-id": "0123456789abcdef0123456789abcdef\n",
    "etc/lab/sshd_config": (
        "HostKey /etc/lab/key\nAuthorizedKeysFile /etc/lab/key.pub\nStrictModes no\nUsePAM no\n"
        "KexAlgorithms curve25519-sha256\nSubsystem sftp internal-sftp\n"
    ),
    "etc/systemd/system/lab.target": "[Unit]\nWants=boot.service link.service kubelet.service\n",
}
_UNIT_EXTRAS = {"kubelet": ("Wants=pod.service", ""), "pod": ("", "Slice=kubepods.slice")}


def guest_image() -> Path:
    """A folder with vmlinuz, initramfs, disk and key, the last being the guest's host key and root's login."""
    folder = CACHE / f"guest-{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                _build(Path(scratch), folder)
            (folder / "complete").touch()
    return folder


def _build(scratch: Path, folder: Path) -> None:
    root, kernel = scratch / "root", scratch / "kernel"
    (scratch / "status").touch()
    # Against an empty status file, apt names everything that the packages need.
    plan = _run("apt-get", "-s", f"-oDir::State::status={scratch}/status", "--no-install-recommends", "install",
                *PACKAGES.split())  # fmt: skip
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    _unpack(re.findall(r"^Inst (\S+)", plan, re.MULTILINE), root)
    _unpack(re.findall(r"Depends: (linux-image-\S+)", _run("apt-cache", "depends", KERNEL))[:1], kernel)
    shutil.copy(next(kernel.rglob("vmlinuz-*")), folder / "vmlinuz")
    _configure(root, folder)
    _make_initramfs(scratch / "initramfs", root / "bin/busybox", kernel, folder / "initramfs")
    (folder / "disk").unlink(missing_ok=True)
    _run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "600M")


def _unpack(packages: list[str], target: Path) -> None:
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as downloads:
        _run("apt-get", "download", *packages, cwd=downloads)
        for package in Path(downloads).glob("*.deb"):
            archive = subprocess.run(["dpkg-deb", "--fsys-tarfile", package], check=True, capture_output=True).stdout
            subprocess.run(["tar", "-x", "--keep-directory-symlink", "-C", target], input=archive, check=True)


def _configure(root: Path, folder: Path) -> None:
    files = dict(_FILES)
    for name, script in _SCRIPTS.items():
        unit, service = _UNIT_EXTRAS.get(name, ("", ""))
        files[f"etc/lab/{name}"] = script
        files[f"etc/systemd/system/{name}.service"] = (
            f"[Unit]\nDefaultDependencies=no\n{unit}\n[Service]\nExecStart=/bin/sh /etc/lab/{name}\n{service}\n"
        )
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "data").mkdir()
    # Under emulation these take longer than the rest of the boot.
    shutil.rmtree(root / "lib/systemd/system-generators")
    # So does compiling the standard library, which we can do for the guest if its Python is the same as ours.
    if (library := root / f"usr/lib/python3.{sys.version_info.minor}").exists():
        compileall.compile_dir(library, quiet=2)
    _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / "etc/lab/key")
    shutil.copy(root / "etc/lab/key", folder / "key")


def _make_initramfs(tree: Path, busybox: Path, kernel: Path, target: Path) -> None:
    for name in ("dev", "root", "modules"):
        (tree / name).mkdir(parents=True)
    shutil.copy(busybox, tree / "busybox")
    (tree / "init").write_text(_INIT)
    (tree / "init").chmod(0o755)
    available = {path.name.partition(".")[0].replace("-", "_"): path for path in kernel.rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        """A driver that has no file is built in."""
        if name in available and name not in ordered:
            code = available[name].read_bytes()
            code = lzma.decompress(code) if available[name].suffix == ".xz" else code
            for needed in re.findall(rb"\0depends=([\w,-]*)", code)[0].decode().replace("-", "_").split(","):
                add(needed)
            ordered[name] = code

    for name in _DRIVERS:
        add(name)
    for number, (name, code) in enumerate(ordered.items()):
        (tree / "modules" / f"{number:02}-{name}.ko").write_bytes(code)
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*"))).encode()
    with target.open("wb") as archive:
        subprocess.run([busybox, "cpio", "-o", "-H", "newc"], input=names, stdout=archive, cwd=tree, check=True)


def _run(*command: object, cwd: str | None = None) -> str:
    env = {**os.environ, "LC_ALL": "C", "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    done = subprocess.run([str(part) for part in command], cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed. Are apt's lists up to date?\n{done.stderr[-2000:]}")
    return done.stdout
