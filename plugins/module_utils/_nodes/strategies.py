"""Labelling VMs with their strategy."""

from __future__ import annotations

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import labels_of
from .._clients.kube.transport import ApiError
from .._core.data import Json, listing, nearest
from .._core.errors import Finding, MaintenanceError
from .observe.guests import STRATEGY, VM
from .observe.model import key_of


def chosen_vms(cluster: Cluster, name: str | None, namespace: str | None, selectors: list[str] | None) -> list[Json]:
    if not cluster.serves(VM):
        raise MaintenanceError("The cluster has no KubeVirt, and so no VMs. Check the kubeconfig and its context.")
    if name:
        if vm := cluster.get(VM, name, namespace or "default"):
            return [vm]
        wanted = f"{namespace or 'default'}/{name}"
        known = nearest(wanted, ("/".join(key_of(vm)) for vm in cluster.list(VM, metadata_only=True)))
        hint = f"The nearest are: {listing(known)}." if known else "It has none at all."
        raise MaintenanceError(f"The cluster has no VirtualMachine {wanted}. {hint} Check the name and the namespace.")
    if not (selector := ",".join(filter(str.strip, selectors or ()))):
        raise MaintenanceError("label_selectors is empty, which would match every VM. Give a selector, or a name.")
    try:
        vms = list(cluster.list(VM, namespace, labels=selector, metadata_only=True))
    except ApiError as error:
        if error.code != 400:
            raise
        raise MaintenanceError(f"label_selectors cannot be read: {error.said}. Write each as key=value.") from None
    if not vms:
        cluster.run.caution(Finding("no_match", selector, "No VM matches it.", "Check the selector and the namespace."))
    return vms


def set_strategy(cluster: Cluster, vm: Json, strategy: str) -> Json:
    (namespace, name), previous = key_of(vm), labels_of(vm).get(STRATEGY)
    if previous != strategy:
        cluster.run.do(
            VM.label(name, namespace),
            f"strategy set to {strategy}",
            f"it was {previous or 'not set'}",
            lambda: cluster.patch(VM, name, namespace, {"metadata": {"labels": {STRATEGY: strategy}}}),
        )
    return {
        "namespace": namespace,
        "name": name,
        "strategy": strategy,
        "previous": previous,
        "changed": previous != strategy,
    }
