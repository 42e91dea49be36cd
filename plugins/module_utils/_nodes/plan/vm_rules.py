"""What becomes of each VM, by its strategy and by whether it can move."""

from __future__ import annotations

from dataclasses import replace

from ..._core.data import listing
from ..observe.guests import STRATEGY, Strategy, Vm, Vmi
from ..observe.model import HOSTNAME
from ..observe.requests import ONE
from ..observe.snapshot import Snapshot
from ..records.stop_record import stop_record
from ..settings import Settings
from .launcher_rules import rules_to_migrate, rules_to_restart
from .placement import Mover, Placement
from .steps import STOPS, Action, Plan, Step

_ACTIONS = {
    Strategy.SHUTDOWN: Action.SHUTDOWN,
    Strategy.RESTART_ELSEWHERE: Action.RESTART_ELSEWHERE,
    Strategy.RESTART_AFTER: Action.RESTART_AFTER,
}


def step_for_vm(vmi: Vmi, placement: Placement, settings: Settings, plan: Plan, stranded_by: str = "") -> Step:
    """`stranded_by` names a volume whose data is only on the nodes that are taken."""
    vm = _vm_of(vmi, placement.snapshot)
    step = Step(vmi, Action.MIGRATE, "its strategy is Migrate", owner=vm.owner if vm else "")
    if stopping := _already_stopping(step, vmi, vm):
        return stopping
    strategy = _strategy(vmi, vm, plan)
    mover = mover_of_vm(vmi, vm if strategy is Strategy.RESTART_ELSEWHERE else None, placement.snapshot)
    nowhere = "" if next(placement.destinations(mover), None) else placement.explain(mover)
    step = replace(step, reason=f"its strategy is {strategy}")
    if strategy is Strategy.MIGRATE:
        if stranded_by:
            return cannot_move(
                step, "last_replica", f"the last healthy replica of {stranded_by} is on the node", settings, plan
            )
        if vmi.unmigratable:
            return cannot_move(
                step, "vm_not_migratable", f"it cannot migrate live ({vmi.unmigratable})", settings, plan
            )
        if targets := placement.under_way(vmi.uid):
            return replace(step, reason="it is migrating already", destinations=targets)
        if nowhere and vm and HOSTNAME in vmi.rules.node_selector.keys() - vm.rules.node_selector.keys():
            nowhere = "it was started on this node after a maintenance, and stays tied to it until it is restarted"
        if nowhere:
            return cannot_move(step, "vm_no_destination", f"no other node can take it: {nowhere}", settings, plan)
        return replace(step, mover=mover)
    step = _stopped(step, _ACTIONS[strategy], vm, settings, plan)
    if step.action is not Action.RESTART_ELSEWHERE:
        return step
    if stranded_by or nowhere:
        return restart_later(step, nowhere or f"the last healthy replica of {stranded_by} is on the node", plan)
    return replace(step, mover=mover)


def step_in_place(vmi: Vmi, snapshot: Snapshot, settings: Settings, plan: Plan) -> Step:
    """On a one-node cluster that is to reboot."""
    vm = _vm_of(vmi, snapshot)
    step = Step(vmi, Action.STAY, "the cluster has no other node", owner=vm.owner if vm else "")
    if stopping := _already_stopping(step, vmi, vm):
        return stopping
    strategy = _strategy(vmi, vm, plan)
    if strategy is Strategy.MIGRATE and vm:
        return replace(step, action=Action.RESTART_AFTER, outage=True)
    if strategy is Strategy.SHUTDOWN:
        return _stopped(replace(step, reason="its strategy is Shutdown"), Action.SHUTDOWN, vm, settings, plan)
    return _stopped(step, Action.RESTART_AFTER, vm, settings, plan)


def judge_backups(snapshot: Snapshot, plan: Plan) -> None:
    """Blocks the stops that Harvester would refuse for ever. No force gets past its webhook."""
    for index, step in enumerate(plan.steps):
        vm = _vm_of(step.subject, snapshot) if step.action in STOPS and isinstance(step.subject, Vmi) else None
        if not (vm and vm.always):
            continue
        if snapshot.backups is None:
            message = "This account may not read Harvester's backups, and an unfinished one keeps it from stopping."
            remedy = "Preview with an account that has rbac/acting/nodes.yaml, or look at its backups yourself."
            plan.caution("backups_not_checked", step.subject, message, remedy)
        for backup in (b for b in snapshot.backups or () if b.vm_uid == vm.uid):
            if backup.failure:
                plan.blockers.append(backup.blocker(step.subject))
                plan.steps[index] = replace(step, action=Action.BLOCKED, reason=f"{backup} has failed")
            else:
                message = f"Harvester does not let it stop until {backup} has finished, so the drain waits for that."
                plan.caution("backup_running", step.subject, message, "Allow time for it, or delete that backup.")


