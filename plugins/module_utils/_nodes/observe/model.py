"""Nodes and pods, reduced to what a plan needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..._clients.kube.kinds import annotations_of, condition, is_ready, is_static, labels_of, name_of, namespace_of
from ..._clients.kube.marks import in_maintenance
from ..._core.data import Json, dig
from ..._quorum.members import CONTROL_PLANE_LABELS, has_label, is_witness
from ..._quorum.signs import ToolHold
from .requests import Amounts, amounts, requests_of
from .selectors import Labels, tolerates
from .stores import data_in_empty_dirs, empty_dirs_on_disk

SCHEDULABLE = "kubevirt.io/schedulable"
KUBEVIRT_DEVICE = "devices.kubevirt.io/"
DRAIN_TAINT = "kubevirt.io/drain"
# What a node gets while it is away, and loses when it has returned.
PASSING_TAINTS = ("node.kubernetes.io/", "node.cilium.io/", DRAIN_TAINT)
HOSTNAME = "kubernetes.io/hostname"
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
ENDED = ("Succeeded", "Failed")
ALLOW = "edgeops.maintenance/allow"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
VETOES = {SAFE_TO_EVICT: "false", "karpenter.sh/do-not-disrupt": "true"}
# All of our own, so that a misspelt one is seen.
_WISHES = ("edgeops", *VETOES)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

# Namespace and name.
Key = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    labels: Labels
    taints: list[Json]
    allocatable: Amounts
    ready: bool
    cordoned: bool
    in_maintenance: bool
    witness: bool
    control_plane: bool
    raw: Json
    hold: ToolHold | None = None

    @classmethod
    def of(cls, obj: Json, hold: ToolHold | None = None) -> Node:
        return cls(
            name=name_of(obj),
            labels=labels_of(obj),
            taints=[t for t in dig(obj, "spec", "taints", default=()) if t["effect"] != "PreferNoSchedule"],
            allocatable=amounts(dig(obj, "status", "allocatable")),
            ready=is_ready(obj),
            cordoned=dig(obj, "spec", "unschedulable", default=False),
            in_maintenance=in_maintenance(obj),
            witness=is_witness(obj),
            control_plane=has_label(obj, *CONTROL_PLANE_LABELS),
            raw=obj,
            hold=hold,
        )

    @property
    def out(self) -> bool:
        """In maintenance, or held by another tool."""
        return self.in_maintenance or self.hold is not None

    def reopened(self) -> Node:
        """Without the taints that it has while it is away."""
        return replace(self, taints=[taint for taint in self.taints if not taint["key"].startswith(PASSING_TAINTS)])


@dataclass(frozen=True, slots=True)
class Rules:
    """The hard scheduling rules of a pod, a VMI or a VM's template."""

    node_selector: Labels = field(default_factory=dict)
    node_terms: Sequence[Json] | None = None
    tolerations: Sequence[Json] = ()
    near: Sequence[Json] = ()
    apart: Sequence[Json] = ()
    # Its spread constraints over hostnames.
    spread: Sequence[Json] = ()
    # Rules that it has and that we do not model.
    unmodelled: Sequence[str] = ()

    @classmethod
    def of(cls, spec: Json) -> Rules:
        affinity = spec.get("affinity")
        spread = [
            r for r in spec.get("topologySpreadConstraints") or () if r.get("whenUnsatisfiable") == "DoNotSchedule"
        ]
        others = {
            "a topology spread constraint": any(rule.get("topologyKey") != HOSTNAME for rule in spread),
            "a resource claim": spec.get("resourceClaims"),
            "another scheduler": spec.get("schedulerName") not in (None, "", "default-scheduler"),
        }
        return cls(
            node_selector=spec.get("nodeSelector") or {},
            node_terms=dig(affinity, "nodeAffinity", _REQUIRED, "nodeSelectorTerms"),
            tolerations=spec.get("tolerations") or (),
            near=dig(affinity, "podAffinity", _REQUIRED, default=()),
            apart=dig(affinity, "podAntiAffinity", _REQUIRED, default=()),
            spread=[rule for rule in spread if rule.get("topologyKey") == HOSTNAME],
            unmodelled=[name for name, present in others.items() if present],
        )


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str
    node: str
    labels: Labels
    phase: str
    ready: bool
    # While it is not Ready: when its containers last changed, by its node's clock.
    unready_since: str
    deleting: bool
    # The owner reference of its controller, or an empty one.
    controller: Json
    # Whether it has any owner, controller or not.
    owned: bool
    # What it is one replica of, as messages name it: a Deployment and not its ReplicaSet, or else the pod itself.
    workload: str
    # The same, but for a pod that has an owner and no controller: that owner, as the pod's name may be made up.
    maker: str
    runs_to_an_end: bool
    ended: bool
    # The end of its first container's id.
    container: str
    # The scheduler's words, while it finds no node.
    unschedulable: str
    # For a launcher: its compute container is over, whatever else in it still runs.
    guest_ended: bool
    mirror: bool
    # Its maker named the node, so no scheduler placed it and no cordon keeps its successor away.
    bound_by_maker: bool
    # The names of those on disk.
    empty_dirs: list[str]
    # What its emptyDirs are known to hold, other than scratch files.
    stored_data: str
    claims: list[str]
    requests: Amounts
    rules: Rules
    owner: str
    # Its annotations about being evicted.
    wishes: Labels

    @classmethod
    def of(cls, obj: Json, owner_key: str = "") -> Pod:
        metadata, spec = obj["metadata"], obj["spec"]
        volumes = spec.get("volumes") or ()
        owners = metadata.get("ownerReferences")
        controller, containers = controller_of(obj), dig(obj, "status", "containerStatuses") or [{}]
        return cls(
            namespace=namespace_of(obj),
            name=metadata["name"],
            uid=metadata["uid"],
            node=spec.get("nodeName") or "",
            labels=labels_of(obj),
            phase=dig(obj, "status", "phase", default="Pending"),
            ready=(ready := is_ready(obj)),
            unready_since="" if ready else condition(obj, "ContainersReady").get("lastTransitionTime", ""),
            deleting="deletionTimestamp" in metadata,
            controller=controller,
            owned=bool(owners),
            workload=(workload := _workload_of(obj, controller)),
            maker=_workload_of(obj, owners[0]) if owners and not controller else workload,
            runs_to_an_end=spec.get("restartPolicy", "Always") != "Always",
            ended=has_ended(obj),
            container=containers[0].get("containerID", "")[-12:],
            unschedulable="" if spec.get("nodeName") else condition(obj, "PodScheduled").get("message", ""),
            guest_ended=any(c.get("name") == "compute" and "terminated" in c.get("state", ()) for c in containers),
            mirror=is_static(obj),
            bound_by_maker=any(
                "f:nodeName" in dig(f, "fieldsV1", "f:spec", default=()) for f in metadata.get("managedFields") or ()
            ),
            empty_dirs=(empty_dirs := empty_dirs_on_disk(obj)),
            stored_data=data_in_empty_dirs(obj, workload.rpartition("/")[2]) if empty_dirs else "",
            claims=[v["persistentVolumeClaim"]["claimName"] for v in volumes if "persistentVolumeClaim" in v],
            requests=requests_of(spec, obj.get("status")),
            rules=Rules.of(spec),
            owner=owner_of(obj, owner_key),
            wishes={key: value for key, value in annotations_of(obj).items() if key.startswith(_WISHES)},
        )

    def __str__(self) -> str:
        return f"Pod {self.namespace}/{self.name}"

    @property
    def operated(self) -> bool:
        """Its controller is none of Kubernetes' own."""
        return "." in self.controller.get("apiVersion", "")

    @property
    def vmi_uid(self) -> str:
        """Its VMI, if it is a launcher."""
        return (
            self.labels.get("kubevirt.io/created-by", "") if self.labels.get("kubevirt.io") == "virt-launcher" else ""
        )

    @property
    def hotplug(self) -> bool:
        return self.labels.get("kubevirt.io") == "hotplug-disk"

    @property
    def longhorn_manager(self) -> bool:
        """One that belongs to its node. Any budget over it is Longhorn's, and lifted by Longhorn."""
        return self.labels.get("longhorn.io/component") in ("instance-manager", "backing-image-manager")

    @property
    def of_daemon_set(self) -> bool:
        return (self.controller.get("apiVersion"), self.controller.get("kind")) == ("apps/v1", "DaemonSet")

    @property
    def ignores_cordon(self) -> bool:
        return tolerates(self.rules.tolerations, CORDON)


