"""SLES and openSUSE, with a root that can be written or with transactional-update."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import ClassVar, NamedTuple

from .inventory import Inventory, without_zero_epoch
from .manager import RPM_INVENTORY, RPM_LOCKS, RpmManager, Transaction, kept_part, live_pid_file, locked_file
from .offers import Available, Offers, Order, solver_problem, unmarked_rpms, withheld_rpms
from .shell import Parts, part, words

ZYPPER = "zypper --non-interactive --no-refresh"
_SUSE = "{ like suse || like opensuse || like sles; }"
# zypper mixes plain lines into its XML, so no XML parser reads it.
_GROUP = re.compile(r"<to-([a-z-]+)>(.*?)</to-\1>", re.S)
_ATTRIBUTE = re.compile(r'([\w-]+)="([^"]*)"')
_CONFLICTS = re.compile(r"^Conflicts *:(.*(?:\n .*)*)", re.M)
_ARCHITECTURE = re.compile(r"\.(noarch|x86_64\w*|i[3-6]86|aarch64|armv\w+|ppc64\w*|s390x?|riscv64)$")
_UPDATE = re.compile(r"<update ([^>]*)>.*?<source ([^>]*)>", re.S)
# An update does not say why it leaves a package out, and an install does.
_PROBLEMS = rf"""left=$(for name in $(printf %s "$newer" | grep -o "<update [^>]*" | grep -o " name=[^ ]*"); do
case $offers in *" $name "*) ;; *) echo $name ;; esac; done | cut -d\" -f2)
[ -z "$left" ] || {ZYPPER} install --dry-run --auto-agree-with-licenses $left"""
_PATCH_INFO = rf"""names=$(printf %s "$patches" | grep -o "<update [^>]*" | grep -o " name=[^ ]*" | cut -d\" -f2)
[ -z "$names" ] || {ZYPPER} info --conflicts -t patch $names"""
PATCHES = kept_part("patches", f"{ZYPPER} --xmlout list-patches --category security") + part("patch_info", _PATCH_INFO)
_OTHER_VENDOR = "it would be a change of vendor"
_ADVISORIES = "cd /var/cache/zypp/raw && grep -ls updateinfo */repodata/repomd.xml"


class Fix(NamedTuple):
    name: str
    version: str
    patch: str


def _elements(tag: str, xml: str) -> list[dict[str, str]]:
    return [dict(_ATTRIBUTE.findall(inside)) for inside in re.findall(f"<{tag} ([^>]*)>", xml)]


def _exactly(order: Order) -> str:
    # A file of ours was checked against its repository when it was downloaded, and need have no signature of its own.
    unsigned = "--allow-unsigned-rpm " if any(one.files for one in order.exact) else ""
    return unsigned + order.arguments("=", newest_by_number=True)


class Zypper(RpmManager):
    name = "zypper"
    is_used = _SUSE
    lock = f"{live_pid_file('/run/zypp.pid', '/run/transactional-update.pid')}; {locked_file(*RPM_LOCKS)}"
    required = ("refresh", "offers", "newer", "patches", "patch_info", "repositories")
    cache = "/var/cache/zypp/packages"
    installer = f"{ZYPPER} install --auto-agree-with-licenses"
    # The others say that a reboot is needed, or that zypper has updated itself.
    good_codes: ClassVar[tuple[int, ...]] = (0, 102, 103)
    rebooting: ClassVar[tuple[str, ...]] = ("kernel-*", "ucode-*", "glibc", "systemd", "udev", "dbus-1", "libopenssl*")

    def survey(self, refresh: bool, security: bool) -> str:
        script = (
            (part("refresh", "zypper --non-interactive refresh") if refresh else "")
            + kept_part("offers", f"{ZYPPER} --xmlout update --dry-run --auto-agree-with-licenses")
            + kept_part("newer", f"{ZYPPER} --xmlout list-updates --all")
            + part("problems", _PROBLEMS)
            + part("locks", 'sed -n "s/^solvable_name://p" /etc/zypp/locks 2>/dev/null')
            + part("repositories", f"{ZYPPER} --xmlout repos --show-enabled-only")
        )
        if security:
            # `zypper patch` is of no use: it cannot leave a package out, and stops after the fixes of zypper.
            script += PATCHES + part("advisories", _ADVISORIES)
        return script

    def offers(self, parts: Parts, inventory: Inventory, security: bool) -> Offers:
        changes = self.transaction(parts["offers"].text).changes(inventory)
        # zypper replaces a package only if its successor is named, and does not say which new one that is.
        replaced = {name: None for name, _old, new in changes if new is None}
        wanted = {name: new for name, old, new in changes if new and (old or replaced)}
        newer = _newer(parts["newer"].text)
        enabled = {repository["alias"] for repository in _elements("repo", parts["repositories"].text)}

        def why(name: str, version: str) -> str:
            return _why_withheld(name, newer, parts)

        if not security:
            asked = [(one.name, one.version) for one in newer]
            return Offers(wanted, withheld_rpms(asked, wanted | replaced, inventory, why), bool(enabled))
        status = {patch["name"]: patch.get("status") for patch in _elements("update", parts["patches"].text)}
        fixes = [fix for fix in patched_packages(parts["patch_info"].text) if inventory.is_older(fix.name, fix.version)]
        needed = {fix.name for fix in fixes if status.get(fix.patch) == "needed"}
        locked = {fix.name: f"its patch {fix.patch} is locked in zypper" for fix in fixes if fix.name not in needed}
        wanted = {name: new for name, new in wanted.items() if name in needed}
        asked = [(fix.name, fix.version) for fix in fixes]
        # zypper calls a patch not needed if its package has another vendor, so any of these may be a fix.
        asked += [(one.name, one.version) for one in newer if why(one.name, one.version) == _OTHER_VENDOR]
        withheld = withheld_rpms(asked, wanted, inventory, lambda name, version: locked.get(name) or why(name, version))
        marked = enabled & {file.partition("/")[0] for file in parts["advisories"].text.splitlines()}
        return Offers(wanted, withheld, bool(marked), unmarked_rpms(newer, marked, inventory))

    def transaction(self, simulation: str) -> Transaction:
        incoming: dict[str, str] = {}
        outgoing: set[str] = set()
        beside: set[str] = set()
        for verb, group in _GROUP.findall(simulation):
            # Older versions say type, and newer ones kind.
            packages = [one for one in _elements("solvable", group) if one.get("kind", one.get("type")) == "package"]
            if verb == "remove":
                outgoing |= {package["name"] for package in packages}
            else:
                incoming |= {package["name"]: without_zero_epoch(package["edition"]) for package in packages}
                if verb == "install":
                    beside |= {package["name"] for package in packages}
        summary = next(iter(_elements("install-summary", simulation)), {})
        growth, download = (max(int(summary.get(size, 0)), 0) for size in ("space-usage-diff", "download-size"))
        return Transaction(incoming, frozenset(outgoing - incoming.keys()), growth, download, frozenset(beside))

    def offered(self, versions: Collection[tuple[str, str]]) -> str:
        names = words(sorted({name for name, _version in versions}))
        query = f"{ZYPPER} --xmlout search --details --match-exact --type package {names}"
        has_it = r'grep -F "name=\"$name\"" | grep -qF "edition=\"$version\""'
        return f'offers=$({query} | grep -vF "(System Packages)")\nis_offered() {{ echo "$offers" | {has_it}; }}'

    def simulate(self, order: Order) -> str:
        return f"{ZYPPER} --xmlout install --dry-run --auto-agree-with-licenses {_exactly(order)}"

    def download(self, order: Order) -> str:
        # With --dry-run, it also works on a read-only root.
        return f"{ZYPPER} install --dry-run --download-only --auto-agree-with-licenses {_exactly(order)}"

    def install(self, order: Order) -> str:
        return f"{self.installer} {_exactly(order)}"

    def reinstall(self, installed: Mapping[str, str]) -> str:
        return f"{self.installer} --force {_exactly(Order(installed))}"


class TransactionalUpdate(Zypper):
    """zypper plans against the running system. What the next boot's snapshot already has is then left out."""

    name = "transactional-update"
    is_used = f"{_SUSE} && [ ! -w / ] && command -v transactional-update >/dev/null"
    next_root = r'root=$(btrfs subvolume get-default / | sed -n "s|.*\(\.snapshots/[0-9]*/snapshot\)|/\1|p")'
    inventory = f'rpm --root "${{root:-/}}" {RPM_INVENTORY}'
    gets_past_read_only = "true"
    good_codes = (0,)
    rebooting = ("*",)
    # Its snapshot does not see our folder.
    takes_files = False
    # Without --continue, it would drop a snapshot that still waits for its reboot.
    installer = (
        "transactional-update --non-interactive --no-selfupdate --continue pkg install --auto-agree-with-licenses"
    )


def patched_packages(info: str) -> list[Fix]:
    """A patch conflicts with the versions that lack its fix."""
    _, *pieces = re.split(r"^Information for patch (\S+):$", info, flags=re.M)
    return [
        Fix(_ARCHITECTURE.sub("", name), without_zero_epoch(version), patch)
        for patch, text in zip(pieces[::2], pieces[1::2], strict=True)
        for listed in _CONFLICTS.findall(text)
        for name, version in re.findall(r"(\S+) < (\S+)", listed)
    ]


def _newer(xml: str) -> list[Available]:
    updates = (dict(_ATTRIBUTE.findall(f"{update} {source}")) for update, source in _UPDATE.findall(xml))
    return [Available(one["name"], without_zero_epoch(one["edition"]), one["alias"]) for one in updates]


def _why_withheld(name: str, newer: list[Available], parts: Parts) -> str:
    if not (version := next((one.version for one in newer if one.name == name), None)):
        return "a patch names it, and no repository has it"
    if any(fnmatchcase(name, pattern) for pattern in parts["locks"].text.split()):
        return "it is held by zypper addlock"
    problems = parts["problems"].text
    remarks = " ".join(re.findall(rf"^There is an update candidate .*for '{re.escape(name)}'.*", problems, re.M))
    if "vendor" in remarks:
        return _OTHER_VENDOR
    if "priority" in remarks:
        return "its repository has a lower priority"
    # Newer versions put quotes around a dependency.
    problem = solver_problem(problems.replace("'", ""), name, version)
    return problem or "zypper leaves it out, for a lock, a conflict, or a dependency that is missing or held"
