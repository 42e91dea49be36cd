"""Builds a disk that boots by itself. The guest installs its own boot loader, in a first boot that is cached."""

from __future__ import annotations

import functools
import shutil
import subprocess
from pathlib import Path

from . import boot_kernels
from .boot_kernels import READY_INITRAMFS, build_kernel_debs, make_kernels, release_of
from .boot_loaders import LOADERS, OPTIONS, ROOT_UUID, Loader
from .guest import QEMU
from .guest_image import cached, make_system, run, unpack, write_files
from .programs import program

OLD_VERSION = "1.0"
# A FAT partition that fstab needs. With UEFI it is the ESP.
FAT = "/boot/efi"
_PACKAGES = "udev kmod initramfs-tools debianutils fdisk dosfstools tar"
_ROOT_START_MIB, _ROOT_MIB, _BOOT_MIB = 258, 2048, 400
# The last is for a /boot of its own.
_PARTITIONS = f"""label: gpt
start=1MiB, size=1MiB, type=21686148-6449-6E6F-744E-656564454649
start=2MiB, size=256MiB, type=uefi
start={_ROOT_START_MIB}MiB, size={_ROOT_MIB}MiB, type=linux
size={_BOOT_MIB}MiB, type=linux
"""
# They cost time under emulation, and no boot depends on them.
_MASKED = (
    "getty.target ldconfig.service systemd-hwdb-update.service systemd-journal-catalog-update.service "
    "systemd-sysusers.service systemd-firstboot.service systemd-random-seed.service systemd-update-utmp.service "
    "systemd-journal-flush.service systemd-binfmt.service proc-sys-fs-binfmt_misc.automount dev-hugepages.mount "
    "dev-mqueue.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-kernel-config.mount modprobe@.service "
    "sys-fs-fuse-connections.mount systemd-tmpfiles-clean.timer systemd-sysctl.service"
)
_INSTALLED = "lab: installed"
_FIRST_BOOT = """#!/bin/sh -ex
export PATH=/usr/sbin:/usr/bin
mount -o remount,rw /
ldconfig
chmod 1777 /tmp /var/tmp
{before}
mkdir -p {fat}
dpkg --install /etc/lab/first/*.deb
rm -r /etc/lab/first
apt-mark auto linux-image-$(uname -r)
mkfs.vfat -F 32 /dev/vda2
mount {fat}
# udev makes this link in every later boot.
mkdir -p /dev/disk/by-uuid
ln -s ../../vda3 /dev/disk/by-uuid/{uuid}
{install}
umount {fat}
! mountpoint -q /boot || umount /boot
mount -o remount,ro /
echo {installed}
busybox poweroff -f
"""
# No kernel is installed yet, so the driver is taken from its package.
_OWN_BOOT = """
dpkg-deb --extract /etc/lab/first/linux-image-$(uname -r)_*.deb /run/kernel
ln -s usr/lib /run/kernel/lib
depmod --basedir /run/kernel
modprobe --dirname /run/kernel {kind}
mkfs.{kind} /dev/vda4
mount /boot
"""


def boot_image(loader: str) -> Path:
    """A folder with disk, busybox, key, the kernels old and new, and for UEFI the firmware and its variables."""
    recipe = Path(__file__).read_text() + Path(boot_kernels.__file__).read_text() + OPTIONS + repr(LOADERS[loader])
    return cached(f"guest-{loader}", recipe, functools.partial(_build, LOADERS[loader]))


def firmware_options(image: Path, variables: Path) -> list[str]:
    """For QEMU to start the image's UEFI, which keeps its variables in the given file."""
    flash = "if=pflash,format=raw,file="
    return ["-drive", f"{flash}{image / 'firmware'},readonly=on", "-drive", f"{flash}{variables}"]


