"""A package host that boots through a stand-in for systemd-boot, so that a trial boot takes a second and can be cut.

It follows systemd-boot(7) and bootctl(1): entries are files, the default and the one-shot entry are EFI variables, and
the loader deletes the one-shot variable before it starts that entry. A kernel's image and its initramfs say in words
what they do. tests/integration/boot has the same cases on the real loaders.
"""

from __future__ import annotations

import json
import time
from pathlib import Path

from .apt_repository import AptRepository
from .package_host import MIRROR, PackageHost

OLD, NEW, NEWER = "6.1.0-9-amd64", "6.1.0-18-amd64", "6.1.0-25-amd64"
GOOD, PANICS, NO_NETWORK, NO_ROOT = "works", "panics", "has no network", "finds no root"
VARIABLES = "/sys/firmware/efi/efivars"
OPTIONS = "root=/dev/vda2 ro quiet"

_EFI = f"""#!/usr/bin/python3 -IS
import os, re, sys

def path_of(name):
    return f"{VARIABLES}/{{name}}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"

def read(path):
    return open(path).read() if os.path.exists(path) else ""

def write(path, text, mode="w"):
    with open(path, mode) as file:
        file.write(text)

def get(name):
    return open(path_of(name), "rb").read()[4:].decode("utf-16le")[:-1] if os.path.exists(path_of(name)) else ""

def put(name, value):
    if value:
        write(path_of(name), b"\\7\\0\\0\\0" + f"{{value}}\\0".encode("utf-16le"), "wb")
    elif os.path.exists(path_of(name)):
        os.remove(path_of(name))
"""
_BOOTCTL = """
put({"set-default": "LoaderEntryDefault", "set-oneshot": "LoaderEntryOneShot"}[sys.argv[1]], sys.argv[2])
"""
_POWER_ON = f"""
import fnmatch, time

def boot():
    '''What becomes of this boot: up, again, or stranded.'''
    entries = {{name: read(f"/boot/loader/entries/{{name}}") for name in os.listdir("/boot/loader/entries")}}
    numbers = lambda name: ("sort-key" in entries[name], [int(n) for n in re.findall(r"\\d+", name)])
    names = sorted((name for name in entries if name.endswith(".conf")), key=numbers, reverse=True)
    configured = re.findall(r"^default (.*)", read("/boot/loader/loader.conf"), re.M)
    wishes = [get("LoaderEntryOneShot"), get("LoaderEntryDefault"), *configured, "*"]
    put("LoaderEntryOneShot", "")
    entry = entries[next(name for wish in wishes for name in fnmatch.filter(names, wish))]
    values = lambda key: re.findall(rf"^{{key}} +(.*)", entry, re.M)
    release, _, kernel = read("/boot" + values("linux")[0]).partition(" ")
    initrds, options = [read("/boot" + path) for path in values("initrd")], " ".join(values("options"))
    write("/var/lab/boots", f"{{release}}\\n", "a")
    write("/var/lab/kernel", f"{{release}}\\n")
    write("/var/lab/cmdline", " ".join([*(f"initrd={{path}}" for path in values("initrd")), options]) + "\\n")
    timers = [unit for unit in re.findall(r"systemd.wants=(\\S+)", options) if read(f"/etc/systemd/system/{{unit}}")]
    os.system("rm -f /run/reboot-* /run/lab-active/*")
    for unit in timers:
        write(f"/run/lab-active/{{unit}}", "")
    if kernel == "{PANICS}" or initrds != ["{GOOD}"]:
        return "again" if re.search(r"\\bpanic=[1-9]", options) else "stranded"
    if kernel == "{NO_NETWORK}":
        return "again" if timers else "stranded"
    return "up" if kernel == "{GOOD}" else "stranded"

# The firmware does not see how the last boot had mounted its variables.
os.system("umount {VARIABLES} 2>/dev/null")
put("LoaderInfo", "systemd-boot 252")
if next((end for end in (boot() for _ in range(5)) if end != "again"), "stranded") == "stranded":
    write("/var/lab/stranded", "")
write("/var/lab/stat", f"btime {{int(time.time()) + 1}}\\n")
write("/var/lab/boot_id", read("/proc/sys/kernel/random/uuid"))
"""
_SYSTEMCTL = """#!/bin/sh
case $1 in
  is-active) [ -e /run/lab-active/$2 ] && echo active || { echo inactive; exit 3; } ;;
  stop) /usr/bin/rm /run/lab-active/$2 ;;
  try-restart) [ ! -e /run/lab-active/$2 ] || echo renewed >> /run/lab-active/$2 ;;
  reboot) exec reboot ;;
  *) exit 1 ;;
esac
"""
# Each of these commands is a moment at which a test can end the run, or cut the power.
_COUNTED = """#!/bin/sh
case "$*" in
  --print-*-path) exec echo /boot ;;
  *ledger.*|*reboot.json*|*/packages/*) ;;
  -f*edgeops*) [ {name} = rm ] || is_counted=yes ;;
  *edgeops*|set-*) is_counted=yes ;;
esac
if [ "$is_counted" ]; then
  echo "{name} $*" >> /var/lab/writes
  if [ "$(wc -l < /var/lab/writes)" = "$(cat /var/lab/cut 2>/dev/null)" ]; then
    touch /var/lab/is-cut; while [ -e /var/lab/is-cut ]; do sleep 0.05; done; kill -9 $PPID; exit 1
  fi
fi
exec {program} "$@"
"""


