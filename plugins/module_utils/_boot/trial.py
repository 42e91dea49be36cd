"""What a host remembers of a trial boot, and where that trial stands. Pure."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum, auto

from .._core import records
from .._core.data import listing
from .._patching.boot_files import TRIAL_FILE


class TrialStage(StrEnum):
    NONE = auto()
    # The kernel that is known to work is the default.
    PINNED = auto()
    # And the next boot starts the other one.
    ARMED = auto()
    ON_TRIAL = auto()
    # The trial has been and gone, and was not confirmed.
    FELL_BACK = auto()
    # What failed could not be taken off the host, so the old kernel stays pinned.
    HELD = auto()


@dataclass(frozen=True)
class Trial:
    """Written before anything else of ours, and removed last."""

    loader: str
    folder: str
    users_default: str
    # The kernel that is known to work, the files that were copied, and the fingerprint of its entry.
    release: str
    files: list[str] = field(default_factory=list)
    known: str = ""
    # The boot in which it became the default. Empty until it has.
    pinned_in: str = ""
    # The kernel on trial, its entry's fingerprint, the mark on its command line, and the boot that asked for it.
    tried_release: str = ""
    tried: str = ""
    token: str = ""
    armed_in: str = ""
    # Why the trial was given up, and whether the way back has ended with the pin in place.
    failure: str = ""
    held: bool = False
    # The playbook rollback has asked for it, so the kernel on trial is the older one.
    by_request: bool = False


@dataclass(frozen=True)
class TrialStatus:
    """What a run knows of how a host boots."""

    # Whether the host has answered.
    is_known: bool = False
    stage: str = TrialStage.NONE
    can_try: bool = False
    # The kernel that runs, the one that is pinned, and the one on trial.
    running: str = ""
    known: str = ""
    tried: str = ""
    token: str = ""
    by_request: bool = False
    failure: str = ""
    has_failed: bool = False
    # Without the pin, its boot loader would start another kernel than the one that runs.
    has_other_default: bool = False
    # That waits for its trial, though the host has booted since it was pinned. Or what failed has changed since.
    is_overdue: bool = False
    # It runs what is pinned, and its boot loader's own default is something else.
    is_untried: bool = False


def stage_of(
    trial: Trial | None, boot_id: str, running: str, is_trial_boot: bool, is_armed: bool, default: str
) -> TrialStage:
    """`default` is the fingerprint of what the loader would start without our pin, or empty if that is unknown."""
    if trial is None:
        return TrialStage.NONE
    if is_trial_boot:
        return TrialStage.ON_TRIAL
    if trial.held:
        return TrialStage.PINNED if default == trial.known else TrialStage.HELD
    if is_armed:
        return TrialStage.ARMED
    # Another kernel runs where the pin was gone already, as after a cut at the end of a trial that has passed.
    is_over = trial.armed_in not in ("", boot_id) and running == trial.release
    return TrialStage.FELL_BACK if is_over else TrialStage.PINNED


def encode(trial: Trial) -> str:
    return records.encode(asdict(trial)) + "\n"


def decode(text: str, label: str) -> Trial:
    stored, blank = records.decode(text, f"{TRIAL_FILE} on {label}"), Trial("", "", "", "")
    names = [item.name for item in fields(Trial)]
    if wrong := [name for name in names if type(stored.get(name)) is not type(getattr(blank, name))]:
        raise records.unreadable(f"{TRIAL_FILE} on {label}", f"it has no valid {listing(wrong)}")
    return Trial(**{name: stored[name] for name in names})
