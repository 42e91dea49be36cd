"""What a plan says about room: where each workload can go, in which order, and what to do if it may find none."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from ..._core.data import listing
from ..observe.guests import Vmi
from ..observe.model import Pod
from ..permissions import Allow
from ..settings import Settings
from .capacity import Contest
from .obstacles import ways_to_place
from .ordering import Order, order_for
from .permission_rules import permissions_of
from .placement import Mover, Placement
from .platform_rules import may_wait_for_its_node
from .steps import Action, Plan, Step
from .vm_rules import restart_later

DESTINATIONS_SHOWN = 5
# The code of the one caution that keeps a plan from being called safe.
TIGHT_ROOM = "tight_room"


def judge_room(placement: Placement, others: list[Mover], settings: Settings, plan: Plan) -> None:
    """`others` are on their way off nodes that other runs are draining."""
    moving = {step.mover: step.subject for step in plan.steps if step.mover}
    contest = Contest(placement, [*moving, *others])
    unsure = {mover for mover in moving if not contest.is_sure(mover)}
    pods = {mover: pod for mover, pod in moving.items() if isinstance(pod, Pod)}
    snapshot = placement.snapshot
    spare = {m for m in unsure & pods.keys() if may_wait_for_its_node(pods[m], placement, settings)}
    patient = {
        m for m in unsure & pods.keys() if Allow.WAIT_FOR_NODE in permissions_of(pods[m], settings, snapshot.jobs)
    }
    order = Order()
    # One run can keep an order, but several side by side cannot.
    if (needy := (unsure & pods.keys()) - spare) and len(placement.taking) == 1 and not others:
        order = order_for(placement, list(pods), needy, [mover for mover in moving if mover not in pods])
    for index, step in enumerate(plan.steps):
        if (mover := step.mover) is None:
            continue
        if unmodelled := contest.unmodelled(mover):
            message = f"It has {listing(unmodelled)}, which this check of room does not model."
            plan.caution("rule_not_modelled", step.subject, message, "Check that it can be scheduled elsewhere.")
        nodes = tuple(node.name for node in islice(placement.destinations(mover), DESTINATIONS_SHOWN))
        step = replace(step, turn=order.turns.get(mover, 0))
        if mover in spare:
            step = replace(step, reason=f"{step.reason}; it may wait for its node, as the platform has another replica")
        elif mover not in unsure:
            step = replace(step, destinations=nodes)
        elif mover in order.lucky and mover not in patient:
            step = _left_to_luck(replace(step, destinations=nodes), plan)
        elif step.turn and mover not in order.lucky:
            step = _sent_ahead(replace(step, destinations=nodes), plan)
        else:
            cause = f"the others that move may take its room on {listing(nodes)}" if nodes else placement.explain(mover)
            step = _without_room(step, cause, bool(nodes), ways_to_place(mover, placement), mover in patient, plan)
        plan.steps[index] = step
    for pod in (pods[mover] for mover in (*order.turns, *order.lucky) if mover not in spare):
        plan.placed[pod.workload] = sum(bool(other.node) for other in snapshot.live_pods_of[pod.workload])


def _sent_ahead(step: Step, plan: Plan) -> Step:
    message = "Other pods could take its room, so they are evicted only once its replacement has a node."
    plan.caution("evicted_first", step.subject, message, "No action is needed; the drain takes a little longer.")
    return replace(step, reason=f"{step.reason}; it goes ahead of those that could take its room")


def _left_to_luck(step: Step, plan: Plan) -> Step:
    message = "There is room for all that moves, but the scheduler may place the others so that it is left Pending."
    plan.caution(TIGHT_ROOM, step.subject, message, "Make room. If it is left Pending, the run stops before the work.")
    return replace(step, reason=f"{step.reason}, if the scheduler leaves it room", outage=True)


def _without_room(step: Step, cause: str, fits_alone: bool, ways: str, may_wait: bool, plan: Plan) -> Step:
    if step.action is Action.RESTART_ELSEWHERE:
        return restart_later(step, cause, plan)
    message = f"It may find no node: {cause}." if fits_alone else f"No other node can take it: {cause}."
    if isinstance(step.subject, Vmi):
        # Not for force to settle: which VMs give way to which is the user's choice.
        plan.block("capacity", step.subject, message, "Make room, or give it or another VM a shutdown strategy.")
        return replace(step, action=Action.BLOCKED, reason=cause)
    if may_wait:
        plan.caution("pending", step.subject, message, "It waits until its node is back.")
    else:
        remedy = f"{ways} Or set allow_pending for all pods." if ways else "Set allow_pending to let all pods wait."
        plan.need("capacity", step.subject, message, remedy, [step.subject], Allow.WAIT_FOR_NODE)
    loss = f"; it loses {step.loses}" if step.loses else ""
    return replace(step, reason=f"it may be Pending until its node is back: {cause}{loss}", outage=True)
