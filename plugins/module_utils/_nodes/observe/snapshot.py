"""Everything that a plan is made from, read once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import TypeVar

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import DAEMON_SET, NAMESPACE, NODE, POD, Kind, field_is, labels_of, name_of
from ..._core.data import Json, dig
from ..._quorum.members import Member
from ..._quorum.roster import observe_roster
from ..._quorum.signs import Signs, holds_of, observe_signs
from ..records.record import unknown_node
from ..records.record_copy import copies, with_deleted
from ..settings import Settings
from .backups import Backup, observe_backups
from .budgets import BUDGET, Budget
from .guests import VM, VMI, Vm, Vmi
from .longhorn import Storage, observe_storage
from .model import Key, Node, Pod, key_of
from .requests import Amounts
from .selectors import Labels, required_labels
from .workloads import Job, MinReady, observe_jobs, observe_scales

T = TypeVar("T")
K = TypeVar("K")

CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
PERSISTENT_VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes")
HARVESTER_SETTING = Kind("harvesterhci.io/v1beta1", "Setting", "settings")
_ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")


@dataclass(frozen=True)
class Snapshot:
    nodes: dict[str, Node]
    members: list[Member] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    vms: dict[Key, Vm] = field(default_factory=dict)
    vmis: list[Vmi] = field(default_factory=list)
    # None where the account may not read them.
    backups: list[Backup] | None = field(default_factory=list)
    budgets: list[Budget] = field(default_factory=list)
    daemon_sets: Collection[Key] = ()
    namespaces: Mapping[str, Labels] = field(default_factory=dict)
    # For each claim whose volume only some nodes can reach: sets of node selector terms, which must all match.
    claim_terms: dict[Key, list[list[Json]]] = field(default_factory=dict)
    storage: Storage = field(default_factory=Storage)
    signs: Signs = field(default_factory=Signs)
    # None where the cluster is not Harvester.
    harvester_version: str | None = None
    # By workload, for at least those that have a pod on the nodes in question.
    replicas: Mapping[str, int] = field(default_factory=dict)
    min_ready: Mapping[str, MinReady] = field(default_factory=dict)
    jobs: Mapping[str, Job] = field(default_factory=dict)
    # That of the namespace kube-system.
    uid: str = ""

    @cached_property
    def pods_on(self) -> dict[str, list[Pod]]:
        return _grouped(self.pods, lambda pod: pod.node)

    @cached_property
    def live_pods_in(self) -> dict[str, list[Pod]]:
        return _grouped((pod for pod in self.pods if not pod.ended), lambda pod: pod.namespace)

    @cached_property
    def live_pods_of(self) -> dict[str, list[Pod]]:
        return _grouped((pod for pod in self.pods if not (pod.ended or pod.deleting)), lambda pod: pod.workload)

    def candidates_for(self, selector: Json | None) -> list[Pod]:
        """Few live pods, among which are all that it selects."""
        return min(
            (self._by_label[label] for label in required_labels(selector)), key=len, default=self._by_label[None]
        )

    def terms_about(self, labels: Labels) -> list[tuple[Pod, Json]]:
        """Few affinity and anti-affinity terms of live pods, among which are all that select these labels."""
        return [entry for label in (None, *labels.items()) for entry in self._terms_by_label.get(label, ())]

    def covered_by(self, budget: Budget) -> list[Pod]:
        pods = min(self.candidates_for(budget.spec.get("selector")), self.live_pods_in[budget.namespace], key=len)
        return [pod for pod in pods if budget.covers(pod) and not pod.deleting]

    @cached_property
    def _by_label(self) -> dict[tuple[str, str] | None, list[Pod]]:
        found: dict[tuple[str, str] | None, list[Pod]] = defaultdict(list)
        for pod in self.pods:
            for label in () if pod.ended else (None, *pod.labels.items()):
                found[label].append(pod)
        return found

    @cached_property
    def _terms_by_label(self) -> dict[tuple[str, str] | None, list[tuple[Pod, Json]]]:
        def rarest(entry: tuple[Pod, Json]) -> tuple[str, str] | None:
            labels = required_labels(entry[1].get("labelSelector"))
            return min(labels, key=lambda label: len(self._by_label[label]), default=None)

        terms = ((pod, term) for pod in self._by_label[None] for term in (*pod.rules.apart, *pod.rules.near))
        return _grouped(terms, rarest)

    @cached_property
    def siblings(self) -> dict[str, list[Pod]]:
        """The serving pods of each workload."""
        serving = (pod for pod in self.pods if pod.ready and not pod.deleting)
        return _grouped(serving, lambda pod: pod.workload)

    @cached_property
    def launchers(self) -> dict[str, list[Pod]]:
        in_use = (pod for pod in self.pods if pod.vmi_uid and not pod.ended and not pod.guest_ended)
        return _grouped(in_use, lambda pod: pod.vmi_uid)

    @cached_property
    def guests_on(self) -> dict[str, list[Vmi]]:
        """A VMI that is still starting names no node yet, but its launcher does."""
        return _grouped(
            (vmi for vmi in self.vmis if not vmi.ended),
            lambda vmi: vmi.node or next((pod.node for pod in self.launchers[vmi.uid]), ""),
        )

    @cached_property
    def live_vmi_uids(self) -> set[str]:
        return {vmi.uid for vmi in self.vmis if not vmi.ended}

    @cached_property
    def budgets_in(self) -> dict[str, list[Budget]]:
        return _grouped(self.budgets, lambda budget: budget.namespace)

    @cached_property
    def used(self) -> dict[str, Amounts]:
        totals: dict[str, Amounts] = defaultdict(lambda: defaultdict(int))
        for pod in self.pods:
            if not pod.ended:
                for resource, amount in pod.requests.items():
                    totals[pod.node][resource] += amount
        return totals


class Scope(Enum):
    """How much of the rest of the cluster a snapshot has. A large cluster's pods are most of what is downloaded."""

    WHOLE = auto()
    # For one node: the other nodes' pods only if they can bear on its drain.
    DRAIN = auto()
    # For one node: no other pods, budgets or namespaces. It tells what is on the node, and not where that can go.
    NODE = auto()


