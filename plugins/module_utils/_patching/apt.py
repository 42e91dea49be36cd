"""Debian and Ubuntu."""

from __future__ import annotations

import re
from collections.abc import Collection

from .apt_policy import Suite, Update, Version, read_releases, read_sources, read_updates
from .inventory import Inventory, VersionKey, deb_order
from .manager import Manager, Transaction, kept_part
from .offers import Behind, Offers, Order
from .shell import Part, Parts, part, words

UNATTENDED = (
    "export DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none APT_LISTBUGS_FRONTEND=none "
    "UCF_FORCE_CONFFOLD=1 NEEDRESTART_MODE=${NEEDRESTART_MODE:-l}; "
)
_KEEP_CONFFILES = ("--force-confdef", "--force-confold")
CONFFILE_OPTIONS = " ".join(f"-o Dpkg::Options::={option}" for option in _KEEP_CONFFILES)
# Without --fix-broken, apt plans nothing after an interrupted install.
_INSTALL = "apt-get -q -y --fix-broken install"
# apt-get update exits 0 when a mirror is dead, and older versions have no option against that.
_STALE = re.compile(r"^W: (Failed to fetch|Some index files failed)", re.M)
_INCOMING = re.compile(r"^Inst (\S+) (?:\[\S+\] )?\((\S+) ", re.M)
_OUTGOING = re.compile(r"^(?:Remv|Purg) (\S+)", re.M)
_GROWTH = re.compile(r"^After this operation, ([\d.]+) ([kMGT]?)B of additional", re.M)
# The fifth line of a package's policy has its newest version, with stars if that is the installed one.
_VERSIONS = r"""all=$(apt-cache policy $(dpkg-query -W -f '${binary:Package} ')) && printf "%s\n" "$all" | awk '
/^[^ ]/ { head = ""; row = 0 }
++row < 5 { head = head $0 "\n"; next }
row == 5 && (newer = $1 != "***") { printf "%s", head }
newer'"""
# Of a package's policy: the versions that are not installed, and that no pin forbids.
_INSTALLABLE = (
    r"""awk '/^[^ ]/ { name = substr($1, 1, length($1) - 1) } /^     [^ ]/ && $2 > 0 { print name "=" $1 }'"""
)
# An upgrade does not say why it keeps a package back, and an install does.
_UNMET = r"""kept=$(printf "%s\n" "$offers" | sed -n "/kept back:/,/^[^ ]/s/^ //p" | xargs -rn1 | grep -vxF "$holds")
[ -z "$kept" ] || apt-get -q -s install $kept"""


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
    repair = f"{UNATTENDED}dpkg {' '.join(_KEEP_CONFFILES)} --configure -a"
    cache = "/var/cache/apt/archives"
    # Such a hook is Debian's way to mount it anew for the install.
    gets_past_read_only = 'apt-config dump DPkg::Pre-Invoke | grep -qF "::Pre-Invoke:: "'
    may_remove = False
    required = ("refresh", "offers", "sources", "versions", "targets")
    rebooting = ("linux-image-*", "*-microcode", "dbus", "dbus-broker", "libc6")
    # Ubuntu has a hook that flags them, and Debian has none.
    unflagged = ("*-microcode", "libc6")

    def survey(self, refresh: bool, security: bool) -> str:
        return (
            part("journal", 'ls /var/lib/dpkg/updates | grep -x "[0-9]*"')
            + (part("refresh", "apt-get -q update") if refresh else "")
            + kept_part("offers", "apt-get -q -s --fix-broken dist-upgrade")
            + part("sources", "apt-cache policy")
            # The policy does not list a suite that is still empty.
            + part("releases", 'grep -sHE "^(Origin|Label|Suite|Codename):" /var/lib/apt/lists/*Release')
            + part("targets", r'apt-get indextargets --no-release-info --format "\$(FILENAME)" "Created-By: Packages"')
            + part("codename", 'case $ID in debian|ubuntu) echo "$VERSION_CODENAME" ;; esac')
            + kept_part("versions", _VERSIONS)
            + kept_part("holds", '[ -z "$versions" ] || apt-mark showhold')
            + part("unmet", _UNMET)
        )

    def offers(self, parts: Parts, inventory: Inventory, security: bool) -> Offers:
        release, sources = parts["codename"].text.strip(), read_sources(parts["sources"].text)
        suites = {*sources.values(), *read_releases(parts["releases"].text, parts["targets"].text)}
        marked = {suite.origin for suite in suites if suite.is_security(release)}
        changes = self.transaction(parts["offers"].text).changes(inventory)
        wanted = {name: new for name, old, new in changes if old and new}
        withheld, fixed = [], set()
        unmarked: dict[str, list[str]] = {}
        for update in read_updates(parts["versions"].text, sources):
            name = update.name
            if any(_is_fix(version, release) for version in update.included):
                fixed.add(name)
            elif update.included and not marked & {suite.origin for suite in update.included[0].suites}:
                unmarked.setdefault(_repository(update.included[0].suites), []).append(name)
            if pinned := _pinned_away(update, release, security):
                withheld.append(Behind(name, pinned, "it is held by a pin or by the default release of apt"))
            elif update.included and name not in wanted:
                chosen = update.included[0]
                if name in fixed or not (security or chosen.is_phased):
                    withheld.append(Behind(name, chosen.number, _why_kept_back(name, parts)))
        if security:
            return Offers(
                {name: new for name, new in wanted.items() if name in fixed}, withheld, bool(marked), unmarked
            )
        expected = {suite.origin for suite in suites if suite.origin == "Ubuntu" or suite.is_debian_stable(release)}
        gaps = [Behind(origin, "", "its security suite is not among apt's sources") for origin in expected - marked]
        return Offers(wanted, withheld, bool(parts["targets"].text.strip()), gaps=gaps)

    def trouble(self, parts: Parts) -> Part | None:
        if "refresh" in parts and _STALE.search(parts["refresh"].text):
            return parts["refresh"]
        return super().trouble(parts)

    def is_interrupted(self, parts: Parts) -> bool:
        return parts["journal"].code == 0

    def files_of(self, names: str) -> str:
        # A name without its architecture is ambiguous where a library is installed for two.
        return f"dpkg-query -L $(dpkg-query -W -f '${{binary:Package}} ' {names})"

    def transaction(self, simulation: str) -> Transaction:
        size = _GROWTH.search(simulation)
        growth = int(float(size[1]) * 1000 ** " kMGT".index(size[2] or " ")) if size else 0
        return Transaction(dict(_INCOMING.findall(simulation)), frozenset(_OUTGOING.findall(simulation)), growth)

    def version_order(self, version: str) -> VersionKey:
        return deb_order(version)

    def offered(self, versions: Collection[tuple[str, str]]) -> str:
        query = f"apt-cache policy {words(sorted({name for name, _version in versions}))} | {_INSTALLABLE}"
        return f'offers=$({query})\nis_offered() {{ echo "$offers" | grep -qxF "$name=$version"; }}'

    def weigh(self, versions: Collection[tuple[str, str]]) -> str:
        named = words(f"{name}={version}" for name, version in versions)
        return f'apt-cache show {named} | sed -n "s/^Size: //p"'

    def gather(self) -> str:
        files = f"files=$(ls {self.cache}/${{name%:*}}_$(printf %s $version | sed s/:/%3a/)_*.deb)"
        # apt does not copy the packages of a file: source to its cache.
        return f'{files} && {{ ln $files . || cp $files .; }} || apt-get -q download "$name=$version"'

    def simulate(self, order: Order) -> str:
        # Only the second prints the size.
        return f"{_command(order, '-s')} && {_command(order, '--print-uris')} | sed -n /^After/p"

    def download(self, order: Order) -> str:
        return _command(order, "--download-only")

    def install(self, order: Order) -> str:
        # apt marks what is named as installed by hand, and autoremove would then keep it for ever.
        return (
            f"{UNATTENDED}automatic=$(apt-mark showauto {words(order.names)}; echo {words(order.added)})\n"
            f"{_command(order, f'--no-remove {CONFFILE_OPTIONS}')}; code=$?\n"
            '[ -z "$automatic" ] || apt-mark auto $automatic >/dev/null; exit $code'
        )


