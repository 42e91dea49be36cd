"""The tables of a report, the same in HTML, in Markdown and on the terminal. What needs doing comes first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ...module_utils._core.data import Json, listing
from ...module_utils._rollout.progress import duration
from .causes import without_repeats
from .impact import exceeds_plan, plans_in_force
from .model import PREVIEW
from .verdict import BAD, NEED_ATTENTION, UNDER_WAY, roughly, state_of

_HOST = {"Site": "site", "Host": "name", "Outcome": "outcome", "Message": "message"}
_FINDING = {"Site": "site", "Object": "object", "Finding": "message", "Remedy": "remedy"}
_VERSIONS = {"Name": "name", "From": "old", "To": "new", "Hosts": "hosts"}
_SOFTWARE = {
    "Hosts": "hosts",
    "Packages": "packages",
    "Reboot": "reboot",
    "Drain": "drain",
    "Kernel": "kernel",
    "Kubernetes": "kubernetes",
    "Firmware": "firmware",
    "Note": "note",
}
_COLUMNS: dict[tuple[str, str], dict[str, str]] = {
    ("attention", "Hosts that need attention"): _HOST,
    ("blockers", "Blockers"): _FINDING,
    ("firing", "Alerts still firing"): {"Alert": "name", "Labels": "labels", "Since": "since"},
    ("behind", "What hosts lack, and this run does not give them"): {
        "Name": "name",
        "Version": "version",
        "Why": "reason",
        "Hosts": "hosts",
    },
    ("cautions", "Cautions"): _FINDING,
    ("hosts", "Hosts"): _HOST,
    ("asked", "What was asked for"): {"Setting": "name", "Value": "value", "Hosts": "hosts"},
    ("impact", "Outages and moves of VMs and pods, by owner"): {
        "Site": "site",
        "Owner": "owner",
        "Max. outages": "most_outages",
        "Max. moves": "most_moves",
        "Planned outages": "planned_outages",
        "Measured outages": "measured_outages",
        "Planned moves": "planned_moves",
        "Measured moves": "measured_moves",
        "Note": "note",
    },
    ("outages", "Workloads that may have an outage"): {
        "Site": "site",
        "Workload": "workload",
        "Owner": "owner",
        "Max. outages": "outages",
        "Note": "note",
    },
    ("losses", "Pods that lose data"): {
        "Site": "site",
        "Node": "node",
        "Pod": "full_name",
        "Owner": "owner",
        "What is lost": "loses",
    },
    ("installed", "Installed on each host"): _SOFTWARE,
    ("pending", "To do on each host"): _SOFTWARE,
    ("packages", "Packages installed"): _VERSIONS,
    ("pending_packages", "Packages to install"): _VERSIONS,
    ("phases", "Time of each phase"): {"Host": "host", "Total": "total"},
    ("windows", "Windows"): {"Window": "name", "State": "state", "Start": "start", "End": "end"},
    ("waves", "Order"): {"Site": "site", "Estimate": "estimate", "Waves": "order"},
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
        "Kind": "short_kind",
        "Name": "full_name",
        "Action": "action",
        "Outage": "was_down",
        "Owner": "owner",
        "Can go to": "destinations",
        "Why": "reason",
    },
    ("actions", "Actions"): {
        "Time (UTC)": "second",
        "Host": "host",
        "Object": "object",
        "What": "what",
        "Outcome": "outcome",
        "Why": "why",
    },
}
_URGENT = ("attention", "blockers", "firing")
_KINDS = {"VirtualMachine": "VM", "VirtualMachineInstance": "VMI"}
_SHOWN_FIRST = (*NEED_ATTENTION, *UNDER_WAY)
# Past this, hosts that have the same to say share a row.
_MOST_SINGLE_HOSTS = 20


@dataclass(frozen=True, slots=True)
class Table:
    key: str
    title: str
    headings: list[str]
    rows: list[list[str]]

    @property
    def is_urgent(self) -> bool:
        return self.key in _URGENT


def tables(report: Json, most_names: int | None = None) -> list[Table]:
    """Only those that have rows, without their empty columns, and with the site only where there are several."""
    report = without_repeats(report)
    one_site = len({host["site"] for host in report["hosts"]}) < 2
    content = report | _rows(report, _Names(len(report["hosts"]), most_names))
    found = []
    for (key, title), columns in _COLUMNS.items():
        fields = list(columns.items())
        if key == "phases":
            fields += [(phase.capitalize(), f"phase {phase}") for phase in _distinct(report["phases"], "phase")]
        cells = [(heading, [_text(row.get(field)) for row in content[key]]) for heading, field in fields]
        if cells := [(h, column) for h, column in cells if any(column) and not (h == "Site" and one_site)]:
            rows = [list(row) for row in zip(*(column for _, column in cells), strict=True)]
            found.append(Table(key, title, [heading for heading, _ in cells], rows))
    return found


@dataclass(frozen=True, slots=True)
class _Names:
    """Lists hosts in one cell."""

    total: int
    most: int | None

    def of(self, hosts: list[str]) -> str:
        return f"all {self.total} hosts" if len(hosts) == self.total > 1 else listing(hosts, self.most or len(hosts))

    def grouped(self, rows: Iterable[tuple[str, Json]], field: str = "hosts") -> list[Json]:
        """Equal rows become one, which names their hosts."""
        groups: dict[tuple[Any, ...], tuple[Json, dict[str, None]]] = {}
        for host, row in rows:
            groups.setdefault(tuple(row.items()), (row, {}))[1][host] = None
        return [row | {field: self.of(sorted(hosts))} for row, hosts in groups.values()]

    def each(self, rows: list[tuple[str, Json]], field: str = "hosts") -> list[Json]:
        if len(rows) > _MOST_SINGLE_HOSTS:
            return self.grouped(rows, field)
        return [row | {field: host} for host, row in rows]


def _rows(report: Json, names: _Names) -> dict[str, list[Json]]:
    """Of the tables that do not show the report's own rows as they are."""
    hosts = sorted(report["hosts"], key=_urgency)
    installed, pending = sorted(report["installed"], key=lambda row: row["host"]), list(_still_pending(report))
    actions = {row["host"]: row["asked"].get("action") for row in report["asked"]}
    blocked = {host["site"] for host in hosts if state_of(host) == "blocked"}
    estimates = {
        (row["site"], row["host"]): roughly(row["seconds"]) for row in report["estimates"] if row["site"] not in blocked
    }
    with_a_cause = [_host(host) for host in hosts if state_of(host) in BAD]
    others = [_host(host) for host in hosts if state_of(host) in NEED_ATTENTION and state_of(host) not in BAD]
    return {
        "attention": _Names(0, names.most).grouped(with_a_cause, "name") + names.each(others, "name"),
        "hosts": names.each([_host(host) for host in hosts if state_of(host) not in NEED_ATTENTION], "name"),
        "cautions": _Names(0, names.most).grouped(map(_caution, report["cautions"]), "object"),
        "behind": names.grouped((row["host"], item) for row in report["behind"] for item in row["lacks"]),
        "asked": _asked(report["asked"], names),
        "impact": _impact(report),
        "outages": [
            row | {"site": plan["site"], "note": "stays off afterwards" if row.get("shutdown") else ""}
            for plans in (plans_in_force(report).values() if report.get("title") == PREVIEW else ())
            for plan in plans
            for row in plan["outages"]
        ],
        "losses": [_workload(row) for row in report["workloads"] if row.get("loses") and row.get("measured", True)],
        "installed": names.each([(row["host"], _software(row)) for row in installed]),
        "pending": names.each(
            [(row["host"], _software(row) | _reboot(row, actions.get(row["host"]))) for row in pending]
        ),
        "packages": _packages(installed, names),
        "pending_packages": _packages(pending, names),
        "phases": _phases(report["phases"]),
        "waves": [
            row
            | {"order": ", then ".join(" + ".join(wave) for wave in row["waves"])}
            | {"estimate": estimates.get((str(row.get("site")), str(row.get("host"))))}
            for row in report["waves"]
        ],
        "workloads": sorted(map(_workload, report["workloads"]), key=lambda row: not row["was_down"]),
        "actions": [row | {"second": row["time"][:19].replace("T", " ")} for row in report["actions"]],
    }


