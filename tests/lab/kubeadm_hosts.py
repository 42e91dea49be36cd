"""Hosts that the real kubeadm 1.33 has set up, as far as it does that without a cluster, and a release of 1.34."""

import hashlib
import json
import shlex

from .kubernetes_hosts import ARCH, pretending, put
from .programs import OLDER_NODE, from_conda_forge, program

# For what needs a cluster, the real programs judge the flags, and stop there.
_KUBECTL = """#!/bin/sh -e
case "$*" in
    *" exec "*)
        while [ "$1" != etcdctl ]; do shift; done; shift
        {etcdctl} "$@" --help > /dev/null
        for file; do :; done
        echo snapshot | tee "$file" >> /var/lib/record ;;
    *" --local "*) exec {kubectl} "$@" ;;
    *configmap/kubelet-config*) {kubectl} "$@" --help > /dev/null; cat /var/lib/kubelet-config ;;
    *) {kubectl} "$@" --help > /dev/null; cat /var/lib/kubeadm-config ;;
esac
"""
_KUBEADM = """#!/bin/sh -e
case $1 in version|init) exec {kubeadm} "$@" ;; esac
{kubeadm} "$@" --help > /dev/null
echo "kubeadm $*" >> /var/lib/record
"""
_API = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
_CLUSTER = _API | {
    "kind": "ClusterConfiguration",
    "kubernetesVersion": "v1.33.4",
    "imageRepository": "lab.invalid",
    "certificatesDir": "/etc/kubernetes/pki",
    "etcd": {"local": {"dataDir": "/var/lib/etcd"}},
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/pki/ca.crt"}},
}


def kubeadm_release(folder):
    real = {name: program(name) for name in ("kubeadm", "kubectl", "etcdctl")}
    tools = {"kubeadm": _KUBEADM.format(**real).encode(), "kubectl": _KUBECTL.format(**real).encode()}
    for name, content in (tools | {"kubelet": pretending("kubelet", "v1.34.3")}).items():
        put(folder / f"v1.34.3/bin/linux/{ARCH}/{name}", content)
        put(folder / f"v1.34.3/bin/linux/{ARCH}/{name}.sha256", hashlib.sha256(content).hexdigest())
    return folder


def add_kubeadm_node(machines, name, source, patches, *, worker=False, cluster_version="v1.33.4", **variables):
    """Its patches are in `/var/lib/my patches`. The answer is its /var/lib, in which `etc` is its /etc."""
    init = _API | {
        "kind": "InitConfiguration",
        "nodeRegistration": {"name": name, "criSocket": "unix:///run/containerd/containerd.sock"},
        "patches": {"directory": "/var/lib/my patches"},
    }
    old = from_conda_forge(OLDER_NODE) / "bin/kubeadm"
    files = {
        "bin/kubeadm": f'#!/bin/sh\nexec {shlex.quote(str(old))} "$@"\n',
        "init": "\n---\n".join(map(json.dumps, [init, _CLUSTER, _KUBELET])),
        "kubeadm-config": json.dumps(_CLUSTER | {"kubernetesVersion": cluster_version}),
        "kubelet-config": json.dumps(_KUBELET),
        "etc/kubernetes/kubelet.conf": "",
        "my patches/README": "",
        **{f"my patches/{file}": json.dumps(patch) for file, patch in patches.items()},
    }
    disk = machines.add(name, "kubelet.service", files, source, mirror=True, **variables)
    phases = ["certs ca", "kubelet-start", *([] if worker else ["control-plane all", "etcd local"])]
    script = [
        "set -e; cp -P /etc/passwd /etc/group /etc/hosts /var/lib/etc; mount --bind /var/lib/etc /etc",
        *(f"/var/lib/bin/kubeadm init phase {phase} --config=/var/lib/init" for phase in phases),
        *(["rm /etc/kubernetes/pki/ca.key"] if worker else []),
        ": > /var/lib/record",
    ]
    machines.hosts[name].run("\n".join(script))
    return disk
