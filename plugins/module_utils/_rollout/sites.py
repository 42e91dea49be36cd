"""From what each host has found to the plan of the whole run: its sites, their verdicts, and their order. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from .._core.data import Json, listing
from .._core.errors import Finding, MaintenanceError, Refused
from .._nodes.records.finished import TESTS
from .._nodes.records.hold import is_same_change
from . import proof
from . import variables as v
from .canaries import Candidate, schedule_of
from .change import ERRANDS
from .needs import is_resumed, lacking, lacks_version
from .outline import FIRMWARE, PACKAGES, REBOOT_IF_NEEDED, Outline
from .schedule import Site
from .seen import (
    BEHIND,
    BLOCKED,
    DEFERRED,
    DONE,
    FAILED,
    NOT_STARTED,
    PAUSED,
    REFUSED,
    SAFE,
    SKIPPED,
    TROUBLES,
    UNCERTAIN,
    UNPAUSED,
    Progress,
    Seen,
)
from .steps import drains

_FLEET_DEFAULTS: dict[str, Json] = {
    "maintain_": {"canaries": ["1"], "batches": ["10%", "100%"], "max_failures": "0"},
    "upgrade_": {"canaries": ["1"], "batches": ["5", "25", "50"], "max_failures": "0"},
}
# For a play that orders its hosts itself.
_ALL_AT_ONCE: Json = {"canaries": ["0"], "batches": ["100%"], "max_failures": None}
# The inventory plugin's groups for a node's state and role.
_NO_PLACES = ("maintenance_", "role_")


@dataclass(frozen=True)
class Verdict:
    waves: list[list[str]] = field(default_factory=list)
    seen: dict[str, Seen] = field(default_factory=dict)
    # Why the whole site is refused, and the blockers among that which no module has reported.
    refusal: str = ""
    blockers: list[Finding] = field(default_factory=list)


def read_fleet(preset: str, action: str, lookup: v.Lookup, partial: bool = False) -> Json:
    """Raises for what is wrong with them whatever the sites turn out to be."""
    prefix = "upgrade_" if preset == "upgrade" else "maintain_"
    fleet: Json = {"prefix": prefix, **_FLEET_DEFAULTS[prefix]}
    if partial:
        if asked := [
            f"maintain_{name}" for name in _FLEET_DEFAULTS[prefix] if not v.is_blank(lookup(f"maintain_{name}"))
        ]:
            raise MaintenanceError(
                f"{listing(asked)} cannot work in a play that has serial, or a strategy other than linear. "
                "Leave those out, or use the playbook edgeops.maintenance.maintain."
            )
        return fleet | _ALL_AT_ONCE
    for name in _FLEET_DEFAULTS[prefix]:
        # The upgrade's variables follow those of maintain, so both playbooks upgrade a fleet alike.
        if not v.is_blank(value := lookup(f"{'upgrade_' if action == 'upgrade' else prefix}{name}")):
            fleet[name] = str(value) if name == "max_failures" else list(map(str, v.items(value, name) or ()))
    schedule_of([], fleet | {"canaries": []})
    return fleet


def name_sites(hosts: Mapping[str, list[str]], given: Mapping[str, str], groups: Mapping[str, list[str]]) -> Json:
    """A name for each site that people know: the one given, or its inventory group, or else that of its first host."""
    everyone = {host for members in hosts.values() for host in members}
    places = [name for name in groups if not name.startswith(_NO_PLACES)]
    exact = {frozenset(everyone.intersection(groups[name])): name for name in reversed(places)}
    names = {}
    for site, members in hosts.items():
        fallback = members[0] if len(members) == 1 else f"site of {members[0]}"
        names[site] = given[site] or (len(members) > 1 and exact.get(frozenset(members))) or fallback
    counts = Counter(names.values())
    return {site: name if counts[name] == 1 else f"{name} ({hosts[site][0]})" for site, name in names.items()}


def places_of(hosts: Iterable[str], groups: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """The inventory groups of each host, the smallest first."""
    places: dict[str, list[str]] = {host: [] for host in hosts}
    for name in sorted(groups, key=lambda name: len(groups[name])):
        for host in () if name.startswith(_NO_PLACES) else places.keys() & groups[name]:
            places[host].append(name)
    return places


def unfinished_id(change: Outline, rows: Iterable[Json]) -> str:
    """For a site without a cluster: the id of the same work, if its hosts' last reports say that one has not passed."""
    ids = (row.get("change", "") for row in rows if row.get("begun"))
    return next((other for other in ids if is_same_change(other, change.id)), change.id)


