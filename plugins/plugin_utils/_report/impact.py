"""Each owner's outages and moves: the most that the plan allowed, and what the drains caused."""

from __future__ import annotations

from collections import defaultdict

from ...module_utils._core.data import Json

_MOVES = ("evict", "migrate", "restart_elsewhere", "return")


def impact(report: Json) -> list[Json]:
    """A row for each site and owner. The planned numbers are None at a site that has no plan."""
    plans = plans_in_force(report)
    rows: dict[tuple[str, str], Json] = {}

    def row_of(site: str, owner: str) -> Json:
        planned = dict.fromkeys(("planned_outages", "planned_moves"), 0 if site in plans else None)
        return rows.setdefault(
            (site, owner), {"site": site, "owner": owner, **planned, "measured_outages": 0, "measured_moves": 0}
        )

    for site, of_site in plans.items():
        for owner in (owner for plan in of_site for owner in plan["owners"]):
            row = row_of(site, owner["owner"])
            row["planned_outages"] += owner["outages"]
            row["planned_moves"] += owner["moves"]
    # As a plan counts: pods that go down together are one outage of their workload, and each is a move.
    outages = set()
    for hit in (hit for hit in report["workloads"] if hit.get("measured")):
        site, owner = str(hit.get("site")), str(hit.get("owner"))
        row_of(site, owner)["measured_moves"] += hit.get("action") in _MOVES
        if hit["measured"] == "outage":
            workload = hit.get("workload") or (hit["namespace"], hit["name"])
            outages.add((site, owner, str((hit.get("node"), hit.get("time"), workload))))
    for site, owner, _ in outages:
        row_of(site, owner)["measured_outages"] += 1
    return [rows[key] for key in sorted(rows)]


def exceeds_plan(row: Json) -> bool:
    return row["planned_outages"] is not None and row["measured_outages"] > row["planned_outages"]


def plans_in_force(report: Json) -> dict[str, list[Json]]:
    """By site. Plans for other nodes add up, as slices' do.

    A resumed run plans only what is left, so a plan stands once one of its nodes was touched. Until then the next
    plan replaces it.
    """
    touched: dict[tuple[str, str], str] = {}
    for action in reversed(report["actions"]):
        if action["outcome"] == "done":
            touched[str(action.get("site")), action["object"]] = action["time"]
    found: dict[str, list[Json]] = defaultdict(list)
    for plan in sorted(report["plans"], key=lambda plan: plan["time"]):
        site, nodes, now = plan["site"], set(plan["nodes"]), plan["time"]
        found[site] = [
            earlier
            for earlier in found[site]
            if nodes.isdisjoint(earlier["nodes"])
            or any(touched.get((site, f"Node {node}"), now) < now for node in earlier["nodes"])
        ]
        if nodes.difference(*(earlier["nodes"] for earlier in found[site])):
            found[site].append(plan)
    return found
