"""What a run prints for a person: its plan, how it all ended, and what to do next. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from .._core.data import listing
from .._core.errors import Finding
from .._nodes.records.finished import REBOOT_IF_NEEDED
from . import needs
from .host import Host
from .progress import counted, duration, printable
from .replies import FindingRow
from .rollout import Rollout
from .schedule import Site
from .spec import HostSpec
from .state import (
    BEHIND,
    BLOCKED,
    CURRENT,
    DONE,
    FAILED,
    NOT_STARTED,
    PARKED,
    PAUSED,
    REFUSED,
    RESTORED,
    ROLLED_BACK,
    SKIPPED,
    TROUBLES,
    UNCERTAIN,
    UNFINISHED,
    UNPAUSED,
    UNREACHABLE,
)

_WORK = {
    "packages": "install updates",
    "firmware": "update firmware",
    "tasks": "run maintain_tasks",
    REBOOT_IF_NEEDED: "reboot if needed",
    "tests": "run the test plan",
    "park": "leave the node cordoned",
}
_CHANGES = (DONE, RESTORED, PARKED, PAUSED, UNPAUSED)
_TROUBLE = {
    FAILED: "failed",
    UNFINISHED: "did not finish",
    REFUSED: "did not start",
    UNREACHABLE: "did not answer",
    ROLLED_BACK: "went back",
}
_MOST_SITES_PLANNED = 20
_MOST_HOSTS_PLANNED = 8
_MOST_CURRENT_ROWS = 20


@dataclass(frozen=True)
class Commands:
    """What the user types to go on after a failure, and to undo it."""

    carry_on: str
    undo: str


def plan(rollout: Rollout, check_mode: bool, only: Collection[str] | None = None) -> str:
    """`only` has the names of the sites to show, if not all."""
    sites = [site for site in rollout.schedule.sites if only is None or site.name in only]
    first = rollout.hosts[0].spec
    parts = [_planned(part, first) for part in first.work]
    # A variable that could not be read has left no work.
    parts = parts or ["none, as a variable is wrong" if first.faults else "drain and uncordon each node"]
    name = f" for {first.id}" if first.named else ""
    mode = " (check mode, so nothing is changed)" if check_mode else ""
    lines = [f"Plan{name}{mode}: {', then '.join(parts)}."]
    if first.plan:
        lines.append(f"The run is bound to the approved plan of {first.plan_made}.")
    working = [site for site in sites if any(site.waves)]
    batches = Counter(site.batch for site in working)
    if len(batches) > 1:
        roles = {site.batch: " as canary" for site in working if site.canary}
        roles |= {site.batch: " with unproven work" for site in working if site.suspect}
        sizes = [f"{count}{roles.get(number, '')}" for number, count in batches.items()]
        budget = rollout.schedule.budget
        limit = "" if budget is None else f" No new site starts after {counted(budget + 1, 'failed site')}."
        lines.append(f"{len(working)} sites go in {len(batches)} batches: {listing(sizes)}.{limit}")
    for site in sites[:_MOST_SITES_PLANNED]:
        lines.append(f"  {site.name}: {_order(site, rollout)}")
        hosts = [rollout.by_name[host] for wave in site.waves for host in wave][:_MOST_HOSTS_PLANNED]
        lines += [f"    {host.name} needs {what}" for host in hosts if (what := _needs(host))]
    if len(sites) > _MOST_SITES_PLANNED:
        lines.append(f"  and {len(sites) - _MOST_SITES_PLANNED} more sites")
    early = [row for site in sites for host in site.hosts for row in rollout.by_name[host].state.kubernetes_cautions]
    return "\n".join(map(printable, lines)) + cautions(early)


def summary(hosts: list[Host], check_mode: bool) -> str:
    rows = [("Site", "Host", "Outcome", "Time", "Note")]
    current = [host.name for host in hosts if host.state.outcome == CURRENT]
    left_out = set(current) if len(current) > _MOST_CURRENT_ROWS else set()
    for host in sorted(hosts, key=lambda host: (host.state.site_name, host.state.started_at or float("inf"))):
        if host.name in left_out:
            continue
        state = host.state
        is_timed = state.started_at and state.ended_at and not check_mode
        took = duration(state.ended_at - state.started_at) if is_timed else ""
        note = "See below." if state.outcome in TROUBLES else state.message
        outcome = f"would be {state.outcome}" if check_mode and state.outcome in _CHANGES else state.outcome
        rows.append((state.site_name, host.name, outcome.replace("_", " "), took, note))
    lines = _table(rows)
    if check_mode:
        lines.append("This was check mode, so nothing was changed.")
    if left_out:
        lines.append(f"{len(current)} hosts are current, and were left alone: {listing(current)}.")
    for what, message, group in causes(hosts):
        lines += ["", f"{listing(group)} {what}:", *(f"  {line}" for line in message.splitlines())]
    return "\n".join(map(printable, ["", *lines]))


def what_to_do(hosts: list[Host], commands: Commands) -> str:
    """The last lines of the whole output. Empty if all went well."""
    if not (troubled := [host.name for host in hosts if host.state.outcome in TROUBLES]):
        return ""
    lines = [f"{listing(troubled)} did not get through, and the summary above says why."]
    lines += ["Fix the cause, and then continue with:", f"  {commands.carry_on}"]
    if hosts[0].spec.preset in ("maintain", "upgrade"):
        left = [host for host in hosts if host.state.outcome != ROLLED_BACK and not host.state.is_given_back]
        if any(host.state.installed and host.state.outcome in TROUBLES for host in left):
            lines.append("To take the update back, run edgeops.maintenance.rollback. restore removes no package.")
        if any(host.state.touched or host.state.begun for host in left):
            lines += ["Or undo what is left half done with:", f"  {commands.undo}"]
        elif left == hosts:
            lines.append("No node was drained." if any(h.state.changed for h in hosts) else "Nothing was changed.")
    return "\n".join(map(printable, lines))


def causes(hosts: list[Host]) -> list[tuple[str, str, list[str]]]:
    """What went wrong, why, and on which of the hosts. Each cause comes once."""
    found: dict[tuple[str, str], list[str]] = {}
    for host in hosts:
        if host.state.outcome in TROUBLES:
            found.setdefault((_TROUBLE[host.state.outcome], host.state.message), []).append(host.name)
    return [(what, message, group) for (what, message), group in found.items()]


def left_half_done(hosts: list[Host]) -> list[str]:
    """The hosts that restore may have to see to."""
    return [
        host.name
        for host in hosts
        if host.state.outcome not in (DONE, BEHIND, PARKED, ROLLED_BACK)
        and (host.state.outcome in TROUBLES or host.state.begun)
        and not host.state.is_given_back
    ]


def cautions(rows: Iterable[FindingRow]) -> str:
    """Each kind once, as the report has them all."""
    kinds: dict[str, list[FindingRow]] = {}
    for row in rows:
        if row not in kinds.setdefault(row["code"], []):
            kinds[row["code"]].append(row)
    lines = [
        printable(f"- {first['object']}: {first['message']} {first['remedy']}")
        + (f" ({len(more)} more like it.)" if more else "")
        for first, *more in kinds.values()
    ]
    return "\n".join(["", "Cautions:", *lines]) if lines else ""


def failure_of(host: Host, strict: bool) -> str:
    """Why the host fails in Ansible. One that was never touched does only if the run would otherwise succeed.

    In a play of the user's own, which is `strict`, it always does, as their next tasks take its maintenance for done.
    """
    state, site = host.state, host.site
    if host.spec.preset in ("status", "audit"):
        return state.message if state.outcome in (*TROUBLES, UNCERTAIN) else ""
    if state.outcome == BLOCKED and host.spec.fails_on_blockers:
        rows = [*(site.survey.blockers if site.survey else ()), *(row for h in site.hosts for row in h.state.blockers)]
        more = f" The preview above has {len(rows) - 1} more." if len(rows) > 1 else ""
        return f"The site has blockers. {Finding(**rows[0])}{more}"
    if state.outcome in (FAILED, UNFINISHED, UNREACHABLE, ROLLED_BACK):
        return state.message
    if strict and state.outcome in (REFUSED, NOT_STARTED):
        return state.message
    if state.outcome != REFUSED:
        return ""
    peers = site.hosts or [host]
    first = next(peer for peer in peers if peer.state.outcome == REFUSED)
    is_told = host is not first or any(peer.state.outcome in (FAILED, UNFINISHED) for peer in peers)
    return "" if is_told else f"The work at {state.site_name} was refused. {state.message}"


def _planned(part: str, spec: HostSpec) -> str:
    if part == "packages" and spec.takes_back:
        return "take back the updates"
    if part == "tasks" and spec.version:
        return f"install Kubernetes {spec.version}{'' if spec.upgrades_kubernetes else ' with maintain_tasks'}"
    if spec.action == "upgrade" and part not in _WORK:
        seed = f" to {spec.asked['seed_version']}" if "seed_version" in spec.asked else ""
        return f"upgrade{seed}, until it is {str(spec.asked.get('state', '')).replace('_', ' ')}"
    return _WORK.get(part, spec.action)


def _needs(host: Host) -> str:
    pending = host.state.pending
    source = f" from {host.state.kubernetes_from}" if host.state.kubernetes_from else ""
    parts = [
        counted(len(pending["packages"]), "package") if pending.get("packages") else "",
        "an interrupted install finished" if pending.get("interrupted") else "",
        *(f"{row['component']} {row['new']}" for row in pending.get("firmware") or ()),
        f"Kubernetes {pending['kubernetes']['new']}{source}" if "kubernetes" in pending else "",
        "a reboot" if pending.get("reboot") else "probably a reboot" if pending.get("reboot_expected") else "",
    ]
    if not ((what := listing(filter(None, parts))) and host.holds_node):
        return what
    why = needs.why_drained(host.spec, host.state)
    return f"{what}. It is drained, as {why}." if why else f"{what}. It stays in service."


def _order(site: Site, rollout: Rollout) -> str:
    outcomes = Counter(rollout.by_name[host].state.outcome for host in site.hosts)
    if outcomes.keys() & TROUBLES:
        return "it will not be started. The cause is at the end."
    if outcomes[CURRENT] == len(site.hosts):
        return "nothing is needed"
    waves = [" + ".join(wave if len(wave) <= 3 else [wave[0], f"{len(wave) - 1} more"]) for wave in site.waves]
    order = ", then ".join(waves[:8]) + (f", and {len(waves) - 8} more waves" if len(waves) > 8 else "")
    idle = {"finished already": outcomes[SKIPPED], CURRENT: outcomes[CURRENT], BEHIND: outcomes[BEHIND]}
    others = listing(f"{count} {what}" for what, count in idle.items() if count)
    if order and others:
        order += f" ({others})"
    if order and (survey := rollout.by_name[site.hosts[0]].site.survey) and survey.estimate:
        order += f", in about {duration(survey.estimate)}"
    return order or ("nothing can be done for what it lacks" if outcomes[BEHIND] else "nothing is left to do")


def _table(rows: Iterable[tuple[str, ...]]) -> list[str]:
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]

    def lines() -> Iterator[str]:
        for row in zip(*columns, strict=True):
            yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()

    return list(lines())
