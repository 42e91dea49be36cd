"""The plan that a preview writes, and how a later run differs from it. Pure."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from .._core import records
from .._core.data import Json, dig, listing, timestamp
from .._core.errors import Finding, MaintenanceError
from .._nodes.plan.harm import NOT_IN_PLAN, PREVIEW_AGAIN, checked_harm
from .._nodes.settings import PER_NODE_OPTIONS
from .board import Board
from .outline import Outline
from .seen import TROUBLES, Seen

FILE = "plan.json"
ARTIFACT = "maintain_plan"
LARGEST_PLAN = 64 * 2**20
_KIND = "edgeops.maintenance plan"
_FORMAT = 1
_CURRENT = "current"
_BEGINS_JINJA = re.compile(r"\{(?=[{%#])")


def plan_of(board: Board) -> Json:
    sites = {entry["name"]: _site(board, site, entry["hosts"]) for site, entry in board.get("sites").items()}
    first = board.outline(board.rollout.hosts[0])
    return {"kind": _KIND, "format": _FORMAT, "id": first.id * first.named, "made": timestamp(), "sites": sites}


def as_text(plan: Json) -> str:
    return json.dumps(plan, indent=2) + "\n"


def is_content(value: Any) -> bool:
    """Whether maintain_plan is the plan itself, and not the path of its file."""
    return not isinstance(value, str) or value.lstrip("\ufeff \t\r\n").startswith("{")


def read_plan(content: Json | str | bytes) -> Json:
    """`content` may also be all the artifacts of an AWX job."""
    plan: Any = content
    if isinstance(content, (str, bytes)):
        if len(content) > LARGEST_PLAN:
            raise MaintenanceError("maintain_plan is larger than 64 MiB. Preview and maintain fewer hosts at a time.")
        try:
            plan = json.loads(content.lstrip("\ufeff") if isinstance(content, str) else content)
        except (ValueError, RecursionError) as error:
            raise _unreadable(f"it is not JSON ({error})") from None
    plan = dig(plan, ARTIFACT, default=plan)
    if dig(plan, "kind") != _KIND:
        raise _unreadable("it is not a plan")
    if type(plan.get("format")) is not int:
        raise _unreadable("it has no format version")
    if plan["format"] > _FORMAT:
        raise records.UnreadableRecord(
            f"maintain_plan has format {plan['format']}, and this release reads up to {_FORMAT}. "
            "Upgrade edgeops.maintenance, or run the preview with this release."
        )
    if not isinstance(plan.get("sites"), dict):
        raise _unreadable("it has no sites")
    for name, site in plan["sites"].items():
        if not isinstance(hosts := dig(site, "hosts"), dict) or not all(map(_is_host, hosts.values())):
            raise _unreadable(f"the hosts of its site {name} are damaged")
        if site.get("harm") is not None:
            checked_harm(site["harm"], f"The site {name} of maintain_plan")
    return dict(plan)


def part_for(plan: Json, host: str) -> Json | None:
    site = next((site for site in plan["sites"].values() if host in site["hosts"]), None)
    return site and {**site["hosts"][host], "harm": site.get("harm")}


def differences(part: Json | None, outline: Outline, seen: Seen) -> list[Finding]:
    """What the run would do to this host beyond its part of the plan. The planner judges the harm to workloads."""
    if seen.outcome:
        return []
    subject = f"Node {outline.node}"
    if part is None:
        remedy = (
            "Leave it out of maintain_hosts, or run the preview with it and have the new plan approved. "
            "In AWX, do not slice the preview, as only one slice's plan is kept."
        )
        return [Finding(NOT_IN_PLAN, subject, "It is not in the approved plan.", remedy)]
    if part["outcome"] in TROUBLES:
        return [Finding(NOT_IN_PLAN, subject, "Its preview failed, so the plan says nothing about it.", PREVIEW_AGAIN)]
    undo = f"Go back to what was approved. Or {PREVIEW_AGAIN[0].lower()}{PREVIEW_AGAIN[1:]}"
    asked = [*_other_machine(part, outline, seen), *_other_request(part["asked"], outline.asked)]
    found = [] if asked else list(_more_work(part, seen.pending))
    return [
        *(Finding(NOT_IN_PLAN, subject, message, undo) for message in asked),
        *(Finding(NOT_IN_PLAN, subject, message, PREVIEW_AGAIN) for message in found),
    ]


def has_other_check(part: Json | None, outline: Outline) -> bool:
    """maintain_check_tasks run before the rest is compared."""
    then, now = (dig(asked, "task_files", "check_tasks") for asked in (dig(part, "asked"), outline.asked))
    return bool(outline.plan and now and now != then)


def _site(board: Board, site: str, hosts: list[str]) -> Json:
    survey = board.get("survey", site) or {}
    return {
        "hosts": {host: _host(board.outline(host), board.seen(host)) for host in hosts},
        "estimate_seconds": survey.get("estimate"),
        "owners": [
            {key: _inert(row[key]) for key in ("owner", "outages", "moves")} for row in survey.get("owners", ())
        ],
        "harm": _inert(survey.get("harm")),
    }


def _host(outline: Outline, seen: Seen) -> Json:
    return {
        "node": outline.node,
        "in_cluster": seen.has_cluster,
        "outcome": seen.outcome,
        "asked": outline.asked,
        "pending": seen.pending,
    }


def _inert(value: Any) -> Any:
    """Tenants choose the names of owners and circuits, and the plan becomes a variable of the next AWX job."""
    if isinstance(value, dict):
        return {key: _inert(item) for key, item in value.items()}
    return _BEGINS_JINJA.sub("{ ", value) if isinstance(value, str) else value


def _is_host(host: Any) -> bool:
    shape = {"node": str, "in_cluster": bool, "outcome": str, "asked": dict, "pending": dict}
    if not all(isinstance(dig(host, key), kind) for key, kind in shape.items()):
        return False
    lists = [host["pending"].get(key) or [] for key in ("packages", "firmware")]
    whole = all(isinstance(rows, list) and all(isinstance(row, dict) for row in rows) for rows in lists)
    return whole and isinstance(host["asked"].get("task_files") or {}, dict)


def _unreadable(cause: str) -> MaintenanceError:
    return MaintenanceError(f"Cannot read maintain_plan: {cause}. Give the {FILE} that the preview wrote, unchanged.")


def _other_machine(part: Json, outline: Outline, seen: Seen) -> Iterator[str]:
    if part["node"] != outline.node:
        yield f"maintain_node is {outline.node}, and the plan has {part['node']}."
    # An upgrade does not look for its cluster beforehand.
    if part["in_cluster"] != seen.has_cluster and outline.action != "upgrade":
        now, then = ("a", "none") if seen.has_cluster else ("no", "one")
        yield f"It has {now} cluster in this run, and had {then} in the plan."


def _other_request(approved: Json, asked: Json) -> Iterator[str]:
    for key in sorted((approved.keys() | asked.keys()) - {"task_files"}):
        then, now = approved.get(key), asked.get(key)
        if key == "exclude" and not asked.get("packages"):
            continue
        if (then or None) != (now or None) and not _is_less(key, now, then):
            name = {"exclude": "maintain_packages_exclude", "state": "upgrade_state"}.get(key, f"maintain_{key}")
            planned = f"has {_shown(then)}" if then else "does not set it"
            yield f"{name} is {_shown(now) if now else 'not set'}, and the plan {planned}."
    then, now = (request.get("task_files") or {} for request in (approved, asked))
    for key in sorted(key for key in then.keys() | now.keys() if then.get(key) != now.get(key)):
        name = f"maintain_{key.removeprefix('maintain_')}"
        if key in then and key in now:
            yield f"The file of {name} has changed since the plan was made."
        else:
            yield (
                f"{name} is set, and the plan has no such file."
                if key in now
                else f"The plan has {name}, which is not set."
            )


def _is_less(key: str, now: Any, then: Any) -> bool:
    """Whether it can only do a part of what was approved."""
    if key in PER_NODE_OPTIONS:
        return not now
    if key == "packages":
        return not now or then == "all"
    if key == "max_unavailable":
        return isinstance(then, int) and (now or 1) < then
    if key == "state":
        order = ("prepared", "upgraded", "finalized")
        return now in order and then in order and order.index(now) < order.index(then)
    if key == "migration_fallback":
        return now in (None, "fail")
    if key in ("exclude", "firmware"):
        few, many = (then or [], now or []) if key == "exclude" else (now or [], then or [])
        return isinstance(few, list) and isinstance(many, list) and all(item in many for item in few)
    return False


def _more_work(part: Json, pending: Json) -> Iterator[str]:
    if part["outcome"] == _CURRENT:
        yield "It needed nothing when the plan was made, and needs work now."
    for key, name, what in (("packages", "name", "packages"), ("firmware", "component", "firmware")):
        approved = set(_versions(part["pending"], key, name))
        if more := [version for version in _versions(pending, key, name) if version not in approved]:
            yield f"It would get {what} that the plan does not show: {listing(more)}."


def _versions(pending: Json, key: str, name: str) -> list[str]:
    return [f"{row.get(name)} {row.get('new') or '(removed)'}" for row in pending.get(key) or ()]


def _shown(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value))[:300]
