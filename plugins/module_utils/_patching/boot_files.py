"""Whether the kernel that a reboot would start has its initramfs."""

from __future__ import annotations

import re

from .._core.errors import Finding
from .._power.host_mark import FOLDER
from .inventory import version_order
from .reboot_signs import booted_at, kernel_images, kernels_of
from .shell import Parts, part

# Beside the kernel, in the Boot Loader Specification's folders, inside a unified kernel image, or in an image's /usr.
_PLACES = (
    "/boot/initr* $root/boot/initr* $root/usr/lib/modules/*/initr* $root/usr/lib/modules/*/*.efi "
    "$esp/*/*/initr* $esp/EFI/Linux/*.efi"
)
SCRIPT = part(
    "initramfs", f'for esp in /boot /boot/efi /efi; do stat -L -c "%s %n" {_PLACES} 2>/dev/null; done | sort -u'
)
# The record of a trial boot, which the next run must see to.
TRIAL_FILE = f"{FOLDER}/trial.json"
HAS_TRIAL = part("has_trial", f"[ -e {TRIAL_FILE} ]")


def blockers(label: str, parts: Parts) -> list[Finding]:
    """A boot loader takes the newest kernel, of the running flavour or of any that has just been installed."""
    kernels, images = kernels_of(parts), kernel_images(parts["kernels"].text)
    fresh = [release for release, moment in images if moment > booted_at(parts)]
    candidates = {kernels.newest, max([kernels.newest, *fresh], key=version_order)}
    releases = {release for release, _ in images}
    sizes = {release: initramfs_sizes(release, parts["initramfs"].text) for release in {kernels.running, *releases}}
    # Some systems boot without one. Once the running kernel is replaced or removed, only the others can tell.
    is_untouched = kernels.running in releases - set(fresh)
    is_expected = bool(sizes[kernels.running]) if is_untouched else any(sizes.values())
    remedy = (
        "Check the room in /boot and build it, with update-initramfs -c -k {0} or dracut --kver {0}, "
        "or remove that kernel. Then run again."
    )
    return [
        Finding(
            "no_initramfs", label, f"Kernel {release} has no initramfs, so it would not boot.", remedy.format(release)
        )
        for release in sorted(candidates & releases)
        if not any(sizes[release]) and (is_expected or sizes[release])
    ]


def initramfs_sizes(release: str, listed: str) -> list[int]:
    """Backups, unfinished files and the images of kdump do not count."""
    name = re.escape(release)
    forms = (
        rf"(initrd\.img|initrd|initramfs)-{name}(\.img)?",
        rf"{name}/(initrd|initramfs\.img|initrd\.img-{name}|initrd-[0-9a-f]+|[^/]+\.efi)",
        rf"EFI/Linux/([^/]*[-_])?{name}(-[0-9a-f]{{32}}[^/]*|-[0-9]+)?(\+[0-9-]+)?\.efi",
    )
    return [int(found[1]) for found in re.finditer(rf"^(\d+) .*/({'|'.join(forms)})$", listed, re.M)]