def _command(order: Order, options: str) -> str:
    return f"{_INSTALL} {'' if order.added else '--only-upgrade '}{options} {order.arguments('=')}"


def _is_fix(version: Version, release: str) -> bool:
    return any(suite.is_security(release) or suite.is_debian_stable(release) for suite in version.suites)


def _pinned_away(update: Update, release: str, security: bool) -> str | None:
    """The newest version that was asked for and that apt passes over. Nobody asks for backports, which rank lower."""
    for version in update.passed_over:
        is_update = version.priority >= max(update.priority, 1) and not version.is_phased
        if _is_fix(version, release) or (is_update and not security):
            return version.number
    return None


def _why_kept_back(name: str, parts: Parts) -> str:
    if name in parts["holds"].text.split():
        return "it is held by apt-mark"
    unmet = re.search(rf"^ {re.escape(name)} : (\w+): (.+?)(?: but (.+))?$", parts["unmet"].text, re.M)
    if not unmet:
        return "apt keeps it back, for a conflict or for a dependency that is missing or held"
    relation, other, state = unmet.groups("")
    if relation in ("Conflicts", "Breaks"):
        return f"it conflicts with {other}"
    return f"it needs {other}, which {'no repository has' if 'not installable' in state else 'cannot be installed'}"


def _repository(suites: list[Suite]) -> str:
    names = (name for suite in suites for name in (suite.origin, suite.label, suite.name))
    return next(filter(None, names), "a repository without a name")
