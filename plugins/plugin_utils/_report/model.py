"""The content of report.json, built from journal entries and from other reports.

Taking in an entry or a report twice changes nothing, as a journal is read again each time the report is updated.
"""

from __future__ import annotations

import json
from collections.abc import Iterable

from ...module_utils._core.data import Json, dig, timestamp
from .impact import impact
from .shape import LACKING, OWNERS, SOFTWARE, fits

PREVIEW = "Preview"
_WORKLOAD = ("site", "node", "kind", "namespace", "name")
# How two rows are known to be about the same thing; the later one wins. No keys: by all that they hold.
_ROW_KEYS: dict[str, tuple[str, ...]] = {
    "actions": (),
    "blockers": ("site", "code", "object", "message"),
    "cautions": ("site", "code", "object", "message"),
    "workloads": (*_WORKLOAD, "time", "measured", "loses"),
    "services": ("id", "provider"),
    "owners": ("site", "owner"),
    "firing": ("name", "labels"),
    "windows": ("name", "variant"),
    "upgrades": ("host",),
    "waves": ("site", "host"),
    "asked": ("host", "asked"),
    "pending": ("host",),
    "behind": ("host",),
    "estimates": ("site", "host"),
    "phases": (),
    "plans": ("host", "time"),
    "runs": (),
}
LISTS = ("hosts", "installed", *_ROW_KEYS)
# A later run that finds nothing left to do does not take back what an earlier one did.
_NO_NEWS, _WORK_DONE = ("skipped", "current"), ("done", "restored", "parked")
_SEEN_WELL = ("done", "behind", "current", "parked", "rolled_back")
# These say nothing of a host's work.
_ASIDE = ("paused", "unpaused")
# Cautions about what a run left behind or feared, which the next run clears or gives again.
_PASSING = ("window_left_open", "import_disabled", "evacuation_marked", "late_drain_blocked", "late_drain_outage")
_FORECASTS = ("cautions", "workloads", "owners", "waves", "asked", "pending", "behind", "estimates", "plans")
# Each run that resumes a node lists these again.
_STATES = ("stay", "await")
# `begun` says that work on the host has not ended well, and `change` under which id. A host may not be there to ask.
_MARKS = ("progress", "begun", "change")
_NAMED_BY = {"packages": "name", "firmware": "component"}


def new_report(change: str, title: str) -> Json:
    return {"id": change, "title": title, "topology": {}, **{name: [] for name in LISTS}}


def from_entries(change: str, title: str, entries: Iterable[Json]) -> Json:
    report = new_report(change, title)
    for entry in sorted(entries, key=lambda entry: entry["time"]):
        origin = {"host": entry["host"], "site": entry["site"]}
        host = {"name": entry["host"], "site": entry["site"], "outcome": "", "message": ""}
        report["hosts"].append(host | entry.get("outcome", {}) | {key: entry[key] for key in _MARKS if key in entry})
        for name in ("actions", "blockers", "cautions", "owners"):
            report[name] += [origin | row for row in entry.get(name, ())]
        # The rows of VMs that start again name no node, and repeat what the actions say.
        rows = (row for row in entry.get("workloads", ()) if "node" in row)
        report["workloads"] += [origin | _workload(row, entry["time"]) for row in rows]
        report["services"] += entry.get("services", ())
        report["runs"] += [entry["run"]] if "run" in entry else []
        report["firing"] += entry.get("firing", ())
        report["windows"] += [entry["window"]] if "window" in entry else []
        report["upgrades"] += [origin | entry["upgrade"]] if "upgrade" in entry else []
        report["waves"] += [origin | {"waves": entry["waves"]}] if "waves" in entry else []
        report["topology"] = entry.get("topology") or report["topology"]
        report["asked"] += [origin | {"asked": entry["asked"]}] if "asked" in entry else []
        report["phases"] += [origin | {"time": entry["time"]} | row for row in entry.get("phases", ())]
        # Modules in the user's own tasks are journalled too, and some use these names for something else.
        if fits(entry.get("pending"), SOFTWARE):
            report["pending"].append(origin | entry["pending"])
        if fits(entry.get("behind"), LACKING):
            report["behind"].append(origin | {"lacks": entry["behind"]})
        installed = {key[:-1]: entry[key[:-1]] for key, shape in SOFTWARE.items() if fits(entry.get(key[:-1]), shape)}
        report["installed"] += [origin | installed] if installed else []
        if fits(entry.get("estimate"), float):
            report["estimates"].append(origin | {"seconds": entry["estimate"]})
        if fits(owners := entry.get("owners" if title == PREVIEW else "planned", ()), OWNERS):
            report["plans"].append(origin | _plan(entry, owners))
    return report


