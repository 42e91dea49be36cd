"""What each pod's permissions are, and the entry that would give it those that it lacks."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from ..._core.data import listing
from ..._core.errors import Finding
from ..observe.model import ALLOW, SAFE_TO_EVICT, SAFE_VOLUMES, VETOES, Pod
from ..observe.snapshot import Snapshot
from ..observe.workloads import Job, name_in
from ..permissions import Allow, Entry, words_in
from ..settings import Settings
from .steps import Action, Need, Plan

OPTION = "workloads (maintain_workloads)"
# A CronJob names each Job after itself and the minute.
_JOB_OF_A_CRON_JOB = re.compile(r"Job [^/]+/(.+)-\d{8}")


@dataclass(frozen=True, slots=True)
class Permissions:
    # What the entries that match it say, or else its annotation.
    own: frozenset[Allow]
    from_entries: bool
    # With the options for all pods, and its consent to the autoscaler.
    granted: frozenset[Allow]

    def __contains__(self, word: Allow) -> bool:
        return word in self.granted


def permissions_of(pod: Pod, settings: Settings, jobs: Mapping[str, Job]) -> Permissions:
    entries = _matching(settings.workloads, pod, jobs)
    own = {word for entry in entries for word in entry.allow} if entries else _annotated(pod)[0]
    if Allow.NOTHING in own:
        own = {Allow.NOTHING}
    if settings.for_good:
        own.discard(Allow.RESTART_IN_PLACE)
    consents = pod.wishes.get(SAFE_TO_EVICT) == "true"
    all_listed = SAFE_VOLUMES in pod.wishes and set(pod.empty_dirs) <= set(pod.wishes[SAFE_VOLUMES].split(","))
    shared = {
        Allow.LOSE_EMPTYDIR: settings.delete_emptydir_data or consents or all_listed,
        Allow.LOSE_POD: settings.delete_unmanaged or consents,
        Allow.WAIT_FOR_NODE: settings.allow_pending,
    }
    return Permissions(frozenset(own), bool(entries), frozenset(own | {word for word in shared if shared[word]}))


def judge_wishes(snapshot: Snapshot, settings: Settings, plan: Plan) -> None:
    """Blocks for the pods that allow nothing, and names what pods ask for in vain."""
    for step in plan.steps:
        pod = step.subject
        if not isinstance(pod, Pod) or pod.ended or pod.deleting or pod.vmi_uid:
            continue
        allowed = permissions_of(pod, settings, snapshot.jobs)
        if Allow.NOTHING in allowed:
            source = "An entry for it" if allowed.from_entries else f"Its annotation {ALLOW}"
            plan.need("not_allowed", pod, f"{source} allows nothing.", "Wait until it has ended, or move it.", [pod])
        if not allowed.from_entries and (faults := _annotated(pod)[1]):
            message = f"Its annotation {listing(faults)}."
            plan.caution("unknown_permission", pod, message, f"Give {ALLOW} some of: {listing(Allow)}.")
        veto = next((f"{key}: {value}" for key, value in VETOES.items() if pod.wishes.get(key) == value), "")
        if veto and step.action is Action.EVICT and Allow.NOTHING not in allowed:
            message = f"It asks an autoscaler not to evict it ({veto}), which does not hold back a maintenance."
            plan.caution("veto_not_heeded", pod, message, f"To keep it, give it allow: nothing in {OPTION}.")


def block_for_needs(snapshot: Snapshot, taking: Collection[str], settings: Settings, plan: Plan) -> None:
    """Makes blockers of the plan's needs. Each prints one entry for a workload, with all that its pods lack."""
    lacking: dict[tuple[str, str], list[tuple[Pod, frozenset[Allow]]]] = defaultdict(list)
    reasons: dict[str, list[str]] = defaultdict(list)
    for need in plan.needs:
        for pod in need.pods:
            lacking[pod.namespace, _entry_name(pod, snapshot.jobs)].append((pod, need.allow))
            reasons[pod.uid].append(need.reason_for(pod))
    entries = {key: Entry(*key, allow=_enough(lacks, snapshot, taking, settings)) for key, lacks in lacking.items()}
    for need in plan.needs:
        own = dict.fromkeys(entries[pod.namespace, _entry_name(pod, snapshot.jobs)] for pod in need.pods)
        plan.block(need.code, need.subject, need.message, _remedy(need, own, snapshot, settings))
    for index, step in enumerate(plan.steps):
        if why := reasons.get(step.subject.uid):
            outage = step.outage and not step.for_good
            plan.steps[index] = replace(
                step, action=Action.BLOCKED, reason=" ".join(why), outage=outage, for_good=False
            )


