"""Stopping a VM. The patch that halts it also records how to start it again."""

from __future__ import annotations

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import annotations_of, name_of, namespace_of
from .._core.data import Json, dig
from .guests import LAST_RUN_STRATEGY, NODE_NAME, STOPPED, VM, VMI, Vmi, run_strategy
from .model import HOSTNAME
from .steps import Action, Step
from .stop_record import StopRecord, stop_record, stored_stop

_WHAT = {
    Action.SHUTDOWN: "shut down, to stay off",
    Action.RESTART_ELSEWHERE: "shut down, to restart on another node",
    Action.RESTART_AFTER: "shut down, to restart when its node is back",
}


def stop(cluster: Cluster, step: Step, node: str) -> None:
    vmi = step.subject
    assert isinstance(vmi, Vmi)

    def halt(vm: Json) -> Json | None:
        if (strategy := run_strategy(vm)) == "Halted":
            return None
        annotations: Json = {NODE_NAME: node, STOPPED: stored_stop(StopRecord(node, step.action, strategy))}
        if step.action is Action.SHUTDOWN:
            annotations = {NODE_NAME: None, STOPPED: None, LAST_RUN_STRATEGY: strategy}
        return {"metadata": {"annotations": annotations}, "spec": with_run_strategy(vm, "Halted") | unpinned(vm)}

    def write() -> object:
        if vmi.has_vm:
            return cluster.update(VM, vmi.name, vmi.namespace, halt)
        return cluster.delete(VMI, vmi.name, vmi.namespace, uid=vmi.uid)

    cluster.run.do(str(vmi), _WHAT[step.action], step.reason, write)


def unpinned(vm: Json) -> Json:
    """The part of a patch that removes the node selector by which we tied the VM to its node, if we did."""
    record = stop_record(annotations_of(vm).get(STOPPED), VM.label(name_of(vm), namespace_of(vm)))
    if not record or not record.pinned:
        return {}
    others = dig(vm, "spec", "template", "spec", "nodeSelector", default={}).keys() - {HOSTNAME}
    selector = {HOSTNAME: None} if others or record.pinned.get("had_selector") else None
    return {"template": {"spec": {"nodeSelector": selector}}}


def with_run_strategy(vm: Json, strategy: str) -> Json:
    """In whichever field the VM uses, as KubeVirt rejects one that has both."""
    return {"running": strategy != "Halted"} if vm["spec"].get("running") is not None else {"runStrategy": strategy}
