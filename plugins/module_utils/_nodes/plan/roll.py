"""A whole roll, played through: the most outages and moves of each workload, wherever the scheduler puts its pods.

A pod or a VM is hit on its own node, and again on each node that it can reach before that one is drained.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from ..observe.guests import VM, Strategy, Vmi
from ..observe.model import Pod
from ..observe.requests import Amounts
from ..observe.snapshot import Snapshot
from ..observe.workloads import kind_of
from ..permissions import Allow
from ..records.finished import PARK
from ..records.record import record_of
from ..settings import Settings
from .harm import Hit, is_guarded, is_passing, lasting_name, outages_of, restarts_of
from .last_serving import about_to_serve, may_hand_over
from .permission_rules import permissions_of
from .placement import Mover, Placement
from .pod_rules import mover_of_pod
from .room_ahead import Load, Nodes, RoomAhead
from .steps import STOPS, Action, Plan, Step
from .vm_rules import mover_of_vm


@dataclass(frozen=True, slots=True)
class _Traveller:
    step: Step
    load: Load


def play(
    snapshot: Snapshot,
    plans: Mapping[str, Plan],
    waves: Sequence[Sequence[str]],
    settings: Settings,
    returning: Collection[str] = (),
) -> dict[str, Hit]:
    """By each workload's lasting name. `plans` are for each node of the waves, on the cluster as it is now."""
    hits: dict[str, Hit] = {}
    played = _Roll(snapshot, plans, waves, settings, returning).hits() if len(snapshot.nodes) > 1 else ()
    for name, hit in chain(restarts_of(snapshot, plans.values()), played):
        # The Jobs of one CronJob have one name.
        other = hits.get(name, Hit(""))
        hits[name] = replace(hit, outages=hit.outages + other.outages, moves=hit.moves + other.moves)
    for node, plan in plans.items():
        for name, hit in outages_of(snapshot, plan, [node]).items():
            # Room is judged again at the node's turn, when an earlier node has come back empty.
            for_lack_of_room = name in hits and not hit.shutdown and name in snapshot.replicas and node not in waves[0]
            hit = replace(hit, certain_at="") if for_lack_of_room else hit
            hits[name] = hits.get(name, hit).at_least(hit)
    return {name: hit for name, hit in hits.items() if hit.outages or hit.moves}


