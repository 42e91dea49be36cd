"""IPMI 2.0 through pyghmi."""

from __future__ import annotations

from dataclasses import replace

from ..._core.data import Json
from ..._core.errors import MaintenanceError, MissingLibrary
from ..._core.run import Run
from . import ipmi_exchange
from .address import Address
from .base import Bmc, Busy, Declined, Faulted, Reading, Unanswered, Unreachable

_CHASSIS, _STATUS, _CONTROL, _BOOT_OPTIONS = 0, 1, 2, 8
_STORAGE, _GET_SEL_ENTRY, _WHOLE_ENTRY = 0x0A, 0x43, 0xFF
_CONTROLS = {"On": 1, "ForceOff": 0, "GracefulShutdown": 5, "ForceRestart": 3}
_BOOT_DEVICES = {"disk": 2, "cdrom": 5, "pxe": 1, "bios": 6}
_NEXT_BOOT_ONLY, _UEFI = 0x80, 0x20
_BUSY = {0xC0: "it is busy", 0xD1: "its firmware is being updated", 0xD2: "it is initialising"}
_UNCERTAIN = {0xC3: "it timed out", 0xCE: "it has no answer", 0xFF: "an unspecified error"}
_REFUSALS = {
    0xC1: "it does not know the command",
    0xCC: "it does not support this request",
    0xD4: "the account lacks the privilege",
    0xD5: "not in its present state",
}
_READ_PATIENCE, _WRITE_PATIENCE = 8.0, 20.0


class Ipmi(Bmc):
    protocol = "ipmi"

    def __init__(self, address: Address, options: Json, run: Run, disable_power_off: bool) -> None:
        super().__init__(address, run, disable_power_off)
        if not ipmi_exchange.INSTALLED:
            raise MissingLibrary("pyghmi")
        username, password = options["username"].encode(), options["password"].encode()
        if len(username) > 16 or len(password) > 20:
            raise MaintenanceError(
                f"IPMI takes a username of up to 16 bytes and a password of up to 20. Check those of {self.label}."
            )
        self._login = ipmi_exchange.Login(address, username, password, options["cipher_suite"])

    def offered(self) -> list[str]:
        return list(_CONTROLS)

    def identity(self) -> dict[str, str]:
        return {}

    def boot_devices(self) -> list[str]:
        return list(_BOOT_DEVICES)

    def boot_once(self, device: str, uefi: bool) -> None:
        flags = [5, _NEXT_BOOT_ONLY | (_UEFI if uefi else 0), _BOOT_DEVICES[device] << 2, 0, 0, 0]

        def write(data: list[int]) -> None:
            self._before_write()
            self._ask("set the boot device", _BOOT_OPTIONS, data, _WRITE_PATIENCE)

        try:
            # Otherwise the choice is forgotten unless the restart comes within a minute.
            self.patiently(lambda: write([3, 0x08]))
        except Declined as error:
            if not error.code:
                raise
        self.patiently(lambda: write(flags))

    def log_entry(self, number: int) -> tuple[int, ...]:
        request = [0, 0, *number.to_bytes(2, "little"), 0, _WHOLE_ENTRY]
        return self._ask("read its log", _GET_SEL_ENTRY, request, _READ_PATIENCE, _STORAGE)

    def _read(self) -> Reading:
        status = self._ask("read the power state", _STATUS, [], _READ_PATIENCE)
        return Reading("unknown" if not status else "on" if status[0] & 1 else "off")

    def _send(self, reset_type: str) -> None:
        self._ask(f"send {reset_type}", _CONTROL, [_CONTROLS[reset_type]], self._reply_time(_WRITE_PATIENCE))

    def _ask(
        self, purpose: str, command: int, data: list[int], patience: float, function: int = _CHASSIS
    ) -> tuple[int, ...]:
        outcome = ipmi_exchange.exchange(self._login, (function, command, data), patience, self.run)
        if outcome.wrong_hash and self._login.cipher_suite is None:
            self._login = replace(self._login, cipher_suite=3)
            return self._ask(purpose, command, data, patience, function)
        if outcome.refusal or outcome.wrong_hash:
            kind = Busy if "Insufficient resources" in outcome.refusal else Declined
            raise kind(
                f"The login to {self.label} failed: {outcome.refusal or 'it garbles this cipher suite'}. "
                "Check its address, the username and password, privilegelevel and cipher_suite."
            )
        if not outcome.sent:
            raise Unreachable(
                f"The login to {self.label} got no answer. Check its address, that IPMI over LAN is on, "
                "and the username: some BMCs do not answer an unknown one."
            )
        if (code := outcome.code) is None:
            raise Unanswered(f"No reply came from {self.label} when asked to {purpose}. Check the network.")
        if code:
            meaning = (_BUSY | _UNCERTAIN | _REFUSALS).get(code, "it refuses")
            text = f"{self.label} answered {code:#04x} when asked to {purpose}: {meaning}. See the BMC's own log."
            raise Faulted(text) if code in _UNCERTAIN else (Busy if code in _BUSY else Declined)(text, code)
        return outcome.data
