"""Checking a whole servicing sequence before its first step. Pure."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from .._clients.bmc.media import KINDS, Slot
from .._clients.bmc.redfish import BOOT_TARGETS
from .._core.data import Json, listing
from .._core.errors import Finding
from .plan import plan_power

MOST_STEPS = 100
# For each action, the options that it needs and those that it also takes.
_TAKES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "boot_once": (("device",), ("uefi",)),
    "insert_media": (("image",), ("media",)),
    "eject_media": ((), ("media",)),
    "reboot": ((), ()),
    "power_on": ((), ()),
    "power_off": ((), ()),
    "wait": (("seconds",), ()),
    "tear_down": ((), ()),
}
STEP_OPTIONS: Json = {
    "action": {"type": "str", "required": True, "choices": list(_TAKES)},
    "device": {"type": "str", "choices": list(BOOT_TARGETS)},
    "uefi": {"type": "bool"},
    "image": {"type": "str"},
    "media": {"type": "str", "choices": list(KINDS)},
    "seconds": {"type": "float"},
}
_WANTED = {"reboot": "rebooted", "power_on": "on", "power_off": "off", "tear_down": "rebooted"}


@dataclass(frozen=True, slots=True)
class Machine:
    power: str
    offered: list[str] | None
    boot_devices: list[str]
    slots: list[Slot]


@dataclass(frozen=True, slots=True)
class Move:
    """What a step comes to on this machine. A step may come to several, or none."""

    step: int
    # power, boot_once, insert, eject or wait.
    verb: str
    # The wanted state, the device or the slot.
    subject: str = ""
    requests: tuple[str, ...] = ()
    image: str = ""
    uefi: bool = True
    seconds: float = 0.0


@dataclass
class Sequence:
    moves: list[Move] = field(default_factory=list)
    blockers: list[Finding] = field(default_factory=list)


def malformed(steps: list[Json], timeout: float) -> list[Finding]:
    """The faults that show without asking the BMC."""
    if not 0 < len(steps) <= MOST_STEPS:
        return [Finding("bad_step", "steps", f"It has {len(steps)} steps.", f"Give 1 to {MOST_STEPS}.")]
    found = []
    for number, step in enumerate(steps, 1):
        needed, optional = _TAKES[step["action"]]
        given = [name for name, value in step.items() if value is not None and name != "action"]
        faults = [(f"It has no {name}.", "Add it.") for name in needed if name not in given]
        faults += [(f"It takes no {name}.", "Remove it.") for name in given if name not in needed + optional]
        if step["seconds"] is not None and not step["seconds"] >= 0:
            faults.append(("Its seconds are not a valid time.", "Give zero or more."))
        if step["image"] is not None and not _is_url(step["image"]):
            faults.append(("Its image is not a URL.", "Give one that the BMC can fetch, such as https://HOST/a.iso."))
        found += [Finding("bad_step", _label(number, step), *fault) for fault in faults]
    if (waits := sum(step["seconds"] or 0 for step in steps)) >= timeout:
        found.append(Finding("bad_step", "steps", f"Its waits alone take {waits:g} s.", "Give a longer timeout."))
    return found


def plan_sequence(steps: list[Json], machine: Machine, restart: str, disable_power_off: bool) -> Sequence:
    """Each step is judged against the machine as the steps before it leave it."""
    sequence = Sequence()
    power, slots = machine.power, {slot.path: slot for slot in machine.slots}
    for number, step in enumerate(steps, 1):
        action, label = step["action"], _label(number, step)
        if action == "wait":
            sequence.moves.append(Move(number, "wait", seconds=step["seconds"]))
        elif action == "boot_once" and step["device"] in machine.boot_devices:
            sequence.moves.append(Move(number, action, step["device"], uefi=step["uefi"] is not False))
        elif action == "boot_once":
            remedy = f"Choose among: {listing(machine.boot_devices) or 'none'}."
            sequence.blockers.append(Finding("no_boot_device", label, f"The BMC offers no {step['device']}.", remedy))
        elif action == "insert_media":
            _plan_insert(number, step, slots, sequence)
        elif action in ("eject_media", "tear_down"):
            for slot in list(slots.values()):
                if slot.image is not None and step["media"] in (None, *slot.kinds):
                    sequence.moves.append(Move(number, "eject", slot.path))
                    slots[slot.path] = replace(slot, image=None)
        if wanted := _WANTED.get(action):
            plan = plan_power(label, wanted, power, machine.offered, restart, disable_power_off)
            sequence.blockers += plan.blockers
            sequence.moves.append(Move(number, "power", wanted, plan.requests))
            power = "off" if wanted == "off" and not plan.blockers else "on"
    return sequence


def _plan_insert(number: int, step: Json, slots: dict[str, Slot], sequence: Sequence) -> None:
    kind, label = step["media"] or "cdrom", _label(number, step)
    fitting = [slot for slot in slots.values() if kind in slot.kinds]
    if any(slot.image == step["image"] for slot in fitting):
        return
    if free := next((slot for slot in fitting if slot.image is None), None):
        sequence.moves.append(Move(number, "insert", free.path, image=step["image"]))
        slots[free.path] = replace(free, image=step["image"])
    elif fitting:
        message = f"The virtual {kind} holds another image."
        sequence.blockers.append(Finding("media_in_use", label, message, "Put an eject_media step before it."))
    else:
        remedy = "Virtual media needs Redfish, and on some BMCs a licence."
        sequence.blockers.append(Finding("no_virtual_media", label, f"The BMC has no virtual {kind}.", remedy))


def _is_url(text: str) -> bool:
    try:
        return len(text) <= 8192 and text.isprintable() and bool(urlsplit(text).netloc)
    except ValueError:
        return False


def _label(number: int, step: Json) -> str:
    return f"Step {number} ({step['action']})"
