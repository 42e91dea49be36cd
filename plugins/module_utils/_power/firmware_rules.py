"""Whether an update may be sent, and what to do next once it has been. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import combinations

from .._clients.bmc.inventory import Component, Layout
from .._clients.bmc.tasks import Phase, Task
from .._clients.bmc.updates import APPLY_TIME, MARKED, Offer
from .._core.data import listing, nearest
from .._core.errors import Finding
from .firmware_plan import PROTOCOLS, Update
from .firmware_record import BMC_RESTARTED, DONE, STAGED, Sent
from .firmware_request import Request, takes_one_target

# In units of `settle`: how long a new version may take to show. By default that is Ironic's five minutes.
SHOWS_WITHIN = 5
# A digit before a short name makes it part of a longer word, such as the random id in the names of Dell's files.
_CUTS_POWER = re.compile(
    r"cpld|fpga|programmable.?logic|backplane|retimer|bluefield|power.?(supply|management)"
    r"|(?<![a-z0-9])(psu|dpu|ubm)(?![a-z])",
    re.IGNORECASE,
)
_HOST_FIRMWARE = re.compile(r"bios|uefi|host.?(image|fw|firmware)", re.IGNORECASE)
_WAY_ROUND = "Leave it out, and update it while someone is at the site."


class Move(Enum):
    WAIT = auto()
    DONE = auto()
    AWAIT_HOST = auto()
    RESTART_BMC = auto()
    # The rest are failures.
    FAILED = auto()
    NO_TRACE = auto()
    NOT_APPLIED = auto()
    NEEDS_POWER_CYCLE = auto()


@dataclass(frozen=True, slots=True)
class Limits:
    # Who forbids a power-off, if anyone does.
    forbidder: str
    # Why the host will not be rebooted after this update, with the remedy. Empty if it can be.
    no_reboot: str = ""


def is_current(update: Update, found: list[Component]) -> bool:
    return bool(found) and all(item.version == update.version for item in found)


def versions(found: list[Component]) -> str:
    return ", ".join(sorted({item.version for item in found}))


def unknown_component(update: Update, known: list[Component]) -> Finding:
    names = nearest(update.component, [name for item in known for name in item.names if name])
    hint = f"The nearest names are: {listing(names)}." if names else "It lists no firmware at all."
    return Finding("unknown_component", update.label, f"The BMC does not list it. {hint}", "bmc_info lists them all.")


def blockers(
    update: Update, found: list[Component], offer: Offer, layout: Layout, size: int | None, limits: Limits
) -> list[Finding]:
    """For an update that is yet to be sent. `size` is that of its file."""
    faults = [*_of_the_machine(update, found, layout, limits), *_of_the_image(update, offer, size)]
    return [Finding(code, update.label, message, remedy) for code, message, remedy in faults]


def target_blockers(update: Update, asked: Request, layout: Layout) -> list[Finding]:
    if update.scheme or "Targets" in update.parameters or not takes_one_target(layout):
        return []
    if len(targets := asked.parameters["Targets"]) <= 1 and layout.system not in targets:
        return []
    message = "OpenBMC takes an image for one member of its inventory, and this does not name exactly one."
    remedy = "Give an id that bmc_info lists, with * in place of its last number."
    return [Finding("no_single_target", update.label, message, remedy)]


def contradictions(found: list[tuple[Update, list[Component]]]) -> list[Finding]:
    """Two versions for one part would replace each other at every run."""
    return [
        Finding(
            "named_twice",
            second.label,
            f"It is to be at {second.version}, and {first.component} names the same part with {first.version}.",
            "Give each part one version.",
        )
        for (first, ours), (second, theirs) in combinations(found, 2)
        if first.version != second.version and {item.path for item in ours} & {item.path for item in theirs}
    ]


def needs_power_cycle(update: Update, task: Task, forbidder: str) -> Finding:
    message = f"The BMC has taken the image and asks for a power cycle, which {forbidder} forbids. {task.said}".strip()
    remedy = "The machine stays on. Run restore, and switch it off and on while someone is at the site."
    return Finding("needs_power_cycle", update.label, message, remedy)


def is_about(task: Task, update: Update, found: Iterable[Component] = ()) -> bool:
    """Whether a task that no record names came from this update."""
    if MARKED in task.text:
        return MARKED + update.mark in task.text
    text = task.text.replace("\\", "")
    # Images in different folders may share a name, and those behind .../download?id=1 have none.
    if "." in update.file_name and _names(text, update.shown if "ImageURI" in text else update.file_name):
        return True
    # iDRAC's "Firmware Update: BIOS" names no image. One that has ended may be from any earlier version.
    names = (update.component, *(name for item in found for name in item.names))
    unfinished = task.phase in (Phase.RUNNING, Phase.IDLE, Phase.STAGED)
    return unfinished and any(_names(task.name, name) for name in names)


def next_move(update: Update, sent: Sent, task: Task, current: bool, quiet: float, forbidder: str) -> Move:
    """After the request. `quiet` is for how many `settle` times the BMC has answered, and answered the same."""
    phase = task.phase
    if sent.state == DONE and current:
        return Move.DONE
    if not current:
        if phase is Phase.FAILED:
            return Move.FAILED
        if sent.cuts_power and forbidder:
            return Move.NEEDS_POWER_CYCLE
        if phase is Phase.LOST:
            return Move.NO_TRACE if quiet >= 1 else Move.WAIT
        if phase is Phase.DROPPED and update.waits_for_host and sent.state != STAGED:
            return Move.FAILED if quiet >= 1 else Move.WAIT
    if phase is Phase.RUNNING:
        return Move.WAIT
    taken = sent.state == STAGED or phase in (Phase.STAGED, Phase.FINISHED)
    if update.waits_for_host:
        # Also if the version shows already: the BMC may list an image that is merely staged.
        return Move.AWAIT_HOST if taken or quiet >= 1 else Move.WAIT
    if current:
        # A BMC may show its new version, and only then restart.
        return Move.DONE if update.needs == "none" or quiet >= 1 else Move.WAIT
    if update.needs == "bmc_reset" and taken and sent.state not in (BMC_RESTARTED, DONE):
        return Move.RESTART_BMC if quiet >= 1 else Move.WAIT
    return Move.NOT_APPLIED if quiet >= SHOWS_WITHIN else Move.WAIT


def verdict(task: Task, current: bool, quiet: float) -> Move:
    """After the host's reboot."""
    if current:
        return Move.DONE
    if task.phase is Phase.FAILED:
        return Move.FAILED
    return Move.NOT_APPLIED if task.phase is not Phase.RUNNING and quiet >= SHOWS_WITHIN else Move.WAIT


