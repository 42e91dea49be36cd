"""Two of Debian's kernels cut down to what the guest needs, and packages of them in Debian's shape, good and bad."""

from __future__ import annotations

import enum
import re
import shutil
import tempfile
from pathlib import Path

from .guest_image import DRIVERS, KERNEL, cpio, modules, newest_kernel, run, unpack, write_files

# Where a package has the initramfs that the stand-in for mkinitramfs copies.
READY_INITRAMFS = "usr/lib/modules/{}/initramfs"
_DISK_DRIVERS = ("virtio_pci", "virtio_blk")
_MORE_DRIVERS = ("efivarfs", "autofs4")
_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_TELL = 'echo "lab: kernel $(uname -r) $(cat /proc/cmdline)" > /dev/console\n'
_HOOKS = """#!/bin/sh -e
{first}
export DEB_MAINT_PARAMS="$*"
if [ -d /etc/kernel/{script}.d ]; then
    run-parts --report --exit-on-error --arg={release} --arg=/boot/vmlinuz-{release} /etc/kernel/{script}.d
fi
"""


class Fault(enum.Enum):
    """What is wrong with a kernel's package."""

    UNLOADABLE = "the image is not a kernel"
    PANIC = "the first process ends, at which the kernel panics"
    NO_ROOT = "the initramfs lacks the disk's driver"
    NO_NETWORK = "the network card's driver is missing"
    EMERGENCY = "the driver of a file system in fstab is missing"


_MISSING_DRIVER = {Fault.NO_NETWORK: "virtio_net", Fault.EMERGENCY: "vfat"}


def make_kernels(root: Path, scratch: Path, folder: Path, file_system: str) -> None:
    """Fills `folder`/old and `folder`/new. The programs of their initramfs come from the system in `root`."""
    for age, package in zip(("old", "new"), _two_packages(), strict=True):
        release, whole, kept = package.removeprefix("linux-image-"), scratch / age, folder / age
        unpack([package], whole)
        shutil.rmtree(kept, ignore_errors=True)
        _write_modules(kept / "modules", modules(whole, (*DRIVERS, *_MORE_DRIVERS, file_system)))
        for listing in [*whole.rglob("modules.builtin*"), *whole.rglob("modules.order")]:
            shutil.copy(listing, kept / "modules")
        shutil.copy(next(whole.rglob("vmlinuz-*")), kept / "vmlinuz")
        shutil.copy(next(whole.rglob("config-*")), kept / "config")
        (kept / "release").write_text(release)

        tree, busybox = scratch / f"{age}-initramfs", root / "bin/busybox"
        _fill_initramfs(tree, root)
        _write_modules(tree / "lib/modules" / release, modules(whole, _DISK_DRIVERS))
        run(busybox, "depmod", "-b", tree, release)
        (kept / "initramfs").write_bytes(cpio(tree, busybox))
        next(tree.rglob("virtio_blk.ko")).unlink()
        (kept / f"initramfs-{Fault.NO_ROOT.name}").write_bytes(cpio(tree, busybox))
        write_files(tree, {"init": f"#!/bin/sh\nmkdir /proc\nmount -t proc proc /proc\n{_TELL}exit 1\n"})
        (kept / f"initramfs-{Fault.PANIC.name}").write_bytes(cpio(tree, busybox))


def release_of(kernel: Path) -> str:
    return (kernel / "release").read_text()


def build_kernel_debs(
    folder: Path, kernel: Path, release: str, version: str, fault: Fault | None = None, postinst: str = ""
) -> list[Path]:
    """linux-image-RELEASE, made of the folder `kernel`, and the meta package that depends on it."""
    name = f"linux-image-{release}"
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "image")
        drivers = tree / "usr/lib/modules" / release
        shutil.copytree(kernel / "modules", drivers)
        if fault in _MISSING_DRIVER:
            (drivers / f"kernel/{_MISSING_DRIVER[fault]}.ko").unlink()
        initramfs = f"initramfs-{fault.name}" if fault in (Fault.PANIC, Fault.NO_ROOT) else "initramfs"
        shutil.copy(kernel / initramfs, tree / READY_INITRAMFS.format(release))
        (tree / "boot").mkdir()
        shutil.copy(kernel / "config", tree / f"boot/config-{release}")
        image = (kernel / "vmlinuz").read_bytes()
        (tree / f"boot/vmlinuz-{release}").write_bytes(image[2**20 : 2**21] if fault is Fault.UNLOADABLE else image)
        first = {
            "preinst": "",
            "postinst": f'[ "$1" = configure ] || exit 0\ndepmod {release}\n{postinst}',
            "prerm": '[ "$1" = remove ] || exit 0',
            "postrm": f'[ "$1" != purge ] || rm -rf /usr/lib/modules/{release}',
        }
        scripts = {f"DEBIAN/{s}": _HOOKS.format(first=first[s], script=s, release=release) for s in first}
        write_files(tree, scripts)
        return [
            _build_deb(folder, tree, name, version, "linux-signed-amd64"),
            _build_deb(folder, Path(scratch, "meta"), KERNEL, version, "linux-signed-amd64", f"{name} (= {version})"),
        ]


