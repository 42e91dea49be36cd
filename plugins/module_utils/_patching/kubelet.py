"""Whether a host is a Kubernetes node, by what runs on it. It needs no root."""

from __future__ import annotations

from .shell import Parts, part

# RKE2 and k0s start a kubelet of that name. The others have it built in.
_PROGRAMS = "kubelet|hyperkube|kubelite|microshift|k3s|k3s-server|k3s-agent|k3s server|k3s agent|rke2"
# A process in a container has one number for each of its namespaces.
_RUNS = (
    f'for status in $(grep -lsE "^Name:.({_PROGRAMS})$" /proc/[0-9]*/status); do '
    'grep -sE "^(NSpid:.[0-9]+[^0-9]+[0-9]|State:.Z)" $status >/dev/null; [ $? != 1 ] || exit 0; done'
)
# With hidepid, other users' processes do not show. A listener on the kubelet's port 10250 does.
_LISTENS = '[ ! -r /proc/1/status ] && grep -qsE ":280A [0:]+ 0A " /proc/net/tcp /proc/net/tcp6'
SCRIPT = part("kubelet", f"{_RUNS}; {_LISTENS}")


def runs(parts: Parts) -> bool:
    return parts["kubelet"].code == 0
