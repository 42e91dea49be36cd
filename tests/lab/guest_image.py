"""Builds the guest's kernel, initramfs and disk from Debian's packages and two kubelets. Nothing is installed here."""

from __future__ import annotations

import compileall
import fcntl
import hashlib
import io
import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from . import guest_system, programs
from .programs import CACHE, OLDER_NODE, from_conda_forge, program

KERNEL = "linux-image-cloud-amd64"
PACKAGES = (
    "systemd systemd-sysv openssh-server python3 iproute2 busybox-static dash coreutils grep mount base-files "
    "containerd runc apt diffutils libc-bin findutils sed mawk gzip util-linux"
)
DRIVERS = ("virtio_pci", "virtio_blk", "virtio_net", "ext4", "overlay", "loop", "vfat", "nls_cp437", "nls_ascii")

_INIT = """#!/busybox sh
/busybox mount -t devtmpfs dev /dev
for module in /modules/*; do /busybox insmod $module; done
until [ -b /dev/vda ]; do /busybox sleep 0.1; done
/busybox mount -t ext4 -o commit=3600 /dev/vda /root
exec /busybox switch_root /root /lib/systemd/systemd --unit=$target
"""


def guest_image() -> Path:
    """A folder with vmlinuz, initramfs, disk, busybox, and key, which is the guest's host key and root's login."""
    return cached("guest", "", _build)


def cached(name: str, recipe: str, build: Callable[[Path, Path], None]) -> Path:
    """The folder that `build(scratch, folder)` has filled. It is built anew when `recipe` or the system changes."""
    recipe += Path(__file__).read_text() + json.dumps([guest_system.files(), programs.PACKAGES, OLDER_NODE])
    folder = CACHE / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                build(Path(scratch), folder)
            (folder / "complete").touch()
    return folder


def _build(scratch: Path, folder: Path) -> None:
    root, kernel = scratch / "root", scratch / "kernel"
    make_system(root, folder)
    # Under emulation these take longer than the rest of the boot.
    shutil.rmtree(root / "lib/systemd/system-generators")
    unpack([newest_kernel()], kernel)
    shutil.copy(next(kernel.rglob("vmlinuz-*")), folder / "vmlinuz")
    _make_initramfs(scratch / "initramfs", root / "bin/busybox", kernel, folder / "initramfs")
    (folder / "disk").unlink(missing_ok=True)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "2G")


def make_system(root: Path, folder: Path, more_packages: str = "") -> None:
    """Fills `root` with all but a kernel, and puts busybox and the key into `folder`."""
    # Against an empty status file, apt names everything that the packages need.
    with tempfile.NamedTemporaryFile() as status:
        plan = run("apt-get", "-s", f"-oDir::State::status={status.name}", "--no-install-recommends", "install",
                    *PACKAGES.split(), *more_packages.split())  # fmt: skip
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    unpack(re.findall(r"^Inst (\S+)", plan, re.MULTILINE), root)
    shutil.copy(root / "bin/busybox", folder / "busybox")
    shutil.copy(program("kubelet"), root / guest_system.NEW_KUBELET.lstrip("/"))
    shutil.copy(from_conda_forge(OLDER_NODE) / "bin/kubelet", root / guest_system.OLD_KUBELET.lstrip("/"))
    (root / guest_system.KUBELET.lstrip("/")).symlink_to(guest_system.NEW_KUBELET)
    _configure(root, folder)
    _make_container_images(root / "bin/busybox", root / guest_system.IMAGE_ARCHIVE.lstrip("/"))


def newest_kernel() -> str:
    """The name of its package."""
    return re.findall(r"Depends: (linux-image-\S+)", run("apt-cache", "depends", KERNEL))[0]


def write_files(root: Path, files: dict[str, str]) -> None:
    """Those that begin with `#!` become programs."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755 if text.startswith("#!") else 0o644)


def unpack(packages: list[str], target: Path) -> None:
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as downloads:
        run("apt-get", "download", *packages, cwd=downloads)
        for package in Path(downloads).glob("*.deb"):
            archive = subprocess.run(["dpkg-deb", "--fsys-tarfile", package], check=True, capture_output=True).stdout
            subprocess.run(["tar", "-x", "--keep-directory-symlink", "-C", target], input=archive, check=True)


def _configure(root: Path, folder: Path) -> None:
    write_files(root, guest_system.files())
    for name in ("data", "var/lib/dpkg/updates", "var/lib/dpkg/info"):
        (root / name).mkdir(parents=True, exist_ok=True)
    # The image has only unpacked mawk, whose script makes this link on a real system.
    (root / "usr/bin/awk").symlink_to("mawk")
    # Compiling the standard library is slow under emulation. We can do it if the guest's Python is the same as ours.
    if (library := root / f"usr/lib/python3.{sys.version_info.minor}").exists():
        compileall.compile_dir(library, quiet=2)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / "etc/lab/key")
    shutil.copy(root / "etc/lab/key", folder / "key")


def _make_container_images(busybox: Path, target: Path) -> None:
    """In the format of `docker save`. Both are Debian's busybox, and differ in their command."""
    layer = _tar({"busybox": busybox.read_bytes()})
    commands = {
        guest_system.IMAGE: ["/busybox", "sh"],
        guest_system.PAUSE_IMAGE: ["/busybox", "sh", "-c", "trap exit TERM; /busybox sleep 1000d & wait"],
    }
    content, manifest = {"layer.tar": layer}, []
    layers = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    for number, (name, command) in enumerate(commands.items()):
        config = {"architecture": "amd64", "os": "linux", "config": {"Cmd": command}, "rootfs": layers}
        content[f"{number}.json"] = json.dumps(config).encode()
        manifest.append({"Config": f"{number}.json", "RepoTags": [name], "Layers": ["layer.tar"]})
    target.write_bytes(_tar(content | {"manifest.json": json.dumps(manifest).encode()}))


def _tar(content: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in content.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def _make_initramfs(tree: Path, busybox: Path, kernel: Path, target: Path) -> None:
    for name in ("dev", "root", "modules"):
        (tree / name).mkdir(parents=True)
    shutil.copy(busybox, tree / "busybox")
    write_files(tree, {"init": _INIT})
    for number, (name, code) in enumerate(modules(kernel, DRIVERS).items()):
        (tree / "modules" / f"{number:02}-{name}.ko").write_bytes(code)
    target.write_bytes(cpio(tree, busybox))


def modules(kernel: Path, drivers: Iterable[str]) -> dict[str, bytes]:
    """The code of these drivers of an unpacked kernel, each after those that it needs."""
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

    for name in drivers:
        add(name)
    return ordered


def cpio(tree: Path, busybox: Path) -> bytes:
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*"))).encode()
    command = [busybox, "cpio", "-o", "-H", "newc", "-R", "0:0"]
    return subprocess.run(command, input=names, capture_output=True, cwd=tree, check=True).stdout


def run(*command: object, cwd: str | None = None, text: str = "") -> str:
    env = {**os.environ, "LC_ALL": "C", "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, input=text, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed. Are apt's lists up to date?\n{done.stderr[-2000:]}")
    return done.stdout
