"""What status_info says of each site, as one table for a fleet. Pure."""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from .._core.data import listing
from .._core.instants import age_text
from .._operations.site_status import SiteStatus
from .progress import counted, printable

WIDTH = 120
_GAP = "  "
# Longer details keep their start, which holds the whole of a failure that a Node records, and their end.
_DETAILS_START, _DETAILS_END = 520, 200
# More sites than this with the same row, such as a window that they share, get one row together.
_FEW = 3
_SEE_THE_AUDIT = "This shows only work that is under way. For the fixes that hosts lack, run edgeops.maintenance.audit."


class Row(NamedTuple):
    site: str = ""
    node: str = ""
    change: str = ""
    step: str = ""
    age: str = ""
    run: str = ""
    details: str = ""


_HEAD = Row(*map(str.upper, Row._fields))
_WIDEST = (18, 18, 16, 12, 11, 5)


def table(sites: dict[str, SiteStatus], plain_hosts: Sequence[str] = ()) -> str:
    """`plain_hosts` have no cluster that could be asked."""
    by_site = {name: list(_rows(name, sites[name])) for name in sorted(sites)}
    rows = _merged([row for rows in by_site.values() for row in rows])
    lines = [*_laid_out([_HEAD, *rows]), ""] if rows else []
    if quiet := [name for name, rows in by_site.items() if not rows]:
        lines += _wrapped(f"Nothing is under way at: {listing(quiet, most=30)}.", WIDTH)
    if plain_hosts:
        lines += _wrapped(f"Not asked, for want of a cluster: {listing(plain_hosts, most=30)}.", WIDTH)
    if sites:
        lines += _wrapped(_summary(list(sites.values())), WIDTH)
    return "\n".join([*lines, _SEE_THE_AUDIT])


def troubles(status: SiteStatus) -> dict[str, str]:
    """What will not end without a person, by its node's name. What concerns the whole site has an empty name."""
    found = {}
    for node in status["out"]:
        if node["step"] in ("failed", "unreadable") or node["run"] == "dead":
            found[node["name"]] = f"The maintenance of node {node['name']} has stopped. {node['note']}"
    if (upgrade := status["upgrade"]) and upgrade["failed"]:
        found[""] = f"The image based upgrade to {upgrade['version']} has failed. {upgrade['message']}"
    return found


def _rows(site: str, status: SiteStatus) -> Iterator[Row]:
    if "error" in status:
        yield Row(site, step="no answer", details=status["error"])
        return
    if status["paused"]:
        yield Row(site, step="paused", details=status["paused"])
    for node in status["out"]:
        waits = f"Waits for {node['waits_for']}." if node["waits_for"] else ""
        details = f"{node['note']} {waits}"
        yield Row(site, node["name"], node["change"], node["step"], age_text(node["age"]), node["run"], details)
    if upgrade := status["upgrade"]:
        details = f"Image based upgrade to {upgrade['version']}: {upgrade['phase'].replace('_', ' ')}."
        step = "failed" if upgrade["failed"] else "upgrade"
        yield Row(site, step=step, age=age_text(upgrade["age"]), details=f"{details} {upgrade['message']}")
    for window in status["windows"]:
        when = f"is open until {window['end']}" if window["open"] else f"ran out at {window['end']}"
        state = "not started" if window["state"] == "scheduled" else window["state"]
        yield Row(site, step="window", details=f"{window['name']} {when}, and is {state}.")
    for cause in status["unread"]:
        yield Row(site, step="unknown", details=cause)


def _merged(rows: list[Row]) -> list[Row]:
    sites: dict[Row, list[str]] = defaultdict(list)
    for row in rows:
        sites[row._replace(site="")].append(row.site)
    shared = {row: names for row, names in sites.items() if len(names) > _FEW and not row.node}
    together = [
        row._replace(site=f"{len(names)} sites", details=f"{row.details} Sites: {listing(names)}.")
        for row, names in shared.items()
    ]
    return together + [row for row in rows if row._replace(site="") not in shared]


def _laid_out(rows: Sequence[Row]) -> Iterator[str]:
    """A cell that is too long goes on in the next line, as a name that is cut short is of no use."""
    widths = [min(widest, max(len(row[column]) for row in rows)) for column, widest in enumerate(_WIDEST)]
    widths.append(WIDTH - sum(widths) - len(_GAP) * len(widths))
    for row in rows:
        if len(details := row.details) > _DETAILS_START + _DETAILS_END:
            details = f"{details[:_DETAILS_START]} ... {details[-_DETAILS_END:]}"
        cells = [_wrapped(text, width) or ["-"] for text, width in zip((*row[:-1], details), widths, strict=True)]
        for line in zip_longest(*cells, fillvalue=""):
            yield _GAP.join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip()


def _wrapped(text: str, width: int) -> list[str]:
    """Whoever can write to a cluster must not be able to send control codes to a terminal."""
    return textwrap.wrap(" ".join(printable(text).split()), width, break_on_hyphens=False)


def _summary(sites: list[SiteStatus]) -> str:
    answered = [site for site in sites if "error" not in site]
    out = [node for site in answered for node in site["out"]]
    states = Counter(node["step"] for node in out)
    of_sites = {"paused": sum(bool(site["paused"]) for site in answered), "not answering": len(sites) - len(answered)}
    of_nodes = {
        "out of service": sum(not node["in_service"] for node in out),
        "failed": states["failed"],
        "parked": states["parked"],
        "with a dead run": sum(node["run"] == "dead" for node in out),
    }
    nodes = _counted(sum(site["nodes"] for site in answered), "node", of_nodes)
    return f"{_counted(len(sites), 'site', of_sites)} {nodes}"


def _counted(total: int, noun: str, parts: dict[str, int]) -> str:
    some = ", ".join(f"{count} {what}" for what, count in parts.items() if count)
    return f"{counted(total, noun)}{': ' if some else ''}{some}."
