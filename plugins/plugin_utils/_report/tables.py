"""The tables of a report, the same in HTML, in Markdown and on the terminal."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from dataclasses import dataclass
from typing import Any

from ...module_utils._core.data import Json

_FINDING = {"Site": "site", "Object": "object", "Finding": "message", "Remedy": "remedy"}
_COLUMNS: dict[tuple[str, str], dict[str, str]] = {
    ("hosts", "Hosts"): {"Site": "site", "Host": "name", "Outcome": "outcome", "Message": "message"},
    ("blockers", "Blockers"): _FINDING,
    ("cautions", "Cautions"): _FINDING,
    ("windows", "Windows"): {"Window": "name", "State": "state", "Start": "start", "End": "end"},
    ("waves", "Order"): {"Site": "site", "Waves": "waves"},
    ("upgrades", "Upgrades"): {
        "Host": "host",
        "From": "from_version",
        "To": "to_version",
        "Stage": "stage",
        "Outcome": "outcome",
        "Cause": "cause",
    },
    ("services", "Circuits"): {
        "Circuit": "name",
        "Id": "id",
        "Owner": "owner",
        "Action": "action",
        "At the end": "end_action",
        "Why": "reason",
    },
    ("workloads", "VMs and pods"): {
        "Site": "site",
        "Node": "node",
        "Kind": "kind",
        "Name": "full_name",
        "Owner": "owner",
        "Action": "action",
        "Can go to": "destinations",
        "Outage": "outage",
        "Why": "reason",
    },
    ("firing", "Alerts still firing"): {"Alert": "name", "Labels": "labels", "Since": "since"},
    ("actions", "Actions"): {
        "Time (UTC)": "time",
        "Host": "host",
        "Object": "object",
        "What": "what",
        "Why": "why",
        "Outcome": "outcome",
    },
}
_WIDEST_CELL = 48


@dataclass(frozen=True, slots=True)
class Table:
    key: str
    title: str
    headings: list[str]
    rows: list[list[str]]


def tables(report: Json) -> list[Table]:
    """Only those that have rows, without their empty columns, and with the site only where there are several."""
    one_site = len({host["site"] for host in report["hosts"]}) < 2
    found = []
    for (key, title), columns in _COLUMNS.items():
        cells = {heading: [_cell(row, field) for row in report.get(key, ())] for heading, field in columns.items()}
        cells = {h: column for h, column in cells.items() if any(column) and not (h == "Site" and one_site)}
        if cells:
            found.append(Table(key, title, list(cells), [list(row) for row in zip(*cells.values(), strict=True)]))
    return found


def summary(report: Json) -> str:
    outcomes = Counter(host["outcome"] or "unfinished" for host in report["hosts"])
    counts = {
        "blocker": len(report["blockers"]),
        "caution": len(report["cautions"]),
        "workload outage": sum(bool(row.get("outage")) for row in report["workloads"]),
        "circuit": len(report["services"]),
        "action": len(report["actions"]),
    }
    hosts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    rest = ", ".join(f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count)
    return " ".join(filter(None, [hosts and f"Hosts: {hosts}.", rest and f"{rest}."]))


def as_markdown(report: Json) -> str:
    lines = [f"# {_escaped(report['title'])}: {_escaped(report['id'])}", "", _escaped(summary(report))]
    for table in tables(report):
        rows = [table.headings, ["---"] * len(table.headings), *([_escaped(c) for c in row] for row in table.rows)]
        lines += ["", f"## {table.title}", "", *(f"| {' | '.join(row)} |" for row in rows)]
    for owner in report["owners"]:
        lines += [
            "",
            f"## Notice to {_escaped(owner['owner'])}",
            "",
            *(f"    {t}" for t in owner["notice"].splitlines()),
        ]
    return "\n".join(lines) + "\n"


def as_text(report: Json) -> str:
    lines = []
    for table in tables(report):
        rows = [
            [textwrap.wrap(_printable(cell), _WIDEST_CELL) or [""] for cell in row]
            for row in [table.headings, *table.rows]
        ]
        widths = [max(len(line) for row in rows for line in row[column]) for column in range(len(table.headings))]
        rows.insert(1, [["-" * width] for width in widths])
        lines += ["", table.title.upper()]
        for row in rows:
            for depth in range(max(map(len, row))):
                parts = ("".join(cell[depth : depth + 1]).ljust(width) for cell, width in zip(row, widths, strict=True))
                lines.append("  ".join(parts).rstrip())
    return "\n".join([*lines, "", summary(report)])


def _cell(row: Json, field: str) -> str:
    if field == "full_name":
        return f"{row['namespace']}/{row['name']}"
    if field == "time":
        return str(row[field])[:19].replace("T", " ")
    if field == "waves":
        return ", then ".join(" + ".join(wave) for wave in row[field])
    return _text(row.get(field))


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "" if value is None else str(value)


def _printable(text: str) -> str:
    """A name must not be able to steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _escaped(text: str) -> str:
    text = _printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)
