"""Everything that a plan is made from, read once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import DAEMON_SET, NAMESPACE, POD, Kind, labels_of, name_of
from ..._core.data import Json, dig
from ..._quorum.members import Member
from ..._quorum.roster import observe_roster
from ..._quorum.signs import Signs, holds_of, observe_signs
from ..records.record import unknown_node
from ..records.record_copy import known_nodes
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


def observe(cluster: Cluster, names: Collection[str], settings: Settings) -> Snapshot:
    """The cluster as it bears on these nodes, which must exist."""
    raw_nodes = [_slim_node(node) for node in known_nodes(cluster, besides=names)]
    known = sorted(map(name_of, raw_nodes))
    for name in names:
        if name not in known:
            raise unknown_node(name, known)
    key = settings.owner_key
    # Side by side, as a site may be far away.
    with ThreadPoolExecutor(4) as pool:
        pods = pool.submit(lambda: [Pod.of(obj, key) for obj in cluster.list(POD)])
        vms = pool.submit(lambda: {key_of(obj): Vm.of(obj, key) for obj in cluster.list(VM)})
        vmis = pool.submit(lambda: [Vmi.of(obj, key) for obj in cluster.list(VMI)])
        budgets = pool.submit(lambda: [Budget.of(obj) for obj in cluster.list(BUDGET)])
        daemon_sets = pool.submit(lambda: {key_of(obj) for obj in cluster.list(DAEMON_SET, metadata_only=True)})
        spaces = pool.submit(lambda: {name_of(o): o for o in cluster.list(NAMESPACE, metadata_only=True)})
        storage = pool.submit(observe_storage, cluster)
        harvester = pool.submit(cluster.get, HARVESTER_SETTING, "server-version")
        signs = observe_signs(cluster)
        members = observe_roster(cluster, raw_nodes, settings.etcd, signs)
        asked = set(names)
        leaving = [pod for pod in pods.result() if pod.node in asked]
        scales = pool.submit(observe_scales, cluster, leaving)
        jobs = pool.submit(observe_jobs, cluster, leaving)
    version = harvester.result()
    replicas, min_ready = scales.result()
    holds = holds_of(raw_nodes, signs)
    return Snapshot(
        nodes={name_of(node): Node.of(node, holds.get(name_of(node))) for node in sorted(raw_nodes, key=name_of)},
        signs=signs,
        members=members,
        pods=pods.result(),
        vms=vms.result(),
        vmis=vmis.result(),
        backups=observe_backups(cluster) if any(vm.always for vm in vms.result().values()) else [],
        budgets=budgets.result(),
        daemon_sets=daemon_sets.result(),
        namespaces={name: labels_of(obj) for name, obj in spaces.result().items()},
        uid=dig(spaces.result(), "kube-system", "metadata", "uid", default=""),
        claim_terms=_claim_terms(cluster) if any(pod.claims for pod in pods.result()) else {},
        storage=storage.result(),
        replicas=replicas,
        min_ready=min_ready,
        jobs=jobs.result(),
        harvester_version=(version.get("value") or version.get("default") or "") if version else None,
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
