"""From what each host has found to the plan of the whole run: its sites, their verdicts, and their order. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from .._core.data import listing
from .._core.errors import Finding, MaintenanceError, Refused
from .._nodes.records.finished import REBOOT_IF_NEEDED, TESTS
from .._nodes.records.hold import is_same_change
from . import proof
from . import variables as v
from .canaries import Candidate, Fleet, schedule_of
from .change import ERRANDS
from .needs import holds_node, is_resumed, lacking, lacks_version
from .replies import Survey
from .schedule import Site
from .spec import HostSpec
from .state import (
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
    History,
    HostState,
)

_FLEETS = {
    "maintain_": Fleet("maintain_", ["1"], ["10%", "100%"], "0"),
    "upgrade_": Fleet("upgrade_", ["1"], ["5", "25", "50"], "0"),
}
_OF_A_FLEET = ("canaries", "batches", "max_failures")
# The inventory plugin's groups for a node's state and role.
_NO_PLACES = ("maintenance_", "role_")


@dataclass(frozen=True)
class Verdict:
    waves: list[list[str]] = field(default_factory=list)
    states: dict[str, HostState] = field(default_factory=dict)
    # Those of its blockers that no operation has reported.
    blockers: list[Finding] = field(default_factory=list)


def read_fleet(preset: str, action: str, lookup: v.Lookup, partial: bool = False) -> Fleet:
    """Raises for what is wrong with them whatever the sites turn out to be. A `partial` play orders its own hosts."""
    fleet = _FLEETS["upgrade_" if preset == "upgrade" else "maintain_"]
    if partial:
        if asked := [f"maintain_{name}" for name in _OF_A_FLEET if not v.is_blank(lookup(f"maintain_{name}"))]:
            raise MaintenanceError(
                f"{listing(asked)} cannot work in a play that has serial, or a strategy other than linear. "
                "Leave those out, or use the playbook edgeops.maintenance.maintain."
            )
        return Fleet(fleet.prefix, ["0"], ["100%"], None)
    # The upgrade's variables follow those of maintain, so both playbooks upgrade a fleet alike.
    prefix = "upgrade_" if action == "upgrade" else fleet.prefix
    if not v.is_blank(canaries := lookup(f"{prefix}canaries")):
        fleet = replace(fleet, canaries=list(map(str, v.items(canaries, "canaries") or ())))
    if not v.is_blank(batches := lookup(f"{prefix}batches")):
        fleet = replace(fleet, batches=list(map(str, v.items(batches, "batches") or ())))
    if not v.is_blank(max_failures := lookup(f"{prefix}max_failures")):
        fleet = replace(fleet, max_failures=str(max_failures))
    schedule_of([], replace(fleet, canaries=[]))
    return fleet


def key_of(host: str, spec: HostSpec, state: HostState, groups: list[str]) -> str:
    """The same for all hosts of one site."""
    if state.has_cluster:
        return state.site
    if state.is_located:
        return f"plain {spec.site or groups}"
    # A site keeps its hosts together, and so its name, also while its cluster does not answer.
    return f"host {host}" if spec.action == "upgrade" else f"silent {spec.site or spec.way}"


def given_name(spec: HostSpec, state: HostState, groups: list[str]) -> str:
    if state.is_located and not state.has_cluster:
        return spec.site or next(iter(groups), "standalone")
    return spec.site or spec.context


def name_sites(
    hosts: Mapping[str, list[str]], given: Mapping[str, str], groups: Mapping[str, list[str]]
) -> dict[str, str]:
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


def unfinished_id(spec: HostSpec, rows: Iterable[History]) -> str:
    """For a site without a cluster: the id of the same work, if its hosts' last reports say that one has not passed."""
    ids = (row.change for row in rows if row.begun)
    return next((other for other in ids if is_same_change(other, spec.id)), spec.id)


