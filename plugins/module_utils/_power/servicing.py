"""Running a servicing sequence."""

from __future__ import annotations

from urllib.parse import unquote, urlsplit

from .._clients.bmc.base import Bmc
from .._clients.bmc.media import Media
from .._core.data import Json
from .._core.errors import MaintenanceError, Refused, TimedOut
from .._core.run import Run
from .connection import connect
from .servicing_plan import Machine, Move, malformed, plan_sequence
from .switching import Switch, check_settle

_USE_MEDIA = ("insert_media", "eject_media", "tear_down")


def service(options: Json, run: Run) -> None:
    steps = options["steps"]
    run.result.update(completed=0, power_state="unknown", restarts=[])
    check_settle(options["settle"])
    if faults := malformed(steps, run.timeout):
        raise Refused("run the steps", faults)
    bmc = connect(options, run, options["disable_power_off"])
    run.result["power_state"] = power = bmc.read().power
    media = Media(bmc)
    slots = media.slots() if any(step["action"] in _USE_MEDIA for step in steps) else []
    machine = Machine(power, bmc.offered(), bmc.boot_devices(), slots)
    sequence = plan_sequence(steps, machine, options["restart"], options["disable_power_off"])
    if sequence.blockers:
        raise Refused("run the steps", sequence.blockers)
    for move in sequence.moves:
        why = f"step {move.step} ({steps[move.step - 1]['action']})"
        run.result["completed"] = 0 if run.check_mode else move.step - 1
        try:
            _carry_out(move, why, bmc, media, options)
        except MaintenanceError as error:
            raise MaintenanceError(f"At {why}: {error} The later steps were not run.", **error.details) from None
    run.result["completed"] = 0 if run.check_mode else len(steps)


def _carry_out(move: Move, why: str, bmc: Bmc, media: Media, options: Json) -> None:
    run = bmc.run
    if move.verb == "boot_once":
        run.do(bmc.label, f"boot once from {move.subject}", why, lambda: bmc.boot_once(move.subject, move.uefi))
    elif move.verb == "insert":
        run.hide(*_secrets_in(move.image))
        run.do(bmc.label, f"insert {move.image}", why, lambda: media.insert(move.subject, move.image))
    elif move.verb == "eject":
        run.do(bmc.label, f"eject {move.subject}", why, lambda: media.eject(move.subject))
    elif move.verb == "wait":
        _pause(move.seconds, why, bmc)
    elif run.check_mode:
        for request in move.requests:
            run.did(bmc.label, f"send {request}", why)
    else:
        switch = Switch(bmc)
        try:
            switch.reach(move.subject, options["restart"], options["settle"], why)
        finally:
            run.result["power_state"] = switch.outcome["power_state"]
            if move.subject == "rebooted":
                run.result["restarts"].append({"step": move.step, **switch.outcome})


def _pause(seconds: float, why: str, bmc: Bmc) -> None:
    run = bmc.run
    if not run.check_mode:
        if (ends_at := run.remaining() - seconds) <= 0:
            raise TimedOut("The wait would outlast the task. Give a longer timeout.")
        run.wait(lambda: [f"{why} to end"] if run.remaining() > ends_at else [], poll=0.25)
    run.note(bmc.label, f"wait {seconds:g} s", why, "planned" if run.check_mode else "done")


def _secrets_in(image: str) -> tuple[str, ...]:
    """A login, or the signature of a pre-signed URL."""
    url = urlsplit(image)
    return url.password or "", unquote(url.password or ""), url.query