def _build_deb(folder: Path, tree: Path, name: str, version: str, source: str, depends: str = "") -> Path:
    size = sum(file.stat().st_size for file in tree.rglob("*")) // 1024 + 1
    control = {"Package": name, "Source": source, "Version": version, "Architecture": "amd64", "Section": "kernel"}
    control |= {"Maintainer": "Lab <lab@example.invalid>", "Installed-Size": size, "Depends": depends}
    control |= {"Description": "a kernel of the lab"}
    write_files(tree, {"DEBIAN/control": "".join(f"{key}: {value}\n" for key, value in control.items() if value)})
    for inner in (tree, tree / "DEBIAN"):
        inner.chmod(0o755)
    folder.mkdir(parents=True, exist_ok=True)
    deb = folder / f"{name}_{version}_amd64.deb"
    # Unpacking is what would take longest under emulation.
    run("dpkg-deb", "--root-owner-group", "-Znone", "--build", tree, deb)
    return deb


def _two_packages() -> list[str]:
    """The kernel that Debian installs today, after the one before it."""

    def numbers(name: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", name)]

    new = newest_kernel()
    listed = run("apt-cache", "search", "--names-only", "^linux-image-[0-9].*-cloud-amd64$").splitlines()
    older = [name for name in (line.split()[0] for line in listed) if numbers(name) < numbers(new)]
    if not older:
        raise RuntimeError(f"apt's lists have no cloud kernel before {new}.")
    return [max(older, key=numbers), new]


def _write_modules(folder: Path, code: dict[str, bytes]) -> None:
    (folder / "kernel").mkdir(parents=True)
    for name, data in code.items():
        (folder / f"kernel/{name}.ko").write_bytes(data)


def _fill_initramfs(tree: Path, root: Path) -> None:
    """The scripts of initramfs-tools, with busybox and blkid. It has no udev, so its drivers are listed."""
    tools = root / "usr/share/initramfs-tools"
    for name in ("bin", "sbin", "lib64", "scripts", "conf", "dev", "etc", "run", "lib/x86_64-linux-gnu"):
        (tree / name).mkdir(parents=True)
    shutil.copy(tools / "init", tree)
    for name in ("functions", "local", "nfs"):
        shutil.copy(tools / "scripts" / name, tree / "scripts")
    shutil.copy(root / "etc/initramfs-tools/initramfs.conf", tree / "conf")
    shutil.copy(root / "bin/busybox", tree / "bin")
    for applet in set(run(root / "bin/busybox", "--list").split()) - {"busybox", "blkid"}:
        (tree / "bin" / applet).symlink_to("busybox")
    (tree / "sbin/modprobe").symlink_to("../bin/busybox")
    shutil.copy(root / "sbin/blkid", tree / "sbin")
    shutil.copy(root / _LIBRARIES / "ld-linux-x86-64.so.2", tree / "lib64")
    for name in ("libc.so.6", "libblkid.so.1"):
        shutil.copy(root / _LIBRARIES / name, tree / "lib/x86_64-linux-gnu")
    settings = {"conf/arch.conf": "DPKG_ARCH=amd64\n", "conf/modules": "".join(f"{d}\n" for d in _DISK_DRIVERS)}
    # The second is what the script of udev does last.
    scripts = {"scripts/init-top/ORDER": _TELL, "scripts/init-bottom/ORDER": "mount -o move /dev $rootmnt/dev\n"}
    write_files(tree, settings | scripts)