def has_ended(pod: Json) -> bool:
    """Nothing of it runs. The kubelet takes away a deleted pod's grace period once it has stopped."""
    return dig(pod, "status", "phase") in ENDED or pod["metadata"].get("deletionGracePeriodSeconds") == 0


def controller_of(obj: Json) -> Json:
    return next((owner for owner in dig(obj, "metadata", "ownerReferences", default=()) if owner.get("controller")), {})


def _workload_of(pod: Json, controller: Json) -> str:
    kind, name = controller.get("kind", "Node"), controller.get("name", "")
    group = controller.get("apiVersion", "").rpartition("/")[0]
    template = "-" + labels_of(pod).get("pod-template-hash", "")
    if kind == "Node":
        kind, name = "Pod", name_of(pod)
    elif "." in group:
        kind = f"{kind}.{group}"
    elif kind == "ReplicaSet" and name.endswith(template):
        kind, name = "Deployment", name.removesuffix(template)
    return f"{kind} {namespace_of(pod)}/{name}"


def owner_of(obj: Json, key: str) -> str:
    """Who answers for a workload; empty if it does not say."""
    return labels_of(obj).get(key) or annotations_of(obj).get(key) or ""


def key_of(obj: Json) -> Key:
    return namespace_of(obj), name_of(obj)
