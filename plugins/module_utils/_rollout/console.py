"""What a run prints for a person: its plan, a line for each real step, and how it all ended. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from .._core.data import Json, dig, listing
from .board import Board
from .outline import REBOOT_IF_NEEDED, Outline
from .schedule import Site
from .seen import (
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
    SKIPPED,
    TROUBLES,
    UNFINISHED,
    UNPAUSED,
    UNREACHABLE,
    Seen,
)
from .steps import USERS_TASKS, Stage, Step, uncordons_first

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
    UNFINISHED: "could not be reached",
    REFUSED: "did not start",
    UNREACHABLE: "did not answer",
}
_MOVES = {
    "evict": "evicted",
    "migrate": "migrated",
    "shutdown": "shut down",
    "restart_elsewhere": "restarted elsewhere",
    "restart_after": "stopped until the node is back",
}
_MOST_SITES_PLANNED = 20
_MOST_HOSTS_PLANNED = 8
_MOST_CURRENT_ROWS = 20


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def counted(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


def plan(board: Board, check_mode: bool) -> str:
    sites, first = board.schedule.sites, board.outline(board.rollout.hosts[0])
    parts = [_planned(part, first) for part in first.work] or ["drain and uncordon each node"]
    name = f" for {first.id}" if first.named else ""
    lines = [f"Plan{name}{' (check mode, so nothing is changed)' * check_mode}: {', then '.join(parts)}."]
    if first.plan:
        lines.append(f"The run is bound to the approved plan of {board.get('plan', first.plan).get('made')}.")
    working = [site for site in sites if any(site.waves)]
    batches = Counter(site.batch for site in working)
    if len(batches) > 1:
        roles = {site.batch: " as canary" for site in working if site.canary}
        roles |= {site.batch: " with unproven work" for site in working if site.suspect}
        sizes = [f"{count}{roles.get(number, '')}" for number, count in batches.items()]
        budget = board.schedule.budget
        limit = "" if budget is None else f" No new site starts after {counted(budget + 1, 'failed site')}."
        lines.append(f"{len(working)} sites go in {len(batches)} batches: {listing(sizes)}.{limit}")
    for site in sites[:_MOST_SITES_PLANNED]:
        lines.append(f"  {site.name}: {_order(site, board)}")
        hosts = [host for wave in site.waves for host in wave][:_MOST_HOSTS_PLANNED]
        lines += [f"    {host} needs {what}" for host in hosts if (what := _needs(board.seen(host).pending))]
    if len(sites) > _MOST_SITES_PLANNED:
        lines.append(f"  and {len(sites) - _MOST_SITES_PLANNED} more sites")
    return "\n".join(map(printable, lines))


def after_step(step: Step, change: Outline, seen: Seen, result: Json, took: float) -> str:
    """Empty where the step is not worth a line."""
    if result.get("failed"):
        return f"failed after {duration(took)}. The cause is at the end." if seen.failed_at == step else ""
    match step:
        case Step.ADMIT if result["status"] == "drained":
            return f"{'drained' if result['changed'] else 'was drained already'} in {duration(took)}{_moved(result)}"
        case Step.STAGE_PACKAGES if result.get("changed"):
            return f"downloaded its updates in {duration(took)}"
        case Step.INSTALL:
            return f"installed {counted(len(result.get('packages') or ()), 'package')} in {duration(took)}"
        case Step.DECIDE_REBOOT:
            return f"needs a reboot: {result['reason']}" if result["reboot"] else "needs no reboot"
        case Step.PROVE_FIRMWARE if result.get("firmware"):
            return "runs the firmware " + listing(f"{row['component']} {row['new']}" for row in result["firmware"])
        case Step.PROVE_VERSION:
            return f"runs Kubernetes {change.version}"
        case Step.PROVE_UPDATES if has_new_kernel(result):
            return f"runs kernel {result['kernel']['new']}"
        case Step.REOPEN:
            return "does its work again, as that has changed"
        case Step.PARK:
            return "parked: it stays cordoned"
        case Step.SOAK:
            return f"passed {'the soak' if change.soaks else 'the health checks'} in {duration(took)}"
        case Step.PREPARE_HOST if result["before"]["boot_id"] and not result["before"]["rebooted"]:
            return "locked down" if seen.ticket["lockdown"] else "told to reboot" * seen.ticket["in_band"]
        case Step.RESET | Step.PROVE_ON_HOST if result.get("confirmed"):
            sent = f" ({result['reset_type']})" if result.get("reset_type") else ""
            return f"rebooted{sent}, and up again after {duration(took)}"
        case Step.UNCORDON | Step.GIVE_BACK if (step is Step.UNCORDON) == uncordons_first(change):
            return f"back in service, with its workloads Ready after {duration(took)}{_returned(result)}"
        case Step.POWER_ON if result["status"] == "powered_on":
            return "powered on, as its reboot had left it off"
        case Step.UNDO if result["status"] == "left":
            return f"back in service{_returned(result)}"
        case Step.UPGRADE | Step.FINALIZE | Step.ROLL_BACK if result["changed"]:
            return f"{result['outcome'].replace('_', ' ')} after {duration(took)}"
        case Step.OPEN_WINDOW | Step.CLOSE_WINDOW | Step.END_WINDOW if result["changed"] and "window" in result:
            return _window(step, result)
    return ""


def has_new_kernel(result: Json) -> bool:
    return bool(dig(result, "kernel", "old") != dig(result, "kernel", "new"))


def summary(board: Board, commands: Json, check_mode: bool) -> str:
    """`commands` has the command lines to `carry_on` and to `undo`."""
    seens = {host: board.seen(host) for host in board.rollout.hosts}
    rows = [("Site", "Host", "Outcome", "Time", "Note")]
    current = [host for host, seen in seens.items() if seen.outcome == CURRENT]
    left_out = set(current) if len(current) > _MOST_CURRENT_ROWS else set()
    for host, seen in sorted(seens.items(), key=lambda item: (item[1].site_name, item[1].started_at or float("inf"))):
        if host in left_out:
            continue
        took = duration(seen.ended_at - seen.started_at) if seen.started_at and seen.ended_at else ""
        note = "See below." if seen.outcome in TROUBLES else seen.message
        outcome = f"would be {seen.outcome}" if check_mode and seen.outcome in _CHANGES else seen.outcome
        rows.append((seen.site_name, host, outcome.replace("_", " "), took * (not check_mode), note))
    lines = _table(rows)
    if check_mode:
        lines.append("This was check mode, so nothing was changed.")
    if left_out:
        lines.append(f"{len(current)} hosts are current, and were left alone: {listing(current)}.")
    for what, message, hosts in (troubles := causes(board, list(seens))):
        lines += ["", f"{listing(hosts)} {what}:", *(f"  {line}" for line in message.splitlines())]
    if troubles:
        lines += ["", "Fix the cause, and then continue with:", f"  {commands['carry_on']}"]
        acts = board.rollout.preset in ("maintain", "upgrade")
        if acts and any(map(_was_touched, seens.values())):
            lines += ["Or undo what is left half done with:", f"  {commands['undo']}"]
        elif acts:
            lines.append("No node was drained." if any(s.changed for s in seens.values()) else "Nothing was changed.")
    return "\n".join(map(printable, ["", *lines]))


def causes(board: Board, hosts: list[str]) -> list[tuple[str, str, list[str]]]:
    """What went wrong, why, and on which of the hosts. Each cause comes once."""
    found: dict[tuple[str, str], list[str]] = {}
    for host in hosts:
        if (seen := board.seen(host)).outcome in TROUBLES:
            found.setdefault((_TROUBLE[seen.outcome], seen.message), []).append(host)
    return [(what, message, group) for (what, message), group in found.items()]


def statuses(board: Board) -> dict[str, Json]:
    """What each site said of itself, or why it did not."""
    found = {}
    for site, entry in board.get("sites").items():
        answer = board.get("survey", site) or {}
        seens = [board.seen(host) for host in entry["hosts"]]
        cause = answer.get("msg") or next((seen.message for seen in seens if seen.message), "It has no cluster to ask.")
        found[entry["name"]] = answer.get("status") or {"error": cause}
    return found


def left_half_done(board: Board) -> list[str]:
    """The hosts that restore may have to see to."""
    seens = {host: board.seen(host) for host in board.rollout.hosts}
    return [
        host
        for host, seen in seens.items()
        if seen.outcome in TROUBLES or (seen.begun and seen.outcome not in (DONE, BEHIND, PARKED))
    ]


def cautions(report: Json, hosts: list[str]) -> str:
    """Each kind once, as the report has them all."""
    kinds: dict[str, list[Json]] = {}
    for row in report["cautions"]:
        if row.get("host") in hosts:
            kinds.setdefault(row["code"], []).append(row)
    lines = [
        printable(f"- {first['object']}: {first['message']} {first['remedy']}")
        + (f" ({len(more)} more like it in the report.)" if more else "")
        for first, *more in kinds.values()
    ]
    return "\n".join(["", "Cautions:", *lines]) if lines else ""


def failure_of(board: Board, host: str, strict: bool) -> str:
    """Why the host fails in Ansible. One that was never touched does only if the run would otherwise succeed.

    In a play of the user's own it always does, as their next tasks take its maintenance for done.
    """
    seen = board.seen(host)
    if board.rollout.preset == "status":
        return ""
    if seen.outcome == BLOCKED and board.outline(host).fails_on_blockers:
        return "The site has blockers. They are listed above, each with its remedy."
    if seen.outcome in (FAILED, UNFINISHED, UNREACHABLE) or (strict and seen.outcome in (REFUSED, NOT_STARTED)):
        return seen.message
    if seen.outcome != REFUSED:
        return ""
    peers = board.get("sites")[seen.site]["hosts"]
    first = next(peer for peer in peers if board.seen(peer).outcome == REFUSED)
    told = host != first or any(board.seen(peer).outcome in (FAILED, UNFINISHED) for peer in peers)
    return "" if told else f"The work at {seen.site_name} was refused. The cause is in the summary above."


def printable(text: str) -> str:
    """A name must not be able to steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _was_touched(seen: Seen) -> bool:
    """A download leaves nothing for restore to undo."""
    steps = [Step(step) for step in (*seen.taken, seen.failed_at) if step and Step(step).stage > Stage.DOWNLOAD]
    return (seen.changed and bool(steps)) or seen.begun or any(step in USERS_TASKS for step in steps)