def observe(cluster: Cluster, names: Collection[str], settings: Settings, scope: Scope = Scope.WHOLE) -> Snapshot:
    """The cluster as it bears on these nodes, which must exist."""
    listed = list(cluster.list(NODE))
    known = sorted(map(name_of, listed))
    for name in names:
        if name not in known:
            raise unknown_node(name, known)
    key, asked = settings.owner_key, set(names)

    def read_pods(scope: Scope) -> list[Pod]:
        selectors = [None] if scope is Scope.WHOLE else [field_is("spec.nodeName", name) for name in names]
        return [Pod.of(obj, key) for fields in selectors for obj in cluster.list(POD, fields=fields)]

    def read_budgets() -> list[Budget]:
        return [] if scope is Scope.NODE else [Budget.of(obj) for obj in cluster.list(BUDGET)]

    def read_namespaces() -> dict[str, Json]:
        return {} if scope is Scope.NODE else {name_of(o): o for o in cluster.list(NAMESPACE, metadata_only=True)}

    # Side by side, as a site may be far away.
    with ThreadPoolExecutor(4) as pool:
        first_pods = pool.submit(read_pods, scope)
        kept = pool.submit(copies, cluster)
        vms = pool.submit(lambda: {key_of(obj): Vm.of(obj, key) for obj in cluster.list(VM)})
        vmis = pool.submit(lambda: [Vmi.of(obj, key) for obj in cluster.list(VMI)])
        budgets = pool.submit(read_budgets)
        spaces = pool.submit(read_namespaces)
        storage = pool.submit(observe_storage, cluster)
        harvester = pool.submit(cluster.get, HARVESTER_SETTING, "server-version")
        listed_sets = list(cluster.list(DAEMON_SET, metadata_only=True))
        daemon_sets, signs = set(map(key_of, listed_sets)), observe_signs(cluster, listed_sets)
        raw_nodes = [_slim_node(node) for node in with_deleted(listed, kept.result(), besides=names)]
        members = observe_roster(cluster, raw_nodes, settings.etcd, signs)
        pods = first_pods.result()
        if scope is Scope.DRAIN and (
            not all(_stays(pod, daemon_sets) for pod in pods)
            or _involves_other_pods(asked, vmis.result(), storage.result(), budgets.result())
        ):
            pods = read_pods(Scope.WHOLE)
        leaving = [pod for pod in pods if pod.node in asked]
        scales = pool.submit(observe_scales, cluster, leaving)
        jobs = pool.submit(observe_jobs, cluster, leaving)
    version = harvester.result()
    replicas, min_ready = scales.result()
    holds = holds_of(raw_nodes, signs)
    return Snapshot(
        nodes={name_of(node): Node.of(node, holds.get(name_of(node))) for node in sorted(raw_nodes, key=name_of)},
        signs=signs,
        members=members,
        pods=pods,
        vms=vms.result(),
        vmis=vmis.result(),
        backups=observe_backups(cluster) if any(vm.always for vm in vms.result().values()) else [],
        budgets=budgets.result(),
        daemon_sets=daemon_sets,
        namespaces={name: labels_of(obj) for name, obj in spaces.result().items()},
        uid=dig(spaces.result(), "kube-system", "metadata", "uid", default=""),
        claim_terms=_claim_terms(cluster) if any(pod.claims for pod in pods) else {},
        storage=storage.result(),
        replicas=replicas,
        min_ready=min_ready,
        jobs=jobs.result(),
        harvester_version=(version.get("value") or version.get("default") or "") if version else None,
    )


def _stays(pod: Pod, daemon_sets: Collection[Key]) -> bool:
    """Whatever runs on the other nodes."""
    return pod.mirror or (
        pod.of_daemon_set and not pod.ended and (pod.namespace, pod.controller["name"]) in daemon_sets
    )


def _involves_other_pods(names: set[str], vmis: list[Vmi], storage: Storage, budgets: list[Budget]) -> bool:
    """A VM needs room, a replica may have users elsewhere, and a budget may be short only of pods that have ended."""
    return (
        any(not vmi.ended and (vmi.node in names or not vmi.node) for vmi in vmis)
        or any(volume.healthy_on & names for volume in storage.volumes)
        or any(budget.healthy < budget.expected for budget in budgets)
    )


def _slim_node(node: Json) -> Json:
    node["metadata"].pop("managedFields", None)
    node.get("status", {}).pop("images", None)
    return node


def _claim_terms(cluster: Cluster) -> dict[Key, list[list[Json]]]:
    bound = {name_of(obj): terms for obj in cluster.list(PERSISTENT_VOLUME) if (terms := _volume_terms(obj))}
    claims = cluster.list(CLAIM) if bound else ()
    return {key_of(obj): bound[volume] for obj in claims if (volume := dig(obj, "spec", "volumeName")) in bound}


def _volume_terms(volume: Json) -> list[list[Json]]:
    affinity = dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms")
    zones = [
        [{"matchExpressions": [{"key": label, "operator": "In", "values": value.split("__")}]}]
        for label in _ZONE_LABELS
        if (value := labels_of(volume).get(label))
    ]
    return [affinity, *zones] if affinity else zones


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