def _build(loader: Loader, scratch: Path, folder: Path) -> None:
    root = scratch / "root"
    make_system(root, folder, f"{_PACKAGES} {loader.packages}")
    shutil.copy(program("kubectl"), root / "usr/bin")
    make_kernels(root, scratch, folder, loader.boot_file_system)
    build_kernel_debs(root / "etc/lab/first", folder / "old", release_of(folder / "old"), OLD_VERSION)
    before = _OWN_BOOT.format(kind=loader.boot_file_system) if loader.boot_file_system else ""
    script = _FIRST_BOOT.format(fat=FAT, uuid=ROOT_UUID, before=before, install=loader.install, installed=_INSTALLED)
    write_files(root, _files(loader) | loader.files | {"etc/lab/first-boot": script})
    # No package of the lab asks questions, and Perl is slow to start.
    (root / "etc/apt/apt.conf.d/70debconf").unlink(missing_ok=True)
    for unit in _MASKED.split():
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")
    if loader.uefi:
        unpack(["ovmf"], scratch / "ovmf")
        shutil.copy(scratch / "ovmf/usr/share/OVMF/OVMF_CODE_4M.fd", folder / "firmware")
        shutil.copy(scratch / "ovmf/usr/share/OVMF/OVMF_VARS_4M.fd", folder / "variables")
    _make_disk(root, folder / "disk")
    _boot_first(folder, loader)


def _files(loader: Loader) -> dict[str, str]:
    units = "etc/systemd/system"
    boot = f"/dev/vda4 /boot {loader.boot_file_system} defaults 0 0\n" if loader.boot_file_system else ""
    return {
        "etc/fstab": f"UUID={ROOT_UUID} / ext4 commit=3600 0 0\n{boot}/dev/vda2 {FAT} vfat umask=0077 0 0\n",
        # On a busy machine, the usual 90 seconds end a good boot in emergency mode.
        "etc/systemd/system.conf.d/lab.conf": "[Manager]\nDefaultTimeoutStartSec=900\nDefaultDeviceTimeoutSec=900\n",
        "etc/modules-load.d/lab.conf": "virtio_net\noverlay\n",
        # The real one takes minutes under emulation.
        "usr/sbin/mkinitramfs": (
            f'#!/bin/sh\n# Called as: -o FILE RELEASE\nexec cp "/{READY_INITRAMFS.format("$3")}" "$2"\n'
        ),
        f"{units}/multi-user.target.d/lab.conf": "[Unit]\nWants=boot.service link.service\n",
        # As on a real system, they do not run in emergency mode, and a shutdown stops them.
        **{
            f"{units}/{name}.service.d/lab.conf": "[Unit]\nDefaultDependencies=yes\n"
            for name in ("boot", "link", "containerd", "kubelet")
        },
        f"{units}/link.service.d/card.conf": (
            "[Service]\nExecStartPre=/bin/sh -c 'ip link show eth0 || echo lab: no network card > /dev/console'\n"
        ),
        # Only the disks are waited for.
        f"{units}/systemd-udev-trigger.service.d/lab.conf": (
            "[Service]\nExecStart=\nExecStart=udevadm trigger --action=add --subsystem-match=block\n"
        ),
        f"{units}/emergency.service.d/lab.conf": (
            "[Service]\nExecStartPre=/bin/sh -c 'echo lab: emergency mode > /dev/console'\n"
        ),
    }


def _make_disk(root: Path, disk: Path) -> None:
    with disk.open("wb") as file:
        file.truncate((_ROOT_START_MIB + _ROOT_MIB + _BOOT_MIB + 1) * 2**20)
    # The guest's own sfdisk, as this machine may have none.
    libraries = root / "usr/lib/x86_64-linux-gnu"
    sfdisk = (libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, root / "sbin/sfdisk")
    run(*sfdisk, "--no-reread", "--no-tell-kernel", disk, text=_PARTITIONS)
    place = f"offset={_ROOT_START_MIB * 2**20}"
    run("mke2fs", "-q", "-F", "-t", "ext4", "-U", ROOT_UUID, "-E", place, "-d", root, disk, f"{_ROOT_MIB}M")


def _boot_first(folder: Path, loader: Loader) -> None:
    command = [
        *QEMU,
        *(firmware_options(folder, folder / "variables") if loader.uefi else ()),
        *("-kernel", folder / "old/vmlinuz", "-initrd", folder / "old/initramfs", "-no-reboot"),
        *("-append", f"{OPTIONS} root=UUID={ROOT_UUID} panic=-1 init=/etc/lab/first-boot"),
        *("-drive", f"file={folder / 'disk'},format=raw,if=virtio,cache=unsafe"),
        *("-serial", f"file:{folder / 'console'}"),
    ]
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=900)
    console = (folder / "console").read_text(errors="replace")
    if _INSTALLED not in console.splitlines():
        raise RuntimeError(f"The guest could not install its boot loader:\n{console[-4000:]}")
