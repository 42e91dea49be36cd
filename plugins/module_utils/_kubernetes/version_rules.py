"""Kubernetes versions, which nodes may go to one, and in which order. Pure."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from .._clients.kube.kinds import NODE, is_ready, is_static, name_of
from .._clients.kube.marks import in_maintenance
from .._core.data import Json, dig, listing
from .._core.errors import Finding, MaintenanceError
from .._quorum.members import CONTROL_PLANE_LABELS, ETCD_LABEL, has_label

OLDEST_KUBELET = 3
# The labels of its pods, in kube-system.
CONTROL_PLANE_PODS = "component in (kube-apiserver,kube-controller-manager,kube-scheduler)"
_NUMBER = r"(0|[1-9][0-9]{0,3})"
_VERSION = re.compile(
    rf"v{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-(alpha|beta|rc)\.?([0-9]{{1,4}}))?([-+][0-9A-Za-z.+-]{{1,60}})?"
)
_REVISION = re.compile(r"(\+rke2r|\+k3s)([0-9]{1,4})")
_DISTRIBUTIONS = {"+rke2r": "RKE2", "+k3s": "k3s"}


@dataclass(frozen=True, slots=True)
class Version:
    text: str
    release: tuple[int, int, int]
    # Such as ("rc", 1). A finished release sorts after them all.
    maturity: tuple[str, int]
    suffix: str
    # The suffix without its number: +rke2r, +k3s, "other" for a vendor's own, or empty.
    family: str
    revision: int

    @classmethod
    def parse(cls, text: str) -> Version | None:
        if not (match := _VERSION.fullmatch(text)):
            return None
        major, minor, patch, early, number, suffix = match.groups("")
        known = _REVISION.fullmatch(suffix)
        family, revision = (known[1], int(known[2])) if known else (suffix and "other", 0)
        maturity = (early or "release", int(number or 0))
        return cls(text, (int(major), int(minor), int(patch)), maturity, suffix, family, revision)

    @property
    def minor(self) -> int:
        """For differences. Another major version is further away than any rule allows."""
        return self.release[0] * 100_000 + self.release[1]

    def __lt__(self, other: Version) -> bool:
        return (self.release, self.maturity, self.revision) < (other.release, other.maturity, other.revision)

    def __str__(self) -> str:
        return self.text


class Tier(IntEnum):
    """In the order of an upgrade."""

    ETCD = 0
    SERVER = 1
    AGENT = 2


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    tier: Tier
    # Its kubelet's, or its control plane's if that is older. None if it reports nothing that reads as a version.
    version: Version | None
    # RKE2 or k3s runs its own etcd on it.
    embedded_etcd: bool = False
    out: bool = False
    # Only where it is ahead of `version`.
    kubelet: Version | None = None

    @classmethod
    def of(cls, obj: Json, pods: Iterable[Json] = ()) -> Node:
        etcd = has_label(obj, ETCD_LABEL)
        tier = Tier.SERVER if has_label(obj, *CONTROL_PLANE_LABELS) else Tier.ETCD if etcd else Tier.AGENT
        kubelet, older = Version.parse(reported_by(obj)), Version.parse(older_control_plane(obj, pods))
        out = in_maintenance(obj) or not is_ready(obj)
        return cls(name_of(obj), tier, older or kubelet, etcd, out, kubelet if older else None)


def reported_by(node: Json) -> str:
    version: str = dig(node, "status", "nodeInfo", "kubeletVersion", default="")
    return version


def image_tag(pod: Json) -> str:
    containers = dig(pod, "spec", "containers") or [{}]
    return str(containers[0].get("image", "")).partition("@")[0].rpartition("/")[2].partition(":")[2]


def older_control_plane(node: Json, pods: Iterable[Json]) -> str:
    """The version of its oldest static pod among `pods`, if that is older than its kubelet.

    With kubeadm, an update of the packages brings a new kubelet and leaves these pods. RKE2 and k3s are one program.
    """
    if not (kubelet := Version.parse(reported_by(node))) or kubelet.family in _DISTRIBUTIONS:
        return ""
    own = [pod for pod in pods if is_static(pod) and dig(pod, "spec", "nodeName") == name_of(node)]
    # A registry's tags have no plus sign.
    found = [version.release for pod in own if (version := Version.parse(image_tag(pod).replace("_", "+")))]
    oldest = min([kubelet.release, *found])
    return "" if oldest == kubelet.release else f"v{'.'.join(map(str, oldest))}{kubelet.suffix}"


def read_version(value: Any, name: str) -> str:
    """The version as a kubelet reports it."""
    return target_of(value, name).text


def target_of(value: Any, name: str) -> Version:
    given = str(value).strip()
    if not (version := Version.parse("v" + given.removeprefix("v").removeprefix("V"))):
        raise MaintenanceError(
            f"{name} is {given[:80]!r}. Give the whole version as `kubectl get nodes` will show it, "
            "such as v1.34.3, v1.34.3+rke2r1 or v1.34.3+k3s1."
        )
    return version


def order_of(nodes: Iterable[Node]) -> list[list[str]]:
    """Groups that go one after the other. A server that is out already goes first, as no other can go meanwhile."""
    ranked = sorted(nodes, key=lambda node: (node.tier, not node.out, node.name))
    agents = sorted(node.name for node in ranked if node.tier is Tier.AGENT)
    return [[node.name] for node in ranked if node.tier is not Tier.AGENT] + ([agents] if agents else [])


class Upgrade:
    """Takes the nodes called `names` to `target`. `api_server` counts only where no Node runs an API server."""

    def __init__(
        self, nodes: Sequence[Node], names: Collection[str], target: Version, api_server: Version | None = None
    ) -> None:
        self._nodes, self._target, self._api_server = nodes, target, api_server
        self._unknown = sorted(set(names).difference(node.name for node in nodes))
        chosen = set(names)
        self.order = order_of(node for node in nodes if node.name in chosen)
        lacking = [node for node in nodes if node.version != target or node.kubelet]
        self.moving = {node.name: node for node in lacking if node.name in chosen}
        self._tiers = {node.tier for node in self.moving.values()}
        self._known = [(node, node.version) for node in nodes if node.version]

    def blockers(self) -> list[Finding]:
        remedy = "Check the name, or maintain_node."
        absent = [Finding("unknown_node", NODE.label(name), "It does not exist.", remedy) for name in self._unknown]
        if not self.moving:
            return absent
        # The rules on skew would only add noise to a version that is wrong in itself.
        wrong = [*self._unreadable(), *self._wrong_version()]
        return absent + (wrong or [*self._server_skew(), *self._kubelet_skew(), *self._etcd_too_old()])

    def cautions(self) -> list[Finding]:
        cautions = []
        if behind := [node.name for node, version in self._passed_over() if version.minor == self._target.minor]:
            message = f"Servers should be upgraded first, and this run leaves {listing(behind)} below {self._target}."
            cautions.append(Finding("version_order", "Cluster", message, "Add them to the run."))
        servers = [version for node, version in self._moving() if node.tier is not Tier.AGENT and not version.family]
        if not self._target.family and any(v.release < (1, 34, 0) <= self._target.release for v in servers):
            message = (
                "Unless the cluster pins etcd's image, kubeadm installs etcd 3.6 with Kubernetes 1.34. "
                "That is safe only from etcd 3.5.26 or later."
            )
            cautions.append(Finding("etcd_version", "Cluster", message, "Check the version of each etcd member first."))
        return cautions

    def _moving(self) -> list[tuple[Node, Version]]:
        return [(node, version) for node, version in self._known if node.name in self.moving]

    def _passed_over(self) -> list[tuple[Node, Version]]:
        """The nodes that this run leaves behind, though their turn comes before that of one of its own."""
        last = max(self._tiers, default=Tier.ETCD)
        left = [(node, version) for node, version in self._known if node.name not in self.moving]
        return [(node, version) for node, version in left if node.tier < last and version < self._target]

    def _unreadable(self) -> Iterator[Finding]:
        for node in self._nodes:
            if not node.version and (node.name in self.moving or node.tier is not Tier.AGENT):
                message = "It reports no Kubernetes version, so the upgrade cannot be checked."
                yield Finding("version_unknown", NODE.label(node.name), message, "Start its kubelet, or delete it.")

    def _wrong_version(self) -> Iterator[Finding]:
        """A mistyped version is wrong for every node, so those that run the same one are named together."""
        target = self._target
        running: dict[Version, list[str]] = {}
        for node, version in self._moving():
            running.setdefault(node.kubelet or version, []).append(node.name)
        for version, names in running.items():
            subject = NODE.label(listing(names))
            if version.family != target.family:
                suffix = f"{version.family}1" if version.family in _DISTRIBUTIONS else version.suffix
                example = target.text.removesuffix(target.suffix) + suffix
                runs = f"{_DISTRIBUTIONS.get(version.family, 'Kubernetes')} {version}"
                message = f"It runs {runs}, and no release of that distribution is called {target}."
                remedy = f"Give the version as its kubelet will report it, such as {example}."
                yield Finding("version_distribution", subject, message, remedy)
            elif target < version:
                message = f"It runs {version}, so {target} would be a downgrade."
                remedy = "Give a newer version, or leave it out of the run. To go back, restore an etcd snapshot."
                yield Finding("version_downgrade", subject, message, remedy)

    def _server_skew(self) -> Iterator[Finding]:
        if not self._tiers - {Tier.AGENT}:
            return
        for node, version in self._known:
            if node.tier is Tier.AGENT or abs(self._target.minor - version.minor) <= 1:
                continue
            if node.name in self.moving:
                message = f"It runs {version}, and a server cannot skip a minor version on its way to {self._target}."
                remedy = f"Upgrade to v{version.release[0]}.{version.release[1] + 1} first."
            else:
                message = f"It stays at {version}, and servers may differ by only one minor version."
                remedy = f"Bring all servers to the same minor version before you go to {self._target}."
            yield Finding("version_skew", NODE.label(node.name), message, remedy)

    def _kubelet_skew(self) -> Iterator[Finding]:
        target = self._target
        for node, version in self._passed_over():
            if version.minor < target.minor:
                message = f"It stays at {version}, but must have {target} before the nodes of this run."
                remedy = "Add it to the run. The order is etcd nodes, servers, and then agents."
                yield Finding("version_order", NODE.label(node.name), message, remedy)
        hosted = not any(node.tier is Tier.SERVER for node in self._nodes)
        if hosted and self._api_server and self._api_server.minor < target.minor:
            message = f"It runs {self._api_server}, and a kubelet of {target} would be newer than that."
            yield Finding("version_skew", "API server", message, "Upgrade the control plane first.")
        if Tier.SERVER in self._tiers:
            for node, version in self._known:
                if node.tier is Tier.AGENT and target.minor - version.minor > OLDEST_KUBELET:
                    message = f"It runs {version}, over {OLDEST_KUBELET} minor versions older than servers at {target}."
                    remedy = "Upgrade it to the version that the servers have now, first."
                    yield Finding("version_skew", NODE.label(node.name), message, remedy)

    def _etcd_too_old(self) -> Iterator[Finding]:
        """etcd 3.6 can bring removed members back, and lose its quorum, unless 3.5.26 has cleaned them up."""
        family = self._target.family
        members_move = any(node.embedded_etcd for node in self.moving.values())
        if family not in _DISTRIBUTIONS or self._target.release < (1, 33, 11) or not members_move:
            return
        for node, version in self._known:
            fixed_in = (1, 32, 11) if version.release < (1, 33, 0) else (1, 33, 7)
            if node.embedded_etcd and (version.release, version.revision) < (fixed_in, 3):
                message = (
                    f"{self._target} has etcd 3.6, which is safe only from etcd 3.5.26 or later. "
                    f"This node runs {version}, whose etcd is older."
                )
                remedy = f"First upgrade every etcd node to a release from v1.33.7{family}3 to v1.33.10."
                yield Finding("etcd_version", NODE.label(node.name), message, remedy)
