"""How a change stands, in the few sentences that a reader sees first."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ...module_utils._core.data import Json, listing
from ...module_utils._rollout.progress import counted, duration
from ...module_utils._rollout.state import STOPPED
from .impact import exceeds_plan
from .model import PREVIEW
from .nodes_out import nodes_out

BAD = ("failed", "rolled_back", "unfinished", "unreachable", "unreported", "refused", "blocked")
# The most urgent first.
NEED_ATTENTION = (*BAD, "uncertain", "parked", "not_started", "behind", "deferred")
UNDER_WAY = ("working", "waiting")
_MOST_NODES = 30
_ADVICE = {
    BAD: "Fix the cause of each failure or blocker. Then run the same command again.",
    ("uncertain",): "Pods may be left Pending, or earlier work has not passed. Read why before you run the change.",
    ("parked",): "A parked node stays cordoned. To uncordon it, run restore with the id of this change.",
    ("behind",): "Some hosts lack an update or a reboot that this run cannot give them. The reasons are listed.",
    ("deferred",): "Run the same command again to do the deferred hosts.",
    UNDER_WAY: "This is not the final report. If the run has stopped, run the same command again.",
}


@dataclass(frozen=True, slots=True)
class Verdict:
    # good, busy, warning or bad.
    tone: str
    headline: str
    advice: list[str]


def state_of(host: Json) -> str:
    return str(host.get("progress") or host["outcome"] or "unfinished")


def roughly(seconds: float) -> str:
    return duration(seconds if seconds < 120 else 60 * round(seconds / 60)).replace("min 0 s", "min")


def verdict(report: Json) -> Verdict:
    states = Counter(map(state_of, report["hosts"]))
    advice = [text for causes, text in _ADVICE.items() if any(states[state] for state in causes)]
    previews = report.get("title") == PREVIEW
    if previews:
        advice += _harm(report)
        advice += [] if any(states[state] for state in BAD) else _estimate(report)
    elif beyond := {row["owner"] for row in report["impact"] if exceeds_plan(row)}:
        advice.insert(0, f"{counted(len(beyond), 'owner')} had more outages than the plan showed.")
    done = {host["name"] for host in report["hosts"] if state_of(host) == "done"}
    if stopped := sorted(done & {action["host"] for action in report["actions"] if action["what"] == STOPPED}):
        advice.append(f"A later run finished {listing(stopped)} after a failure. The actions below give the cause.")
    total, troubled = states.total(), sum(states[state] for state in NEED_ATTENTION)
    busy = sum(states[state] for state in UNDER_WAY)
    advice = out_of_service(report) + advice
    tone = "bad" if any(states[state] for state in BAD) else "busy" if busy else "warning"
    attention = f"{troubled} of {counted(total, 'host')} need{'s' * (troubled == 1)} attention."
    if busy:
        ended = f"The run is not over: {total - busy} of {counted(total, 'host')} finished."
        return Verdict(tone, f"{ended} {attention}" if troubled else ended, advice)
    if states["blocked"]:
        return Verdict(tone, f"The change is blocked for {states['blocked']} of {counted(total, 'host')}.", advice)
    if troubled:
        return Verdict(tone, attention, advice)
    if states["safe"]:
        return Verdict("good", f"The change is safe to run on {counted(states['safe'], 'host')}.", advice)
    if total and states["current"] == total:
        return Verdict("good", "No host needs any work.", advice)
    return Verdict("warning" if advice else "good", "The run is over, and no host needs attention.", advice)


def summary(report: Json) -> str:
    outcomes = Counter(map(state_of, report["hosts"]))
    kind = "planned_outages" if report.get("title") == PREVIEW else "measured_outages"
    # The report of an earlier release has only the rows.
    outages = [row[kind] or 0 for row in report["impact"]] or [bool(row.get("outage")) for row in report["workloads"]]
    counts = {
        "blocker": len(report["blockers"]),
        "caution": len(report["cautions"]),
        "workload outage": sum(outages),
        "circuit": len(report["services"]),
        "action": len(report["actions"]),
    }
    hosts = ", ".join(f"{count} {outcome.replace('_', ' ')}" for outcome, count in outcomes.most_common())
    rest = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
    people = listing(run_by(report))
    return " ".join(filter(None, [hosts and f"Hosts: {hosts}.", rest and f"{rest}.", people and f"Run by {people}."]))


def run_by(report: Json) -> list[str]:
    return [run["by"] for run in report.get("runs") or ()]


def out_of_service(report: Json) -> list[str]:
    is_over = not any(state_of(host) in UNDER_WAY for host in report["hosts"])
    leads = ("Left cordoned", "Left in maintenance") if is_over else ("Cordoned", "In maintenance")
    groups = zip(leads, nodes_out(report), strict=True)
    return [f"{lead}: {listing(nodes, _MOST_NODES)}." for lead, nodes in groups if nodes]


def _harm(report: Json) -> list[str]:
    hit = [row for plan in report["plans"] for row in plan["outages"]]
    off = [str(row.get("workload")) for row in hit if row.get("shutdown")]
    kind = "VM" if all(name.startswith("VirtualMachine") for name in off) else "workload"
    stays = f", and {counted(len(off), kind)} will stay off afterwards" * bool(off)
    return [f"{counted(len(hit), 'workload')} may have an outage{stays}."] * bool(hit)


def _estimate(report: Json) -> list[str]:
    sites: Counter[str] = Counter()
    for row in report["estimates"]:
        sites[row["site"]] += row["seconds"]
    if not sites:
        return ["There is no estimate of the time, as no earlier run has recorded one."] * bool(report["waves"])
    subject = "It" if len({host["site"] for host in report["hosts"]}) < 2 else "The slowest site with an estimate"
    return [f"{subject} will take about {roughly(max(sites.values()))}."]
