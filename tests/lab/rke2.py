"""Stands in for the etcd controllers of RKE2 and k3s, over a real etcd."""

from __future__ import annotations

from .agent_host import AgentHost
from .api import Api, Json
from .controller import Controller
from .etcd_cluster import EtcdCluster

ETCD = "node-role.kubernetes.io/etcd"
CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


class Rke2(Controller):
    """`history` holds (host, "learner" | "voter" | "removed"), as read back from etcd."""

    def __init__(self, api: Api, etcd: EtcdCluster, distribution: str = "rke2") -> None:
        super().__init__(api)
        self.etcd = etcd
        self.distribution = distribution
        self.hosts: dict[str, AgentHost] = {}
        self.history: list[tuple[str, str]] = []
        # Faults: learners that never catch up, and a removal controller that does nothing.
        self.promotes = True
        self.removes = True
        # The hosts whose learners do not catch up, while the others do.
        self.lagging: set[str] = set()
        # A race: the removed server, which still runs, writes its member's name back.
        self.writes_name_back = False
        self.mirror("/api/v1/nodes")
        # The hosts that run a server, and whether it has the control plane.
        self._servers: dict[str, bool] = {}
        self._seen: set[str] = set()

    def start_server(self, name: str, *, control_plane: bool) -> None:
        with self.lock:
            self._servers.setdefault(name, control_plane)
        self.wake()

    def forget(self, name: str) -> None:
        """The distribution is gone from this host, so deleting its Node leaves its member behind."""
        with self.lock:
            self._servers.pop(name, None)
            self.hosts.pop(name, None)
            self._seen.discard(name)

    def reconcile(self) -> None:
        for name, host in list(self.hosts.items()):
            if host.runs_server():
                self._servers.setdefault(name, not host.configuration().get("disable-apiserver"))
        members = self.etcd.members()
        nodes = {node["metadata"]["name"]: node for node in self.api.list("/api/v1/nodes")}
        for name in list(self._servers):
            with self.attempt():
                if node := nodes.get(name):
                    self._seen.add(name)
                    self._tend(name, node, members.get(name))
                elif name in self._seen:
                    self._remove(name)
                    self.forget(name)

    def _key(self, key: str) -> str:
        return f"etcd.{self.distribution}.cattle.io/{key}"

    def _tend(self, name: str, node: Json, member: Json | None) -> None:
        annotations = node["metadata"].get("annotations", {})
        if annotations.get(self._key("remove")) == "true" and self.removes:
            member_name = annotations.get(self._key("node-name"))
            if member_name and member_name != annotations.get(self._key("removed-node-name")):
                self._remove(name)
                marks = {"removed-node-name": member_name, "node-name": None, "node-address": None}
                marks |= {"node-name": member_name} if self.writes_name_back else {}
                self._patch(node, annotations={self._key(key): value for key, value in marks.items()})
            self._set_vote(node, "NotAMember")
        elif member is None:
            self.etcd.add_learner(name)
            self.wake()
        else:
            self._mark(name, node)
            if member.get("isLearner"):
                self._set_vote(node, "MemberIsLearner")
                self._promote(name)
            else:
                self._set_vote(node, "MemberNotLearner" if self.etcd.healthy(name) else "Unhealthy")

    def _promote(self, name: str) -> None:
        if self.history[-1:] != [(name, "learner")]:
            self.history.append((name, "learner"))
        if self.promotes and name not in self.lagging:
            self.etcd.promote(name)
            self.history.append((name, "voter"))
            self.wake()

    def _remove(self, name: str) -> None:
        self.etcd.remove(name)
        if self.history[-1:] != [(name, "removed")]:
            self.history.append((name, "removed"))

    def _mark(self, name: str, node: Json) -> None:
        """The labels come as the server starts, before its member votes."""
        member_name = self.etcd.seats[name].member_name
        if node["metadata"].get("annotations", {}).get(self._key("node-name")) != member_name:
            labels = dict.fromkeys((ETCD, *CONTROL_PLANE) if self._servers[name] else (ETCD,), "true")
            annotations = {self._key("node-name"): member_name, self._key("node-address"): "127.0.0.1"}
            self._patch(node, labels=labels, annotations=annotations)

    def _patch(self, node: Json, **metadata: Json) -> None:
        self.api.patch(f"/api/v1/nodes/{node['metadata']['name']}", {"metadata": metadata})

    def _set_vote(self, node: Json, reason: str) -> None:
        vote = {"type": "EtcdIsVoter", "status": str(reason == "MemberNotLearner"), "reason": reason}
        if not any(vote.items() <= known.items() for known in node["status"].get("conditions", ())):
            path = f"/api/v1/nodes/{node['metadata']['name']}/status"
            self.api.call("PATCH", path, {"status": {"conditions": [vote]}}, "application/strategic-merge-patch+json")