def with_history(change: Outline, seen: Seen) -> Seen:
    """A host without a cluster has only the report to say what it has done. One without `work` has done it all."""
    if seen.has_cluster or change.action == "upgrade":
        return seen
    earlier = seen.earlier or (seen.last if seen.last.get("change") == change.id else {})
    if earlier.get("outcome") == DONE:
        earlier = {"work": change.work} | earlier
    done = earlier.get("work", [])
    finished = "work" in earlier and not earlier.get("begun") and set(change.work) <= set(done)
    kept = [step for step in done if step not in (TESTS, REBOOT_IF_NEEDED)]
    return replace(seen, earlier=earlier, finished=finished, record=Progress(done=kept))


def judge(
    outlines: Mapping[str, Outline], seens: Mapping[str, Seen], survey: Json | None, drift: Mapping[str, list[Finding]]
) -> Verdict:
    """One site. `survey` is what impact_info said of it, if it was asked, and `drift` is beyond maintain_plan."""
    hosts, first = list(outlines), next(iter(outlines.values()))
    pending = [host for host in hosts if not seens[host].outcome]
    if first.preset == "restore":
        return Verdict([pending], dict(seens))
    if first.preset in ERRANDS:
        return Verdict(seen={**seens, **{host: _after_errand(first.preset, seens[host], survey) for host in pending}})
    others = [Finding(**blocker) for seen in seens.values() for blocker in seen.blockers]
    if first.preset == "preview":
        return Verdict(
            seen={**seens, **{host: _previewed(outlines[host], seens[host], survey, bool(others)) for host in pending}}
        )
    found = {host: _with_site_plan(survey or {}, outlines[host], seens[host]) for host in hosts}
    paused = next((seen.paused_at_first for seen in seens.values() if seen.paused_at_first), "")
    found = {host: replace(seen, paused_at_first=paused) for host, seen in found.items()}
    pending = [host for host in pending if not found[host].outcome]
    own = named_twice(outline.node for outline in outlines.values()) if survey else []
    own += [difference for host in pending for difference in drift.get(host, ())]
    surveyed = [Finding(**blocker) for blocker in (survey or {}).get("blockers", ())]
    blockers = list(dict.fromkeys([*surveyed, *(others if pending else ()), *own]))
    refusal = (survey or {}).get("msg") or (str(Refused("maintain this site", blockers)) if blockers else "")
    if troubled := [host for host in hosts if found[host].outcome in TROUBLES]:
        outcome, message = NOT_STARTED, f"{listing(troubled)} did not pass the checks."
    if refusal:
        outcome, message = REFUSED, refusal
    if refusal or troubled:
        found |= {host: _stopped(host, found[host], outcome, message) for host in pending}
        return Verdict([], found, refusal, own)
    if survey:
        host_of = {outlines[host].node: host for host in pending}
        return Verdict([[host_of[node] for node in wave] for wave in survey["waves"]], found)
    return Verdict(in_turns(pending, first.max_unavailable), found)


def in_turns(hosts: list[str], size: int) -> list[list[str]]:
    """The waves of a site whose hosts are not drained."""
    return [hosts[start : start + size] for start in range(0, len(hosts), size)]


def halted(seens: Mapping[str, Seen]) -> dict[str, Seen]:
    """One site, once its downloads are over. If one has failed, no window opens for the others."""
    if not (troubled := [host for host, seen in seens.items() if seen.outcome in TROUBLES]):
        return {}
    message = f"Its site stopped at {listing(troubled)}."
    return {host: _stopped(host, seen, NOT_STARTED, message) for host, seen in seens.items() if not seen.outcome}


def _stopped(host: str, seen: Seen, outcome: str, message: str) -> Seen:
    """A peer may fail just because this node is out, as when its mirror ran there."""
    if outcome == NOT_STARTED and is_resumed(seen):
        message += f" It is still half done. To finish it alone, add --limit {host}."
    return replace(seen, outcome=outcome, message=message)