def cannot_move(step: Step, code: str, cause: str, settings: Settings, plan: Plan) -> Step:
    if settings.force:
        return _left_off(replace(step, reason=f"force is set and {cause}"), plan)
    has_vm = isinstance(step.subject, Vmi) and step.subject.has_vm
    first = "Give it a shutdown strategy with vm_strategy" if has_vm else "Stop it"
    first = "Add a replica on another node" if code == "last_replica" else first
    plan.block(
        code, step.subject, f"{cause[0].upper()}{cause[1:]}.", f"{first}, or set force to stop it and leave it off."
    )
    return replace(step, action=Action.BLOCKED, reason=cause, mover=None)


def restart_later(step: Step, cause: str, plan: Plan) -> Step:
    message = f"It cannot restart elsewhere ({cause}), so it stays off until its node is back."
    plan.caution("restart_deferred", step.subject, message, "Make room for it on another node to shorten its outage.")
    return replace(step, action=Action.RESTART_AFTER, reason=f"{step.reason}, but {cause}", mover=None)


def _stopped(step: Step, action: Action, vm: Vm | None, settings: Settings, plan: Plan) -> Step:
    if action is Action.SHUTDOWN:
        return replace(step, action=action, outage=True, for_good=True)
    if vm is None:
        return cannot_move(step, "vmi_without_vm", "it has no VirtualMachine to start it again", settings, plan)
    if settings.force:
        return _left_off(replace(step, reason=f"force overrides that {step.reason}"), plan)
    return replace(step, action=action, outage=True)


def _left_off(step: Step, plan: Plan) -> Step:
    plan.caution(
        "left_off", step.subject, "force stops it, and it stays off.", "Start it when the maintenance is over."
    )
    return replace(step, action=Action.SHUTDOWN, outage=True, for_good=True, mover=None)


def _already_stopping(step: Step, vmi: Vmi, vm: Vm | None) -> Step | None:
    if vm:
        # Read for every VM, so that a record that we could not act on refuses the run before it begins.
        stop_record(vm.stop_record, str(vmi))
    if (vm and vm.halted) or (vmi.deleting and (vm is None or vm.stays_stopped)):
        return replace(step, action=Action.AWAIT, reason="it is being stopped", outage=True)
    return None


def _vm_of(vmi: Vmi, snapshot: Snapshot) -> Vm | None:
    return snapshot.vms.get(vmi.key) if vmi.has_vm else None


def _strategy(vmi: Vmi, vm: Vm | None, plan: Plan) -> Strategy:
    label = (vm.strategy if vm else vmi.labels.get(STRATEGY)) or Strategy.MIGRATE
    try:
        return Strategy(label)
    except ValueError:
        remedy = f"Set one of {listing(Strategy)} with vm_strategy."
        plan.caution("unknown_strategy", vmi, f"Its strategy {label!r} is unknown, and is taken as Migrate.", remedy)
        return Strategy.MIGRATE


def mover_of_vm(vmi: Vmi, restarted_from: Vm | None, snapshot: Snapshot) -> Mover:
    """A migration copies the running instance, while a restart reads the VM's template again."""
    launcher = next((pod for pod in snapshot.launchers[vmi.uid] if vmi.node in (pod.node, "")), None)
    selector = launcher.rules.node_selector if launcher else {}
    if restarted_from:
        rules, claims = rules_to_restart(restarted_from, vmi, selector), restarted_from.claims
    else:
        host = snapshot.nodes.get(launcher.node if launcher else vmi.node)
        rules, claims = rules_to_migrate(vmi, selector, host.labels if host else {}), vmi.claims
    if launcher is None:
        return Mover(vmi.namespace, vmi.labels, {"pods": ONE}, rules, claims, guest=True)
    live = launcher if launcher.node in snapshot.nodes and not restarted_from else None
    return Mover(vmi.namespace, launcher.labels, launcher.requests, rules, claims, live, guest=True)