def entry_for(pod: Pod, word: Allow, settings: Settings) -> Entry:
    """One that allows this, and all that the pod's annotation does."""
    return Entry(pod.namespace, _entry_name(pod, {}), allow=permissions_of(pod, settings, {}).own | {word})


def unmatched_entries(snapshot: Snapshot, entries: Iterable[Entry]) -> list[Finding]:
    """The snapshot must have all of the cluster's pods."""
    remedy = "Check its namespace and name. A workload that has no pod just now needs no action."
    return [
        Finding("entry_unmatched", str(entry), "This entry matches no pod of the cluster.", remedy)
        for entry in dict.fromkeys(entries)
        if not any(_matching([entry], pod, snapshot.jobs) for pod in snapshot.live_pods_in[entry.namespace])
    ]


def _matching(entries: Iterable[Entry], pod: Pod, jobs: Mapping[str, Job]) -> list[Entry]:
    """A VM has its strategy, so no entry is about its launcher."""
    if not entries or pod.vmi_uid:
        return []
    names = {_entry_name(pod, jobs), name_in(pod.workload), pod.controller.get("name", ""), pod.name}
    return [entry for entry in entries if entry.matches(pod.namespace, names, pod.labels)]


def _entry_name(pod: Pod, jobs: Mapping[str, Job]) -> str:
    """The one that outlasts the pod. Only the Jobs on the nodes in question have been read."""
    if job := jobs.get(pod.workload):
        return name_in(job.cron_job or pod.workload)
    found = _JOB_OF_A_CRON_JOB.fullmatch(pod.workload)
    return found[1] if found else name_in(pod.maker)


def _annotated(pod: Pod) -> tuple[set[Allow], list[str]]:
    """What its annotation allows, and the faults in that. A slip grants nothing, and takes no protection away."""
    allowed, faults = set(), []
    for key, text in pod.wishes.items():
        if key != ALLOW and not (key.startswith("edgeops") and _is_near(key.rpartition("/")[2], "allow")):
            continue
        if key != ALLOW:
            faults.append(f"{key} is unknown")
        for word in words_in(text):
            if key == ALLOW and word in tuple(Allow):
                allowed.add(Allow(word))
            elif _is_near(word, Allow.NOTHING) or word == "none":
                allowed.add(Allow.NOTHING)
                faults.append(f"{key} has {word[:80]!r}, which is taken as nothing")
            elif key == ALLOW:
                faults.append(f"{key} has {word[:80]!r}, which is unknown and allows no more")
    return allowed, faults


def _is_near(typed: str, word: str) -> bool:
    return bool(difflib.get_close_matches(typed.lower(), [word], cutoff=0.75))


def _enough(
    lacks: list[tuple[Pod, frozenset[Allow]]], snapshot: Snapshot, taking: Collection[str], settings: Settings
) -> frozenset[Allow]:
    stays = any(Allow.RESTART_IN_PLACE in words for _, words in lacks)
    enough: set[Allow] = set()
    for pod, words in lacks:
        if stays and pod.node in taking:
            is_lost = pod.runs_to_an_end and not pod.controller
            words = frozenset({Allow.RESTART_IN_PLACE, Allow.LOSE_POD} if is_lost else {Allow.RESTART_IN_PLACE})
        # The entry takes the place of the pod's annotation.
        enough |= words | permissions_of(pod, settings, snapshot.jobs).own
    return frozenset(enough - {Allow.NOTHING})


def _remedy(need: Need, entries: Collection[Entry], snapshot: Snapshot, settings: Settings) -> str:
    if settings.for_good and any(Allow.RESTART_IN_PLACE in entry.allow for entry in entries) and need.remedy:
        return need.remedy
    allowed = [permissions_of(pod, settings, snapshot.jobs) for pod in need.pods]
    how = f"add this to {OPTION}"
    if any(each.from_entries and Allow.NOTHING in each for each in allowed):
        how = f"put this in place of the entry of {OPTION} that allows nothing"
    lead = f"{need.remedy} Or {how}" if need.remedy else how[0].upper() + how[1:]
    return f"{lead}: {' '.join(map(str, entries))}"
