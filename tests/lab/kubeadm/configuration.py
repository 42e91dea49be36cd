"""What kubeadm is given: its configuration, and a folder of patches."""

from __future__ import annotations

import json

from ..api import Json
from .build import ETCD_TAG, OLD
from .network import GATEWAY, PODS, REGISTRY, SERVERS, address_of

ENDPOINT = f"{GATEWAY}:6443"
PATCHES = "/etc/kubernetes/patches"
AUDIT_LOG = "/var/log/kubernetes/audit.log"
OPERATOR = "system:serviceaccount:edgeops-maintenance:operator"
MAX_PODS = 222
SCHEDULER_MEMORY = "77Mi"

_AUDIT_POLICY = "/etc/kubernetes/audit/policy.json"
_KUBEADM = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
_TIMEOUTS = {"etcdAPICall": "10m", "kubernetesAPICall": "10m"}


def files_of(name: str, token: str, certificate_key: str) -> dict[str, str]:
    """The first server's /etc/kubernetes/kubeadm.yaml is for `init`, and that of the others for `join`."""
    # The checks want the kernel's configuration and more processors, which this machine may lack.
    registration = {"ignorePreflightErrors": ["SystemVerification", "NumCPU", "Swap"], "taints": []}
    common = _KUBEADM | {"nodeRegistration": registration, "patches": {"directory": PATCHES}, "timeouts": _TIMEOUTS}
    server = {"localAPIEndpoint": {"advertiseAddress": address_of(name)}, "certificateKey": certificate_key}
    discovery = {"bootstrapToken": {"apiServerEndpoint": ENDPOINT, "token": token, "unsafeSkipCAVerification": True}}
    join = common | {"kind": "JoinConfiguration", "discovery": discovery}
    if name == SERVERS[0]:
        init = common | server | {"kind": "InitConfiguration", "bootstrapTokens": [{"token": token}]}
        documents = [init, _cluster(), _kubelet(), _proxy()]
    elif name in SERVERS:
        documents = [join | {"controlPlane": server}]
    else:
        registration["taints"] = [{"key": "client", "effect": "NoSchedule"}]
        documents = [join]
    writes = {"level": "Request", "users": [OPERATOR], "verbs": ["create", "update", "patch", "delete"]}
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [writes]}
    return {
        "/etc/kubernetes/kubeadm.yaml": "\n---\n".join(map(json.dumps, documents)),
        _AUDIT_POLICY: json.dumps(policy),
        **{f"{PATCHES}/{target}.json": json.dumps(patch) for target, patch in _patches().items()},
    }


def _patches() -> dict[str, Json]:
    def of(container: str, **fields: Json) -> Json:
        return {"spec": {"containers": [{"name": container, **fields}]}}

    # etcd 3.4 has no /livez and /readyz. Its /health needs a quorum, so it must not decide on a restart.
    listens = {"httpGet": None, "tcpSocket": {"host": "127.0.0.1", "port": 2381}}
    healthy = {"httpGet": {"path": "/health"}}
    return {
        "kubeletconfiguration": {"maxPods": MAX_PODS},
        "kube-scheduler": of("kube-scheduler", resources={"requests": {"memory": SCHEDULER_MEMORY}}),
        "etcd": of("etcd", livenessProbe=listens, startupProbe=healthy, readinessProbe=healthy),
    }


def _cluster() -> Json:
    def arguments(values: dict[str, str]) -> Json:
        return {"extraArgs": [{"name": name, "value": value} for name, value in values.items()]}

    # Twelve servers share this machine's processors, and a leader that is late must not give up.
    patient = arguments({"leader-elect-lease-duration": "30s", "leader-elect-renew-deadline": "25s"})
    volumes = [
        {"name": name, "hostPath": folder, "mountPath": folder, "pathType": "DirectoryOrCreate"}
        for name, file in {"policy": _AUDIT_POLICY, "log": AUDIT_LOG}.items()
        for folder in [file.rpartition("/")[0]]
    ]
    audited = arguments({"audit-policy-file": _AUDIT_POLICY, "audit-log-path": AUDIT_LOG})
    etcd = {"imageTag": ETCD_TAG, **arguments({"heartbeat-interval": "250", "election-timeout": "2500"})}
    return _KUBEADM | {
        "kind": "ClusterConfiguration",
        "kubernetesVersion": OLD,
        "controlPlaneEndpoint": ENDPOINT,
        "imageRepository": REGISTRY,
        # Much quicker to make and to use than RSA's keys.
        "encryptionAlgorithm": "ECDSA-P256",
        "etcd": {"local": etcd},
        "apiServer": audited | {"extraVolumes": volumes},
        "controllerManager": patient,
        "scheduler": patient,
    }


def _kubelet() -> Json:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        # It then does without the kernel settings and /dev/kmsg, which are not its own.
        "featureGates": {"KubeletInUserNamespace": True},
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        # The disk is this machine's, and how full it is does not concern the cluster.
        "evictionHard": {"memory.available": "100Mi"},
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": False,
    }


def _proxy() -> Json:
    return {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clusterCIDR": PODS,
        # Zero leaves the kernel's settings alone.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    }