def with_history(spec: HostSpec, state: HostState) -> HostState:
    """A host without a cluster has only the report to say what it has done. One without `work` has done it all."""
    if state.has_cluster or spec.action == "upgrade":
        return state
    earlier = state.earlier
    if earlier == History() and state.last.change == spec.id:
        earlier = state.last
    if earlier.outcome == DONE and earlier.work is None:
        earlier = replace(earlier, work=spec.work)
    done = earlier.work or []
    finished = earlier.work is not None and not earlier.begun and set(spec.work) <= set(done)
    kept = [step for step in done if step not in (TESTS, REBOOT_IF_NEEDED)]
    return replace(state, earlier=earlier, finished=finished, done=kept)


def judge(
    specs: Mapping[str, HostSpec],
    states: Mapping[str, HostState],
    survey: Survey | None,
    drift: Mapping[str, list[Finding]],
) -> Verdict:
    """One site. `survey` is what impact_info said of it, if it was asked, and `drift` is beyond maintain_plan."""
    hosts, first = list(specs), next(iter(specs.values()))
    pending = [host for host in hosts if not states[host].outcome]
    if first.preset == "restore":
        return Verdict([pending], dict(states))
    if first.preset in ERRANDS:
        return Verdict(
            states={
                **states,
                **{host: _after_errand(first.preset, states[host], survey, host == pending[0]) for host in pending},
            }
        )
    others = [Finding(**blocker) for state in states.values() for blocker in state.blockers]
    if first.preset == "preview":
        return Verdict(
            states={**states, **{host: _previewed(specs[host], states[host], survey, bool(others)) for host in pending}}
        )
    found = {host: _with_site_plan(survey or Survey(), specs[host], states[host]) for host in hosts}
    paused = next((state.paused_at_first for state in states.values() if state.paused_at_first), "")
    found = {host: replace(state, paused_at_first=paused) for host, state in found.items()}
    pending = [host for host in pending if not found[host].outcome]
    own = named_twice(spec.node for spec in specs.values()) if survey else []
    own += [difference for host in pending for difference in drift.get(host, ())]
    surveyed = [Finding(**blocker) for blocker in (survey or Survey()).blockers]
    blockers = list(dict.fromkeys([*surveyed, *(others if pending else ()), *own]))
    refusal = (survey or Survey()).msg or (str(Refused("maintain this site", blockers)) if blockers else "")
    if troubled := [host for host in hosts if found[host].outcome in TROUBLES]:
        outcome, message = NOT_STARTED, f"{listing(troubled)} did not pass the checks."
    if refusal:
        outcome, message = REFUSED, refusal
    if refusal or troubled:
        found |= {host: _stopped(host, found[host], outcome, message) for host in pending}
        return Verdict([], found, own)
    if survey:
        host_of = {specs[host].node: host for host in pending}
        return Verdict([[host_of[node] for node in wave] for wave in survey.waves], found)
    # A host that is down goes first, so that no other goes down beside it.
    pending.sort(key=lambda host: not found[host].is_down)
    return Verdict(in_turns(pending, first.max_unavailable), found)


def in_turns(hosts: list[str], size: int) -> list[list[str]]:
    """The waves of a site whose hosts are not drained."""
    return [hosts[start : start + size] for start in range(0, len(hosts), size)]


def halted(states: Mapping[str, HostState]) -> dict[str, HostState]:
    """One site, once its downloads are over. If one has failed, no window opens for the others."""
    if not (troubled := [host for host, state in states.items() if state.outcome in TROUBLES]):
        return {}
    message = f"Its site stopped at {listing(troubled)}."
    return {host: _stopped(host, state, NOT_STARTED, message) for host, state in states.items() if not state.outcome}


def _stopped(host: str, state: HostState, outcome: str, message: str) -> HostState:
    """A peer may fail just because this node is out, as when its mirror ran there."""
    if outcome == NOT_STARTED and is_resumed(state):
        message += f" It is still half done. To finish it alone, add --limit {host}."
    return replace(state, outcome=outcome, message=message)


def candidate_of(site: Site, specs: Mapping[str, HostSpec], states: Mapping[str, HostState]) -> Candidate:
    names = [host for wave in site.waves for host in wave]
    working = [states[host] for host in names]
    troubled = any(state.outcome in TROUBLES for state in states.values())
    earlier = [state.last.outcome for state in states.values()]
    return Candidate(
        site,
        frozenset(item for host in names for item in _items(specs[host], states[host])),
        held_up=troubled or any(state.paused_at_first for state in working) or _is_closed(working),
        suspect=any(state.suspect and state.outcome != SKIPPED for state in states.values()),
        last=DONE if DONE in earlier else earlier[0],
    )