def _planned(part: str, change: Outline) -> str:
    if part == "tasks" and change.version:
        return f"install Kubernetes {change.version} with maintain_tasks"
    if change.action == "upgrade" and part not in _WORK:
        seed = change.asked.get("seed_version")
        return f"upgrade{f' to {seed}' * bool(seed)}, until it is {change.asked.get('state', '').replace('_', ' ')}"
    return _WORK.get(part, change.action)


def _needs(pending: Json) -> str:
    parts = [
        counted(len(pending["packages"]), "package") if pending.get("packages") else "",
        "an interrupted install finished" if pending.get("interrupted") else "",
        *(f"{row['component']} {row['new']}" for row in pending.get("firmware") or ()),
        f"Kubernetes {pending['kubernetes']['new']}" if "kubernetes" in pending else "",
        "a reboot" if pending.get("reboot") else "probably a reboot" * bool(pending.get("reboot_expected")),
    ]
    return listing(filter(None, parts))


def _order(site: Site, board: Board) -> str:
    outcomes = Counter(board.seen(host).outcome for host in site.hosts)
    if outcomes.keys() & TROUBLES:
        return "it will not be started. The cause is at the end."
    if outcomes[CURRENT] == len(site.hosts):
        return "nothing is needed"
    waves = [" + ".join(wave if len(wave) <= 3 else [wave[0], f"{len(wave) - 1} more"]) for wave in site.waves]
    order = ", then ".join(waves[:8]) + (f", and {len(waves) - 8} more waves" if len(waves) > 8 else "")
    idle = {"finished already": outcomes[SKIPPED], CURRENT: outcomes[CURRENT], BEHIND: outcomes[BEHIND]}
    others = listing(f"{count} {what}" for what, count in idle.items() if count)
    order += f" ({others})" * bool(order and others)
    if order and (estimate := (board.get("survey", board.seen(site.hosts[0]).site) or {}).get("estimate")):
        order += f", in about {duration(estimate)}"
    return order or ("nothing can be done for what it lacks" if outcomes[BEHIND] else "nothing is left to do")


