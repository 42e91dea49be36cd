"""Where a workload could be scheduled once some nodes are taken, as if it were the only one to move."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from ..._core.data import Json, listing
from ..observe.model import HOSTNAME, KUBEVIRT_DEVICE, SCHEDULABLE, Node, Pod, Rules
from ..observe.requests import HOST_PORT, ONE, Amounts
from ..observe.selectors import Labels, any_term_matches, has_all, selects, tolerates
from ..observe.snapshot import Snapshot
from ..records.record import is_in_service


@dataclass(frozen=True, slots=True, eq=False)
class Mover:
    """The pod that will have to be scheduled in place of a workload."""

    namespace: str
    labels: Labels
    requests: Amounts
    rules: Rules
    claims: Sequence[str] = ()
    # A live migration's source runs until its target does.
    source: Pod | None = None
    # The witness has no storage and no VM network, whatever a VM tolerates.
    guest: bool = False


class Placement:
    def __init__(self, snapshot: Snapshot, taking: Collection[str], returning: Collection[str] = ()) -> None:
        """`returning` nodes are counted on as healthy and in service."""
        self.snapshot = snapshot
        self.taking = taking
        self.returning = returning
        self._closed = {
            node.name: self._why_closed(node) for node in snapshot.nodes.values() if node.name not in taking
        }
        self.open = [self._as_expected(snapshot.nodes[name]) for name, why in self._closed.items() if not why]
        self._repelled: dict[Mover, set[tuple[str, str]]] = {}
        self._unskewed: dict[Mover, set[str]] = {}
        self._domains: dict[str, set[tuple[str, str]]] = {}

    def destinations(self, mover: Mover) -> Iterator[Node]:
        return (node for node in self.open if not self.objection(mover, node))

    def under_way(self, vmi_uid: str) -> tuple[str, ...]:
        """Where a migration of this VMI has its room already."""
        launchers = self.snapshot.launchers[vmi_uid]
        return tuple(pod.node for pod in launchers if self._closed.get(pod.node) == "" and not pod.deleting)

    def why_closed(self, name: str) -> str:
        """Empty for a node that takes pods, and for one that is taken."""
        return self._closed.get(name, "")

    def explain(self, mover: Mover) -> str:
        """Why no other node takes it."""
        nodes = {node.name: node for node in self.open}
        reasons = {name: why or self.objection(mover, nodes[name]) for name, why in self._closed.items()}
        if len(reasons) <= 4:
            return "; ".join(f"{name} {why}" for name, why in reasons.items()) or "there is no other node"
        return "; ".join(f"{count} x {why}" for why, count in Counter(reasons.values()).most_common(4))

    def free(self, node: Node, resource: str) -> int:
        total = ONE if resource.startswith(HOST_PORT) else node.allocatable.get(resource, 0)
        return total - self.snapshot.used[node.name].get(resource, 0)

    def objection(self, mover: Mover, node: Node) -> str:
        if why := self.standing_objection(mover, node):
            return why
        lonely = mover.rules.near and not self._is_near(mover, node)
        return "runs no pod that its pod affinity asks for" if lonely else ""

    def standing_objection(self, mover: Mover, node: Node) -> str:
        """What the arrival of other pods cannot lift."""
        if why := self.fixed_objection(mover, node):
            return why
        if short := [name for name, amount in mover.requests.items() if amount > self.free(node, name)]:
            return f"has no room ({', '.join(short)})"
        if not self._repelled_from(mover).isdisjoint(node.labels.items()):
            return "is ruled out by pod anti-affinity"
        if mover.rules.spread and node.name not in self._within_skew(mover):
            return "is ruled out by its topology spread constraint"
        if any(term["topologyKey"] not in node.labels for term in mover.rules.near):
            return "lacks the topology key of its pod affinity"
        return ""

    def fixed_objection(self, mover: Mover, node: Node) -> str:
        """What no coming and going of pods can change."""
        if node.witness and (mover.guest or _tainted(mover.rules, node)):
            return "is the witness"
        if why := _unselected(mover.rules, node) or _tainted(mover.rules, node):
            return why
        for claim in mover.claims:
            for terms in self.snapshot.claim_terms.get((mover.namespace, claim), ()):
                if not any_term_matches(terms, node.name, node.labels):
                    return f"cannot reach the volume of claim {claim}"
        return ""

    def matches(self, term: Json, holder: Mover | Pod, other: Mover | Pod) -> bool:
        """Whether the affinity term of `holder` is about `other`."""
        named, selector = term.get("namespaces") or (), term.get("namespaceSelector")
        if named or selector is not None:
            in_scope = other.namespace in named or selects(selector, self.snapshot.namespaces.get(other.namespace, {}))
        else:
            in_scope = other.namespace == holder.namespace
        return in_scope and selects(term.get("labelSelector"), other.labels)

    def is_anchor(self, other: Mover | Pod, mover: Mover) -> bool:
        """The scheduler counts only a pod that meets all of the affinity terms."""
        return all(self.matches(term, mover, other) for term in mover.rules.near)

    def anchored(self, mover: Mover) -> set[tuple[str, str]]:
        """The topology domains in which pods that stay meet its affinity."""
        key = json.dumps([mover.namespace, mover.rules.near])
        if key not in self._domains:
            anchors = [pod for pod in self._staying(mover.rules.near[0]) if self.is_anchor(pod, mover)]
            self._domains[key] = {d for pod in anchors for term in mover.rules.near for d in self._domain(pod, term)}
        return self._domains[key]

    def _is_near(self, mover: Mover, node: Node) -> bool:
        if domains := self.anchored(mover):
            return all((t["topologyKey"], node.labels[t["topologyKey"]]) in domains for t in mover.rules.near)
        # What it wants may move too; capacity.py judges whether they will meet again.
        leaving = (pod for name in self.taking for pod in self.snapshot.pods_on[name])
        return self.is_anchor(mover, mover) or any(self.is_anchor(pod, mover) for pod in leaving)

    def _repelled_from(self, mover: Mover) -> set[tuple[str, str]]:
        if mover not in self._repelled:
            domains: set[tuple[str, str]] = set()
            for term in mover.rules.apart:
                key = json.dumps([mover.namespace, term])
                if key not in self._domains:
                    others = (pod for pod in self._staying(term) if self.matches(term, mover, pod))
                    self._domains[key] = {domain for pod in others for domain in self._domain(pod, term)}
                domains |= self._domains[key]
                if mover.source and self.matches(term, mover, mover.source):
                    domains |= self._domain(mover.source, term)
            for pod, term in self.snapshot.terms_about(mover.labels):
                if self.matches(term, pod, mover) and term in pod.rules.apart and self._stays(pod):
                    domains |= self._domain(pod, term)
            self._repelled[mover] = domains
        return self._repelled[mover]

    def spreads_with(self, rule: Json, mover: Mover, other: Mover | Pod) -> bool:
        """Whether a spread constraint of `mover` counts `other`."""
        alike = {key: mover.labels[key] for key in rule.get("matchLabelKeys") or () if key in mover.labels}
        counted = selects(rule.get("labelSelector"), other.labels) and has_all(other.labels, alike)
        return counted and other.namespace == mover.namespace

    def _within_skew(self, mover: Mover) -> set[str]:
        """A node that is taken still counts, with no pods, so the others soon reach the skew."""
        if mover not in self._unskewed:
            allowed = set(self.snapshot.nodes)
            for rule in mover.rules.spread:
                staying = (pod for pod in self._staying(rule) if not pod.deleting)
                found = Counter(pod.node for pod in staying if self.spreads_with(rule, mover, pod))
                counts = {n.name: found[n.name] for n in self.snapshot.nodes.values() if self._counts(n, rule, mover)}
                fewest = min(counts.values()) if len(counts) >= (rule.get("minDomains") or 1) else 0
                most = fewest + rule["maxSkew"] - self.spreads_with(rule, mover, mover)
                allowed &= {name for name, count in counts.items() if count <= most}
            self._unskewed[mover] = allowed
        return self._unskewed[mover]

    def _counts(self, node: Node, rule: Json, mover: Mover) -> bool:
        """Whether the node is a domain of this spread constraint."""
        if HOSTNAME not in node.labels or (
            rule.get("nodeAffinityPolicy") != "Ignore" and _unselected(mover.rules, node)
        ):
            return False
        closed = self._closed.get(node.name) != "" or _tainted(mover.rules, self._as_expected(node))
        return not (closed and rule.get("nodeTaintsPolicy") == "Honor")

    def _staying(self, term: Json) -> Iterator[Pod]:
        return filter(self._stays, self.snapshot.candidates_for(term.get("labelSelector")))

    def _stays(self, pod: Pod) -> bool:
        vacated = pod.vmi_uid and (pod.deleting or pod.guest_ended)
        placed = pod.node in self.snapshot.nodes and not pod.ended and not vacated
        return placed and (pod.node not in self.taking or pod.of_daemon_set or pod.mirror)

    def _domain(self, pod: Pod, term: Json) -> set[tuple[str, str]]:
        value = self.snapshot.nodes[pod.node].labels.get(term["topologyKey"])
        return set() if value is None else {(term["topologyKey"], value)}

    def _as_expected(self, node: Node) -> Node:
        """A returning node, as it will be once its kubelet and KubeVirt's agent are up again."""
        if node.name not in self.returning:
            return node
        devices = {name: 1000 * ONE for name in node.allocatable if name.startswith(KUBEVIRT_DEVICE)}
        return replace(
            node.reopened(),
            labels={**node.labels, SCHEDULABLE: "true"} if SCHEDULABLE in node.labels else node.labels,
            allocatable=node.allocatable | devices,
        )

    def _why_closed(self, node: Node) -> str:
        if node.name in self.returning and (node.in_maintenance or not node.cordoned):
            return ""
        states = {
            "is in maintenance": node.in_maintenance and not is_in_service(node.raw),
            f"is held by {node.hold and node.hold.tool}": node.hold is not None,
            "is not Ready": not node.ready,
            "is cordoned": node.cordoned,
        }
        return next((why for why, holds in states.items() if holds), "")


def _unselected(rules: Rules, node: Node) -> str:
    if not has_all(node.labels, rules.node_selector):
        missing = listing((f"{k}={v}" for k, v in rules.node_selector.items() if node.labels.get(k) != v), most=2)
        return f"does not match its node selector ({missing})"
    if rules.node_terms is not None and not any_term_matches(rules.node_terms, node.name, node.labels):
        return "does not match its node affinity"
    return ""


def _tainted(rules: Rules, node: Node) -> str:
    for taint in node.taints:
        if not tolerates(rules.tolerations, taint):
            return f"has the taint {taint['key']}"
    return ""
