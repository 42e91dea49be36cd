"""An audit as one self-contained HTML page, for a reader who runs no playbooks."""

from __future__ import annotations

import base64
import hashlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from ...module_utils._core.data import listing
from ...module_utils._nodes.settings import UNNAMED
from ...module_utils._patching.inspection import MISSING, NEEDS_REBOOT, WITHHELD
from ...module_utils._rollout.audit import NEED_A_PERSON, Audit, Fix, HostAudit, counts_of, days_between, fixes_counted
from ...module_utils._rollout.progress import counted
from ...module_utils._rollout.state import BEHIND, CURRENT, FAILED, SKIPPED, UNCERTAIN, UNREACHABLE
from .templates import template
from .verdict import Verdict

# What the page calls each outcome, and its colour.
_OUTCOMES = {
    FAILED: ("Work failed", "bad"),
    UNREACHABLE: ("No answer", "bad"),
    UNCERTAIN: ("Not fully known", "bad"),
    BEHIND: ("Behind", "warning"),
    SKIPPED: ("Not checked", "quiet"),
    CURRENT: ("Up to date", "good"),
}
_STATES = {MISSING: "To be installed", WITHHELD: "Kept out", NEEDS_REBOOT: "Installed"}
# Each bar of the chart, by the day on which it begins.
_AGES = {
    0: "Under 2 days",
    2: "2 to 6 days",
    7: "7 to 13 days",
    14: "14 to 29 days",
    30: "30 to 89 days",
    90: "90 days or more",
}
_MOST_CHANGES = 10
_FILTER = """
const words = document.getElementById("words"), state = document.getElementById("state");
const hosts = [...document.querySelectorAll(".host")];
function filter() {
  const wanted = words.value.toLowerCase().split(/\\s+/);
  for (const host of hosts) {
    const fits = wanted.every(word => host.dataset.words.includes(word));
    host.hidden = !(fits && (!state.value || host.dataset.state.split(" ").includes(state.value)));
  }
  document.getElementById("shown").textContent = hosts.filter(host => !host.hidden).length + " of " + hosts.length;
}
words.addEventListener("input", filter);
state.addEventListener("input", filter);
document.getElementById("filter").hidden = false;
filter();
"""


@dataclass
class Bar:
    label: str
    security: int = 0
    other: int = 0
    hosts: int = 0


@dataclass(frozen=True)
class Summary:
    """Of one host, or of a site's."""

    name: str
    rows: Sequence[HostAudit]
    fixes: list[Fix]
    # The age of the oldest, or empty.
    oldest: str


def as_html(audit: Audit) -> str:
    rows, now = audit["hosts"], audit["written"]
    sites: dict[str, list[HostAudit]] = {}
    for row in rows:
        sites.setdefault(row["site"], []).append(row)
    chart = bars(rows, now)
    return template("audit.html.j2").render(
        audit=audit,
        verdict=verdict(rows, now),
        counts=counts_of(rows),
        reboots=sum(bool(row["reboot_pending"]) for row in rows),
        bars=chart,
        longest_bar=max(bar.security + bar.other for bar in chart),
        sites=[_summary(name, hosts, now) for name, hosts in sites.items()],
        hosts=[_summary(row["name"], [row], now) for row in rows],
        outcomes=_OUTCOMES,
        states=_STATES,
        most_changes=_MOST_CHANGES,
        script=_FILTER,
        script_digest=base64.b64encode(hashlib.sha256(_FILTER.encode()).digest()).decode(),
        counts_of=counts_of,
        fixes_counted=fixes_counted,
        listing=listing,
        words=_words,
        named=lambda change: "(no id)" if not change or change.startswith(UNNAMED) else change,
    )


def verdict(rows: Sequence[HostAudit], now: str) -> Verdict:
    counts, total = counts_of(rows), counted(len(rows), "host")
    lacking = [row for row in rows if row["fixes"]]
    advice = []
    if fixes := [fix for row in lacking for fix in row["fixes"] or ()]:
        security, oldest = sum(fix["security"] for fix in fixes), min(fix["since"] for fix in fixes)
        on_hosts = f"{'is' if len(fixes) == 1 else 'are'} open on {counted(len(lacking), 'host')}"
        advice.append(
            f"{fixes_counted(len(fixes))} {on_hosts}, {security} of them for security. "
            f"The oldest was first seen {_age(oldest, now)} ago."
        )
    if unlisted := sum(row["fixes"] is None for row in rows):
        advice.append(f"The fixes of {counted(unlisted, 'host')} could not be listed or were not looked for.")
    if troubled := sum(counts.get(outcome, 0) for outcome in NEED_A_PERSON):
        return Verdict("bad", f"{troubled} of {total} need{'s' * (troubled == 1)} a person.", advice)
    if behind := counts.get(BEHIND):
        return Verdict("warning", f"{behind} of {total} {'is' if behind == 1 else 'are'} behind.", advice)
    current = counts.get(CURRENT, 0)
    headline = f"{current} of {total} {'is' if current == 1 else 'are'} up to date."
    return Verdict("warning" if unlisted else "good", headline, advice)


def bars(rows: Sequence[HostAudit], now: str) -> list[Bar]:
    """A fix counts once for each host that lacks it."""
    starts, chart = list(_AGES), [Bar(label) for label in _AGES.values()]
    for row in rows:
        places = set()
        for fix in row["fixes"] or ():
            places.add(place := bisect_right(starts, days_between(fix["since"], now)) - 1)
            chart[place].security += fix["security"]
            chart[place].other += not fix["security"]
        for place in places:
            chart[place].hosts += 1
    return chart[::-1]


def _summary(name: str, rows: Sequence[HostAudit], now: str) -> Summary:
    fixes = [fix for row in rows for fix in row["fixes"] or ()]
    return Summary(name, rows, fixes, _age(min(fix["since"] for fix in fixes), now) if fixes else "")


def _age(since: str, now: str) -> str:
    return counted(days, "day") if (days := days_between(since, now)) else "under a day"


def _words(row: HostAudit) -> str:
    """What the filter finds a host by. A package that it has got already must not."""
    words = [row["name"], row["site"], row["system"], row["kernel"]]
    for fix in row["fixes"] or ():
        words += [fix["name"], fix["severity"], *fix["cves"], *(advisory["id"] for advisory in fix["advisories"])]
    return " ".join(dict.fromkeys(words)).lower()