def _of_the_machine(
    update: Update, found: list[Component], layout: Layout, limits: Limits
) -> Iterator[tuple[str, str, str]]:
    # The BMC decides by the image what it flashes, so the file's name counts too.
    names = " ".join([update.file_name, *(f"{item.id} {item.name} {item.description}" for item in found)])
    is_bios = _HOST_FIRMWARE.search(names) or any(path.endswith("/Bios") for item in found for path in item.related)
    if limits.forbidder and update.needs == "power_cycle":
        yield "needs_power_cycle", f"It needs a power cycle, which {limits.forbidder} forbids.", _WAY_ROUND
    elif limits.forbidder and (kind := _CUTS_POWER.search(names)):
        message = f"An update of {kind[0]} firmware can cut the power, which {limits.forbidder} forbids."
        yield "needs_power_cycle", message, _WAY_ROUND
    elif limits.forbidder and layout.is_openbmc and is_bios:
        message = f"OpenBMC switches the host off to write a BIOS, which {limits.forbidder} forbids."
        yield "needs_power_cycle", message, _WAY_ROUND
    if update.waits_for_host and limits.no_reboot:
        yield "needs_reboot", "It takes effect only when the host reboots.", limits.no_reboot
    if all(item.updateable is False for item in found):
        yield "not_updateable", "The BMC says that it cannot update this.", "Update it from the host."


def _of_the_image(update: Update, offer: Offer, size: int | None) -> Iterator[tuple[str, str, str]]:
    if not offer.enabled:
        yield "no_update_service", "The BMC has no UpdateService, or it is switched off.", "Switch it on in the BMC."
    elif not update.scheme:
        if not offer.push_at:
            yield "no_push", "The BMC takes no file, as it has no MultipartHttpPushUri.", "Give image as a URL."
        if size is None:
            message = f"There is no file {update.image} on the machine that talks to the BMC."
            yield "image_unavailable", message, "Give its full path there."
        elif offer.largest and size > offer.largest:
            message = f"The image has {size} bytes, and the BMC takes at most {offer.largest}."
            yield "image_too_large", message, "Check that it is the image for this BMC."
    elif not offer.fetch_at:
        yield "no_simple_update", "The BMC fetches no URL, as it has no SimpleUpdate.", "Give image as a file."
    elif offer.protocols and PROTOCOLS[update.scheme] not in offer.protocols:
        message = f"The BMC cannot fetch over {update.scheme}."
        yield "protocol_not_offered", message, f"Serve the image over one of: {listing(offer.protocols)}."
    if update.waits_for_host and APPLY_TIME not in update.parameters and not offer.can_wait(pushed=not update.scheme):
        message = "The BMC cannot keep an image until a reset, so it may restart the host by itself."
        yield "no_apply_on_reset", message, f"To accept that, give parameters: {{'{APPLY_TIME}': null}}."


def _names(text: str, name: str) -> bool:
    return bool(name and re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", text, re.IGNORECASE))
