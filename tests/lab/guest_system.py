"""What the guest's disk holds beyond its packages: accounts, units and their scripts.

It boots into one of two targets. host.target has a pretend agent and pod, and is quick. node.target has containerd and
the kubelet. Lines that begin with "lab:" on the serial console tell what the network cannot, as it may be down.
"""

from __future__ import annotations

import json

IMAGE = "lab.invalid/busybox:1"
PAUSE_IMAGE = "lab.invalid/pause:1"
IMAGE_ARCHIVE = "/etc/lab/images.tar"
KUBECONFIG = "/etc/kubernetes/kubelet.conf"
AUTHORITY = "/etc/kubernetes/ca.crt"
STATIC_PODS = "/etc/kubernetes/manifests"
NODE = "guest"
# A link to one of the two.
KUBELET = "/usr/bin/kubelet"
OLD_KUBELET = "/usr/bin/kubelet-1.33"
NEW_KUBELET = "/usr/bin/kubelet-1.34"

_SCRIPTS = {
    "boot": """
        echo "lab: boot $(cat /proc/sys/kernel/random/boot_id)" > /dev/console
        # Nothing reaches the disk unless someone asks for it.
        echo 0 > /proc/sys/vm/dirty_writeback_centisecs
        ip link set lo up
        ip link set eth0 up
        ip address add 10.0.2.15/24 dev eth0
        ip address add fd00::15/64 dev eth0 nodad
        ip route add default via 10.0.2.2
        ip route add 198.51.100.0/24 via 10.0.2.9 table 7
        mkdir -p /run/sshd
        exec /usr/sbin/sshd -D -e -f /etc/lab/sshd_config
    """,
    "link": """
        # The link may come up before the monitor listens.
        comes_up() { until grep -qs '[13579bdf]$' /sys/class/net/eth0/flags; do sleep 1; done; }
        { ip -o monitor link & echo now; comes_up; echo up; wait; } | while read event; do
            read flags < /sys/class/net/eth0/flags
            [ "$flags" = "$told" ] || echo "lab: link $((flags & 1))" > /dev/console
            told=$flags
        done
    """,
    "k3s": "trap 'echo stopped > /data/k3s; exit' TERM; sleep infinity & wait",
    "pod": "trap 'echo stopped > /data/pod; exit' TERM; sleep infinity & wait",
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "systemd",
    "staticPodPath": STATIC_PODS,
    "resolvConf": "",
    "makeIPTablesUtilChains": False,
    "enableServer": False,
    "localStorageCapacityIsolation": False,
    "runtimeRequestTimeout": "10m",
    "authentication": {"x509": {"clientCAFile": AUTHORITY}},
}
_CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ SystemdCgroup = true }}
"""
# No pod uses it, as all are on the host's network. But without one the node is not Ready.
_NETWORK = {"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "loopback"}]}


def files() -> dict[str, str]:
    """Their paths, from the root, and their content."""
    return {
        "etc/passwd": (
            "root:x:0:0::/root:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\n_apt:x:42:65534::/none:/bin/false\n"
        ),
        "etc/shadow": "root:*:1::::::\n",
        "etc/group": "root:x:0:\ntty:x:5:\nnogroup:x:65534:\n",
        "etc/machine-id": "0123456789abcdef0123456789abcdef\n",
        "etc/hostname": f"{NODE}\n",
        "etc/hosts": f"127.0.0.1 localhost\n10.0.2.15 {NODE}\n",
        "etc/resolv.conf": "",
        # The system's own files were only unpacked, so dpkg knows just the packages that a test installs.
        "var/lib/dpkg/status": "",
        "etc/lab/sshd_config": (
            "HostKey /etc/lab/key\nAuthorizedKeysFile /etc/lab/key.pub\nStrictModes no\nUsePAM no\n"
            "KexAlgorithms curve25519-sha256\nSubsystem sftp internal-sftp\n"
        ),
        "etc/containerd/config.toml": _CONTAINERD,
        "etc/cni/net.d/lab.conflist": json.dumps(_NETWORK),
        "etc/kubernetes/kubelet.json": json.dumps(_KUBELET),
        **{f"etc/lab/{name}": script for name, script in _SCRIPTS.items()},
        **{f"etc/systemd/system/{name}": text for name, text in _units().items()},
    }


def _units() -> dict[str, str]:
    return {
        "host.target": "[Unit]\nWants=boot.service link.service k3s.service\n",
        "node.target": "[Unit]\nWants=boot.service link.service containerd.service kubelet.service\n",
        "boot.service": _service("/bin/sh /etc/lab/boot"),
        "link.service": _service("/bin/sh /etc/lab/link"),
        "k3s.service": _service("/bin/sh /etc/lab/k3s", "Wants=pod.service"),
        "pod.service": _service("/bin/sh /etc/lab/pod", service="Slice=kubepods.slice"),
        "containerd.service": _daemon("containerd", "", "", "Type=notify\nDelegate=yes\nKillMode=process"),
        "kubelet.service": _daemon(
            "kubelet",
            f"--config=/etc/kubernetes/kubelet.json --kubeconfig={KUBECONFIG} --node-ip=10.0.2.15",
            f"After=containerd.service\nConditionPathExists={KUBECONFIG}",
            "ExecStopPost=/bin/sh -c 'echo lab: kubelet stopped > /dev/console'",
        ),
    }


def _service(command: str, unit: str = "", service: str = "") -> str:
    return f"[Unit]\nDefaultDependencies=no\n{unit}\n[Service]\nExecStart={command}\n{service}\n"


def _daemon(name: str, arguments: str, unit: str, service: str) -> str:
    return _service(
        f"/usr/bin/{name} {arguments}",
        f"Conflicts=shutdown.target\nBefore=shutdown.target\n{unit}",
        # Signals and garbage collection are what costs most under emulation.
        "Environment=GOGC=400 GODEBUG=asyncpreemptoff=1\n"
        f"Restart=always\nTimeoutStartSec=infinity\nStandardOutput=append:/var/log/{name}.log\n{service}",
    )