def deferred(states: Mapping[str, HostState]) -> dict[str, HostState]:
    """One site, once its downloads are over. If its window is closed to all its hosts, they need no turn."""
    waiting = {host: state for host, state in states.items() if not state.outcome}
    if not _is_closed(list(waiting.values())):
        return {}
    return {host: replace(state, outcome=DEFERRED, message=state.closed) for host, state in waiting.items()}


def _is_closed(states: list[HostState]) -> bool:
    """A node that an earlier run began gets its turn whatever the time."""
    return bool(states) and all(state.closed and not state.begun for state in states)


def _items(spec: HostSpec, state: HostState) -> Iterator[str]:
    """Each thing that a canary has to have had."""
    pending = state.pending
    # Otherwise it would wait for another site that has failed, and so miss its own way back.
    if not proof.has_failed_with_its_packages(spec, state):
        yield "the change"
    yield from (f"package {row['name']} {row['new']}" for row in pending.get("packages") or ())
    yield from (f"firmware {row['component']} {row['new']}" for row in pending.get("firmware") or ())
    if pending.get("reboot") or pending.get("reboot_expected"):
        yield "a reboot"
    if "kubernetes" in pending:
        yield f"kubernetes {pending['kubernetes']['new']}"


def _with_site_plan(survey: Survey, spec: HostSpec, state: HostState) -> HostState:
    state = replace(state, begun=spec.node in survey.begun)
    finished = spec.node in survey.already_finished if holds_node(spec, state) else state.finished
    if not state.outcome and state.upgrade == "current" and not spec.is_watched:
        return replace(state, outcome=SKIPPED, message=f"It runs {state.version} already.")
    if not state.outcome and finished and lacks_version(spec, state):
        message = f"It has finished {spec.id}, and lacks the version that is asked for now. Give a new maintain_id."
        return replace(state, outcome=REFUSED, message=message)
    if not state.outcome and finished and state.behind:
        return replace(state, outcome=BEHIND, message=lacking(state.behind))
    if not state.outcome and finished:
        return replace(state, outcome=SKIPPED, message="It had finished this change already.")
    return state


def _after_errand(preset: str, state: HostState, answer: Survey | None, is_first: bool) -> HostState:
    if preset == "status" or (preset == "unpause" and not state.has_cluster):
        return replace(state, outcome=SKIPPED)
    if not state.has_cluster:
        message = "A pause is stored in the cluster, and this host has none. Cancel its run instead."
        return replace(state, outcome=FAILED, message=message)
    if answer is None or answer.failed:
        return replace(state, outcome=FAILED, message=answer.msg if answer else "Its cluster could not be asked.")
    if preset == "unpause":
        return replace(state, outcome=UNPAUSED)
    in_hand = f"Work that has started continues: {listing(answer.begun)}." if answer.begun and is_first else ""
    return replace(state, outcome=PAUSED, message=in_hand)


def _previewed(spec: HostSpec, state: HostState, survey: Survey | None, blocked: bool) -> HostState:
    if not survey or survey.safe is None:
        return replace(state, outcome=FAILED, message=survey.msg if survey else "Its site could not be previewed.")
    if blocked or survey.blockers:
        return replace(state, outcome=BLOCKED)
    if state.suspect:
        return replace(state, outcome=UNCERTAIN, message=f"{proof.doubt_about(spec, state)} Its checks will run first.")
    return replace(state, outcome=SAFE if survey.safe else UNCERTAIN)


def named_twice(nodes: Iterable[str]) -> list[Finding]:
    twice = [name for name, count in Counter(nodes).items() if count > 1]
    remedy = "Give each host its own maintain_node. If they are clones in different clusters, set maintain_site."
    return [Finding("same_node", f"Node {listing(twice)}", "Several hosts name it.", remedy)] if twice else []
