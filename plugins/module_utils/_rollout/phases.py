"""Which phase of a node's maintenance each step's time counts for, in the report. Pure."""

from __future__ import annotations

from dataclasses import replace

from .._core.data import Json
from .seen import Seen
from .steps import Step

_STEPS_OF = {
    "stage": (Step.STAGE_PACKAGES, Step.STAGE_FIRMWARE, Step.STAGE_TASKS),
    "wait": (Step.HEED_PAUSE, Step.CHECK_HEALTH, Step.HEED_LATE_PAUSE),
    "drain": (Step.ADMIT,),
    "packages": (Step.INSTALL,),
    "firmware": (Step.SEND_FIRMWARE, Step.PROVE_FIRMWARE),
    "tasks": (Step.TASKS, Step.PROVE_VERSION),
    "reboot": (Step.INTEND, Step.PREPARE_HOST, Step.SWITCH_TASKS, Step.RESET, Step.PROVE_ON_HOST),
    "upgrade": (Step.UPGRADE, Step.FINALIZE, Step.ROLL_BACK),
    "tests": (Step.PROVE_UPDATES, Step.TEST_TASKS, Step.RECHECK),
    "recovery": (Step.UNCORDON, Step.GIVE_BACK, Step.POWER_ON, Step.UNDO),
    "verify": (Step.VERIFY_TASKS, Step.SOAK),
}
_PHASE_OF = {step: phase for phase, steps in _STEPS_OF.items() for step in steps}


def timed(seen: Seen, step: Step, result: Json, seconds: float) -> Seen:
    if not (phase := "wait" if result.get("status") == "waiting" else _PHASE_OF.get(step)):
        return seen
    return replace(seen, phases=seen.phases | {phase: seen.phases.get(phase, 0.0) + seconds})
