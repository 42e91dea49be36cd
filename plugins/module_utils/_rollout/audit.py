"""From what a host and its Node have said to its row in the audit, which audit.json stores as it is. Pure."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NotRequired, TypedDict

from .._core.data import listing
from .._nodes.settings import UNNAMED
from .._operations.node_histories import NodeHistory
from .._patching import bans
from .._patching.advisories import SEVERITIES, Advisory, worst
from .._patching.bans import Ban
from .._patching.inspection import MISSING, NEEDS_REBOOT, WITHHELD, Inspection, PackageRow, SeenFix, SeenWork
from .progress import counted, printable
from .state import BEHIND, CURRENT, FAILED, SKIPPED, UNCERTAIN, UNREACHABLE

# The worst first. With one of the first three, the playbook fails.
OUTCOMES = (FAILED, UNREACHABLE, UNCERTAIN, BEHIND, SKIPPED, CURRENT)
NEED_A_PERSON = OUTCOMES[:3]
_DAY = 86400
_MOST_LINES = 50
_OPEN_WORK = {
    "failed": "has failed",
    "unproven": "has not passed its checks",
    "under_way": "has not ended",
    "parked": "has parked it",
}


class Fix(TypedDict):
    name: str
    installed: str | None
    version: str
    security: bool
    # When it was first seen on this host.
    since: str
    # When an audit first saw this very version. An earlier audit may lack it.
    version_since: NotRequired[str]
    state: str
    reason: str
    severity: str
    cves: list[str]
    advisories: list[Advisory]


class Work(TypedDict):
    id: str
    by: str
    # None where a Node does not have it.
    time: str | None
    result: str
    why: str
    packages: list[PackageRow]


class LastKnown(TypedDict):
    time: str
    fixes: list[Fix]


class HostAudit(TypedDict):
    name: str
    site: str
    outcome: str
    message: str
    answered: bool
    # security, all or none.
    looked_for: str
    system: str
    kernel: str
    newest_kernel: str
    # None for what is not known.
    reboot_pending: bool | None
    reboot_reason: str
    fixes: list[Fix] | None
    gaps: list[str]
    unread: list[str]
    unproven: list[Work]
    history: list[Work]
    # From an earlier audit, if this one could not list the fixes.
    last_known: LastKnown | None


class Audit(TypedDict):
    id: str
    title: str
    written: str
    by: str
    # The worst first.
    hosts: list[HostAudit]


@dataclass
class Answers:
    """Of one host."""

    looked_for: str
    host: Inspection = field(default_factory=Inspection)
    node: NodeHistory | None = None
    # Why the host has not answered.
    silence: str = ""
    # What could not be asked, of the host or of its cluster.
    unread: list[str] = field(default_factory=list)
    # When the host answered, in seconds since 1970 on our clock.
    time: float = 0.0


def row_of(name: str, site: str, answers: Answers, earlier: LastKnown | None) -> HostAudit:
    host, node = answers.host, answers.node
    history = [_work(work, answers.time) for work in host.history]
    unproven = [_work(host.unproven, answers.time)] if host.unproven else []
    unread = [*answers.unread, *host.unread]
    if node:
        in_ledger = {work["id"] for work in history}
        finished = [Work(**one, result="passed", why="", packages=[]) for one in node["finished"]]
        history += [work for work in finished if work["id"] not in in_ledger]
        unproven = _once([*unproven, *(Work(**work, packages=[]) for work in node["open"])])
        unread += [node["unreadable"]] if node["unreadable"] else []
    known = {fix["name"]: fix for fix in earlier["fixes"]} if earlier else {}
    fixes = [_fix(fix, answers.time, known.get(fix["name"])) for fix in host.fixes or ()]
    row = HostAudit(
        name=name,
        site=site,
        outcome="",
        message="",
        answered=bool(host.kernel),
        looked_for="none" if host.not_asked else answers.looked_for,
        system=host.system or (node["system"] if node else ""),
        kernel=host.kernel or (node["kernel"] if node else ""),
        newest_kernel=host.newest_kernel,
        reboot_pending=host.reboot_pending,
        reboot_reason=host.reboot_reason,
        fixes=None if host.fixes is None else sorted(fixes, key=urgency),
        gaps=host.gaps,
        unread=list(dict.fromkeys(filter(None, [answers.silence, *unread]))),
        unproven=unproven,
        history=sorted(history, key=lambda work: work["time"] or ""),
        last_known=earlier if host.fixes is None else None,
    )
    row["outcome"], row["message"] = _outcome(row, bool(answers.silence)), _message(row, host)
    return row


def with_bans(fixes: Iterable[SeenFix], taken_back: Sequence[Ban], exclude: Sequence[str]) -> list[SeenFix]:
    """A version that any host has taken back is kept from the others, though their ledgers may not say so yet."""
    banned = bans.in_force(taken_back, exclude)
    return [
        fix | {"state": WITHHELD, "reason": bans.reason(ban, taken_back)}
        if fix["state"] == MISSING and (ban := banned.get((fix["name"], fix["version"])))
        else fix
        for fix in fixes
    ]


def urgency(fix: Fix) -> tuple[bool, int, str, str]:
    """A sort key. A security fix that nobody has rated counts as an important one."""
    return not fix["security"], SEVERITIES.index(fix["severity"] or "important"), fix["since"], fix["name"]


def worst_first(rows: Iterable[HostAudit]) -> list[HostAudit]:
    def key(row: HostAudit) -> tuple[object, ...]:
        fixes = row["fixes"] or []
        gravest = min((urgency(fix)[:2] for fix in fixes), default=())
        oldest = min(((not fix["security"], fix["since"]) for fix in fixes), default=())
        return OUTCOMES.index(row["outcome"]), not fixes, gravest, oldest, row["site"], row["name"]

    return sorted(rows, key=key)


def moment(seconds: float) -> str:
    """In whole seconds, as no age is more exact."""
    return datetime.fromtimestamp(max(seconds, 0), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def days_between(earlier: str, later: str) -> int:
    return max(int((datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds() // _DAY), 0)


def fixes_counted(number: int) -> str:
    return "1 fix" if number == 1 else f"{number} fixes"


def counts_of(rows: Iterable[HostAudit]) -> Mapping[str, int]:
    counts = Counter(row["outcome"] for row in rows)
    return {outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome]}


def as_text(rows: Sequence[HostAudit], width: int = 120) -> str:
    """For the console. Hosts that say the same share a line."""
    groups: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        if row["outcome"] != CURRENT:
            name = row["name"] if row["name"] == row["site"] else f"{row['name']} ({row['site']})"
            groups.setdefault((row["outcome"], row["message"]), []).append(name)
    lines = []
    for (outcome, message), names in list(groups.items())[:_MOST_LINES]:
        text = " ".join(printable(f"{listing(names)}: {message}").split())
        lead = outcome.ljust(len(UNREACHABLE) + 2)
        lines += textwrap.wrap(
            text, width, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False
        )
    if left := sum(map(len, list(groups.values())[_MOST_LINES:])):
        lines.append(f"... and {counted(left, 'more host')}, which the audit's files list.")
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts_of(rows).items())
    sites = counted(len({row["site"] for row in rows}), "site")
    return "\n".join(["", *lines, *[""] * bool(lines), f"{counted(len(rows), 'host')} at {sites}: {outcomes}."])


def _outcome(row: HostAudit, is_silent: bool) -> str:
    results = {work["result"] for work in row["unproven"]} - {"parked"}
    if "failed" in results:
        return FAILED
    if is_silent:
        return UNREACHABLE
    if row["unread"] or results or (row["fixes"] is None and row["looked_for"] != "none"):
        return UNCERTAIN
    if row["fixes"] or row["reboot_pending"] or row["gaps"]:
        return BEHIND
    return SKIPPED if row["fixes"] is None else CURRENT


def _message(row: HostAudit, host: Inspection) -> str:
    said = [_told(work) for work in row["unproven"]] + row["unread"]
    if lacking := [fix for fix in row["fixes"] or () if fix["state"] != NEEDS_REBOOT]:
        lead = "By its old package lists, it" if host.is_stale else "It"
        withheld = sum(fix["state"] == WITHHELD for fix in lacking)
        names, oldest = listing((fix["name"] for fix in lacking), 4), min(fix["since"] for fix in lacking)
        said.append(f"{lead} lacks {fixes_counted(len(lacking))}, the oldest since {oldest[:10]}: {names}.")
        said += [f"Of those, {withheld} cannot be installed now."] if withheld else []
    if row["reboot_pending"]:
        said.append(f"It needs a reboot: {row['reboot_reason']}.")
    if row["looked_for"] == "none" and row["answered"]:
        said.append(f"Its updates were not looked for. {host.not_asked or 'maintain_packages is none for it.'}")
    return " ".join([*said, *row["gaps"]])


def _told(work: Work) -> str:
    name = "A change" if not work["id"] or work["id"].startswith(UNNAMED) else f"The change {work['id']}"
    why = f": {work['why'].rstrip('.')}" if work["why"] else ""
    return f"{name} {_OPEN_WORK[work['result']]}{why}."


def _once(works: list[Work]) -> list[Work]:
    """The ledger and the Node may both tell of one change. A failure counts, whichever has it."""
    by_id: dict[str, Work] = {}
    for work in sorted(works, key=lambda work: work["result"] != "failed"):
        by_id.setdefault(work["id"], work)
    return list(by_id.values())


def _work(seen: SeenWork, now: float) -> Work:
    return Work(
        id=seen["id"],
        by=seen["by"],
        time=moment(now - seen["age"]),
        result=seen["result"],
        why=seen["why"],
        packages=seen["packages"],
    )


def _fix(seen: SeenFix, now: float, earlier: Fix | None) -> Fix:
    """An earlier audit may have seen it before any maintenance did, or before it was installed."""
    since, security, advisories = moment(now - seen["age"]), seen["security"], seen["advisories"]
    version_since = moment(now)
    if earlier and earlier["version"] == seen["version"]:
        version_since = earlier.get("version_since") or version_since
        security, advisories = security or earlier["security"], advisories or earlier["advisories"]
        # Otherwise the earlier date may be that of an update which the host has got since.
        if earlier["installed"] == seen["installed"] or seen["state"] == NEEDS_REBOOT:
            since = min(since, earlier["since"])
    elif earlier and earlier["installed"] == seen["installed"] and earlier["state"] != NEEDS_REBOOT:
        since = min(since, earlier["since"])
    return Fix(
        name=seen["name"],
        installed=seen["installed"],
        version=seen["version"],
        security=security,
        since=min(since, version_since),
        version_since=version_since,
        state=seen["state"],
        reason=seen["reason"],
        severity=worst(advisory["severity"] for advisory in advisories),
        cves=sorted({cve for advisory in advisories for cve in advisory["cves"]}),
        advisories=advisories,
    )
