"""Which packages stay as they are. Nothing about this is ever written on the host."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from .._core.errors import MaintenanceError
from .inventory import without_zero_epoch

# These follow the cluster's version, and have an order and skew rules of their own.
KUBERNETES = (
    *("kubelet", "kubeadm", "kubectl", "kubernetes*", "cri-tools*", "k3s*", "rke2-*", "microshift*", "openshift-*"),
    *("containerd*", "cri-o*", "cri-dockerd", "runc", "crun", "docker", "docker.io", "docker-ce*", "moby-*"),
)
_UPGRADED = re.compile(r"kubelet|kubeadm|rke2-(common|server|agent)")
_PATTERN = re.compile(r"!?[\w.+:*?\[\]-]+(=[\w.+:~^*?\[\]-]+)?", re.A)


def check_patterns(patterns: Sequence[str], option: str) -> None:
    if bad := [pattern for pattern in patterns if not _PATTERN.fullmatch(pattern)]:
        raise MaintenanceError(
            f"{option} has {bad[0][:80]!r}, which is not a package name, a pattern or NAME=VERSION. Give a list with "
            "one in each item, such as ['nginx', 'linux-image-*', 'openssl=3.0.15-1', '!runc']."
        )


def is_held(name: str, exclude: Sequence[str], version: str | None = None) -> bool:
    return bool(why_held(name, exclude, version))


def why_held(name: str, exclude: Sequence[str], version: str | None) -> str:
    """Empty if it may go to `version`. The last pattern that matches decides."""
    for pattern in reversed(exclude):
        if not _matches(pattern.removeprefix("!"), name, version):
            continue
        if pattern.startswith("!"):
            return ""
        return f"it is {'banned' if '=' in pattern else 'held'} by {pattern} in maintain_packages_exclude"
    if any(_matches(pattern, name, version) for pattern in KUBERNETES):
        reason = f"it is held by default, until maintain_packages_exclude has !{name}"
        return f"{reason}; to upgrade it, use maintain_kubernetes_version" if _UPGRADED.fullmatch(name) else reason
    return ""


def is_released_by_version(name: str, exclude: Sequence[str], version: str | None) -> bool:
    """Whether a pattern of the form !NAME=VERSION asks for it."""
    releases = (pattern[1:] for pattern in exclude if pattern.startswith("!") and "=" in pattern)
    return any(_matches(pattern, name, version) for pattern in releases)


def is_banned_by_version(name: str, exclude: Sequence[str], version: str | None) -> bool:
    """Whether a pattern of the form NAME=VERSION names it."""
    return any(_matches(pattern, name, version) for pattern in exclude if "=" in pattern and pattern[0] != "!")


def _matches(pattern: str, name: str, version: str | None) -> bool:
    names, _, versions = pattern.partition("=")
    # apt adds a foreign architecture to the name, after a colon.
    if not any(fnmatchcase(form, names) for form in (name, name.partition(":")[0])):
        return False
    if not versions:
        return True
    return version is not None and any(fnmatchcase(form, without_zero_epoch(versions)) for form in _forms(version))


def _forms(version: str) -> list[str]:
    """With and without its epoch and its release. A ban that missed for want of those would let the version in."""
    whole = [version, version.split(":", 1)[-1]]
    return [*whole, *(form.rsplit("-", 1)[0] for form in whole)]
