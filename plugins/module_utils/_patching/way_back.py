"""Which work is to be taken back, and what that takes on the host as it is now. Pure."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from .inventory import Change, Inventory, version_order
from .keeper import folder_of
from .kernel_packages import is_kernel, is_of_release
from .ledger import GoingBack, Ledger, merged
from .ledger_undo import is_undone
from .selection import largest_allowed

RUNNING = "that is the kernel which runs, so the older one must be booted first"
NOT_KEPT = "the old package was not kept"


@dataclass(frozen=True)
class Holdings:
    """What a host has."""

    inventory: Inventory
    # The folders of its kept packages.
    kept: Collection[str] = ()
    # Its running kernel, and the versions of the packages that own that kernel's files.
    release: str = ""
    release_versions: Collection[str] = ()
    # Packages whose install was cut off, or whose scripts failed.
    unfinished: Collection[str] = ()

    def runs(self, name: str, version: str) -> bool:
        return is_kernel(name) and (is_of_release(name, version, self.release) or version in self.release_versions)


@dataclass(frozen=True)
class Plan:
    # From what is installed to what was. A package that is only installed again has the same version twice.
    changes: list[Change]
    # Why each of the others stays.
    left: dict[str, str]


def failed_work(ledger: Ledger, host: Holdings, kernel_only: bool) -> GoingBack | None:
    """The unproven work. A kernel on trial may also have come with earlier work, which did not reboot."""
    unproven = ledger.unproven
    packages = merged(unproven.packages if unproven else (), ledger.going_back.packages if ledger.going_back else ())
    if kernel_only and not any(is_kernel(change.name) for change in packages):
        for entry in (entry for entry in ledger.history if entry.kernel == host.release):
            kernel = [one for one in entry.packages if is_kernel(one.name)]
            if any(not old or (new and host.inventory.has(name, old)) for name, old, new in kernel):
                packages = merged(packages, kernel)
    if not packages:
        return None
    return GoingBack(unproven.id if unproven else "", "", _kernel_before(ledger, packages), _sound(ledger, packages))


def work_named(ledger: Ledger, change: str) -> GoingBack | None:
    """What the change has installed. Without an id, it is the latest that installed any packages."""
    unproven, begun = ledger.unproven, ledger.going_back
    if begun and begun.packages and change in ("", begun.id) and not (unproven and unproven.packages):
        return begun
    # Work that has taken over a failure goes back to what last passed.
    if unproven and unproven.packages and change in ("", unproven.id):
        packages = merged(unproven.packages, begun.packages if begun else ())
        return GoingBack(unproven.id, "", _kernel_before(ledger, packages), _sound(ledger, packages))
    entries = [entry for entry in ledger.history if entry.packages and change in ("", entry.id)]
    if not entries:
        return None
    last = entries[-1]
    attempts = [entry for entry in entries if entry.id == last.id] if last.id else [last]
    if not change:
        # One id may serve for many nights.
        ends = [at for at, entry in enumerate(attempts[:-1], 1) if entry.passed or entry.went_back]
        attempts = attempts[max(ends, default=0) :]
    packages = merged((), (one for entry in attempts for one in entry.packages))
    return GoingBack(last.id, "", attempts[0].kernel, _sound(ledger, packages))


def _sound(ledger: Ledger, packages: Iterable[Change]) -> tuple[Change, ...]:
    """A package that had replaced a failed version goes back to the one before that."""
    failed = {(row.name, row.version) for row in ledger.failed_versions if not is_kernel(row.name)}
    found = {one.name: one for one in packages}
    for entry in reversed(ledger.history):
        for name, old, new in entry.packages:
            if name in found and found[name].old == new and (name, new) in failed and old:
                found[name] = found[name]._replace(old=old)
    return tuple(found.values())


def plan(packages: Iterable[Change], host: Holdings, forbidden: Callable[[str], str]) -> Plan:
    """`forbidden` says why a package may not be downgraded, if so."""
    inventory, changes, left = host.inventory, [], {}
    for one in packages:
        name, old, new = one
        has_old = bool(old and inventory.has(name, old))
        is_kept = bool(old and folder_of(name, old) in host.kept)
        if is_undone(one, inventory):
            if has_old and is_kept and name in host.unfinished:
                changes.append(Change(name, old, old))
        elif new and inventory.newest(name) != new:
            left[name] = f"a later update has installed {inventory.newest(name)}, and must be taken back first"
        elif new and (has_old or not old):
            if host.runs(name, new):
                left[name] = RUNNING
            else:
                changes.append(Change(name, new, None))
        elif why := forbidden(name) or ("" if is_kept else NOT_KEPT):
            left[name] = why
        else:
            changes.append(Change(name, new, old))
    return Plan(changes, left)


def would_lack(work: Iterable[Change], changes: Sequence[Change], inventory: Inventory) -> list[str]:
    """What the work has removed and `changes` do not bring back, although they remove what may be its successor."""
    if all(new or is_kernel(name) for name, _old, new in changes):
        return []
    coming = {change.name for change in changes}
    return [name for name, _old, new in work if not (new or name in coming or name in inventory.versions)]


def largest_possible(changes: Sequence[Change], is_possible: Callable[[list[Change]], bool]) -> list[Change]:
    """As many as can go. Packages that share their versions are tried together first, as they often need each other."""
    chosen: list[Change] = []
    for key_of in (lambda change: repr(change[1:]), lambda change: change.name):
        while more := _addition(chosen, [one for one in changes if one not in chosen], key_of, is_possible):
            chosen += more
    return [change for change in changes if change in chosen]


def kernel_to_return_to(work: GoingBack, host: Holdings, releases: Collection[str]) -> str:
    """The release that ran before the work, if the running one is to go and that one is among `releases`."""
    is_to_go = RUNNING in plan(work.packages, host, lambda name: "").left.values()
    is_older = version_order(work.kernel) < version_order(host.release)
    return work.kernel if is_to_go and is_older and work.kernel in releases else ""


def _addition(
    chosen: list[Change],
    rest: list[Change],
    key_of: Callable[[Change], str],
    is_possible: Callable[[list[Change]], bool],
) -> list[Change]:
    def members(keys: list[str]) -> list[Change]:
        return [change for change in rest if key_of(change) in keys]

    keys = list(dict.fromkeys(map(key_of, rest)))
    return members(largest_allowed(keys, lambda some: is_possible([*chosen, *members(some)])))


def _kernel_before(ledger: Ledger, packages: Sequence[Change]) -> str:
    versions = {(name, new) for name, _old, new in packages}
    starts = {(name, old) for name, old, _new in packages if old}
    for entry in reversed(ledger.history):
        if any((name, old) in starts for name, old, _new in entry.packages if is_kernel(name)):
            return entry.kernel
    bringing = (entry for entry in ledger.history if any((one.name, one.new) in versions for one in entry.packages))
    return next((entry.kernel for entry in bringing), "")
