"""Carrying out a power plan, and finding out what came of it."""

from __future__ import annotations

import time

from .._clients.bmc.base import Bmc, Busy, Declined, Faulted, Reading, Unanswered
from .._clients.bmc.flashing import require_no_flash
from .._core.data import Json
from .._core.errors import Cancelled, Finding, MaintenanceError, Refused, TimedOut
from .plan import POWER_ONS, RESTARTS, Plan, evidence, plan_power, power_off_disabled

# Some BMCs show Off for a few seconds of a restart. Longer than this, it has really stayed off.
STAYED_OFF = 30.0
# Kept back from the deadline, so that a machine that we powered off is always powered on again.
_POWER_ON_TIME = 90.0
_LEFT_OFF = " If the machine still goes off, it stays off: power it on with bmc_power."
_VERBS = {"on": "power on", "off": "power off", "rebooted": "reboot"}


def planned(bmc: Bmc, wanted: str, reading: Reading, restart: str) -> Plan:
    plan = plan_power(bmc.label, wanted, reading.power, bmc.offered(), restart, bmc.disable_power_off)
    if plan.blockers:
        raise Refused(f"{_VERBS[wanted]} the machine", plan.blockers)
    bmc.run.caution(*plan.cautions)
    return plan


def check_settle(settle: float) -> None:
    if not 0 <= settle <= 3600:
        raise MaintenanceError(f"settle is {settle:g}. Give it in seconds, from 0 to 3600.")


