"""KubeVirt's VMs and their running instances, reduced to what a plan needs."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum

from ..._clients.kube.kinds import Kind, annotations_of, condition, labels_of, name_of, namespace_of
from ..._core import records
from ..._core.data import Json, dig
from .model import ENDED, Key, Rules, controller_of, owner_of
from .selectors import Labels

VM = Kind("kubevirt.io/v1", "VirtualMachine", "virtualmachines")
VMI = Kind("kubevirt.io/v1", "VirtualMachineInstance", "virtualmachineinstances")
MIGRATION = Kind("kubevirt.io/v1", "VirtualMachineInstanceMigration", "virtualmachineinstancemigrations")
VM_ACTIONS = Kind("subresources.kubevirt.io/v1", VM.name, VM.plural)
VMI_ACTIONS = Kind("subresources.kubevirt.io/v1", VMI.name, VMI.plural)

STRATEGY = "harvesterhci.io/maintain-mode-strategy"
NODE_NAME = "harvesterhci.io/maintain-mode-strategy-node-name"
LAST_RUN_STRATEGY = "harvesterhci.io/vmRunStrategy"
ON_NODE = "kubevirt.io/nodeName"
STOPPED = records.PREFIX + "stopped"
CPU_VENDOR = "cpu-vendor.node.kubevirt.io/"
CPU_FEATURE = "cpu-feature.node.kubevirt.io/"
_OBSOLETE_MODEL = "node-labeller.kubevirt.io/obsolete-host-model"


class Strategy(StrEnum):
    MIGRATE = "Migrate"
    RESTART_ELSEWHERE = "ShutdownAndRestartAfterEnable"
    RESTART_AFTER = "ShutdownAndRestartAfterDisable"
    SHUTDOWN = "Shutdown"


@dataclass(frozen=True, slots=True)
class Vm:
    namespace: str
    name: str
    uid: str
    # The label as it is written, which may be no strategy at all.
    strategy: str
    halted: bool
    always: bool
    # Stopping an instance of such a VM leaves it off, without a change of its run strategy.
    stays_stopped: bool
    stop_record: str | None
    has_instancetype: bool
    rules: Rules
    claims: list[str]
    owner: str

    @classmethod
    def of(cls, obj: Json, owner_key: str = "") -> Vm:
        template = dig(obj, "spec", "template", "spec", default={})
        requests = dig(obj, "status", "stateChangeRequests", default=())
        return cls(
            namespace=namespace_of(obj),
            name=name_of(obj),
            uid=obj["metadata"]["uid"],
            strategy=strategy_label(obj),
            halted=run_strategy(obj) == "Halted",
            always=run_strategy(obj) == "Always",
            stays_stopped=run_strategy(obj) != "Always"
            and not any(request.get("action") == "Start" for request in requests),
            stop_record=annotations_of(obj).get(STOPPED),
            has_instancetype=bool(obj["spec"].get("instancetype")),
            rules=Rules.of(template),
            claims=_claims(template),
            owner=owner_of(obj, owner_key),
        )


@dataclass(frozen=True, slots=True)
class Vmi:
    namespace: str
    name: str
    uid: str
    node: str
    labels: Labels
    phase: str
    deleting: bool
    has_vm: bool
    # KubeVirt's reason, or empty if it can migrate.
    unmigratable: str
    host_model: bool
    # The labels of a CPU's vendor and features that its own spec demands of a node, and the labels that it forbids.
    cpu_needs: list[str]
    cpu_shuns: list[str]
    rules: Rules
    claims: list[str]
    owner: str

    @classmethod
    def of(cls, obj: Json, owner_key: str = "") -> Vmi:
        migratable = condition(obj, "LiveMigratable")
        domain = dig(obj, "spec", "domain", default={})
        host_model = (dig(domain, "cpu", "model") or "host-model") == "host-model"
        return cls(
            namespace=namespace_of(obj),
            name=name_of(obj),
            uid=obj["metadata"]["uid"],
            node=dig(obj, "status", "nodeName", default=""),
            labels=labels_of(obj),
            phase=dig(obj, "status", "phase", default=""),
            deleting="deletionTimestamp" in obj["metadata"],
            has_vm=controller_of(obj).get("kind") == VM.name,
            unmigratable=migratable.get("reason") or "no reason given" if migratable.get("status") == "False" else "",
            host_model=host_model,
            cpu_needs=_cpu_features(domain, "require") + _vendor_needed(domain),
            cpu_shuns=_cpu_features(domain, "forbid") + ([_OBSOLETE_MODEL] if host_model else []),
            rules=Rules.of(obj["spec"]),
            claims=_claims(obj["spec"]),
            owner=owner_of(obj, owner_key),
        )

    def __str__(self) -> str:
        return (VM if self.has_vm else VMI).label(self.name, self.namespace)

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def ended(self) -> bool:
        return self.phase in ENDED


def finished_on(vmis: Iterable[Vmi], nodes: Collection[str]) -> list[Vmi]:
    """KubeVirt keeps those that are not to run again, and Harvester counts them as being on the node.

    Deleting one is no way out, as that runs a VM whose run strategy is Once again.
    """
    return [vmi for vmi in vmis if vmi.ended and not vmi.deleting and vmi.labels.get(ON_NODE) in nodes]


def strategy_label(vm: Json) -> str:
    """The VM's own label wins over its template's, as on Harvester."""
    return labels_of(vm).get(STRATEGY) or dig(vm, "spec", "template", "metadata", "labels", STRATEGY, default="")


def run_strategy(vm: Json) -> str:
    return str(vm["spec"].get("runStrategy") or ("Always" if vm["spec"].get("running") else "Halted"))


def _cpu_features(domain: Json, policy: str) -> list[str]:
    features = dig(domain, "cpu", "features", default=())
    return [CPU_FEATURE + feature["name"] for feature in features if (feature.get("policy") or "require") == policy]


def _vendor_needed(domain: Json) -> list[str]:
    evmcs = dig(domain, "features", "hyperv", "evmcs")
    return [CPU_VENDOR + "Intel"] if evmcs is not None and evmcs.get("enabled", True) else []


def _claims(spec: Json) -> list[str]:
    volumes = spec.get("volumes") or ()
    names = (dig(v, "persistentVolumeClaim", "claimName") or dig(v, "dataVolume", "name") for v in volumes)
    return [name for name in names if name]
