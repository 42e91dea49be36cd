"""Keeping the packages that an update replaces, as mirrors drop them. It is never a reason for a step to fail."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from .._core.data import listing
from .._core.errors import Cancelled, Finding, MaintenanceError
from . import job, ledger_file, room
from .deb_keeper import DebKeeper
from .failures import FREE_SPACE, Busy
from .keeper import CACHE, DISK, FUNCTIONS, KEPT, MIRROR, WORK, Keeper, folder_of
from .kernel_packages import is_kernel
from .ledger import Ledger
from .reboot_signs import matching
from .rpm_keeper import DnfKeeper, ZypperKeeper
from .selection import Selection
from .shell import Parts, Shell, part
from .survey import PackageSurvey
from .trials import own_versions

KEEPERS: dict[str, Keeper] = {"apt": DebKeeper(), "dnf": DnfKeeper(), "zypper": ZypperKeeper()}
SCRIPT = part("kept", f"cd {KEPT} && du -sk -- *") + part("free_var", "df -Pk /var/lib/")
MOST_BYTES = 2 * 1000**3
# So many of the latest installs can be taken back.
INSTALLS = 3
ONE_WAY = "its vendor does not support a downgrade"
BY_SNAPSHOT = "this host goes back only by a snapshot, with transactional-update rollback"
_NO_SOURCE = "the old package is not in the cache or on the mirror, and cannot be rebuilt from the disk"
_NO_ROOM = "there is no room to keep the old package"
_FAILED = "keeping the old package has failed"
_FOUND = re.compile(rf"^found (\S+) (\d+) ({CACHE}|{DISK}|{MIRROR})$", re.M)


class Occasion(Enum):
    PREVIEW = auto()
    STAGE = auto()
    # An install with no stage before it.
    INSTALL = auto()
    # One after a stage. Its node does not wait again for a download that has failed there.
    AFTER_STAGE = auto()


class Found(NamedTuple):
    name: str
    size: int
    source: str


@dataclass(frozen=True)
class Choice:
    taken: list[Found]
    # Folders under KEPT.
    dropped: list[str]
    # The bytes that are still allowed after that.
    spare: int


def kept_folders(parts: Parts) -> dict[str, int]:
    """With their sizes in bytes. From the answer to SCRIPT."""
    return {name: 1024 * int(size) for size, name in re.findall(r"^(\d+)\t([\w.-]+)$", parts["kept"].text, re.M)}


def allowance(free: int, kept: int, need: int) -> int:
    """The bytes that all kept packages may take: half of what the install, which has this `need`, leaves."""
    return max(0, min(MOST_BYTES, (free + kept - need) // 2))


def choose(
    found: Iterable[Found], kept: Mapping[str, int], ours: Collection[str], earlier: Sequence[str], limit: int
) -> Choice:
    """The kernel comes first, and then as many packages as fit. Folders of `earlier` work stay, in order, if they fit.

    `ours` are the folders that this install needs.
    """
    staying, taken = set(), []
    for folder in (folder for folder in ours if folder in kept):
        if kept[folder] <= limit:
            staying.add(folder)
            limit -= kept[folder]
    for one in sorted(found, key=lambda one: (not is_kernel(one.name), one.size)):
        # A package is rebuilt from a copy of its files.
        if one.size * (2 if one.source == DISK else 1) <= limit:
            taken.append(one)
            limit -= one.size
    for folder in earlier:
        if folder in kept and folder not in staying and kept[folder] <= limit:
            staying.add(folder)
            limit -= kept[folder]
    return Choice(taken, sorted(kept.keys() - staying), limit)


def still_useful(ledger: Ledger, installed: Iterable[tuple[str, str]]) -> list[str]:
    """The folders that serve earlier or later work, the most useful first."""
    installs, on_trial = [one for one in reversed(ledger.history) if one.packages], own_versions(ledger.trials)
    tried = [one for one in installs if any((name, new) in on_trial for name, _old, new in one.packages)]
    works = [ledger.going_back, ledger.unproven, *tried, *installs[:INSTALLS]]
    replaced = [(name, old) for work in works if work for name, old, _new in work.packages if old]
    return [folder_of(name, version) for name, version in (*replaced, *installed)]


def keep(shell: Shell, survey: PackageSurvey, selection: Selection, parts: Parts, occasion: Occasion) -> None:
    """Cautions about what cannot be taken back. `parts` has the answers to SCRIPT, from after any download."""
    beside = selection.transaction.beside
    replaced = {name: old for name, old, _new in selection.changes if old and name not in beside}
    if not (keeper := KEEPERS.get(survey.manager.name)):
        lost = {change.name: BY_SNAPSHOT for change in selection.changes}
    else:
        lost = dict.fromkeys(matching(replaced, keeper.one_way), ONE_WAY)
        wanted = {name: old for name, old in replaced.items() if name not in lost}
        try:
            # The install must still have most of the step's time.
            with shell.run.within(shell.run.remaining() / 3):
                lost |= _keep(shell, survey, selection, parts, wanted, occasion)
        except (Busy, Cancelled):
            raise
        except MaintenanceError:
            kept = kept_folders(parts)
            lost |= {name: _FAILED for name, old in wanted.items() if folder_of(name, old) not in kept}
    if lost:
        message = f"Some updates cannot be taken back. {explained(lost)}"
        remedy = "To do without such an update, add its name to maintain_packages_exclude."
        shell.run.caution(Finding("no_way_back", shell.label, message, remedy))
        if occasion is Occasion.INSTALL:
            shell.run.say(f"caution: {message}")


def explained(reasons: Mapping[str, str]) -> str:
    """Each reason once, with its packages."""
    names: dict[str, list[str]] = {}
    for name in sorted(reasons):
        names.setdefault(reasons[name], []).append(name)
    return " ".join(f"For {listing(some)}, {reason}." for reason, some in names.items())


def discard(shell: Shell) -> bool:
    """Returns whether they are gone."""
    what, why = "delete the old packages that were kept", "the updates need their room"
    answer = shell.run.do(shell.label, what, why, lambda: shell.ask(part("discarded", f"rm -rf {KEPT}")))
    message = "The old packages that were kept are deleted to make room, so no update until now can be taken back."
    shell.run.caution(Finding("no_way_back", shell.label, message, FREE_SPACE))
    return answer is not None and answer["discarded"].code == 0


def _keep(
    shell: Shell, survey: PackageSurvey, selection: Selection, parts: Parts, wanted: dict[str, str], occasion: Occasion
) -> dict[str, str]:
    """Returns why, for each of `wanted` that is not kept."""
    keeper, kept = KEEPERS[survey.manager.name], kept_folders(parts)
    folders = {name: folder_of(name, old) for name, old in wanted.items()}
    missing = {name: old for name, old in wanted.items() if folders[name] not in kept}
    found = []
    if missing:
        listed = shell.ask(part("found", FUNCTIONS + keeper.find(missing)))["found"].text
        found = [Found(name, 1024 * int(size), source) for name, size, source in _FOUND.findall(listed)]
    need = room.need_of(selection) + selection.transaction.download
    limit = allowance(room.free_bytes(parts["free_var"].text, 0), sum(kept.values()), need)
    coming = [(name, new) for name, _old, new in selection.changes if new]
    installed = [(name, version) for name, versions in survey.inventory.versions.items() for version in versions]
    earlier = still_useful(ledger_file.read(shell.label, survey.parts).ledger, [*coming, *installed])
    choice = choose(found, kept, list(folders.values()), earlier, limit)

    lost = dict.fromkeys(missing, _NO_SOURCE) | {one.name: _NO_ROOM for one in found}
    lost |= {name: _NO_ROOM for name in wanted if folders[name] in choice.dropped}
    for one in choice.taken:
        del lost[one.name]
    if occasion is Occasion.AFTER_STAGE:
        lost |= {one.name: _FAILED for one in choice.taken if one.source == MIRROR}
        choice = replace(choice, taken=[one for one in choice.taken if one.source != MIRROR])
    for_real = occasion is not Occasion.PREVIEW and not shell.run.check_mode
    download = selection.transaction.download
    with_new = 0 < download <= choice.spare and any(folder_of(*one) not in kept for one in coming)
    if for_real and (choice.taken or choice.dropped or with_new):
        _run(shell, keeper, choice, missing, limit, with_new)
        kept = kept_folders(shell.ask(SCRIPT))
        lost |= {one.name: _FAILED for one in choice.taken if folders[one.name] not in kept}
    return lost


def _run(shell: Shell, keeper: Keeper, choice: Choice, versions: Mapping[str, str], limit: int, with_new: bool) -> None:
    by_source: dict[str, dict[str, str]] = {CACHE: {}, DISK: {}, MIRROR: {}}
    for one in choice.taken:
        by_source[one.source][one.name] = versions[one.name]
    script = f"limit={limit // 1024}{FUNCTIONS}{keeper.keep(by_source, with_new)}"
    # The host ends it by itself, as the install cannot begin while it runs.
    seconds = max(1, int(shell.run.remaining() * 0.8))
    command = (
        f"mkdir -p {KEPT} && cd {KEPT} || exit; rm -rf -- {shlex.join(choice.dropped)}\n"
        f"cat > .script <<'END_OF_SCRIPT'\n{script}\nEND_OF_SCRIPT\n"
        f"timeout -k 5 {seconds} sh .script; rm -rf .script {WORK}; sync ."
    )
    job.run_job(shell, command, "keep the old packages", None)