def candidate_of(site: Site, seens: Mapping[str, Seen]) -> Candidate:
    working = [seens[host] for wave in site.waves for host in wave]
    troubled = any(seen.outcome in TROUBLES for seen in seens.values())
    earlier = [seen.last.get("outcome", "") for seen in seens.values()]
    return Candidate(
        site,
        frozenset(item for seen in working for item in _items(seen.pending)),
        held_up=troubled or any(seen.paused_at_first for seen in working) or _is_closed(working),
        suspect=any(seen.suspect and seen.outcome != SKIPPED for seen in seens.values()),
        last=DONE if DONE in earlier else earlier[0],
    )


def deferred(seens: Mapping[str, Seen]) -> dict[str, Seen]:
    """One site, once its downloads are over. If its window is closed to all its hosts, they need no turn."""
    waiting = {host: seen for host, seen in seens.items() if not seen.outcome}
    if not _is_closed(list(waiting.values())):
        return {}
    return {host: replace(seen, outcome=DEFERRED, message=seen.closed) for host, seen in waiting.items()}


def _is_closed(seens: list[Seen]) -> bool:
    """A node that an earlier run began is finished whatever the time."""
    return bool(seens) and all(seen.closed and not seen.begun for seen in seens)


def _items(pending: Json) -> Iterator[str]:
    """Each thing that a canary has to have had."""
    yield "the change"
    yield from (f"package {row['name']} {row['new']}" for row in pending.get(PACKAGES) or ())
    yield from (f"firmware {row['component']} {row['new']}" for row in pending.get(FIRMWARE) or ())
    if pending.get("reboot") or pending.get("reboot_expected"):
        yield "a reboot"
    if "kubernetes" in pending:
        yield f"kubernetes {pending['kubernetes']['new']}"


def _with_site_plan(survey: Json, change: Outline, seen: Seen) -> Seen:
    seen = replace(seen, begun=change.node in survey.get("begun", ()))
    finished = change.node in survey.get("already_finished", ()) if drains(change, seen) else seen.finished
    if not seen.outcome and seen.upgrade == "current" and not change.is_watched:
        return replace(seen, outcome=SKIPPED, message=f"It runs {seen.version} already.")
    if not seen.outcome and finished and lacks_version(change, seen):
        message = f"It has finished {change.id}, and lacks the version that is asked for now. Give a new maintain_id."
        return replace(seen, outcome=REFUSED, message=message)
    if not seen.outcome and finished and seen.behind:
        return replace(seen, outcome=BEHIND, message=lacking(seen.behind))
    if not seen.outcome and finished:
        return replace(seen, outcome=SKIPPED, message="It had finished this change already.")
    return seen


def _after_errand(preset: str, seen: Seen, answer: Json | None) -> Seen:
    if preset == "status" or (preset == "unpause" and not seen.has_cluster):
        return replace(seen, outcome=SKIPPED)
    if not seen.has_cluster:
        message = "A pause is stored in the cluster, and this host has none. Cancel its run instead."
        return replace(seen, outcome=FAILED, message=message)
    if answer is None or "msg" in answer:
        return replace(seen, outcome=FAILED, message=(answer or {}).get("msg", "Its cluster could not be asked."))
    if preset == "unpause":
        return replace(seen, outcome=UNPAUSED)
    in_hand = f"Work that has started continues: {listing(answer['begun'])}." if answer.get("begun") else ""
    return replace(seen, outcome=PAUSED, message=in_hand * seen.surveys)


def _previewed(change: Outline, seen: Seen, survey: Json | None, blocked: bool) -> Seen:
    if not survey or "safe" not in survey:
        return replace(seen, outcome=FAILED, message=(survey or {}).get("msg", "Its site could not be previewed."))
    if blocked or survey["blockers"]:
        return replace(seen, outcome=BLOCKED)
    if seen.suspect:
        return replace(seen, outcome=UNCERTAIN, message=f"{proof.doubt_about(change, seen)} Its checks will run first.")
    return replace(seen, outcome=SAFE if survey["safe"] else UNCERTAIN)


def named_twice(nodes: Iterable[str]) -> list[Finding]:
    twice = [name for name, count in Counter(nodes).items() if count > 1]
    remedy = "Give each host its own maintain_node. If they are clones in different clusters, set maintain_site."
    return [Finding("same_node", f"Node {listing(twice)}", "Several hosts name it.", remedy)] if twice else []
