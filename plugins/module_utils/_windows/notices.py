"""One notice for each owner, ready to send."""

from __future__ import annotations

from collections import defaultdict
from datetime import tzinfo

from .._circuits.plan import DISABLE, MOVE, RESTORE
from .._core.data import Json
from .schedule import Span
from .times import zone_name

NO_OWNER = "unknown"


def owners(
    services: list[Json], workloads: list[Json], hits: Json, span: Span | None, zone: tzinfo | None
) -> list[Json]:
    """`hits` has the most outages and moves of each workload in the whole roll, by its name."""
    owned: dict[str, tuple[list[Json], list[Json], list[Json]]] = defaultdict(lambda: ([], [], []))
    for position, rows in enumerate((services, workloads, [hit | {"name": name} for name, hit in hits.items()])):
        for row in rows:
            owned[row.get("owner") or NO_OWNER][position].append(row)
    return [_owner(owner, *owned[owner], _when(span, zone)) for owner in sorted(owned)]


def _owner(owner: str, services: list[Json], workloads: list[Json], hits: list[Json], when: str) -> Json:
    outages, moves = (sum(hit[key] for hit in hits) for key in ("outages", "moves"))
    outage = any([outages, *(row["action"] == DISABLE for row in services), *(row.get("outage") for row in workloads)])
    lines = [f"- {row['name']}: {_service_effect(row)}" for row in services]
    lines += [f"- {_workload_name(row)}: {_workload_effect(row)}" for row in workloads]
    if totals := [f"- {hit['name']}: {_most(hit)}." for hit in hits]:
        lines += [
            "",
            "A workload can be hit again on a node that it has moved to. In all, expect at most:",
            "",
            *totals,
        ]
    notice = [
        f"Subject: Planned maintenance{', with an outage' if outage else ''}",
        "",
        "Hello," if owner == NO_OWNER else f"Hello {' '.join(owner.split())},",
        "",
        f"Maintenance is planned{when}. It affects the following:",
        "",
        *(" ".join(line.split()) for line in lines),
        "",
        "Please tell us beforehand if this does not suit you.",
    ]
    return {
        "owner": owner,
        "services": [row["name"] for row in services],
        "workloads": [_workload_name(row) for row in workloads],
        "outage": outage,
        "outages": outages,
        "moves": moves,
        "notice": "\n".join(notice) + "\n",
    }


def _most(hit: Json) -> str:
    counts = (f"{hit[key]} {key if hit[key] != 1 else key[:-1]}" for key in ("outages", "moves"))
    return " and ".join(counts) + (", and it may stay off" if hit["shutdown"] else "")


def _when(span: Span | None, zone: tzinfo | None) -> str:
    if not (span and zone):
        return ""
    start, end = (f"{moment.astimezone(zone):%a %Y-%m-%d %H:%M}" for moment in span)
    return f" from {start} to {end} ({zone_name(zone)})"


def _service_effect(row: Json) -> str:
    if row["action"] == DISABLE:
        return f"out of service until the work ends, as {row['reason']}."
    if row["action"] == MOVE:
        back = " It returns afterwards." if row["end_action"] == RESTORE else ""
        return f"moves to another route, with brief interruptions, as {row['reason']}.{back}"
    at_risk = row.get("provider") or row.get("scheduled")
    return f"{'may be interrupted' if at_risk else 'no interruption is planned'}, as {row['reason']}."


def _workload_name(row: Json) -> str:
    return f"{row['kind']} {'/'.join(filter(None, (row.get('namespace'), row['name'])))}"


def _workload_effect(row: Json) -> str:
    effect = "expect an outage" if row.get("outage") else "no outage is planned"
    return f"{effect} ({row['action']}: {str(row['reason']).rstrip('.')})."
