"""RHEL, its rebuilds and Fedora, with dnf 4 or 5."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from .inventory import Inventory, rpm_order, without_zero_epoch
from .manager import RPM_LOCKS, RpmManager, Transaction, live_pid_file, locked_file
from .offers import Available, Behind, Offers, Order, solver_problem, unmarked_rpms, withheld_rpms
from .shell import Parts, part, words

# dnf 5 cuts versions short to fit the width. With best on, one package that cannot be updated would stop all.
_DNF = "FORCE_COLUMNS=500 DNF5_FORCE_COLUMNS=500 dnf --setopt=exit_on_lock=1 --setopt=best=0"
_FRESH = f'{_DNF} --refresh "--setopt=*.skip_if_unavailable=0"'
AS_CHECKED = f'{_DNF} "--setopt=*.metadata_expire=-1"'
# dnf 4 says all, and dnf 5 says *. Neither applies versionlock to these queries.
_UNFILTERED = f'{AS_CHECKED} -q "--setopt=disable_excludes=all,*"'
_NEWER = r'repoquery --upgrades --latest-limit=1 --qf "newer %{name} %{arch} %{evr} %{repoid}\n"'
# The cache outlives a repository and its old addresses. A refresh touches the copy in use, so that comes first.
_CACHES = r"""own=$(sed -nE "s/^(system_)?cachedir *= *//p" /etc/dnf/dnf.conf | sed "s/[$][a-z]*/*/g")
for file in $(for top in $own /var/cache/*dnf*; do echo $top/*/repodata/*primary.xml*; done | xargs ls -tc); do
echo "${file%/repodata/*} $(grep -c updateinfo ${file%/*}/repomd.xml)"; done"""
ADVISORIES = part("advisories", f"{_UNFILTERED} updateinfo list --security")
ADVISORY_INFO = part("advisory_info", f"{_UNFILTERED} updateinfo info --security")
_CACHE = re.compile(r"^/\S*/(\S+)-[0-9a-f]{16} (\d+)$", re.M)
_NEWER_ROW = re.compile(r"^newer (\S+) (?!src )\S+ (\S+) (\S+)$", re.M)
_ADVISORY_ROW = re.compile(r"^\S+ .*?(?<= )(\S+)-([^-\s]+-[^-\s]+)\.(?!src\b)\w+(?: |$)", re.M)
_SKIPPED = re.compile(r"^Skipping packages.*\n(?:\(.*\n)?((?: .*\n)*)", re.M)
_SECTION = re.compile(r"^(Installing|Upgrading|Downgrading|Removing)[a-z/ ]*:\n((?: .*\n)*)", re.M)
# dnf 4 continues a long row on the next line.
_ROW = re.compile(r"^ (\S+)\s+\S+\s+(\S+-\S+)\s", re.M)
_DOWNLOAD = re.compile(r"(?:Total download size:|Need to download) ([\d.]+) ?([kKMG]?)")
_REPLACED = re.compile(r"^ +replacing (?: (\S+)\.\w+|(\S+)) ", re.M)
# The last two are the same lock, which has moved between releases.
_DNF5_LOCKS = (
    "/run/dnf/rpmtransaction.lock",
    "/var/lib/dnf/system-repo.lock",
    "/usr/lib/sysimage/libdnf5/system-repo.lock",
)


def declined(command: str) -> str:
    """dnf exits 1 both for an error and for the answer no."""
    was_declined = 'echo "$said" | grep -q "^Operation aborted"'
    return f'said=$({command} --assumeno 2>&1); code=$?; echo "$said"; {was_declined} || exit $code'


class Dnf(RpmManager):
    name = "dnf"
    is_used = "{ like rhel || like fedora || like centos; } && command -v dnf >/dev/null"
    lock = "; ".join(
        (
            live_pid_file("/var/lib/dnf/rpmdb_lock.pid", _DNF5_LOCKS[0]),
            locked_file(*_DNF5_LOCKS, *RPM_LOCKS),
        )
    )
    required = ("offers", "newer", "advisories", "repositories")
    cache = "/var/cache/*dnf*/*/packages"
    # The list of `dnf needs-restarting -r`, a plugin that minimal installs lack.
    rebooting = (
        *("kernel", "kernel-core", "kernel-rt", "kernel-rt-core", "kernel-uek", "linux-firmware", "microcode_ctl"),
        *("glibc", "systemd", "dbus", "dbus-broker", "dbus-daemon"),
    )
    unflagged = rebooting

    def survey(self, refresh: bool, security: bool) -> str:
        upgrade = "upgrade --security" if security else "upgrade"
        script = (
            part("offers", declined(f"{_FRESH if refresh else AS_CHECKED} {upgrade}"))
            + part("releasever", 'echo "$ID" $(cat /etc/dnf/vars/releasever /etc/yum/vars/releasever 2>/dev/null)')
            + part("newer", f"{_UNFILTERED} {_NEWER}")
            + part("repositories", f"{AS_CHECKED} -q repolist")
        )
        if security:
            script += ADVISORIES + part("caches", _CACHES)
        return script

    def offers(self, parts: Parts, inventory: Inventory, security: bool) -> Offers:
        simulation = parts["offers"].text
        wanted = {name: new for name, old, new in self.transaction(simulation).changes(inventory) if old}
        rows = _NEWER_ROW.findall(parts["newer"].text)
        newer = [Available(name, without_zero_epoch(version), repository) for name, version, repository in rows]
        enabled = set(re.findall(r"^(?!repo id )(\S+) ", parts["repositories"].text, re.M))
        gaps = _locked_release(parts["releasever"].text, enabled)

        def why(name: str, version: str) -> str:
            return _why_withheld(name, version, newer, simulation)

        if not security:
            asked = [(one.name, one.version) for one in newer]
            return Offers(wanted, withheld_rpms(asked, wanted, inventory, why), bool(enabled), gaps=gaps)
        in_use = dict(reversed(_CACHE.findall(parts["caches"].text)))
        marked = {repository for repository in enabled if int(in_use.get(repository, 0))}
        withheld = withheld_rpms(advised(parts["advisories"].text), wanted, inventory, why)
        return Offers(wanted, withheld, bool(marked), unmarked_rpms(newer, marked, inventory), gaps)

    def transaction(self, simulation: str) -> Transaction:
        incoming: dict[str, str] = {}
        outgoing: set[str] = set()
        beside: set[str] = set()
        removed: set[tuple[str, str]] = set()
        for verb, table in _SECTION.findall(simulation + "\n"):
            rows = [(name, without_zero_epoch(version)) for name, version in _ROW.findall(table)]
            found = dict(rows)
            if verb == "Removing":
                outgoing |= found.keys()
                removed.update(rows)
            else:
                incoming |= found
                if verb == "Installing":
                    beside |= found.keys()
                outgoing |= {four or five for four, five in _REPLACED.findall(table)}
        size = _DOWNLOAD.search(simulation)
        download = int(float(size[1]) * 1024 ** " KMG".index(size[2].upper() or " ")) if size else 0
        displaced = frozenset(one for one in removed if one[0] in beside)
        gone = frozenset(outgoing - incoming.keys())
        return Transaction(incoming, gone, download=download, beside=frozenset(beside), displaced=displaced)

    def offered(self, versions: Collection[tuple[str, str]]) -> str:
        named = words(f"{name}-{version}" for name, version in versions)
        query = f'{AS_CHECKED} -q repoquery --qf "%{{name}}=%{{evr}}\\n" {named}'
        return f'offers=$({query})\nis_offered() {{ echo "$offers" | sed s/=0:/=/ | grep -qxF "$name=$version"; }}'

    def simulate(self, order: Order) -> str:
        return declined(f"{AS_CHECKED} {_request(order)}")

    def download(self, order: Order) -> str:
        # Unlike --downloadonly, this also tests the signatures and the disk space.
        return f"{AS_CHECKED} --setopt=tsflags=test -y {_request(order)}"

    def install(self, order: Order) -> str:
        return f"{AS_CHECKED} -y {_request(order)}"

    def reinstall(self, installed: Mapping[str, str]) -> str:
        exactly = words(f"{name}-{version}" for name, version in installed.items())
        # dnf 4 exits 0 if the mirror still has any one of them.
        return (
            f'said=$({AS_CHECKED} -y reinstall {exactly} 2>&1); code=$?; printf "%s\\n" "$said"; '
            '! echo "$said" | grep "^Installed package .* not available" && exit $code'
        )


def _request(order: Order) -> str:
    if not order.added:
        return f"upgrade {order.arguments('-')}"
    # An upgrade adds no package that is named, and an install updates only to a version that is named.
    numbered = replace(order, newest={name: new for name, new in order.newest.items() if new})
    return f"install {numbered.arguments('-', newest_by_number=True)}"


def advised(listed: str) -> list[tuple[str, str]]:
    """The names and versions in the output of `dnf updateinfo list`."""
    return [(name, without_zero_epoch(version)) for name, version in _ADVISORY_ROW.findall(listed)]


def _why_withheld(name: str, version: str, newer: list[Available], simulation: str) -> str:
    newest = max((one.version for one in newer if one.name == name), key=rpm_order, default=None)
    if not newest or rpm_order(newest) < rpm_order(version):
        return "an advisory names it, and no repository has it"
    if problem := solver_problem(simulation, name, newest):
        return problem
    if any(name in dict(_ROW.findall(table)) for table in _SKIPPED.findall(simulation + "\n")):
        return "dnf skips it, for a conflict or for a dependency that is missing or held"
    return "it is held by dnf's own settings, such as excludepkgs, versionlock or a repository's priority"


def _locked_release(settings: str, enabled: set[str]) -> list[Behind]:
    """`settings` has the system's ID, and its releasever if that is set by hand."""
    system, releasever, *_ = [*settings.split(), "", ""]
    if system == "amzn" and releasever != "latest":
        reason = "the repositories are locked to one release, and get no fixes until /etc/dnf/vars/releasever is latest"
        return [Behind("releasever", "", reason)]
    # Only the repositories of extended support go on getting fixes for one minor release.
    if re.fullmatch(r"\d+\.\d+", releasever) and not any(re.search("-(eus|e4s|aus|tus)-", name) for name in enabled):
        return [Behind("releasever", "", f"it is locked to {releasever}, which gets no fixes once the next one is out")]
    return []
