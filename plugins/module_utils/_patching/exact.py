"""Finding versions other than the newest on offer: in a repository, or among the files downloaded ahead."""

from __future__ import annotations

import re
from collections.abc import Collection

from .job import FOLDER
from .keeper import SPLIT, folder_of, pairs
from .offers import Exact
from .shell import Parts, Shell, part
from .survey import PackageSurvey

AHEAD = f"{FOLDER}/ahead"
SCRIPT = part("ahead", f"ls {AHEAD}")
_FOUND = re.compile(r"^found ([^\s=]+)=(\S+)$", re.M)


def folders(parts: Parts) -> list[str]:
    """From the answer to SCRIPT."""
    return [] if parts["ahead"].code else parts["ahead"].text.split()


def worth_having(survey: PackageSurvey, versions: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
    """Those that would be an update, and that the host does not hold back. The oldest come first."""
    order, offered = survey.manager.version_order, survey.offers.wanted
    held = {row.name for row in survey.offers.withheld if row.name not in offered}

    def is_update(name: str, version: str) -> bool:
        return all(order(have) < order(version) for have in survey.inventory.versions.get(name, ()))

    updates = [one for one in versions if one[0] not in held and is_update(*one)]
    return sorted(updates, key=lambda one: (order(one[1]), one[0]))


def find(shell: Shell, survey: PackageSurvey, versions: Collection[tuple[str, str]]) -> dict[str, Exact]:
    """For each name, the last of its `versions` that can be had."""
    if not versions:
        return {}
    manager = survey.manager
    each = 'split $one; ! is_offered || echo "found $one"'
    parts = shell.ask(
        part("found", f"{SPLIT}{manager.offered(versions)}\nfor one in {pairs(versions)}; do {each}; done") + SCRIPT
    )
    listed, kept = set(_FOUND.findall(parts["found"].text)), set(folders(parts))
    found = {}
    for name, version in versions:
        newest, folder = survey.offers.wanted.get(name), folder_of(name, version)
        # A mirror that has gone back to an older version has withdrawn this one.
        is_superseded = not newest or manager.version_order(version) < manager.version_order(newest)
        if (name, version) in listed or (folder in kept and is_superseded):
            files = "" if (name, version) in listed else f"{AHEAD}/{folder}/*"
            found[name] = Exact(name, version, files, is_added=name not in survey.inventory.versions)
    return found
