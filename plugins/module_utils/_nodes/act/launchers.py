"""Launcher pods that have no guest: those that a migration leaves behind, or is about to fill."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import partial

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import POD, labels_of
from ..._clients.kube.watch import Watch
from ..observe.guests import Vmi
from ..observe.model import Pod
from ..plan.steps import Step


class Launchers:
    """A sidecar can keep one running for ever. It then holds the guest's disks, and blocks its next migration."""

    def __init__(self, cluster: Cluster, node: str, migrating: list[Step], pods: Watch, vmis: Watch) -> None:
        self._cluster = cluster
        self._node = node
        self._pods = pods
        self._vmis = vmis
        self._deleted: set[str] = set()
        if uids := ",".join(step.subject.uid for step in migrating):
            self._delete_spent(map(Pod.of, cluster.list(POD, labels=f"kubevirt.io/created-by in ({uids})")))

    def advance(self) -> list[str]:
        """Names those on the node. A source holds the guest's disks, and a target is about to bring one here."""
        launchers = [obj for obj in self._pods.items() if labels_of(obj).get("kubevirt.io") == "virt-launcher"]
        live = [pod for pod in map(Pod.of, launchers) if pod.vmi_uid and not pod.ended]
        self._delete_spent(live)
        hosts = self._hosts() if live else {}
        return [f"{pod} to stop" for pod in live if hosts.get(pod.vmi_uid) not in (self._node, "")]

    def left_behind(self, arrived: Collection[str]) -> list[str]:
        """Names those on other nodes of the guests with these uids that run on this one."""
        live = [pod for pod in map(Pod.of, self._pods.items()) if pod.vmi_uid in arrived and not pod.ended]
        self._delete_spent(live)
        hosts = self._hosts()
        return [f"{pod} to stop" for pod in live if hosts.get(pod.vmi_uid) == self._node != pod.node]

    def _hosts(self) -> dict[str, str]:
        """The node of each guest, which is empty while it starts."""
        return {vmi.uid: vmi.node for vmi in map(Vmi.of, self._vmis.items()) if not vmi.ended}

    def _delete_spent(self, pods: Iterable[Pod]) -> None:
        """Not by eviction, which KubeVirt refuses for any launcher of a VM that would migrate."""
        for pod in pods:
            spent = pod.vmi_uid and pod.guest_ended and not (pod.ended or pod.deleting or pod.uid in self._deleted)
            if spent and self._hosts().get(pod.vmi_uid) not in (pod.node, ""):
                delete = partial(self._cluster.delete, POD, pod.name, pod.namespace, uid=pod.uid)
                self._cluster.run.do(str(pod), "deleted", "its VM has left, and only a sidecar still runs", delete)
                self._deleted.add(pod.uid)
