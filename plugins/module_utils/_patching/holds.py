"""Which packages stay as they are. Nothing about this is ever written on the host."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from .._core.errors import MaintenanceError

# These follow the cluster's version, and have an order and skew rules of their own.
KUBERNETES = (
    *("kubelet", "kubeadm", "kubectl", "kubernetes*", "cri-tools*", "k3s*", "rke2-*", "microshift*", "openshift-*"),
    *("containerd*", "cri-o*", "cri-dockerd", "runc", "crun", "docker", "docker.io", "docker-ce*", "moby-*"),
)
_PATTERN = re.compile(r"!?[\w.+:*?\[\]-]+", re.A)


def check_patterns(patterns: Sequence[str], option: str) -> None:
    if bad := [pattern for pattern in patterns if not _PATTERN.fullmatch(pattern)]:
        raise MaintenanceError(
            f"{option} has {bad[0][:80]!r}, which is not a package name or a pattern. Give a list with one in each "
            "item, such as ['nginx', 'linux-image-*', '!runc']."
        )


def is_held(name: str, exclude: Sequence[str]) -> bool:
    """The last pattern that matches decides. apt adds a foreign architecture to the name, after a colon."""
    for pattern in reversed([*KUBERNETES, *exclude]):
        if any(fnmatchcase(form, pattern.removeprefix("!")) for form in (name, name.partition(":")[0])):
            return not pattern.startswith("!")
    return False