class _Roll:
    def __init__(
        self,
        snapshot: Snapshot,
        plans: Mapping[str, Plan],
        waves: Sequence[Sequence[str]],
        settings: Settings,
        returning: Collection[str],
    ) -> None:
        self._snapshot, self._settings, self._waves = snapshot, settings, waves
        self._wave_of = {name: index for index, wave in enumerate(waves) for name in wave}
        # The nodes of one wave go in any order. One that is cordoned takes no pod before its turn.
        waiting = [[name for name in wave if not snapshot.nodes[name].cordoned] for wave in waves]
        self._ahead = [frozenset(chain(*waiting[index:])) for index in range(len(waves))]
        own = {name: settings.for_node(name) for name in self._wave_of}
        self._forced = {name for name in own if own[name].force}
        self._travellers = [
            _Traveller(step, load)
            for node, plan in plans.items()
            for step in plan.steps
            if (load := self._load_of(step, node))
        ]
        unplaced = (pod for pod in snapshot.pods_on[""] if pod.controller and not (pod.ended or pod.deleting))
        self._travellers += [
            _Traveller(Step(pod, Action.EVICT, ""), Load("", mover_of_pod(pod)))
            for pod in unplaced
            if not (pod.vmi_uid or pod.of_daemon_set)
        ]
        loads = [traveller.load for traveller in self._travellers]
        # Such a node may be full of pods that have waited for it, or may not come back at all.
        any_wait = functools.cache(
            lambda entries: self._any_may_wait(replace(settings, workloads=entries, allow_pending=False))
        )
        no_refuge = {
            name
            for name in own
            if own[name].allow_pending or PARK in (own[name].work or ()) or any_wait(own[name].workloads)
        }
        self._room = RoomAhead(Placement(snapshot, (), returning), waves, loads, no_refuge)
        records = (record_of(snapshot.nodes[name].raw) for name in self._wave_of)
        self._ready_before: Counter[str] = Counter()
        for record in filter(None, records):
            self._ready_before |= Counter(record.carried.get("ready", {}))

    def hits(self) -> Iterator[tuple[str, Hit]]:
        workloads: dict[str, list[_Traveller]] = defaultdict(list)
        for traveller in self._travellers:
            if isinstance(subject := traveller.step.subject, Vmi):
                yield str(subject), self._of_vm(traveller.step, traveller.load)
            else:
                workloads[subject.workload].append(traveller)
        for travellers in workloads.values():
            pod = travellers[0].step.subject
            assert isinstance(pod, Pod)
            yield lasting_name(pod, self._snapshot), self._of_pods(pod, travellers)
        yield from self._of_vms_about_to_start()

    def _any_may_wait(self, settings: Settings) -> bool:
        """Of the pods that are not counted on their own node already."""
        pods = (t.step.subject for t in self._travellers if isinstance(t.step.subject, Pod) and not t.load.returns)
        return any(Allow.WAIT_FOR_NODE in permissions_of(pod, settings, self._snapshot.jobs) for pod in pods)

    def _load_of(self, step: Step, node: str) -> Load | None:
        subject = step.subject
        if isinstance(subject, Pod):
            # A StatefulSet makes a pod again only when the old one has gone.
            owed = subject.deleting and kind_of(subject.workload) == "StatefulSet"
            stuck = step.action is Action.BLOCKED or (step.action is Action.STAY and step.outage and not step.kept)
            if not (step.mover or owed or (stuck and subject.controller)):
                return None
            waits = step.action is Action.EVICT and not step.destinations
            return Load(node, step.mover or mover_of_pod(subject), waits or subject.ignores_cordon)
        if step.for_good or step.action is Action.AWAIT or (subject.node or node) != node:
            return None
        vm = self._snapshot.vms.get(subject.key)
        migrates = step.action not in STOPS and not step.outage
        mover = step.mover or mover_of_vm(subject, None if migrates else vm, self._snapshot)
        return Load(node, mover, self._settings.return_vms if migrates else step.action is Action.RESTART_AFTER)

    def _later(self, load: Load) -> Nodes:
        """The nodes on which it may be hit again."""
        ahead = self._ahead[self._wave_of.get(load.home, 0)] if self._ahead else frozenset()
        return (self._room.reach(load.mover) & ahead) - {load.home}

    def _of_vm(self, step: Step, load: Load) -> Hit:
        assert isinstance(step.subject, Vmi)
        vm, later, home = self._snapshot.vms.get(step.subject.key), self._later(load), self._snapshot.nodes[load.home]
        if step.action is Action.BLOCKED and step.subject.unmigratable:
            return Hit(step.answerable)
        if step.action in STOPS or step.outage:
            # It starts on its own node, unless someone else has cordoned that.
            pinned = vm and vm.strategy == Strategy.RESTART_AFTER and (home.in_maintenance or not home.cordoned)
            stops = 1 if pinned and step.action in STOPS else 1 + len(later)
            forced = stops > 1 and not self._forced.isdisjoint(later)
            return Hit(step.answerable, stops, 0 if pinned else stops, shutdown=forced)
        if load.returns:
            later &= frozenset(self._waves[self._wave_of[load.home]])
        stranded = self._short_of_room(load, self._forced & {load.home, *later})
        return Hit(step.answerable, int(stranded > 0), (1 + len(later)) * (1 + load.returns), shutdown=stranded > 0)

    def _of_pods(self, pod: Pod, travellers: list[_Traveller]) -> Hit:
        snapshot, load = self._snapshot, travellers[0].load
        homes = Counter(traveller.load.home for traveller in travellers if traveller.load.home)
        arrivals = Counter(chain.from_iterable(self._later(traveller.load) for traveller in travellers))
        apart = all(self._room.shuns_its_own(traveller.load.mover) for traveller in travellers)
        moves = sum(homes.values()) + (len(arrivals.keys() - homes.keys()) if apart else sum(arrivals.values()))
        job = snapshot.jobs.get(pod.workload)
        fails = job is not None and job.on_eviction == "Count" and job.retries < moves
        hit = Hit(travellers[0].step.answerable, moves=moves, shutdown=fails, passing=is_passing(pod))
        serving = snapshot.siblings[pod.workload]
        if serving:
            serving = serving + about_to_serve(pod, snapshot)
        if any(sibling.node and sibling.node not in self._wave_of for sibling in serving):
            return hit
        size = max(1, len(serving), self._ready_before[pod.workload])
        requests = _least([traveller.load.mover.requests for traveller in travellers])
        together = {name for name, count in homes.items() if count >= size}
        if size == 1:
            together |= arrivals.keys()
        elif not apart:
            roomy = self._room.fitting(_times(requests, size))
            together |= roomy.intersection(name for name, count in arrivals.items() if count >= size)
            joined = (name for name, count in homes.items() if count + arrivals[name] >= size)
            together |= {name for name in joined if self._room.fits(name, _times(requests, size - homes[name]))}
        # Its replacement may land on the same node, and then goes down with that.
        again = len(together) if pod.ignores_cordon else int(pod.bound_by_maker and len(together) == 1)
        if is_guarded(pod, snapshot):
            return replace(hit, outages=again if pod.ignores_cordon else 0)
        if size > 1 and may_hand_over(pod, snapshot) and not pod.ignores_cordon:
            nowhere_else = pod.bound_by_maker and len(homes) == 1
            return replace(hit, outages=max(self._short_of_room(load, together), int(nowhere_else and bool(together))))
        certain = next((name for name, count in homes.items() if count >= size), "")
        return replace(hit, outages=len(together) + again, certain_at=certain)

    def _short_of_room(self, load: Load, nodes: Collection[str]) -> int:
        """On how many of these nodes it may find nowhere to go. The planner itself has judged the very first."""
        waves = [self._wave_of[name] for name in nodes if [name] != self._waves[0] or name != load.home]
        unsure = self._room.unsure(load.mover, set(waves)) if waves else ()
        return sum(index in unsure for index in waves)

    def _of_vms_about_to_start(self) -> Iterator[tuple[str, Hit]]:
        """A run that was cut off has stopped them, and starts them elsewhere when it is resumed."""
        running = {vmi.key for vmi in self._snapshot.vmis if vmi.node and not (vmi.ended or vmi.deleting)}
        for key, vm in self._snapshot.vms.items():
            if vm.stop_record and vm.strategy == Strategy.RESTART_ELSEWHERE and key not in running:
                stops = len(self._later(Load("", Mover(vm.namespace, {}, {}, vm.rules, vm.claims, guest=True))))
                yield VM.label(vm.name, vm.namespace), Hit(vm.owner or vm.namespace, stops, stops)


def _least(requests: list[Amounts]) -> Amounts:
    return {name: min(each.get(name, 0) for each in requests) for name in requests[0]}


def _times(requests: Amounts, count: int) -> Amounts:
    return {name: amount * count for name, amount in requests.items()}