def merged(reports: list[Json]) -> Json:
    """One report of them all, oldest first, named as the last is."""
    report: Json = {key: value for other in reports for key, value in other.items() if key not in LISTS and value}
    report |= {name: [row for other in reports for row in other.get(name, ())] for name in LISTS}
    for name, keys in _ROW_KEYS.items():
        rows: dict[str, Json] = {}
        for row in report[name]:
            key = _key(row, keys)
            rows[key] = rows.get(key, {}) | row
        report[name] = list(rows.values())
    for name in ("actions", "phases", "runs"):
        report[name].sort(key=lambda row: row["time"])
    # Each person once, so that a repeat which does nothing leaves the report as it is.
    first_runs: dict[str, Json] = {}
    for run in report["runs"]:
        first_runs.setdefault(run["by"], run)
    report["runs"] = list(first_runs.values())
    report["workloads"] = _most_telling(report["workloads"])
    report["hosts"] = _hosts(report["hosts"])
    report["installed"] = _installed(report["installed"], {row["host"]: row for row in report["pending"]})
    return {"topology": {}, **report, "impact": impact(report), "written": timestamp()}


def without_findings_of(report: Json, hosts: Iterable[str]) -> Json:
    """What blocked these hosts in an earlier run has been judged again, as has what it left behind or foresaw."""
    judged = set(hosts)
    cautions = [
        row for row in report.get("cautions", ()) if row.get("host") not in judged or row.get("code") not in _PASSING
    ]
    outdated = ("blockers", *(_FORECASTS if report.get("title") == PREVIEW else ()))
    kept = {name: [row for row in report.get(name, ()) if row.get("host") not in judged] for name in outdated}
    return report | {"cautions": cautions} | kept


def _key(row: Json, keys: tuple[str, ...]) -> str:
    return json.dumps([row.get(part) for part in keys] if keys else row, sort_keys=True)


def _plan(entry: Json, owners: list[Json]) -> Json:
    hits = dig(entry, "harm", "workloads", default={})
    return {
        "time": entry["time"],
        "nodes": [node for wave in entry.get("waves", ()) for node in wave] or [entry["host"]],
        "owners": [{key: owner[key] for key in OWNERS[0]} for owner in owners],
        "outages": [{"workload": name} | hit for name, hit in hits.items() if hit["outages"]],
    }


def _workload(row: Json, time: str) -> Json:
    """What happened to it has a time, so that it counts each time, and no later run takes it back."""
    return row | {"time": time} if row.get("measured") and row["action"] not in _STATES else row


def _most_telling(workloads: list[Json]) -> list[Json]:
    """Once something has happened to a workload on a node, the rows that only list it are left out."""
    ranked = [(_key(row, _WORKLOAD), ("time" in row) + bool(row.get("measured")), row) for row in workloads]
    best = {key: rank for key, rank, _ in sorted(ranked, key=lambda item: item[1])}
    return [row for key, rank, row in ranked if rank == best[key]]


def _hosts(rows: Iterable[Json]) -> list[Json]:
    hosts: dict[str, Json] = {}
    for row in rows:
        known = hosts.setdefault(row["name"], {key: value for key, value in row.items() if key not in _MARKS})
        known["site"] = row["site"] or known["site"]
        if row["outcome"]:
            known.pop("progress", None)
        if row["outcome"] in _SEEN_WELL:
            known.pop("begun", None)
        if row.get("begun"):
            known["begun"] = True
        if row.get("change"):
            known["change"] = row["change"]
        if _is_news(row["outcome"], known["outcome"]):
            known |= {key: row[key] for key in ("outcome", "message", "work") if key in row}
        if row.get("progress") and not (row["progress"] == "waiting" and known["outcome"] in _WORK_DONE):
            known["progress"] = row["progress"]
    return sorted(hosts.values(), key=lambda host: (host["site"], host["name"]))


def _is_news(outcome: str, known: str) -> bool:
    if outcome in _ASIDE:
        return known in ("", *_ASIDE)
    return bool(outcome) and not (outcome in _NO_NEWS and known in _WORK_DONE)


def _installed(rows: Iterable[Json], pending: dict[str, Json]) -> list[Json]:
    """A row for each host, with the first old and the last new version of everything."""
    hosts: dict[str, Json] = {}
    for row in rows:
        known = hosts.setdefault(row["host"], {"host": row["host"], "site": row["site"]})
        for part, name in _NAMED_BY.items():
            if row.get(part):
                items = {item[name]: item for item in known.get(part, ())}
                items |= {item[name]: _since(items.get(item[name]), item) for item in row[part]}
                known[part] = list(items.values())
        for part in ("kernel", "kubernetes"):
            if row.get(part):
                known[part] = _since(known.get(part) or pending.get(row["host"], {}).get(part), row[part])
    return list(hosts.values())


def _since(earlier: Json | None, later: Json) -> Json:
    return later | {"old": earlier.get("old")} if earlier else later
