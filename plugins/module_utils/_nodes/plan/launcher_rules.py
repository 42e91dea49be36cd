"""The scheduling rules of the next launcher pod that KubeVirt will make for a guest."""

from __future__ import annotations

from dataclasses import replace

from ..observe.guests import CPU_FEATURE, CPU_VENDOR, Vm, Vmi
from ..observe.model import Rules
from ..observe.selectors import Labels

_MIGRATION_MODEL = "cpu-model-migration.node.kubevirt.io/"
# At its first migration, a guest with its host's CPU asks of the target what these labels of the source describe.
_HOST_MODEL = {
    "host-model-cpu.node.kubevirt.io/": _MIGRATION_MODEL,
    "host-model-required-features.node.kubevirt.io/": CPU_FEATURE,
}
# The selectors that KubeVirt adds under names that are not its own.
_ALSO_KUBEVIRTS = ("kubernetes.io/arch", "cpumanager")


def rules_to_migrate(vmi: Vmi, launcher_selector: Labels, host_labels: Labels) -> Rules:
    added = _added_by_kubevirt(vmi, launcher_selector)
    if vmi.host_model and not any(key.startswith(tuple(_HOST_MODEL.values())) for key in added):
        for key, value in host_labels.items():
            added |= {asked + key.removeprefix(has): value for has, asked in _HOST_MODEL.items() if key.startswith(has)}
    if not any(key.startswith(CPU_VENDOR) for key in (*added, *vmi.rules.node_selector)):
        added |= {key: "true" for key in host_labels if key.startswith(CPU_VENDOR)}
    return _completed(vmi.rules, vmi, added)


def rules_to_restart(vm: Vm, vmi: Vmi, launcher_selector: Labels) -> Rules:
    """A restart reads the template again, and is free of the CPU that earlier migrations asked for."""
    rules = vm.rules
    if vm.has_instancetype:
        # An instance type's selector and scheduler are not in the template, but the instance has them.
        unmodelled = list(dict.fromkeys((*rules.unmodelled, *vmi.rules.unmodelled)))
        rules = replace(rules, node_selector=rules.node_selector or vmi.rules.node_selector, unmodelled=unmodelled)
    added = {
        key: value
        for key, value in _added_by_kubevirt(vmi, launcher_selector).items()
        if key in vmi.cpu_needs or not key.startswith((CPU_VENDOR, CPU_FEATURE, _MIGRATION_MODEL))
    }
    return _completed(rules, vmi, added)


def _added_by_kubevirt(vmi: Vmi, selector: Labels) -> dict[str, str]:
    """The launcher's other keys may be out of date: one migration's own, or one that the VM has lost since."""
    kubevirts = {key: value for key, value in selector.items() if "kubevirt.io/" in key or key in _ALSO_KUBEVIRTS}
    return {
        key: value for key, value in kubevirts.items() if key in vmi.cpu_needs or key not in vmi.rules.node_selector
    }


def _completed(rules: Rules, vmi: Vmi, added: Labels) -> Rules:
    terms = rules.node_terms
    if shunned := [{"key": key, "operator": "DoesNotExist"} for key in vmi.cpu_shuns]:
        terms = [term | {"matchExpressions": [*term.get("matchExpressions", ()), *shunned]} for term in terms or [{}]]
    return replace(rules, node_selector={**added, **rules.node_selector}, node_terms=terms)
