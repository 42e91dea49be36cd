"""A site whose API server rests on a real etcd of several members, each of which dies with its node."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from .agent_host import AgentHost
from .api import Json
from .etcd_cluster import EtcdCluster, EtcdRefusal
from .kubelet import is_true
from .processes import until
from .rke2 import Rke2
from .site import Site

TWO = {"node-a": "management", "node-b": "management"}
THREE = {**TWO, "witness": "witness"}


class EtcdSite(Site):
    """Only the hosts of THREE, and "spare", can be members."""

    def __init__(self, folder: Path, *, crds: str | None = None) -> None:
        self.etcd = EtcdCluster(folder / "etcd", TWO, ["witness", "spare"])
        super().__init__(folder, crds=crds, etcd_urls=self.etcd.urls)
        self._boots: list[threading.Timer] = []

    def __enter__(self) -> EtcdSite:
        with contextlib.ExitStack() as running:
            running.enter_context(self.etcd)
            super().__enter__()
            running.enter_context(self._running)
            self.rke2 = Rke2(self.api, self.etcd)
            running.callback(self.rke2.stop)
            running.callback(self._finish_boots)
            self.rke2.start()
            self._running = running.pop_all()
        return self

    def arrange(self, roles: dict[str, str], labels: Json | None = None, distribution: str = "rke2") -> None:
        """As new, with these nodes. All but the workers are voting members."""
        members = [name for name, role in roles.items() if role != "worker"]
        self._finish_boots()
        with self.rke2.lock:
            for host in self.etcd.seats:
                self.rke2.forget(host)
                self.etcd.revive(host)
            self.rke2.distribution = distribution
            self.rke2.promotes = self.rke2.removes = True
            self.rke2.writes_name_back = False
            until(lambda: self._has_exactly(members), f"etcd to have the members {members}")
            self.reset()
            for name, role in roles.items():
                self.add_node(name, role, labels=labels)
        for name in members:
            self.rke2.start_server(name, control_plane=roles[name] == "management")
        until(lambda: all(is_true(self.node(name), "EtcdIsVoter") for name in members), "every member to vote")
        self.rke2.history.clear()
        self.plane.forget_requests()

    def halt(self, name: str) -> None:
        self.etcd.kill(name)
        self.kubelet.halt(name)

    def reboot(self, name: str, seconds: float = 1.0) -> None:
        """The node is Ready again before its member is back, as on a real host."""
        self.halt(name)
        self._later(seconds, lambda: self.kubelet.boot(name))
        self._later(seconds + 1, lambda: self.etcd.revive(name))

    def _later(self, seconds: float, step: Callable[[], None]) -> None:
        self._boots.append(threading.Timer(seconds, step))
        self._boots[-1].start()

    def _finish_boots(self) -> None:
        while self._boots:
            self._boots.pop().join()

    def _has_exactly(self, wanted: list[str]) -> bool:
        """One step towards it. etcd allows one learner at a time."""
        with contextlib.suppress(EtcdRefusal):
            members = self.etcd.members()
            if learner := next((host for host, entry in members.items() if entry.get("isLearner")), None):
                self.etcd.promote(learner)
            elif missing := [host for host in wanted if host not in members]:
                self.etcd.add_learner(missing[0])
            elif all(map(self.etcd.healthy, wanted)):
                if not (surplus := [host for host in members if host not in wanted]):
                    return True
                self.etcd.remove(surplus[0])
        return False


@contextlib.contextmanager
def two_and_a_joined_third(folder: Path) -> Iterator[Json]:
    """A molecule scene: the inventory of the node that is to be the witness."""
    with EtcdSite(folder / "site") as site:
        site.arrange({**TWO, "witness": "worker"})
        host = site.rke2.hosts["witness"] = AgentHost(folder / "host")
        etcd = {f"witness_{name}": value for name, value in site.etcd.options.items()}
        yield {"witness": {**host.variables, **etcd, "witness_kubeconfig": site.kubeconfig}}
