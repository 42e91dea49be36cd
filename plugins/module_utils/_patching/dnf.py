"""RHEL, its rebuilds and Fedora, with dnf 4 or 5."""

from __future__ import annotations

import re

from .failures import failure
from .inventory import without_zero_epoch
from .manager import RPM_INVENTORY, Fixes, Manager, Transaction, Wanted, live_pid_file
from .shell import Shell, part, words

# dnf 5 cuts versions short to fit the width. With best on, one package that cannot be updated would stop all.
_DNF = "FORCE_COLUMNS=500 DNF5_FORCE_COLUMNS=500 dnf --setopt=exit_on_lock=1 --setopt=best=0"
_FRESH = f'{_DNF} --refresh "--setopt=*.skip_if_unavailable=0"'
_AS_CHECKED = f'{_DNF} "--setopt=*.metadata_expire=-1"'
_SECTION = re.compile(r"^(Installing|Upgrading|Downgrading|Removing)[a-z/ ]*:\n((?: .*\n)*)", re.M)
# dnf 4 continues a long row on the next line.
_ROW = re.compile(r"^ (\S+)\s+\S+\s+(\S+-\S+)\s", re.M)
_DOWNLOAD = re.compile(r"(?:Total download size:|Need to download) ([\d.]+) ?([kKMG]?)")
_REPLACED = re.compile(r"^ +replacing (?: (\S+)\.\w+|(\S+)) ", re.M)


def _declined(command: str) -> str:
    """dnf exits 1 both for an error and for the answer no."""
    was_declined = 'echo "$said" | grep -q "^Operation aborted"'
    return f'said=$({command} --assumeno 2>&1); code=$?; echo "$said"; {was_declined} || exit $code'


class Dnf(Manager):
    name = "dnf"
    is_used = "{ like rhel || like fedora || like centos; } && command -v dnf >/dev/null"
    lock = live_pid_file("/var/lib/dnf/rpmdb_lock.pid")
    inventory = f"rpm {RPM_INVENTORY}"
    cache = "/var/cache/*dnf*/*/packages"
    # The list of `dnf needs-restarting -r`, a plugin that minimal installs lack.
    rebooting = (
        *("kernel", "kernel-core", "kernel-rt", "kernel-rt-core", "kernel-uek", "linux-firmware", "microcode_ctl"),
        *("glibc", "systemd", "dbus", "dbus-broker", "dbus-daemon"),
    )
    unflagged = rebooting

    def survey(self, refresh: bool) -> str:
        return part("offers", _declined(f"{_FRESH if refresh else _AS_CHECKED} upgrade"))

    def transaction(self, simulation: str) -> Transaction:
        incoming: dict[str, str] = {}
        outgoing: set[str] = set()
        for verb, table in _SECTION.findall(simulation + "\n"):
            found = {name: without_zero_epoch(version) for name, version in _ROW.findall(table)}
            if verb == "Removing":
                outgoing |= found.keys()
            else:
                incoming |= found
                outgoing |= {four or five for four, five in _REPLACED.findall(table)}
        size = _DOWNLOAD.search(simulation)
        download = int(float(size[1]) * 1024 ** " KMG".index(size[2].upper() or " ")) if size else 0
        return Transaction(incoming, frozenset(outgoing - incoming.keys()), download=download)

    def security_fixes(self, shell: Shell, wanted: Wanted) -> Fixes:
        parts = shell.ask(
            part("fixes", _declined(f"{_AS_CHECKED} upgrade --security"))
            + part("marked", "grep -qs updateinfo /var/cache/*dnf*/*/repodata/repomd.xml")
        )
        if parts["fixes"].code:
            raise failure(shell.label, "list the security updates", parts["fixes"].text)
        fixes = self.transaction(parts["fixes"].text)
        return Fixes(fixes.outgoing.union(fixes.incoming), parts["marked"].code == 0)

    def simulate(self, wanted: Wanted) -> str:
        return _declined(f"{_AS_CHECKED} upgrade {words(wanted)}")

    def download(self, wanted: Wanted) -> str:
        # Unlike --downloadonly, this also tests the signatures and the disk space.
        return f"{_AS_CHECKED} --setopt=tsflags=test -y upgrade {words(wanted)}"

    def install(self, wanted: Wanted) -> str:
        return f"{_AS_CHECKED} -y upgrade {words(wanted)}"
