"""An image based upgrade of a single-node cluster under a hub."""

from __future__ import annotations

import base64
import json
from pathlib import Path

from support import succeed

from ... import openshift
from ...api import path_of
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


class Content(Upgrade):
    """The upgrade has OADP content, an extra manifest and a pull secret, which the agent reads from the cluster."""

    def __init__(self, sno: SingleNode, hub: Hub, folder: Path) -> None:
        super().__init__(sno, hub)
        sno.add(*openshift.oadp())
        (folder / "oadp.yaml").write_text(openshift.backup_and_restore())
        (folder / "extra.yaml").write_text(json.dumps(openshift.thing("ConfigMap", "tuning", "default", data={})))
        login = {"auth": base64.b64encode(b"lab:lab-registry-secret").decode()}
        (folder / "pull.json").write_text(json.dumps({"auths": {IMAGE.partition("/")[0]: login}}))
        self.variables |= {
            "upgrade_oadp_files": [str(folder / "oadp.yaml")],
            "upgrade_extra_manifest_files": [str(folder / "extra.yaml")],
            "upgrade_pull_secret_file": str(folder / "pull.json"),
        }

    def too_early(self, call: Call) -> list[str]:
        if call.spec.get("stage") != "Prep":
            return super().too_early(call)
        secret = call.spec["seedImageRef"]["pullSecretRef"]["name"]
        maps = [*call.spec["oadpContent"], *call.spec["extraManifests"]]
        paths = [path_of("v1", "ConfigMap", item["name"], item["namespace"]) for item in maps]
        paths.append(path_of("v1", "Secret", secret, openshift.AGENT))
        return [f"Prep began without {path}" for path in paths if not (self.sno.api.get(path) or {}).get("data")]


class Rollback(Scene):
    """An upgrade that has completed is rolled back, and the cluster returns to Idle."""

    def __init__(self, sno: SingleNode) -> None:
        super().__init__(sno.plane, openshift.NODE)
        self.sno = sno
        sno.reset()
        succeed(
            "ibu", kubeconfig=sno.kubeconfig, state="upgraded", seed_image=IMAGE, seed_version=NEW, check_seed=False
        )
        sno.agent.script.step_seconds = 0.1
        self.variables |= {
            "maintain_action": "upgrade",
            "maintain_seed_image": IMAGE,
            "maintain_seed_version": NEW,
            "upgrade_state": "rolled_back",
            "upgrade_clean_up": True,
        }

    def faults(self, finished: bool) -> list[str]:
        found = self.sno.agent.started[2:], self.sno.reboots, self.sno.release()
        whole, halfway = (["Rollback", "Finalizing"], 2, OLD), [([], 1, NEW), (["Rollback"], 2, OLD)]
        sound = found == whole or (not finished and found in halfway)
        return [*super().faults(finished), *unless(sound, f"its stages, reboots and release are {found}")]

    def unsettled(self, finished: bool) -> list[str]:
        return unless(not finished or Status(self.sno.ibu()).holds("Idle"), "the agent is not idle")
