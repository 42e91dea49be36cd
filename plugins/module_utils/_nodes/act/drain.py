"""Carrying out a plan: VMs and pods leave side by side, until the node is empty."""

from __future__ import annotations

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import POD, field_is
from ..._clients.kube.watch import Watch
from ..._core.data import Json, dig
from ..._core.errors import Finding
from ..._core.run import Run
from ..observe.guests import VMI, Vmi
from ..observe.model import Pod, has_ended
from ..plan.steps import STOPS, Action, Plan, Step
from ..settings import Settings
from .evictions import Evictions
from .handovers import Handovers
from .launchers import Launchers
from .migrations import Migrations
from .openings import Openings
from .replacements import Turns
from .stopping import Stops

STILL_THERE = "The node stays in maintenance. Fix what blocks them and run it again, or leave with state: absent."


def drain(cluster: Cluster, name: str, plan: Plan, settings: Settings, run: Run, evict: bool = True) -> bool:
    """False if a workload has arrived that the plan does not know. Without `evict`, only VMs and early turns leave."""
    steps = [step for step in plan.steps if step.action is not Action.STAY]
    if not evict:
        # An operator may need the other pods of a workload to move before it opens its budget.
        shut = {_workload(step) for step in steps if step.shut_budget}
        steps = [step for step in steps if _goes_early(step) or _workload(step) in shut]
    stops = Stops(cluster, name)
    stops.rehearse(_doing(steps, *STOPS))
    openings = Openings([] if run.check_mode else steps)
    unasked = [step for step in _doing(steps, *STOPS) if step.subject.uid in openings.held]
    for step in steps:
        if step.action in STOPS:
            if step.subject.uid not in openings.held:
                stops.ask(step)
        elif run.check_mode and step.action is not Action.AWAIT:
            run.did(str(step.subject), "evicted" if step.action is Action.EVICT else "asked to migrate", step.reason)
    if run.check_mode or plan.hung:
        return True
    pods = Watch(cluster, POD, fields=field_is("spec.nodeName", name))
    vmis = Watch(cluster, VMI)
    launchers = Launchers(cluster, name, _doing(steps, Action.MIGRATE), pods, vmis)
    migrations = Migrations(cluster, name, _doing(steps, Action.MIGRATE), vmis, settings)
    evictions = Evictions(cluster, _doing(steps, Action.EVICT), pods)
    turns = Turns(cluster, name, plan, settings)
    handovers = Handovers(cluster, steps)
    awaited = _doing(steps, Action.AWAIT, *STOPS)

    def pending() -> list[str]:
        unplaced = turns.advance() + handovers.advance()
        evicting = evictions.advance(turns.now, {*handovers.kept, *openings.held})
        if openings.release(evictions.not_evicted):
            for step in unasked:
                stops.ask(step)
            evicting = evictions.advance(turns.now, handovers.kept)
        left = stops.advance() + migrations.advance() + evicting + unplaced
        left += [_awaited(s) for s in awaited if s.subject.uid not in openings.held and _is_there(s, pods, vmis)]
        without_guest = launchers.advance()
        return left or without_guest

    try:
        run.wait(pending, poll=0.25, remedy=STILL_THERE)
    finally:
        plan.steps = [migrations.changed.get(step.subject.uid, step) for step in plan.steps]
    known = {step.subject.uid for step in plan.steps}
    newcomers = [pod for pod in map(Pod.of, pods.items()) if _is_newcomer(pod, known, evict)]
    pods.close()
    rebinding = plan.rebinding()
    back = [pod for pod in newcomers if pod.bound_by_maker and pod.controller.get("uid") in rebinding]
    message = "Its controller puts it on this node whatever the cordon says, so it is left there."
    run.caution(*(Finding("bound_to_node", str(pod), message, "Expect it to be down with the node.") for pod in back))
    return plan.in_place or len(newcomers) == len(back)


def _goes_early(step: Step) -> bool:
    """Whether it needs more care than Harvester's own drain takes."""
    return bool(step.turn or step.hands_over or isinstance(step.subject, Vmi) or _is_left_to_finish(step))


def _workload(step: Step) -> str:
    return step.subject.workload if isinstance(step.subject, Pod) else ""


def _is_left_to_finish(step: Step) -> bool:
    pod = step.subject
    return step.action is Action.AWAIT and isinstance(pod, Pod) and not (pod.deleting or pod.vmi_uid)


def _awaited(step: Step) -> str:
    return f"{step.subject} to {'finish' if _is_left_to_finish(step) else 'stop'}"


def _doing(steps: list[Step], *actions: Action) -> list[Step]:
    return [step for step in steps if step.action in actions]


def _is_there(step: Step, pods: Watch, vmis: Watch) -> bool:
    subject = step.subject
    obj: Json | None = (pods if isinstance(subject, Pod) else vmis).get(subject.name, subject.namespace)
    over = isinstance(subject, Pod) and obj is not None and has_ended(obj)
    return dig(obj, "metadata", "uid") == subject.uid and not over


def _is_newcomer(pod: Pod, known: set[str], evict: bool) -> bool:
    """One that was placed here between our look and the cordon."""
    if pod.ended or pod.uid in known or pod.vmi_uid in known:
        return False
    return bool(pod.vmi_uid) or (evict and not may_remain(pod))


def may_remain(pod: Pod) -> bool:
    """Whether an empty node can hold this pod. Evicting one that a cordon does not keep away would never end."""
    return pod.ended or pod.mirror or pod.of_daemon_set or pod.hotplug or pod.ignores_cordon