def _urgency(host: Json) -> int:
    return _SHOWN_FIRST.index(state) if (state := state_of(host)) in _SHOWN_FIRST else len(_SHOWN_FIRST)


def _host(host: Json) -> tuple[str, Json]:
    message = "" if host.get("progress") else host["message"]
    return host["name"], {"site": host["site"], "outcome": state_of(host).replace("_", " "), "message": message}


def _caution(row: Json) -> tuple[str, Json]:
    return _text(row.get("object")), {field: _text(row.get(field)) for field in ("site", "message", "remedy")}


def _asked(rows: list[Json], names: _Names) -> list[Json]:
    def settings(asked: Json) -> Iterator[Json]:
        for name, value in asked.items():
            if name == "task_files" and isinstance(value, dict):
                yield from ({"name": file, "value": f"sha256 {str(digest)[:12]}"} for file, digest in value.items())
            elif value and value != "none":
                yield {"name": name, "value": _text(value)}

    found = names.grouped((row["host"], setting) for row in rows for setting in settings(row["asked"]))
    same_for_all = len(_distinct(found, "hosts")) == 1 and len(_distinct(rows, "host")) == names.total
    return sorted((row | {"hosts": ""} if same_for_all else row for row in found), key=lambda row: row["name"])


def _impact(report: Json) -> list[Json]:
    """A row of zeros would mislead an owner whose circuit is disabled."""
    hit = [row for row in report["impact"] if any(row[key] for key in row.keys() - {"site", "owner"})]
    if report.get("title") == PREVIEW:
        rows = sorted(hit, key=lambda row: -(row["planned_outages"] or 0))
        return [
            {"site": row["site"], "owner": row["owner"]}
            | {"most_outages": row["planned_outages"], "most_moves": row["planned_moves"]}
            for row in rows
        ]
    rows = sorted(hit, key=lambda row: (not exceeds_plan(row), -row["measured_outages"]))
    return [row | {"note": "more than planned" * exceeds_plan(row)} for row in rows]