class EfiHost(PackageHost):
    """It runs the kernel OLD, and has version 1 of the package app."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.repository = AptRepository(self.root / "srv/apt")
        for path, text in {
            "/etc/apt/sources.list": self.repository.sources(f"{MIRROR}/apt"),
            "/boot/loader/loader.conf": "timeout 0\n",
            "/var/lab/cmdline": "",
            "/local/bin/real-bootctl": _EFI + _BOOTCTL,
            "/local/bin/reboot": _EFI + _POWER_ON,
            "/local/bin/systemctl": _SYSTEMCTL,
            "/local/bin/bootctl": _COUNTED.format(name="bootctl", program="real-bootctl"),
            "/local/bin/mv": _COUNTED.format(name="mv", program="/usr/bin/mv"),
            "/local/bin/rm": _COUNTED.format(name="rm", program="/usr/bin/rm"),
            # Nothing here loses what was not flushed, and the disk is this machine's.
            "/local/bin/sync": "#!/bin/sh\n",
        }.items():
            self.write(path, text)
        ssh = folder / "ssh"
        silence = f'[ ! -e {self.root}/var/lab/stranded ] || {{ echo "No route to host" >&2; exit 255; }}\n'
        ssh.write_text(ssh.read_text().replace("for command", silence + "for command"))
        packages = [*self.offer_kernel(OLD), self.repository.add("app", "1")]
        self.run(f"""
            mkdir -p {VARIABLES} /run/systemd/system /run/lab-active /etc/systemd/system
            mount --bind /var/lab/cmdline /proc/cmdline
            cd /srv/apt/pool; dpkg -i {" ".join(package.name for package in packages)}
            reboot
        """)

    def offer_kernel(self, release: str, kernel: str = GOOD, initramfs: str = GOOD, postinst: str = "") -> list[Path]:
        """In Debian's shape: a package for each release, and a meta package that depends on the newest."""
        entry = (
            f"title Lab\nsort-key lab\nversion {release}\n"
            f"linux /vmlinuz-{release}\ninitrd /initrd.img-{release}\noptions {OPTIONS}\n"
        )
        files = {
            f"/boot/vmlinuz-{release}": f"{release} {kernel}",
            f"/boot/initrd.img-{release}": initramfs,
            f"/boot/loader/entries/lab-{release}.conf": entry,
        }
        name, version = f"linux-image-{release}", release.split("-")[1]
        return [
            self.repository.add(name, version, files=files, postinst=postinst),
            self.repository.add("linux-image-amd64", version, fields={"Depends": name}),
        ]

    def await_next_second(self) -> None:
        """Files and the boot are timed by the second, so an install must come after the second of the boot."""
        time.sleep(max(0.0, int(self._lab("stat").split()[1]) + 1.02 - time.time()))

    @property
    def boots(self) -> list[str]:
        """The release of each boot since the first, also of those that failed."""
        return self._lab("boots").split()[1:]

    @property
    def boot_id(self) -> str:
        return self._lab("boot_id")

    @property
    def writes(self) -> list[str]:
        return self._lab("writes").splitlines()

    @property
    def is_stranded(self) -> bool:
        return (self.root / "var/lab/stranded").exists()

    @property
    def has_pin(self) -> bool:
        return (self.root / "boot/loader/entries/edgeops-known.conf").exists()

    @property
    def is_cut(self) -> bool:
        return (self.root / "var/lab/is-cut").exists()

    def cut_before(self, number: int) -> None:
        """That one of `writes` never takes place. Its command waits, and ends its script at `end_cut`."""
        self.write("/var/lab/cut", str(number))

    def end_cut(self) -> None:
        for name in ("cut", "is-cut"):
            (self.root / "var/lab" / name).unlink()
        time.sleep(0.2)

    def timers(self) -> list[str]:
        return self.run("ls /run/lab-active").split()

    def let_timers_expire(self) -> None:
        for timer in self.timers():
            unit = (self.root / "etc/systemd/system" / timer).with_suffix(".service").read_text()
            self.run(json.loads(unit.partition("ExecStart=/bin/sh -c ")[2]))

    def traces(self) -> list[str]:
        """All of ours in what it boots by, and the record of a trial."""
        return self.run(f"""
            find /boot /etc/systemd -name '*edgeops*'; grep -rl edgeops /boot || true; ls /run/lab-active
            for file in {VARIABLES}/*; do ! tr -d '\\000' < $file | grep -q edgeops || echo $file; done
            ls /var/lib/edgeops-maintenance/trial.json 2>/dev/null || true
        """).split()

    def _lab(self, name: str) -> str:
        file = self.root / "var/lab" / name
        return file.read_text() if file.exists() else ""
