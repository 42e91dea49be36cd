"""The updates that a host lacks, with their ages. Only ages leave the host, as its clock may be wrong."""

from __future__ import annotations

from collections.abc import Collection
from typing import TypedDict

from .._core.data import Json
from . import advisories
from .ledger import Ledger, Pending
from .proof import HostState
from .shell import Shell
from .survey import PackageSurvey, Survey


class FixRow(TypedDict):
    name: str
    # None for a package that comes only as a dependency.
    installed: str | None
    version: str
    security: bool
    # Seconds since the host was first offered an update of the installed version.
    age: int


def rows(known: Ledger, lacking: Collection[str], now: int) -> list[FixRow]:
    """One for each of the packages `lacking`. The ledger also keeps those that this look has not asked about."""
    by_name: dict[str, list[Pending]] = {}
    for row in known.pending:
        if row.name in lacking:
            by_name.setdefault(row.name, []).append(row)
    return [
        FixRow(
            name=name,
            installed=seen[-1].installed,
            version=seen[-1].version,
            security=any(row.security for row in seen),
            age=max(now - min(row.since for row in seen), 0),
        )
        for name, seen in by_name.items()
    ]


def told(
    shell: Shell, survey: Survey, state: HostState, known: Ledger, lacking: Collection[str], now: int, options: Json
) -> Json:
    """For a step's result. A host that was not asked for updates says nothing of them."""
    fixes = None
    if isinstance(survey, PackageSurvey):
        fixes = rows(known, lacking, now)
        # It may cost a question, and only a maintenance has metrics.
        if fixes and options["packages"] == "all" and options["remember"]:
            marked = advisories.security_fixes(shell, survey)
            fixes = [fix | {"security": fix["security"] or fix["name"] in marked} for fix in fixes]
    return {"open_fixes": fixes, "reboot_pending": bool(state.signs.reason(known.futile))}
