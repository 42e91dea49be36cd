"""What the agent waits for without a limit, before Prep and again before the pivot."""

from __future__ import annotations

from collections.abc import Iterator

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import NODE, Kind, condition, is_ready, labels_of, name_of, namespace_of
from ..._core.data import Json, dig, listing
from ..._core.errors import Finding
from ..agent import CLUSTER_VERSION
from ..request import OADP_NAMESPACE

OPERATOR = Kind("config.openshift.io/v1", "ClusterOperator", "clusteroperators")
POOL = Kind("machineconfiguration.openshift.io/v1", "MachineConfigPool", "machineconfigpools")
CSV = Kind("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "clusterserviceversions")
CSR = Kind("certificates.k8s.io/v1", "CertificateSigningRequest", "certificatesigningrequests")
SRIOV_STATE = Kind("sriovnetwork.openshift.io/v1", "SriovNetworkNodeState", "sriovnetworknodestates")
DPA = Kind("oadp.openshift.io/v1alpha1", "DataProtectionApplication", "dataprotectionapplications")
STORAGE = Kind("velero.io/v1", "BackupStorageLocation", "backupstoragelocations")
IP_CONFIG = Kind("lca.openshift.io/v1", "IPConfig", "ipconfigs")

_ROLES = ("control-plane", "master", "worker")
_REMEDY = "Fix it first: the Lifecycle Agent would wait for it without a limit."


def findings(cluster: Cluster, nodes: list[Json]) -> Iterator[Finding]:
    if len(nodes) != 1:
        message = f"It has {len(nodes)} nodes, and image based upgrades are for one."
        yield Finding("not_single_node", "The cluster", message, "Check the kubeconfig.")
    for target, message in (*_nodes(nodes), *_platform(cluster), *_storage(cluster)):
        yield Finding("unhealthy", target, message, _REMEDY)
    if waiting := [name_of(csr) for csr in cluster.list(CSR) if not _holds(csr, "Approved")]:
        remedy = "Approve or delete them: one pending or denied request stalls the agent."
        yield Finding("csr_not_approved", CSR.label(listing(waiting)), "Not approved.", remedy)
    if _has(cluster, IP_CONFIG):
        config = cluster.get(IP_CONFIG, "ipconfig")
        if config is None or not _lets_upgrade(config):
            remedy = "Wait until it is Idle: a stage that it blocks starts later, unattended."
            yield Finding("ipconfig_busy", IP_CONFIG.label("ipconfig"), "It is missing or not idle.", remedy)


def resources(cluster: Cluster, api_version: str) -> list[Json]:
    """What discovery lists in one group and version."""
    kind = Kind(api_version, "resource", "resources")
    if not cluster.serves(kind):
        return []
    return list(cluster.transport.request("GET", kind.path().removesuffix("/resources")).get("resources") or ())


def _has(cluster: Cluster, kind: Kind) -> bool:
    return any(item["name"] == kind.plural for item in resources(cluster, kind.api_version))


def _holds(obj: Json, kind: str) -> bool:
    return condition(obj, kind).get("status") == "True"


def _lets_upgrade(config: Json) -> bool:
    """The agent's own rule. An IPConfig that is Blocked waits for the upgrade, which then does not wait for it."""
    stage = dig(config, "spec", "stage", default="Idle")
    asked = condition(config, "Idle" if stage == "Idle" else f"{stage}InProgress")
    idle = stage == "Idle" and _holds(config, "Idle")
    return idle or asked.get("reason") == "Blocked" or not dig(config, "status", "conditions")


def _nodes(nodes: list[Json]) -> Iterator[tuple[str, str]]:
    for node in nodes[:1]:
        label = NODE.label(name_of(node))
        if not is_ready(node) or _holds(node, "NetworkUnavailable"):
            yield label, "It is not Ready, or its network is unavailable."
        if missing := [role for role in _ROLES if f"node-role.kubernetes.io/{role}" not in labels_of(node)]:
            yield label, f"It lacks the role label for {listing(missing)}."


def _platform(cluster: Cluster) -> Iterator[tuple[str, str]]:
    for operator in cluster.list(OPERATOR):
        faults = [] if _holds(operator, "Available") else ["not Available"]
        if faults := faults + [kind for kind in ("Progressing", "Degraded") if _holds(operator, kind)]:
            yield OPERATOR.label(name_of(operator)), f"It is {listing(faults)}."
    for version in cluster.list(CLUSTER_VERSION):
        if not _holds(version, "Available"):
            yield CLUSTER_VERSION.label(name_of(version)), "It is not Available."
    for pool in cluster.list(POOL):
        ready, machines = (dig(pool, "status", key, default=0) for key in ("readyMachineCount", "machineCount"))
        if ready != machines:
            yield POOL.label(name_of(pool)), f"{ready} of its {machines} machines are ready."
    # An operator's CSV is copied into every namespace, so each name is reported once.
    unready = {name_of(csv): csv for csv in cluster.list(CSV) if dig(csv, "status", "phase") != "Succeeded"}
    for name, csv in unready.items():
        if "lifecycle-agent" not in name:
            yield CSV.label(name, namespace_of(csv)), f"Its phase is {dig(csv, 'status', 'phase', default='not set')}."
    if _has(cluster, SRIOV_STATE):
        states = [dig(state, "status", "syncStatus") for state in cluster.list(SRIOV_STATE)]
        if set(states) != {"Succeeded"}:
            yield SRIOV_STATE.name, "There is none, or its sync has not succeeded."


def _storage(cluster: Cluster) -> Iterator[tuple[str, str]]:
    applications = list(cluster.list(DPA, OADP_NAMESPACE))
    for application in applications:
        if not _holds(application, "Reconciled"):
            yield DPA.label(name_of(application), OADP_NAMESPACE), "It is not Reconciled."
    if applications and {dig(item, "status", "phase") for item in cluster.list(STORAGE, OADP_NAMESPACE)} != {
        "Available"
    }:
        yield STORAGE.name, f"There is none in {OADP_NAMESPACE}, or one is not Available."