def _still_pending(report: Json) -> Iterator[Json]:
    """What the hosts that are not finished were found to need, less what they have got since."""
    open_hosts = {host["name"] for host in report["hosts"] if state_of(host) in (*_SHOWN_FIRST, "safe")}
    installed = {row["host"]: row for row in report["installed"]}
    for row in sorted(report["pending"], key=lambda row: row["host"]):
        if row["host"] in open_hosts:
            got = installed.get(row["host"], {})
            left = row | {"kubernetes": None if "kubernetes" in got else row.get("kubernetes")}
            for part, name in (("packages", "name"), ("firmware", "component")):
                have = {(item[name], str(item.get("new"))) for item in got.get(part, ())}
                left[part] = [item for item in row.get(part) or () if (item[name], str(item.get("new"))) not in have]
            yield left | {"begun": bool(got)}


def _software(row: Json) -> Json:
    return {
        "packages": len(row.get("packages") or ()) or "",
        "kernel": _versions(row.get("kernel")),
        "kubernetes": _versions(row.get("kubernetes")),
        "firmware": ", ".join(f"{item['component']} {_versions(item)}" for item in row.get("firmware") or ()),
    }


def _reboot(pending: Json, action: Any) -> Json:
    """The host says whether it needs one, and the action whether it gets one."""
    for_firmware = any(item.get("needs") == "reboot" for item in pending.get("firmware") or ())
    needed = for_firmware or pending.get("reboot") or pending.get("reboot_expected")
    if pending["begun"]:
        return {"note": "Its work has begun."}
    if action == "reboot" or (needed and action != "none"):
        reboot = "expected"
    else:
        reboot = "needed, but not asked for" if needed else "not expected"
    notes = ["An earlier install was interrupted." if pending.get("interrupted") else "", pending.get("reboot_reason")]
    drain = {True: f"yes, as {pending.get('drain_reason')}", False: "no", None: ""}[pending.get("drained")]
    return {"reboot": reboot, "drain": drain, "note": " ".join(map(str, filter(None, notes)))}


def _versions(item: Json | None) -> str:
    old, new = (_text((item or {}).get(key)) for key in ("old", "new"))
    return f"{new} (unchanged)" if old and old == new else f"{old} to {new}" if old and new else new


def _packages(rows: list[Json], names: _Names) -> list[Json]:
    found = names.grouped(
        (row["host"], {"name": item["name"], "old": _text(item.get("old")), "new": _text(item.get("new"))})
        for row in rows
        for item in row.get("packages") or ()
    )
    # The table of the hosts says as much.
    same_for_all = len(_distinct(found, "hosts")) == 1
    return sorted((row | {"hosts": ""} if same_for_all else row for row in found), key=lambda row: row["name"])


def _phases(rows: list[Json]) -> list[Json]:
    """Summed over all runs."""
    hosts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        hosts[row["host"]].update({f"phase {row['phase']}": row["seconds"], "total": row["seconds"]})
    return [{"host": host} | {key: duration(sum_) for key, sum_ in sums.items()} for host, sums in hosts.items()]


def _workload(row: Json) -> Json:
    return row | {
        "short_kind": _KINDS.get(str(row.get("kind")), row.get("kind")),
        "full_name": f"{row['namespace']}/{row['name']}",
        "was_down": row["measured"] == "outage" if "measured" in row else row.get("outage"),
    }


def _distinct(rows: list[Json], field: str) -> list[str]:
    return list(dict.fromkeys(row[field] for row in rows))


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{key}={_text(item)}" for key, item in value.items() if item is not None)
    if isinstance(value, list):
        return ("; " if any(isinstance(item, dict) for item in value) else ", ").join(map(_text, value))
    return "" if value is None else str(value)
