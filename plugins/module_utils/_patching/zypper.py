"""SLES and openSUSE, with a root that can be written or with transactional-update."""

from __future__ import annotations

import re
from typing import ClassVar

from .failures import failure
from .inventory import Change, without_zero_epoch
from .manager import RPM_INVENTORY, Fixes, Manager, Transaction, Wanted, live_pid_file
from .shell import Shell, part, words

_ZYPPER = "zypper --non-interactive --no-refresh"
_SUSE = "{ like suse || like opensuse || like sles; }"
# zypper mixes plain lines into its XML, so no XML parser reads it.
_GROUP = re.compile(r"<to-([a-z-]+)>(.*?)</to-\1>", re.S)
_ATTRIBUTE = re.compile(r'([\w-]+)="([^"]*)"')
_CONFLICTS = re.compile(r"^Conflicts *:(.*(?:\n .*)*)", re.M)
_ARCHITECTURE = re.compile(r"\.(noarch|x86_64\w*|i[3-6]86|aarch64|armv\w+|ppc64\w*|s390x?|riscv64)$")


def _elements(tag: str, xml: str) -> list[dict[str, str]]:
    return [dict(_ATTRIBUTE.findall(inside)) for inside in re.findall(f"<{tag} ([^>]*)>", xml)]


def _exactly(wanted: Wanted) -> str:
    return words(f"{name}={version}" for name, version in wanted.items())


class Zypper(Manager):
    name = "zypper"
    is_used = _SUSE
    lock = live_pid_file("/run/zypp.pid", "/run/transactional-update.pid")
    inventory = f"rpm {RPM_INVENTORY}"
    cache = "/var/cache/zypp/packages"
    # The others say that a reboot is needed, or that zypper has updated itself.
    good_codes: ClassVar[tuple[int, ...]] = (0, 102, 103)
    rebooting: ClassVar[tuple[str, ...]] = ("kernel-*", "ucode-*", "glibc", "systemd", "udev", "dbus-1", "libopenssl*")

    def survey(self, refresh: bool) -> str:
        offers = part("offers", f"{_ZYPPER} --xmlout update --dry-run --auto-agree-with-licenses")
        return part("refresh", "zypper --non-interactive refresh") * refresh + offers

    def transaction(self, simulation: str) -> Transaction:
        incoming: dict[str, str] = {}
        outgoing: set[str] = set()
        for verb, group in _GROUP.findall(simulation):
            # Older versions say type, and newer ones kind.
            packages = [one for one in _elements("solvable", group) if one.get("kind", one.get("type")) == "package"]
            if verb == "remove":
                outgoing |= {package["name"] for package in packages}
            else:
                incoming |= {package["name"]: without_zero_epoch(package["edition"]) for package in packages}
        summary = next(iter(_elements("install-summary", simulation)), {})
        growth, download = (max(int(summary.get(size, 0)), 0) for size in ("space-usage-diff", "download-size"))
        return Transaction(incoming, frozenset(outgoing - incoming.keys()), growth, download)

    def nameable(self, offers: list[Change]) -> Wanted:
        """zypper replaces a package only if its successor is named, and does not say which new one that is."""
        replaces = any(change.new is None for change in offers)
        return {change.name: change.new for change in offers if change.new and (change.old or replaces)}

    def security_fixes(self, shell: Shell, wanted: Wanted) -> Fixes:
        """`zypper patch` is of no use here: it cannot leave a package out, and stops after the fixes of zypper."""
        parts = shell.ask(
            part("patches", f"{_ZYPPER} --xmlout list-patches --category security")
            + part("marked", "grep -qs updateinfo /var/cache/zypp/raw/*/repodata/repomd.xml")
        )
        answer = parts["patches"]
        if needed := [one["name"] for one in _elements("update", answer.text) if one.get("status") == "needed"]:
            answer = shell.ask(part("info", f"{_ZYPPER} info --conflicts -t patch {words(needed)}"))["info"]
        if answer.code:
            raise failure(shell.label, "list the security updates", answer.text)
        return Fixes(patched_packages(answer.text), parts["marked"].code == 0)

    def simulate(self, wanted: Wanted) -> str:
        return f"{_ZYPPER} --xmlout install --dry-run --auto-agree-with-licenses {_exactly(wanted)}"

    def download(self, wanted: Wanted) -> str:
        # With --dry-run, it also works on a read-only root.
        return f"{_ZYPPER} install --dry-run --download-only --auto-agree-with-licenses {_exactly(wanted)}"

    def install(self, wanted: Wanted) -> str:
        return f"{_ZYPPER} install --auto-agree-with-licenses {_exactly(wanted)}"


class TransactionalUpdate(Zypper):
    """zypper plans against the running system. What the next boot's snapshot already has is then left out."""

    name = "transactional-update"
    is_used = f"{_SUSE} && [ ! -w / ] && command -v transactional-update >/dev/null"
    next_root = r'root=$(btrfs subvolume get-default / | sed -n "s|.*\(\.snapshots/[0-9]*/snapshot\)|/\1|p")'
    inventory = f'rpm --root "${{root:-/}}" {RPM_INVENTORY}'
    good_codes = (0,)
    rebooting = ("*",)

    def install(self, wanted: Wanted) -> str:
        # Without --continue, it would drop a snapshot that still waits for its reboot.
        return f"transactional-update --non-interactive --no-selfupdate --continue pkg install {_exactly(wanted)}"


def patched_packages(info: str) -> frozenset[str]:
    """A patch conflicts with the versions that lack its fix."""
    names = (name for listed in _CONFLICTS.findall(info) for name in re.findall(r"(\S+) < ", listed))
    return frozenset(_ARCHITECTURE.sub("", name) for name in names)
