"""A guest that boots from its own disk through a real boot loader, and a repository with kernels for it."""

from __future__ import annotations

import hashlib
import shlex
import shutil
from pathlib import Path

from .apt_repository import SECURITY, AptRepository
from .boot_image import boot_image, firmware_options
from .boot_kernels import Fault, build_kernel_debs, release_of
from .boot_loaders import LOADERS
from .guest import REPOSITORY, Guest
from .guest_image import run
from .processes import until


class BootingGuest(Guest):
    """It starts on the older of two kernels. `loader` is a key of LOADERS."""

    def __init__(
        self, folder: Path, api_port: int | None = None, repository_port: int | None = None, loader: str = "grub"
    ) -> None:
        self.loader = loader
        super().__init__(folder, api_port, repository_port)
        self.old, self.new = release_of(self._image / "old"), release_of(self._image / "new")
        if api_port:
            self.run("systemctl add-wants multi-user.target containerd.service kubelet.service && sync")

    @property
    def kernel(self) -> str:
        return self.run("uname -r")

    @property
    def kernels_started(self) -> list[str]:
        """The release of each kernel that got as far as its initramfs."""
        return [line.split()[1] for line in self.told if line.startswith("kernel ")]

    def use(self, repository: AptRepository) -> None:
        self.run(f"echo {shlex.quote(repository.sources(f'http://{REPOSITORY}'))} > /etc/apt/sources.list; sync")

    def reboot(self) -> None:
        """A plain reboot, as an administrator asks for it. Returns when the guest answers again."""
        boots = self._boots
        self._ssh("systemctl reboot", 60)
        self._await_boot(boots)

    def cut_power(self) -> None:
        """What was not written to the disk is lost. Returns when the guest answers again."""
        boots = self._boots
        self.reset()
        self._await_boot(boots)

    @property
    def _boots(self) -> int:
        return sum(line.startswith("boot ") for line in self.told)

    def _await_boot(self, boots: int) -> None:
        until(lambda: self._boots > boots, "the guest to boot", timeout=400, pause=0.5)
        self.await_answer()

    def _build(self) -> Path:
        return boot_image(self.loader)

    def _boot_options(self, folder: Path, target: str) -> list[object]:
        if not LOADERS[self.loader].uefi:
            return []
        return [*firmware_options(self._image, Path(shutil.copy(self._image / "variables", folder)))]


class KernelRepository(AptRepository):
    """Like Debian's mirrors, it no longer has the kernel that the guest starts on."""

    def __init__(self, folder: Path, loader: str = "grub") -> None:
        super().__init__(folder)
        self._image, self._uploads = boot_image(loader), 0

    def add_kernel(self, fault: Fault | None = None, *, wrecks_old_initramfs: bool = False) -> str:
        """Publishes a security update of the meta package that is newer than all before it. Returns the release.

        There is one real new kernel, so all that reach their root file system share its release, as Debian's uploads
        within one ABI do. Each of the others gets a release of its own, between the old and the new.
        """
        self._uploads += 1
        old, release = release_of(self._image / "old"), release_of(self._image / "new")
        if fault in (Fault.UNLOADABLE, Fault.PANIC, Fault.NO_ROOT):
            release = old.replace("-cloud", f".{self._uploads}-cloud")
        # As `update-initramfs -u` would: the hooks copy it to where the boot loader reads it.
        wreck = f"echo wrecked > /usr/lib/modules/{old}/initramfs; update-initramfs -u -k {old}" * wrecks_old_initramfs
        version = f"1.{self._uploads}"
        for deb in build_kernel_debs(self.folder / "pool", self._image / "new", release, version, fault, wreck):
            data = deb.read_bytes()
            location = f"Filename: pool/{deb.name}\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
            self._entries[SECURITY].append(run("dpkg-deb", "--field", deb) + location)
        self._publish()
        return release
