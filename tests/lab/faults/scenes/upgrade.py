"""An image based upgrade of a single-node cluster under a hub."""

from __future__ import annotations

from ... import openshift
from ...hub import NO_IMPORT, Hub
from ...ibu_status import Status
from ...single_node import NEW, OLD, SingleNode
from ...upgrade_driver import IMAGE
from ..proxy import Call
from .base import Scene, unless

_WHOLE = ["Prep", "Upgrade", "Finalizing"]
_ABORTED = ["Prep", "Upgrade", "Aborting"]


class Upgrade(Scene):
    def __init__(self, sno: SingleNode, hub: Hub) -> None:
        super().__init__(sno.plane, openshift.NODE)
        self.sno, self.hub = sno, hub
        sno.reset()
        sno.agent.script.step_seconds = 0.1
        hub.manage(openshift.NODE)
        self.variables |= {
            "maintain_action": "upgrade",
            "maintain_seed_image": IMAGE,
            "maintain_seed_version": NEW,
            "upgrade_check_seed": False,
            "upgrade_hub_kubeconfig": self._kubeconfig("hub", hub),
        }

    def stall(self, stalled: bool) -> None:
        self.sno.agent.script.hold = {"pre-pivot"} if stalled else set()
        self.sno.agent.wake()

    def faults(self, finished: bool) -> list[str]:
        ibu, started, reboots = self.sno.ibu(), self.sno.agent.started, self.sno.reboots
        if not ibu or "status" not in ibu:
            return ["the agent has no status"]
        marks = self.hub.annotations(openshift.NODE)
        last_round = started[len(_ABORTED) :] if self.rounds > 1 and started[: len(_ABORTED)] == _ABORTED else started
        done = last_round == _WHOLE and Status(ibu).holds("Idle")
        return [
            *super().faults(finished),
            *unless(not marks, f"the hub is left with {marks}"),
            *unless(not self._armed(), "an Upgrade is left armed"),
            *unless((reboots, self.sno.release()) in [(0, OLD), (1, NEW)], f"it rebooted {reboots} times"),
            *unless(len(set(last_round)) == len(last_round) and (done or not finished), f"the agent ran {started}"),
        ]

    def too_early(self, call: Call) -> list[str]:
        held = NO_IMPORT in self.hub.annotations(openshift.NODE)
        return [
            *unless(held or call.spec.get("stage") != "Upgrade", "the Upgrade began while the hub might import"),
            *unless(not (held and call.system == "hub" and self._armed()), "the hub was released in mid-Upgrade"),
        ]

    def _armed(self) -> bool:
        if not (ibu := self.sno.ibu()) or "status" not in ibu:
            return True
        return ibu["spec"]["stage"] == "Upgrade" and not Status(ibu).holds("UpgradeCompleted")
