"""Debian and Ubuntu."""

from __future__ import annotations

import re

from .failures import failure
from .manager import Fixes, Manager, Transaction, Wanted
from .shell import Part, Parts, Shell, part, words

_UNATTENDED = (
    "export DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none APT_LISTBUGS_FRONTEND=none "
    "UCF_FORCE_CONFFOLD=1 NEEDRESTART_MODE=${NEEDRESTART_MODE:-l}; "
)
_KEEP_CONFFILES = ("--force-confdef", "--force-confold")
# Without --fix-broken, apt plans nothing after an interrupted install.
_UPGRADE = "apt-get -q -y --fix-broken --only-upgrade install"
# apt-get update exits 0 when a mirror is dead, and older versions have no option against that.
_STALE = re.compile(r"^W: (Failed to fetch|Some index files failed)", re.M)
_INCOMING = re.compile(r"^Inst (\S+) (?:\[\S+\] )?\((\S+) ", re.M)
_OUTGOING = re.compile(r"^(?:Remv|Purg) (\S+)", re.M)
_GROWTH = re.compile(r"^After this operation, ([\d.]+) ([kMGT]?)B of additional", re.M)
_SOURCE = re.compile(r"^ *-?\d+ (.+ Packages)\n +release (.*)$", re.M)
_SECURITY = re.compile(r"(^|,)([an]=[^,]*-security|l=Debian-Security)(,|$)")


class Apt(Manager):
    name = "apt"
    is_used = "like debian || like ubuntu"
    lock = 'apt-get -qq check 2>&1 | grep "Could not get lock"'
    # Under the names that apt prints, which have no architecture unless it is a foreign one.
    inventory = (
        r"""dpkg-query -W -f '${Package}:${Architecture}\t${Version}\t${db:Status-Status}"""
        r"""\t0${db-fsys:Last-Modified}\n'"""
        r' | sed -E "s/:(all|$(dpkg --print-architecture))\t/\t/"'
    )
    repair = f"{_UNATTENDED}dpkg {' '.join(_KEEP_CONFFILES)} --configure -a"
    cache = "/var/cache/apt/archives"
    may_remove = False
    rebooting = ("linux-image-*", "*-microcode", "dbus", "dbus-broker", "libc6")
    # Ubuntu has a hook that flags them, and Debian has none.
    unflagged = ("*-microcode", "libc6")

    def survey(self, refresh: bool) -> str:
        return (
            part("journal", 'ls /var/lib/dpkg/updates | grep -x "[0-9]*"')
            + part("refresh", "apt-get -q update") * refresh
            + part("offers", "apt-get -q -s --fix-broken dist-upgrade")
        )

    def trouble(self, parts: Parts) -> Part | None:
        if "refresh" in parts and _STALE.search(parts["refresh"].text):
            return parts["refresh"]
        return super().trouble(parts)

    def is_interrupted(self, parts: Parts) -> bool:
        return parts["journal"].code == 0

    def transaction(self, simulation: str) -> Transaction:
        size = _GROWTH.search(simulation)
        growth = int(float(size[1]) * 1000 ** " kMGT".index(size[2] or " ")) if size else 0
        return Transaction(dict(_INCOMING.findall(simulation)), frozenset(_OUTGOING.findall(simulation)), growth)

    def security_fixes(self, shell: Shell, wanted: Wanted) -> Fixes:
        # The policy does not list a suite that is still empty.
        marked = 'grep -qsE "^(Suite|Codename): .*-security$|^Label: Debian-Security" /var/lib/apt/lists/*Release'
        parts = shell.ask(
            part("policy", f"apt-cache policy && apt-cache policy {words(wanted)}") + part("marked", marked)
        )
        if parts["policy"].code:
            raise failure(shell.label, "list the security updates", parts["policy"].text)
        return Fixes(fixed_packages(parts["policy"].text), parts["marked"].code == 0)

    def simulate(self, wanted: Wanted) -> str:
        # Only the second prints the size.
        return f"{_UPGRADE} -s {words(wanted)} && {_UPGRADE} --print-uris {words(wanted)} | sed -n /^After/p"

    def download(self, wanted: Wanted) -> str:
        return f"{_UPGRADE} --download-only {words(wanted)}"

    def install(self, wanted: Wanted) -> str:
        options = " ".join(f"-o Dpkg::Options::={option}" for option in _KEEP_CONFFILES)
        # apt marks what is named as installed by hand, and autoremove would then keep it for ever.
        return (
            f"{_UNATTENDED}automatic=$(apt-mark showauto {words(wanted)})\n"
            f"{_UPGRADE} --no-remove {options} {words(wanted)}; code=$?\n"
            '[ -z "$automatic" ] || apt-mark auto $automatic >/dev/null; exit $code'
        )


def fixed_packages(policy: str) -> frozenset[str]:
    """The packages with a security version above the installed one, and no higher than the one on offer.

    The version on offer may itself come from a plain suite, which has overtaken the fix and includes it.
    """
    sources = {source for source, release in _SOURCE.findall(policy) if _SECURITY.search(release)}
    names = set()
    for name, candidate, table in re.findall(r"^(\S+):\n.*\n  Candidate: (\S+)\n((?: .*\n?)*)", policy, re.M):
        newer = table.partition("\n *** ")[0].partition(f"\n     {candidate} ")[2]
        if sources & set(re.findall(r"^ +-?\d+ (.+ Packages)$", newer, re.M)):
            names.add(name)
    return frozenset(names)