class Switch:
    """One change of power. `outcome` is true at every moment, so it can be returned on failure too."""

    def __init__(self, bmc: Bmc, outcome: Json | None = None) -> None:
        self.bmc = bmc
        self.run = bmc.run
        self.outcome: Json = {} if outcome is None else outcome
        self.outcome.update(power_state="unknown", reset_type=None, confirmed=False, evidence=[])
        self._before = Reading("unknown")
        self._doubt: Unanswered | None = None
        self._off_since: float | None = None
        self._revived = False

    def reach(self, wanted: str, restart: str, settle: float, why: str = "") -> None:
        if wanted == "off" and self.bmc.disable_power_off:
            raise Refused("power off the machine", [power_off_disabled(self.bmc.label)])
        plan = self.prepare(wanted, restart)
        self.send(plan, why or f"it is to be {wanted}")
        if not plan.requests:
            self.outcome["confirmed"] = self._before.power == wanted
        elif plan.requests[0] in RESTARTS and not self.run.check_mode:
            self.observe(settle)

    def prepare(self, wanted: str, restart: str, patience: float | None = None) -> Plan:
        self._before = self._look(patience)
        return planned(self.bmc, wanted, self._before, restart)

    def send(self, plan: Plan, why: str) -> None:
        """A restart is only sent. Power off and power on are also verified."""
        if not plan.requests:
            return
        first, *rest = plan.requests
        if first not in POWER_ONS and not self.run.check_mode:
            require_no_flash(self.bmc)
        self.outcome["reset_type"] = first
        if self.run.check_mode:
            for request in plan.requests:
                self.run.did(self.bmc.label, f"send {request}", why)
        elif first in RESTARTS:
            self._send_once(first, why)
        elif first in POWER_ONS:
            self._power_on(first, why)
        else:
            self._send_once(first, why)
            self._await("off", _LEFT_OFF if rest else "")
            for request in rest:
                with self.run.overtime(_POWER_ON_TIME):
                    self._power_on(request, "it was powered off for its reboot")

    def observe(self, settle: float) -> None:
        """After a restart: return on evidence, or after `settle`, but only once the machine is on."""
        settled = time.monotonic() + min(settle, self.run.remaining() - 1)

        def pending() -> list[str]:
            self.glance()
            if self.outcome["power_state"] != "on":
                return [f"{self.bmc.label} to show the machine on"]
            return [] if self.outcome["confirmed"] or time.monotonic() >= settled else ["a sign of the restart"]

        self.run.wait(pending, poll=min(1.0, max(settle / 4, 0.25)), remedy="The restart was not sent again.")
        if self.outcome["confirmed"]:
            return
        if isinstance(self._doubt, Faulted):
            raise MaintenanceError(f"{self._doubt} Nothing shows a restart, but it may have happened. Look first.")
        how = "was accepted" if self._doubt is None else "got no reply, so the machine may have rebooted"
        message = f"The restart is unconfirmed: it {how}, and the machine is on, but no field of the BMC moved."
        remedy = "Compare the host's boot id, as the reboot action does."
        self.run.caution(Finding("reboot_unconfirmed", self.bmc.label, message, remedy))

    def stay_on(self) -> None:
        """Wait while the BMC shows the machine off. One that does not answer proves nothing either way."""

        def pending() -> list[str]:
            self.glance(patience=0)
            return [f"{self.bmc.label} to show the machine on"] if self.outcome["power_state"] == "off" else []

        self.run.wait(pending, remedy="Power it on with bmc_power.")

    def glance(self, patience: float | None = None) -> None:
        """One look during a restart: gather evidence, and power on a machine that stayed off."""
        try:
            reading = self._look(patience)
        except Cancelled:
            raise
        except MaintenanceError as error:
            if patience is not None:
                return
            raise MaintenanceError(f"{error} The machine may have rebooted; nothing was sent again.") from None
        if found := evidence(self._before, reading):
            self._confirm(found)
        if not self.outcome["confirmed"] and (failure := self.bmc.late_failure()):
            raise MaintenanceError(f"{self.bmc.label} accepted the restart, and then failed it. {failure}")
        self._off_since = (self._off_since or time.monotonic()) if reading.power == "off" else None
        if self._off_since and not self._revived:
            overdue = time.monotonic() - self._off_since >= STAYED_OFF
            if overdue or self.run.remaining() < 2:
                self._revived = True
                message = "The machine went off at its restart, and stayed off."
                self.run.caution(Finding("restart_cut_power", self.bmc.label, message, "Reboot it in-band in future."))
                with self.run.overtime(_POWER_ON_TIME):
                    self.send(planned(self.bmc, "on", reading, "force"), "it stayed off after its restart")

    def _look(self, patience: float | None = None) -> Reading:
        reading = self.bmc.read(patience)
        self.outcome["power_state"] = reading.power
        return reading

    def _confirm(self, found: list[str]) -> None:
        self.outcome.update(confirmed=True, evidence=list(dict.fromkeys(self.outcome["evidence"] + found)))

    def _send_once(self, request: str, why: str) -> None:
        self._doubt = None
        try:
            self.bmc.send(request)
        except Unanswered as error:
            self._doubt = error
            self.run.did(self.bmc.label, f"send {request}", why, f"uncertain, and not sent again: {error}")
        except Declined as error:
            self.run.note(self.bmc.label, f"send {request}", why, f"failed: {error}")
            raise
        else:
            self.run.did(self.bmc.label, f"send {request}", why)

    def _power_on(self, request: str, why: str) -> None:
        """Unlike a restart, this may be repeated: just after a power-off, some BMCs refuse it for a while."""

        def accepted() -> None:
            if (power := self._look().power) in ("on", "powering_on") and self.bmc.may_have_acted:
                return
            if power == "powering_off":
                raise Busy(f"{self.bmc.label} is still powering the machine off. Power it on when that is done.")
            try:
                self._send_once(request, why)
            except Declined as error:
                if self._look().power not in ("on", "powering_on"):
                    raise (Busy(str(error)) if error.code == 409 else error) from None
            if self._doubt:
                self.run.sleep(2)
                raise self._doubt

        self.bmc.patiently(accepted, _POWER_ON_TIME)
        self._await("on")

    def _await(self, power: str, warning: str = "") -> None:
        was = self.outcome["power_state"]
        self.outcome["confirmed"] = False
        try:
            self.run.wait(
                lambda: [] if self._look().power == power else [f"{self.bmc.label} to show the machine {power}"],
                poll=0.5,
                remedy=f"The request was not sent again. See the BMC's own log.{warning}",
            )
        except TimedOut as error:
            raise TimedOut(f"{error} {self._doubt or ''}".strip(), **error.details) from None
        self._confirm([f"PowerState went from {was} to {power}" if was != power else f"PowerState is {power}"])
