"""What every BMC offers, and the one gate that power requests leave through."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from ..._core.bounded import bounded
from ..._core.errors import MaintenanceError
from ..._core.run import Run
from .address import Address

T = TypeVar("T")

# Requests are named as Redfish names them, on IPMI too. Whatever is not listed here counts as cutting power.
KEEPS_POWER = frozenset({"On", "ForceOn", "ForceRestart", "GracefulRestart"})
_FIRST_CONTACT = 1.0
LONGEST_CALL = 60.0
# Of each log, for a message.
MOST_ENTRIES = 10
# Where each of a BMC's logs ended at some moment. Numbers, as a short password could mask part of a text.
LogMarks = list[list[int]]


class Declined(MaintenanceError):
    """The request certainly had no effect: it never left, or the BMC said no, with this `code` and `body`."""

    def __init__(self, message: str, code: int = 0, body: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.body = body


class Busy(Declined):
    """Not now."""


class Unreachable(Declined):
    """No connection came about."""


class Unanswered(MaintenanceError):
    """The request left, and nothing says what became of it."""


class Faulted(Unanswered):
    """The BMC answered with an error of its own, which it may have hit before or after acting."""


@dataclass(frozen=True, slots=True)
class Reading:
    # on, off, powering_on, powering_off, paused or unknown.
    power: str
    # The raw values of fields that a restart may move.
    signs: dict[str, str] = field(default_factory=dict)


class Bmc(ABC):
    protocol: str

    def __init__(self, address: Address, run: Run, disable_power_off: bool) -> None:
        self.address = address
        self.run = run
        self.disable_power_off = disable_power_off
        self.label = f"BMC {address}"
        # Whether a power request has left that was not plainly declined.
        self.may_have_acted = False
        self._reached = False

    def read(self, patience: float | None = None) -> Reading:
        """Tried again through outages, for `patience` seconds if that is given."""
        return self.patiently(self._read, patience)

    def send(self, reset_type: str) -> None:
        """Send one power request, once."""
        if self.disable_power_off and reset_type not in KEEPS_POWER:
            raise Declined(f"{reset_type} can cut power and disable_power_off is set. It was not sent to {self.label}.")
        self._before_write()
        earlier, self.may_have_acted = self.may_have_acted, True
        try:
            self._send(reset_type)
        except Declined:
            self.may_have_acted = earlier
            raise

    def patiently(self, call: Callable[[], T], patience: float | None = None) -> T:
        """Repeat what is safe to repeat. A BMC that has never answered fails soon; later outages are waited out."""
        began, pause, told = time.monotonic(), 0.1, ""
        while True:
            try:
                answer = call()
            except (Busy, Unreachable, Unanswered) as error:
                known = self._reached or isinstance(error, Busy)
                limit = patience if patience is not None else self.run.timeout if known else _FIRST_CONTACT
                if time.monotonic() - began + pause > limit or self.run.remaining() <= pause:
                    raise
                if pause > 0.5 and told != str(error):
                    self.run.say(f"trying again: {(told := str(error))}")
                self.run.sleep(pause)
                pause = min(pause * 2, 3.0)
            else:
                self._reached = True
                return answer

    @abstractmethod
    def offered(self) -> list[str] | None:
        """The requests that it takes, or None if it does not say."""

    @abstractmethod
    def identity(self) -> dict[str, str]:
        """What tells this machine from others, as far as the BMC says."""

    @abstractmethod
    def boot_devices(self) -> list[str]:
        """The devices that `boot_once` takes."""

    @abstractmethod
    def boot_once(self, device: str, uefi: bool) -> None: ...

    def late_failure(self) -> str:
        """Why the last request failed after it was accepted, if the BMC has said so."""
        return ""

    @abstractmethod
    def _read(self) -> Reading: ...

    @abstractmethod
    def _send(self, reset_type: str) -> None: ...

    def _before_write(self) -> None:
        self.run.guard()
        if self.run.check_mode:
            raise AssertionError(f"a write to {self.label} in check mode")
        if self.run.remaining() <= 0:
            raise Declined(f"The time ran out before the request to {self.label}. Give a longer timeout.")

    def _reply_time(self, most: float) -> float:
        """For a write. The other half of what is left is for looking, in case no reply comes."""
        return min(most, max(self.run.remaining() / 2, 1.0))

    def _bounded(self, call: Callable[[], T], doing: str, limit: float) -> T:
        overdue = Unanswered(f"{self.label} did not answer in time while {doing}. Check its address and the network.")
        return bounded(self.run, call, limit, overdue)
