"""What a machine's disk holds beyond its packages, as kubeadm's manual has it prepared."""

from __future__ import annotations

import json
import uuid

from .network import GATEWAY, MIRROR, NUMBERS, PODS, REGISTRY, SERVERS, address_of, pods_of

PROGRAMS = "/usr/bin"
ENABLED = ("network.service", "ssh.service", "containerd.service", "kubelet.service")
# The kernel refuses them.
MASKED = ("sys-kernel-debug.mount", "sys-kernel-tracing.mount")

_CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{REGISTRY}/pause:3.10"
# These three take powers that a user namespace lacks.
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni.bin_dir = "/usr/lib/cni"
containerd.discard_unpacked_layers = true
registry.config_path = "/etc/containerd/certs.d"
"""
_KUBELET = f"""[Unit]
After=containerd.service
StartLimitIntervalSec=0
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart={PROGRAMS}/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \\
    --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=10
[Install]
WantedBy=multi-user.target
"""
_NETWORK = """[Unit]
Before=network.target
Wants=network.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/ip -batch /etc/network.batch
ExecStart=/bin/sh -c "echo 1 > /proc/sys/net/ipv4/ip_forward"
"""
_LOAD_BALANCER = f"""global
    maxconn 400
    nbthread 1
listen api
    bind {GATEWAY}:6443
    timeout connect 2s
    timeout check 30s
    timeout client 1h
    timeout server 1h
    retries 3
    option redispatch 1
    option httpchk GET /readyz
    default-server check check-ssl verify none inter 3s fall 2 rise 1 on-marked-down shutdown-sessions
""" + "".join(f"    server {name} {address_of(name)}:6443\n" for name in SERVERS)


def files() -> dict[str, str]:
    """Those that all machines have."""
    return {
        "etc/passwd": (
            "root:x:0:0::/root:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\n_apt:x:42:65534::/none:/bin/false\n"
        ),
        "etc/shadow": "root:*:1::::::\n",
        "etc/group": "root:x:0:\ntty:x:5:\nnogroup:x:65534:\n",
        "etc/resolv.conf": "",
        # The system's own files were only unpacked, so dpkg knows just the packages that a test installs.
        "var/lib/dpkg/status": "",
        "etc/ssh/sshd_config": (
            "HostKey /etc/ssh/key\nAuthorizedKeysFile /etc/ssh/key.pub\nUsePAM no\n"
            "KexAlgorithms curve25519-sha256\nSubsystem sftp internal-sftp\n"
        ),
        "etc/haproxy/haproxy.cfg": _LOAD_BALANCER,
        "etc/containerd/config.toml": _CONTAINERD,
        f"etc/containerd/certs.d/{REGISTRY}/hosts.toml": f'[host."{MIRROR}"]\ncapabilities = ["pull", "resolve"]\n',
        # A shutdown would wait a minute for the API server, which waits for its watchers.
        "etc/systemd/system.conf.d/lab.conf": "[Manager]\nDefaultTimeoutStopSec=10\nDefaultTimeoutStartSec=600\n",
        "etc/systemd/system/kubelet.service": _KUBELET,
        "etc/systemd/system/network.service": _NETWORK,
    }


def files_of(name: str) -> dict[str, str]:
    """Each machine has a bridge for its pods, and a route to those of each other machine."""
    addresses = {"type": "host-local", "subnet": pods_of(name), "dataDir": "/run/cni", "routes": [{"dst": PODS}]}
    bridge = {"type": "bridge", "isDefaultGateway": True, "hairpinMode": True, "ipam": addresses}
    links = [
        "link set eth0 up",
        f"address add {address_of(name)}/24 dev eth0",
        f"route add default via {GATEWAY}",
        *(f"route add {pods_of(other)} via {address_of(other)}" for other in NUMBERS if other != name),
    ]
    return {
        "etc/hostname": f"{name}\n",
        "etc/hosts": f"127.0.0.1 localhost\n{address_of(name)} {name}\n",
        "etc/machine-id": f"{uuid.uuid4().hex}\n",
        "etc/network.batch": "".join(f"{line}\n" for line in links),
        "etc/cni/net.d/pods.conflist": json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}),
    }
