"""The ways in which a guest can boot from its disk."""

from __future__ import annotations

from dataclasses import dataclass

from .guest import KERNEL_OPTIONS

ROOT_UUID = "0ed6e095-1ab0-4000-8000-000000000003"
# Compiling the filters of systemd's own services takes much of a boot under emulation.
OPTIONS = f"{KERNEL_OPTIONS} net.ifnames=0 SYSTEMD_SECCOMP=0"


@dataclass(frozen=True)
class Loader:
    packages: str
    files: dict[str, str]
    # Run in the guest, once.
    install: str
    uefi: bool = False
    # Without one, /boot is a folder of the root file system.
    boot_file_system: str = ""


_GRUB_SETTINGS = f"""GRUB_TIMEOUT=0
GRUB_DISTRIBUTOR=Debian
GRUB_DISABLE_OS_PROBER=true
GRUB_TERMINAL=serial
GRUB_SERIAL_COMMAND="serial --speed=115200"
GRUB_CMDLINE_LINUX="{OPTIONS}"
"""
_GRUB_FILES = {"etc/default/grub": f"GRUB_DEFAULT=0\n{_GRUB_SETTINGS}"}
_INSTALL_GRUB = "grub-install --target=i386-pc --locales= --fonts= /dev/vda\nupdate-grub\n"
_INSTALL_SYSTEMD_BOOT = """
modprobe efivarfs
mount -t efivarfs efivarfs /sys/firmware/efi/efivars
bootctl install --make-entry-directory=yes
kernel-install add $(uname -r) /boot/vmlinuz-$(uname -r) /boot/initrd.img-$(uname -r)
"""

# Debian's GRUB lacks the RHEL family's command blscfg. This writes a function of that name from the entries' files.
_MAKE_BLSCFG = r"""
{
  echo 'function blscfg {'
  for file in $(ls -rv /boot/loader/entries/*.conf); do
    id=$(basename $file .conf)
    echo "menuentry $id --id $id {"
    echo "$(grep '^linux ' $file) $(sed -n 's/^options //p' $file)"
    grep '^initrd ' $file
    echo '}'
  done
  echo '}'
} > /boot/grub/blscfg.cfg
"""
# As with UPDATEDEFAULT=yes, a new kernel becomes the saved entry. grub.cfg is never written again.
_ADD_ENTRY = f"""#!/bin/sh -e
id=$(cat /etc/machine-id)-$1
mkdir -p /boot/loader/entries
cat > /boot/loader/entries/$id.conf <<END
title Lab ($1)
version $1
linux /vmlinuz-$1
initrd /initrd.img-$1 \\$tuned_initrd
options root=UUID={ROOT_UUID} ro {OPTIONS} \\$tuned_params
grub_class lab
END
[ ! -e /boot/grub/grubenv ] || {{ grub-set-default $id; sh /etc/lab/make-blscfg; }}
"""
_BLS_FILES = {
    "etc/default/grub": f"GRUB_DEFAULT=saved\n{_GRUB_SETTINGS}",
    "etc/lab/make-blscfg": _MAKE_BLSCFG,
    "etc/grub.d/10_linux": "#!/bin/sh\necho 'source $prefix/blscfg.cfg'\necho blscfg\n",
    "etc/kernel/postinst.d/zz-update-grub": _ADD_ENTRY,
    "etc/kernel/postrm.d/zz-update-grub": (
        '#!/bin/sh\n[ -e "$2" ] || rm -f /boot/loader/entries/$(cat /etc/machine-id)-$1.conf\nsh /etc/lab/make-blscfg\n'
    ),
}
_INSTALL_BLS = "sh /etc/lab/make-blscfg\ngrub-set-default $(cat /etc/machine-id)-$(uname -r)\n"

LOADERS = {
    "grub": Loader("grub-pc", _GRUB_FILES, _INSTALL_GRUB),
    "grub-bls": Loader("grub-pc xfsprogs", _BLS_FILES, _INSTALL_GRUB + _INSTALL_BLS, boot_file_system="xfs"),
    # GRUB reads it, and cannot write to it.
    "grub-btrfs": Loader("grub-pc btrfs-progs", _GRUB_FILES, _INSTALL_GRUB, boot_file_system="btrfs"),
    "systemd-boot": Loader(
        "systemd-boot",
        {"etc/kernel/cmdline": f"root=UUID={ROOT_UUID} ro {OPTIONS}\n"},
        _INSTALL_SYSTEMD_BOOT,
        uefi=True,
    ),
}
