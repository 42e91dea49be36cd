"""Each distribution's nodes and workloads, as its installer leaves them. DaemonSets and add-ons are left out."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from . import manifests
from .api import Json

ROLE = "node-role.kubernetes.io/"
MACHINE_CONFIG = "machineconfiguration.openshift.io/"
SYSTEM = "kube-system"
SCRATCH = [{"name": "tmp", "emptyDir": {}}]


@dataclass(frozen=True)
class Stock:
    nodes: list[Json]
    workloads: list[Json]
    # What is scheduled before any other node has joined, and so runs on the first one.
    early: list[Json] = field(default_factory=list)
    # Mirror pods, and pods that have finished.
    static: list[Json] = field(default_factory=list)
    finished: list[Json] = field(default_factory=list)
    # OpenShift's controlPlaneTopology.
    topology: str = ""
    harvester: bool = False

    @property
    def names(self) -> list[str]:
        return [node["metadata"]["name"] for node in self.nodes]


def kubeadm() -> Stock:
    names = ["cp-1", "cp-2", "cp-3"]
    client_urls = {"kubeadm.kubernetes.io/etcd.advertise-client-urls": "https://127.0.0.1:2379"}
    return Stock(
        [_node(name, ["control-plane"], "", ["control-plane:NoSchedule"]) for name in names],
        [],
        early=[_app(SYSTEM, "coredns", 2, "preferred", tolerations=_tolerating("control-plane"))],
        static=[_static(SYSTEM, name, {"component": "etcd"}, client_urls) for name in names],
    )


def k3s(count: int) -> Stock:
    """One server keeps its data in SQLite, and three in etcd."""
    names = [f"server-{number + 1}" for number in range(count)]
    nodes = [_node(names[0], ["control-plane", "master"], "true")]
    if count > 1:
        nodes = [_member("k3s", name, ["control-plane", "master", "etcd"]) for name in names]
    spread = {
        "maxSkew": 1,
        "topologyKey": manifests.HOSTNAME,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "coredns"}},
    }
    early = [
        _app(SYSTEM, "coredns", 1, topologySpreadConstraints=[spread]),
        _app(SYSTEM, "metrics-server", 1, volumes=SCRATCH),
        _app(SYSTEM, "traefik", 1, volumes=SCRATCH),
        _app(SYSTEM, "local-path-provisioner", 1),
    ]
    return Stock(nodes, [], early)


def rke2() -> Stock:
    return _rke2(_two_and_a_witness(), [])


def harvester() -> Stock:
    virt = [_app("harvester-system", name, 2, "preferred", volumes=SCRATCH) for name in ("virt-api", "virt-controller")]
    csi = [_app("longhorn-system", name, 3, "preferred") for name in ("csi-attacher", "csi-provisioner")]
    workloads = [
        _app("harvester-system", "harvester", 2, "apart"),
        _app("harvester-system", "harvester-webhook", 2, "apart"),
        _app("cattle-system", "rancher", 2, "apart"),
        _app("harvester-system", "virt-operator", 1, "preferred", volumes=SCRATCH),
        *(obj for app in virt + csi for obj in _with_budget(app, minAvailable=1)),
    ]
    return _rke2(_two_and_a_witness(), workloads, harvester=True)


def rancher() -> Stock:
    """Split roles: two servers with etcd and the control plane, one with etcd alone, and two workers."""
    closed = ["etcd:NoExecute", "control-plane:NoSchedule"]
    nodes = [
        *(_member("rke2", name, ["control-plane", "etcd"], closed) for name in ("server-1", "server-2")),
        _member("rke2", "etcd-1", ["etcd"], closed[:1]),
        *(_node(name, ["worker"], "true") for name in ("worker-1", "worker-2")),
    ]
    agent = _app(
        "cattle-system", "cattle-cluster-agent", 2, "preferred", tolerations=_tolerating("control-plane", "etcd")
    )
    return _rke2(nodes, [agent])


def openshift(topology: str) -> Stock:
    masters = {"SingleReplica": 1, "HighlyAvailable": 3}.get(topology, 2)
    nodes = [_node(f"master-{number}", ["control-plane", "master", "worker"], "") for number in range(masters)]
    if topology == "HighlyAvailableArbiter":
        nodes.append(_node("arbiter-0", ["arbiter"], "", ["arbiter:NoSchedule", "master:NoSchedule"]))
    for node in nodes:
        drain = "uncordon-rendered-1"
        settled = {"state": "Done", "currentConfig": "rendered-1", "desiredConfig": "rendered-1"}
        settled |= {"desiredDrain": drain, "lastAppliedDrain": drain}
        node["metadata"]["annotations"] = {MACHINE_CONFIG + key: value for key, value in settled.items()}
    two, monitoring = min(2, masters), "openshift-monitoring"
    on_masters = {"nodeSelector": {ROLE + "master": ""}, "tolerations": _tolerating("master")}
    router = _app("openshift-ingress", "router-default", two, hostNetwork=True, nodeSelector={ROLE + "worker": ""})
    router["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 443, "hostPort": 443}]
    at_most_one = [
        _app("openshift-apiserver", "apiserver", masters, "apart", **on_masters),
        _app("openshift-console", "console", two, "apart", **on_masters),
        router,
        _app(monitoring, "alertmanager-main", two, "apart", "StatefulSet", volumes=SCRATCH),
    ]
    at_least_one = [
        _app(monitoring, "prometheus-k8s", two, "apart", "StatefulSet", volumes=SCRATCH),
        _app(monitoring, "thanos-querier", two, "apart", volumes=SCRATCH),
        _app(monitoring, "metrics-server", two, "apart", volumes=SCRATCH),
    ]
    workloads = at_most_one + at_least_one
    if masters > 1:
        workloads = [obj for app in at_most_one for obj in _with_budget(app, maxUnavailable=1)]
        workloads += [obj for app in at_least_one for obj in _with_budget(app, minAvailable=1)]
    static = [_static("openshift-etcd", node["metadata"]["name"], {"app": "etcd"}) for node in nodes]
    return Stock(nodes, workloads, static=static, topology=topology)


def _rke2(nodes: list[Json], workloads: list[Json], harvester: bool = False) -> Stock:
    members = [node["metadata"]["name"] for node in nodes if manifests.ETCD in node["metadata"]["labels"]]
    own = [
        _app(SYSTEM, "rke2-coredns", 2, "apart", tolerations=_tolerating("control-plane", "etcd")),
        _app(SYSTEM, "rke2-metrics-server", 1, volumes=SCRATCH),
    ]
    installer = manifests.pod(
        "helm-install-rke2-coredns",
        members[0],
        namespace=SYSTEM,
        restartPolicy="OnFailure",
        tolerations=[{"operator": "Exists"}],
        volumes=SCRATCH,
    )
    static = [_static(SYSTEM, name, {"component": "etcd"}) for name in members]
    return Stock(nodes, own + workloads, static=static, finished=[installer], harvester=harvester)


def _two_and_a_witness() -> list[Json]:
    witness = _member("rke2", "witness", ["etcd"])
    witness["metadata"]["labels"]["node-role.harvesterhci.io/witness"] = "true"
    witness["spec"]["taints"] = [{"key": manifests.ETCD, "value": "true", "effect": "NoExecute"}]
    return [*(_member("rke2", name, ["control-plane", "master", "etcd"]) for name in ("node-a", "node-b")), witness]


def _node(name: str, roles: list[str], value: str, taints: Iterable[str] = ()) -> Json:
    keys_and_effects = (taint.split(":") for taint in taints)
    closed = [{"key": ROLE + key, "effect": effect} for key, effect in keys_and_effects]
    return manifests.node(name, labels={ROLE + role: value for role in roles}, taints=closed)


def _member(distribution: str, name: str, roles: list[str], taints: Iterable[str] = ()) -> Json:
    node, prefix = _node(name, roles, "true", taints), f"etcd.{distribution}.cattle.io/"
    node["metadata"]["annotations"] = {prefix + "node-name": f"{name}-0123abcd", prefix + "node-address": "127.0.0.1"}
    node["status"]["conditions"].append({"type": "EtcdIsVoter", "status": "True", "reason": "MemberNotLearner"})
    return node


def _tolerating(*roles: str) -> list[Json]:
    return [{"key": ROLE + role, "operator": "Exists"} for role in roles]


def _app(namespace: str, name: str, replicas: int, placement: str = "", kind: str = "Deployment", **spec: Any) -> Json:
    if placement == "apart":
        spec["affinity"] = manifests.apart(name)
    elif placement == "preferred":
        term = {"topologyKey": manifests.HOSTNAME, "labelSelector": {"matchLabels": {"app": name}}}
        wish = {"weight": 100, "podAffinityTerm": term}
        spec["affinity"] = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}}
    app = manifests.workload(kind, name, replicas, **spec)
    app["metadata"]["namespace"] = namespace
    return app


def _with_budget(app: Json, **limit: int) -> list[Json]:
    budget = manifests.budget(app["metadata"]["name"], **limit)
    budget["metadata"]["namespace"] = app["metadata"]["namespace"]
    return [app, budget]


def _static(namespace: str, node: str, labels: Json, annotations: Json | None = None) -> Json:
    metadata = {"labels": labels, "annotations": {"kubernetes.io/config.mirror": "hash", **(annotations or {})}}
    return manifests.pod(f"etcd-{node}", node, metadata, namespace, tolerations=[{"operator": "Exists"}])


CLUSTERS = {
    "kubeadm": kubeadm(),
    "k3s-single": k3s(1),
    "k3s": k3s(3),
    "rke2": rke2(),
    "harvester": harvester(),
    "rancher": rancher(),
    "openshift-compact": openshift("HighlyAvailable"),
    "openshift-arbiter": openshift("HighlyAvailableArbiter"),
    "openshift-fencing": openshift("DualReplica"),
    "openshift-single": openshift("SingleReplica"),
}
