"""The content of report.json, built from journal entries and from other reports."""

from __future__ import annotations

import json
from collections.abc import Iterable

from ...module_utils._core.data import Json, timestamp

# How two rows are known to be about the same thing; the later one wins. No keys: by all that they hold.
_ROW_KEYS: dict[str, tuple[str, ...]] = {
    "actions": (),
    "blockers": ("site", "code", "object", "message"),
    "cautions": ("site", "code", "object", "message"),
    "workloads": ("site", "node", "kind", "namespace", "name"),
    "services": ("id", "provider"),
    "owners": ("site", "owner"),
    "firing": ("name", "labels"),
    "windows": ("name",),
    "upgrades": ("host",),
    "waves": ("site", "host"),
}
LISTS = ("hosts", *_ROW_KEYS)
# A later run that finds nothing left to do does not take back what an earlier one did.
_NO_NEWS = "skipped"
# Cautions about what a run left behind, which the next run clears or gives again.
_PASSING = ("window_left_open", "import_disabled", "evacuation_marked")


def new_report(change: str, title: str) -> Json:
    return {"id": change, "title": title, "topology": {}, **{name: [] for name in LISTS}}


def from_entries(change: str, title: str, entries: Iterable[Json]) -> Json:
    report = new_report(change, title)
    for entry in sorted(entries, key=lambda entry: entry["time"]):
        origin = {"host": entry["host"], "site": entry["site"]}
        report["hosts"].append(
            {"name": entry["host"], "site": entry["site"], "outcome": "", "message": ""} | entry.get("outcome", {})
        )
        for name in ("actions", "blockers", "cautions", "owners"):
            report[name] += [origin | row for row in entry.get(name, ())]
        # The rows of leaving name no node, and repeat what the actions say.
        report["workloads"] += [origin | row for row in entry.get("workloads", ()) if "node" in row]
        report["services"] += entry.get("services", ())
        report["firing"] += entry.get("firing", ())
        report["windows"] += [entry["window"]] if "window" in entry else []
        report["upgrades"] += [origin | entry["upgrade"]] if "upgrade" in entry else []
        report["waves"] += [origin | {"waves": entry["waves"]}] if "waves" in entry else []
        report["topology"] = entry.get("topology") or report["topology"]
    return report


def merged(reports: list[Json]) -> Json:
    """One report of them all, oldest first, named as the last is."""
    report: Json = {key: value for other in reports for key, value in other.items() if key not in LISTS and value}
    for name, keys in _ROW_KEYS.items():
        rows: dict[str, Json] = {}
        for row in (row for other in reports for row in other.get(name, ())):
            key = json.dumps([row.get(part) for part in keys] if keys else row, sort_keys=True)
            rows[key] = rows.get(key, {}) | row
        report[name] = list(rows.values())
    report["actions"].sort(key=lambda action: action["time"])
    report["hosts"] = _hosts(host for other in reports for host in other.get("hosts", ()))
    return {"topology": {}, **report, "written": timestamp()}


def without_findings_of(report: Json, hosts: Iterable[str]) -> Json:
    """What blocked these hosts in an earlier run has been judged again, as has what it left behind."""
    judged = set(hosts)
    blockers = [row for row in report.get("blockers", ()) if row.get("host") not in judged]
    cautions = [
        row for row in report.get("cautions", ()) if row.get("host") not in judged or row.get("code") not in _PASSING
    ]
    return report | {"blockers": blockers, "cautions": cautions}


def _hosts(rows: Iterable[Json]) -> list[Json]:
    hosts: dict[str, Json] = {}
    for row in rows:
        known = hosts.setdefault(row["name"], dict(row))
        known["site"] = row["site"] or known["site"]
        if row["outcome"] and not (row["outcome"] == _NO_NEWS and known["outcome"] in ("done", "restored")):
            known |= {key: row[key] for key in ("outcome", "message", "work") if key in row}
    return sorted(hosts.values(), key=lambda host: (host["site"], host["name"]))
