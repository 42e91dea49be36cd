"""One boot of a machine: `python -m lab.kubeadm.boot TREE FOLDER`. It exits with the signal that ended systemd.

The machine's root is an unprivileged user of this machine. It has its powers only in the namespaces that are made here.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import uuid
from pathlib import Path

from .cgroups import ROOT, Hierarchy, hierarchies

# This machine's id for the machines' root. It and the next 65,535 are in the range that systemd leaves to containers.
FIRST_ID = 0x6ED00000

NEW_NETWORK = 0x40000000
_NEW_MOUNTS = 0x20000
# Time, cgroup, host name, IPC, user and process ids.
_NEW_OTHERS = 0x80 | 0x2000000 | 0x4000000 | 0x8000000 | 0x10000000 | 0x20000000
_BIND, _RECURSIVE, _PRIVATE, _SHARED = 0x1000, 0x4000, 0x40000, 0x100000
_DETACH, _SET_DEATH_SIGNAL = 2, 1
_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: str | int) -> None:
    """A function of the C library."""
    if getattr(_libc, function)(*(one.encode() if isinstance(one, str) else one for one in arguments)):
        raise OSError(ctypes.get_errno(), f"{function}{arguments}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    if kind:
        os.makedirs(target, exist_ok=True)
    call("mount", source, target, kind, flags, options)


def _mount_disk(tree: str) -> None:
    """As this machine's root, but in mounts of our own."""
    call("unshare", _NEW_MOUNTS)
    _mount("", "/", flags=_RECURSIVE | _PRIVATE)
    _mount("disk", "root", "overlay", options=f"lowerdir={tree},upperdir=disk,workdir=work")
    # containerd's overlays cannot lie on another one.
    _mount("disk-var", "root/var", flags=_BIND)


def _mount_kernel_file_systems(cgroups: list[Hierarchy]) -> None:
    _mount("root", "root", flags=_BIND | _RECURSIVE)
    os.chdir("root")
    _mount("proc", "proc", "proc")
    _mount("sysfs", "sys", "sysfs")
    for place in ("run", "dev", f".{ROOT}"):
        _mount("tmpfs", place, "tmpfs", options="mode=755")
    for one in cgroups:
        _mount("cgroup", f".{one.mount_point}", one.file_system, options=one.controllers)
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        Path("dev", name).touch()
        _mount(f"/dev/{name}", f"dev/{name}", flags=_BIND)
    _mount("devpts", "dev/pts", "devpts", options="newinstance,ptmxmode=0666,mode=620,gid=5")
    os.symlink("pts/ptmx", "dev/ptmx")
    Path("run/boot_id").write_text(f"{uuid.uuid4()}\n")
    _mount("run/boot_id", "proc/sys/kernel/random/boot_id", flags=_BIND)


def main(tree: str, folder: str) -> None:
    cgroups = hierarchies()
    os.chdir(folder)
    os.umask(0o022)
    _mount_disk(tree)
    call("unshare", _NEW_MOUNTS | NEW_NETWORK | _NEW_OTHERS)
    # Only a process outside can map the users, and plug the cable in.
    print("unshared", flush=True)
    if not sys.stdin.readline():
        return
    os.setgroups([])
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    call("prctl", _SET_DEATH_SIGNAL, signal.SIGKILL)
    if systemd := os.fork():
        sys.exit(os.WTERMSIG(os.waitpid(systemd, 0)[1]))
    call("prctl", _SET_DEATH_SIGNAL, signal.SIGKILL)
    _mount_kernel_file_systems(cgroups)
    call("pivot_root", ".", ".")
    call("umount2", ".", _DETACH)
    os.chdir("/")
    _mount("", "/", flags=_RECURSIVE | _SHARED)
    os.execve("/lib/systemd/systemd", ["/sbin/init"], {"container": "lab"})


if __name__ == "__main__":
    main(*sys.argv[1:])
