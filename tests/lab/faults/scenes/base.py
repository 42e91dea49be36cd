"""What every scene has: its proxies, the way to cut a run off, and the way it is judged."""

from __future__ import annotations

import contextlib

from ...api import Json, path_to
from ...control_plane import ControlPlane
from ...pki import Authority
from ...playbooks import Outcome
from ...processes import until
from ..cutter import BEAT, Cut, Cutter
from ..proxy import Answer, Call, Forward, Meddler, Proxy
from ..runners import Runner

CHANGE = "CHG-1"


class Scene(contextlib.ExitStack):
    """It is judged once its job is `finished`, or else undone."""

    job = "maintain"

    def __init__(self, plane: ControlPlane, node: str) -> None:
        super().__init__()
        self.plane, self.node = plane, node
        self.proxies: dict[str, Proxy] = {}
        self.env: dict[str, str] = {}
        # A job that is undone and then run again may do everything a second time.
        self.rounds = 1
        self._breaches: list[str] = []
        self._meddler: Meddler = Cutter()
        self.variables: Json = {
            "maintain_kubeconfig": self._kubeconfig("cluster", plane),
            "maintain_node": node,
            "maintain_id": CHANGE,
            "maintain_action": "none",
            "maintain_timeout": 120,
        }

    def play(self, runner: Runner, playbook: str, meddler: Meddler | None = None, **more: object) -> Outcome:
        self._meddler = meddler or Cutter()
        try:
            return runner.run(playbook, self.variables | more, self.env)
        finally:
            self.proxies["cluster"].break_watches()

    def cut_off(self, runner: Runner, playbook: str, cut: Cut, stall: bool = False) -> None:
        def kill() -> None:
            if stall:
                self.stall(True)
            runner.kill()

        cutter = Cutter(cut, kill)
        outcome = self.play(runner, playbook, cutter)
        assert cutter.has_cut and outcome.code == runner.code_when_killed, f"{dict(cutter.writes)}\n{outcome.output}"

    def stall(self, stalled: bool) -> None:
        """Holds up what takes minutes at a real site, as in the lab it would be over before restore could cancel it."""

    def shorten_locks(self) -> None:
        for lease in self.locks():
            self.plane.api.patch(path_to(lease), {"spec": {"leaseDurationSeconds": 1}})
        for node in self.plane.api.list("/api/v1/nodes"):
            if "edgeops.maintenance/state" in node["metadata"].get("annotations", {}):
                beat = {"metadata": {"annotations": {BEAT: '{"format": 1, "term": 0}'}}}
                self.plane.api.patch(f"/api/v1/nodes/{node['metadata']['name']}", beat)

    def judge(self, finished: bool, patience: float = 30) -> list[str]:
        """Only the controllers get time. To wait for the rest would let it expire, or run its course."""
        at_once = self.faults(finished)
        with contextlib.suppress(TimeoutError):
            until(lambda: at_once or not self.unsettled(finished), "the controllers", patience)
        return at_once or self.unsettled(finished) + self.faults(finished)

    def faults(self, finished: bool) -> list[str]:
        """What the servers must not show from the moment that the run ends."""
        return [*self._breaches, *(f"the lock {lease['metadata']['name']} is left" for lease in self.locks())]

    def unsettled(self, finished: bool) -> list[str]:
        """What the run has asked of a controller, and has not come about."""
        return []

    def too_early(self, call: Call) -> list[str]:
        """Why the servers are not ready for this write. The end state would not show a step that was left out."""
        return []

    def locks(self) -> list[Json]:
        leases = self.plane.api.list("/apis/coordination.k8s.io/v1/leases")
        return [lease for lease in leases if lease["metadata"]["name"].startswith("edgeops")]

    def reset_in_doubt(self) -> bool:
        """Whether the Node holds the intent to reset, though the BMC has received none."""
        return False

    def _meddle(self, call: Call, forward: Forward) -> Answer | None:
        def watched(call: Call) -> Answer | None:
            if call.writes:
                self._breaches += self.too_early(call)
            return forward(call)

        return self._meddler(call, watched)

    def _behind_proxy(self, system: str, url: str, authority: Authority | None = None) -> str:
        self.proxies[system] = proxy = Proxy(system, url, self._meddle, authority)
        self.callback(proxy.stop)
        return proxy.url

    def _kubeconfig(self, system: str, plane: ControlPlane) -> str:
        return plane.kubeconfig_for("operator", self._behind_proxy(system, plane.url, plane.authority))


def unless(sound: object, fault: str) -> list[str]:
    return [] if sound else [fault]