def _moved(result: Json) -> str:
    counts = Counter(("pod" if row["kind"] == "Pod" else "VM", row["action"]) for row in result["workloads"])
    moves = [f"{n} {kind}{'s' * (n > 1)} {_MOVES[action]}" for (kind, action), n in counts.items() if action in _MOVES]
    return f": {', '.join(moves)}" if moves else ""


def _returned(result: Json) -> str:
    count = sum(row["action"] == "return" and bool(row["measured"]) for row in result.get("workloads") or ())
    return f": {counted(count, 'VM')} migrated back" if count else ""


def _window(step: Step, result: Json) -> str:
    """Only for the host that started or ended it. The others are merely counted in and out."""
    name, state = dig(result, "window", "name"), dig(result, "window", "state")
    if step is not Step.OPEN_WINDOW:
        return "" if state == "started" else f"closed the window {name}"
    if len(result["actions"]) < 2:
        return ""
    services = result.get("services") or ()
    disabled = [str(row.get("name") or row["id"]) for row in services if row["action"] == "disable"]
    told = f", which affects {counted(len(services), 'circuit')}" * bool(services)
    return f"is in the window {name}{told}{f'. Disabled: {listing(disabled)}' * bool(disabled)}"


def _table(rows: Iterable[tuple[str, ...]]) -> list[str]:
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]

    def lines() -> Iterator[str]:
        for row in zip(*columns, strict=True):
            yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()

    return list(lines())
