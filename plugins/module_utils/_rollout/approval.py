"""The plan that a preview writes, and how a later run differs from it. Pure."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, fields
from typing import NamedTuple, NotRequired, TypedDict, cast

from .._core import records
from .._core.data import dig, listing, timestamp
from .._core.errors import Finding, MaintenanceError
from .._core.masking import MASK
from .._nodes.permissions import allows_no_more, read_entries
from .._nodes.plan.harm import NOT_IN_PLAN, PREVIEW_AGAIN, checked_harm
from .._nodes.settings import PER_NODE_OPTIONS
from .binding import UNKNOWN, Binding, inert
from .replies import OwnerRow, PackageRow, Pending, Survey, from_json
from .spec import HostSpec
from .state import TROUBLES, HostState

FILE = "plan.json"
ARTIFACT = "maintain_plan"
LARGEST_PLAN = 64 * 2**20
_KIND = "edgeops.maintenance plan"
_FORMAT = 1
_WITHOUT_WORK = ("current", "behind")
_CHANGED = "changed_since_start"
# The keys of `asked` whose variables have other names.
_VARIABLES = {"exclude": "maintain_packages_exclude", "state": "upgrade_state"}
_OF_A_RESTART = ("restart", "disable_power_off")
# With one of these off, a run can only do less.
_PERMISSIONS = (*PER_NODE_OPTIONS, "maintain_allow_disabling_power_off")


class ApprovedPart(TypedDict):
    """A host's entry in a plan. `part_for` adds the harm at its site, and the plan's id."""

    node: str
    in_cluster: bool
    outcome: str
    asked: dict[str, object]
    pending: Pending
    bound: NotRequired[dict[str, object]]
    harm: NotRequired[object]
    id: NotRequired[str]


class PlannedSite(TypedDict):
    hosts: dict[str, ApprovedPart]
    estimate_seconds: int | None
    owners: list[OwnerRow]
    harm: object


class Plan(TypedDict):
    kind: str
    format: int
    id: str
    made: str
    sites: dict[str, PlannedSite]


class PreviewedSite(NamedTuple):
    hosts: Mapping[str, tuple[HostSpec, HostState]]
    survey: Survey


def plan_of(sites: Mapping[str, PreviewedSite], change: str) -> Plan:
    """`change` is the id, if the user has given one."""
    planned = {name: _site(site) for name, site in sites.items()}
    return {"kind": _KIND, "format": _FORMAT, "id": change, "made": timestamp(), "sites": planned}


def as_text(plan: Plan) -> str:
    return json.dumps(plan, indent=2) + "\n"


def is_content(value: object) -> bool:
    """Whether maintain_plan is the plan itself, and not the path of its file."""
    return not isinstance(value, str) or value.lstrip("\ufeff \t\r\n").startswith("{")


def read_plan(content: object) -> Plan:
    """`content` may also be all the artifacts of an AWX job."""
    given = content
    if isinstance(content, (str, bytes)):
        if len(content) > LARGEST_PLAN:
            raise MaintenanceError("maintain_plan is larger than 64 MiB. Preview and maintain fewer hosts at a time.")
        try:
            given = json.loads(content.lstrip("\ufeff") if isinstance(content, str) else content)
        except (ValueError, RecursionError) as error:
            raise _unreadable(f"it is not JSON ({error})") from None
    plan = dig(given, ARTIFACT, default=given)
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
    return cast(Plan, dict(plan))


def part_for(plan: Plan, host: str) -> ApprovedPart | None:
    site = next((site for site in plan["sites"].values() if host in site["hosts"]), None)
    if site is None:
        return None
    return site["hosts"][host] | {"harm": site.get("harm"), "id": plan.get("id", "")}


def harm_of(part: ApprovedPart | None) -> object:
    return part.get("harm") if part else None


def packages_of(part: ApprovedPart | None) -> list[PackageRow] | None:
    return part["pending"].get("packages") if part else None


def is_of_the_same_change(plan: Plan, other: Plan) -> bool:
    """Without an id, a change is known by what it asks of the hosts that both plans have."""
    if plan.get("id") or other.get("id"):
        return plan.get("id") == other.get("id")
    ours, theirs = (
        {name: host["asked"] for site in one["sites"].values() for name, host in site["hosts"].items()}
        for one in (plan, other)
    )
    shared = ours.keys() & theirs.keys()
    return bool(shared) and all(ours[name] == theirs[name] for name in shared)


def differences(part: ApprovedPart | None, spec: HostSpec, state: HostState) -> list[Finding]:
    """What the run would do to this host beyond its part of the plan. The planner judges the harm to workloads."""
    if state.outcome:
        return []
    subject = f"Node {spec.node}"
    if part is None:
        remedy = (
            "Leave it out of maintain_hosts, or run the preview with it and have the new plan approved. "
            "In AWX, do not slice the preview, as only one slice's plan is kept."
        )
        return [Finding(NOT_IN_PLAN, subject, "It is not in the approved plan.", remedy)]
    if part["outcome"] in TROUBLES:
        return [Finding(NOT_IN_PLAN, subject, "Its preview failed, so the plan says nothing about it.", PREVIEW_AGAIN)]
    undo = f"Go back to what was approved. Or {PREVIEW_AGAIN[0].lower()}{PREVIEW_AGAIN[1:]}"
    asked = [*_other_machine(part, spec, state), *_other_request(part, spec)]
    unbound = spec.bound.unbound if "bound" in part else []
    name_them = "Name the file or role plainly, or by variables of the inventory. Or run without maintain_plan."
    found = [] if asked else list(_more_work(part, state.pending))
    return [
        *(Finding(NOT_IN_PLAN, subject, message, undo) for message in asked),
        *(Finding(NOT_IN_PLAN, subject, message, name_them) for message in unbound),
        *(Finding(NOT_IN_PLAN, subject, message, PREVIEW_AGAIN) for message in found),
    ]


def has_other_files(part: ApprovedPart | None, spec: HostSpec, files: Collection[str]) -> bool:
    """Whether these task files, which run before the rest is compared, may not be the approved ones."""
    if not spec.plan or spec.digests.keys().isdisjoint(files):
        return False
    if part is None or ("bound" in part and spec.bound.unbound):
        return True
    return any(_other_request(part, spec))


def edits(spec: HostSpec, digests: dict[str, str]) -> list[Finding]:
    """The task files that have changed since the run read them. `digests` are as they are now."""
    remedy = "Undo the edit if it was not meant for this change. Then run it again."
    message = "The file of maintain_{}, or one that it reads, has changed since this run began."
    return [
        Finding(_CHANGED, f"Node {spec.node}", message.format(name), remedy)
        for name, digest in spec.digests.items()
        if digests.get(name) != digest
    ]


def _site(site: PreviewedSite) -> PlannedSite:
    survey = site.survey
    return {
        "hosts": {name: _host(spec, state) for name, (spec, state) in site.hosts.items()},
        "estimate_seconds": survey.estimate,
        "owners": [
            {"owner": inert(row["owner"]), "outages": row["outages"], "moves": row["moves"]} for row in survey.owners
        ],
        "harm": inert(survey.harm),
    }


def _host(spec: HostSpec, state: HostState) -> ApprovedPart:
    return {
        "node": spec.node,
        "in_cluster": state.has_cluster,
        "outcome": state.outcome,
        "asked": spec.asked,
        "bound": {key: value for key, value in asdict(spec.bound).items() if value},
        "pending": state.pending,
    }


def _is_host(host: object) -> bool:
    shape = {"node": str, "in_cluster": bool, "outcome": str, "asked": dict, "pending": dict}
    if not isinstance(host, dict) or not all(isinstance(dig(host, key), kind) for key, kind in shape.items()):
        return False
    lists = [host["pending"].get(key) or [] for key in ("packages", "firmware")]
    whole = all(isinstance(rows, list) and all(isinstance(row, dict) for row in rows) for rows in lists)
    return whole and isinstance(host["asked"].get("task_files") or {}, dict) and _is_binding(host.get("bound", {}))


def _is_binding(bound: object) -> bool:
    kinds = {item.name: type(getattr(Binding(), item.name)) for item in fields(Binding)}
    return isinstance(bound, dict) and all(type(value) is kinds.get(key) for key, value in bound.items())


def _unreadable(cause: str) -> MaintenanceError:
    return MaintenanceError(f"Cannot read maintain_plan: {cause}. Give the {FILE} that the preview wrote, unchanged.")


def _other_machine(part: ApprovedPart, spec: HostSpec, state: HostState) -> Iterator[str]:
    if part["node"] != spec.node:
        yield f"maintain_node is {spec.node}, and the plan has {part['node']}."
    # An upgrade does not look for its cluster beforehand.
    if part["in_cluster"] != state.has_cluster and spec.action != "upgrade":
        now, then = ("a", "none") if state.has_cluster else ("no", "one")
        yield f"It has {now} cluster in this run, and had {then} in the plan."


def _other_request(part: ApprovedPart, spec: HostSpec) -> Iterator[str]:
    """A plan of the first release has no binding, and binds only what it has."""
    now, digests = spec.bound, spec.digests
    if "bound" in part:
        then = from_json(Binding, part["bound"])
        yield from _other_settings(then.settings | then.fleet, now.settings | now.fleet)
        yield from _other_variables(then.variables, now.variables)
    else:
        digests = now.plain_digests
        if part["id"]:
            yield from _other_settings({"maintain_id": part["id"]}, {"maintain_id": now.settings.get("maintain_id")})
    # What is excluded from no packages does not matter.
    skipped = ("task_files",) if spec.asked.get("packages") else ("task_files", "exclude")
    approved, asked = (
        {key: value for key, value in request.items() if value and key not in skipped}
        for request in (part["asked"], spec.asked)
    )
    yield from _other_settings(approved, asked)
    yield from _other_files(dig(part, "asked", "task_files", default={}), digests)


def _other_settings(approved: Mapping[str, object], asked: Mapping[str, object]) -> Iterator[str]:
    for key in sorted(approved.keys() | asked.keys()):
        then, now = approved.get(key), asked.get(key)
        if key == "maintain_bmc" and then == UNKNOWN:
            # The preview had no login for it. How it restarts the host is still bound.
            then, now = (
                {},
                {
                    name: value
                    for name, value in (now if isinstance(now, dict) else {}).items()
                    if name in _OF_A_RESTART
                },
            )
        if not _is_same(then, now) and not _is_less(key, now, then):
            planned = "does not set it" if then is None else f"has {_shown(then)}"
            yield f"{_variable_of(key)} is {'not set' if now is None else _shown(now)}, and the plan {planned}."


def _variable_of(key: str) -> str:
    return key if key.startswith(("maintain_", "upgrade_")) else _VARIABLES.get(key, f"maintain_{key}")


def _other_variables(then: dict[str, str], now: dict[str, str]) -> Iterator[str]:
    for name in sorted(then.keys() | now.keys()):
        if then.get(name) != now.get(name) and UNKNOWN not in (then.get(name), now.get(name)):
            yield f"The variable {name}, which your tasks use, has changed since the plan was made."


def _other_files(then: dict[str, str], now: dict[str, str]) -> Iterator[str]:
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


def _is_same(then: object, now: object) -> bool:
    """Where the preview masked a secret in a text, the run may have any text."""
    if then == now:
        return True
    parts = json.dumps(then, sort_keys=True).split(MASK)
    return bool(re.fullmatch(r'(?:[^"\\]|\\.)*'.join(map(re.escape, parts)), json.dumps(now, sort_keys=True)))


def _is_less(key: str, now: object, then: object) -> bool:
    """Whether it can only do a part of what was approved."""
    if key == "workloads":
        return allows_no_more(read_entries(now, "maintain_workloads"), read_entries(then, "maintain_plan's workloads"))
    if key in _PERMISSIONS:
        return not now
    if key == "packages":
        return not now or then == "all"
    if key == "max_unavailable":
        return isinstance(then, int) and isinstance(now, int | None) and (now or 1) < then
    if key == "state":
        order = ("prepared", "upgraded", "finalized")
        return now in order and then in order and order.index(now) < order.index(then)
    if key == "migration_fallback":
        return now in (None, "fail")
    if key in ("exclude", "maintain_health", "firmware"):
        few, many = (now or [], then or []) if key == "firmware" else (then or [], now or [])
        return isinstance(few, list) and isinstance(many, list) and all(item in many for item in few)
    return False


def _more_work(part: ApprovedPart, pending: Pending) -> Iterator[str]:
    if part["outcome"] in _WITHOUT_WORK:
        yield "It needed nothing when the plan was made, and needs work now."
    for key, name, what in (("packages", "name", "packages"), ("firmware", "component", "firmware")):
        approved = set(_versions(part["pending"], key, name))
        if more := [version for version in _versions(pending, key, name) if version not in approved]:
            yield f"It would get {what} that the plan does not show: {listing(more)}."


def _versions(pending: Pending, key: str, name: str) -> list[str]:
    return [f"{row.get(name)} {row.get('new') or '(removed)'}" for row in dig(pending, key, default=())]


def _shown(value: object) -> str:
    return (value if isinstance(value, str) else json.dumps(value))[:300]
