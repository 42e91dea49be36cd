"""Two independent IPMI BMCs, each keeping its own record: pyghmi's, and OpenIPMI's ipmi_sim.

Run as a program, this file is the first of them.
"""

from __future__ import annotations

import json
import socket
import sys
import time
from pathlib import Path
from typing import Any

from .processes import Server, free_port

USER, PASSWORD = "maintenance", "lab-ipmi-secret"
# Get Channel Authentication Capabilities, which needs no login.
_HELLO = bytes.fromhex("0600ff07000000000000000000092018c88100388e04b5")

_SIM_LAN = """name "lab"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 {port}
  priv_limit admin
  allowed_auths_callback none md5
  allowed_auths_user none md5
  allowed_auths_operator none md5
  allowed_auths_admin none md5
  guid 0123456789abcdef0123456789abcdef
endlan
chassis_control "{script} 0x20"
user 2 true "{user}" "{password}" admin 4 none md5
"""
_SIM_COMMANDS = """mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02 persist_sdr
sel_enable 0x20 1000 0x0a
mc_enable 0x20
"""
_SIM_CHASSIS = """#!/bin/sh
cd "$(dirname "$0")"
case "$2 $3" in
  "get power") echo "power:$(cat power)" ;;
  "set power") echo "$4" > power; if [ "$4" = 1 ]; then echo on; else echo off; fi >> record ;;
  "set reset") echo reset >> record; sleep "$(cat delay)" ;;
  "set shutdown") echo 0 > power; echo soft >> record ;;
  "set boot") echo "boot $4" >> record ;;
esac
"""


class IpmiBmc:
    """Its state is in files under `folder`, since the server is another process."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.options = {"address": f"ipmi://127.0.0.1:{self.port}", "username": USER, "password": PASSWORD}
        self.forget()
        self._server = Server(self._command(), folder / "log", {"PYTHONPATH": str(Path(__file__).parents[1])}).start()
        self._server.wait_until(self._answers)

    @property
    def record(self) -> list[str]:
        """What it was told: reset, on, off, cycle, soft, or boot and a device."""
        return (self.folder / "record").read_text().splitlines()

    def set(self, **state: object) -> None:
        """`power` is 0 or 1, and `delay` the seconds between a reset and its reply. See `forget` for the rest."""
        for name, value in state.items():
            (self.folder / name).write_text(str(value))

    def forget(self) -> None:
        # Only pyghmi's has these: `faults` maps a chassis command to the codes of its next answers, where "drop"
        # acts and does not answer; `sessions` logs logins and logouts; `mode` is lenient, strict or ipmi15.
        self.set(power=1, delay=0, record="", faults="{}", sessions="", mode="strict")

    def stop(self) -> None:
        self._server.stop()

    def _command(self) -> list[object]:
        return [sys.executable, "-m", "lab.ipmi", self.folder, self.port]

    def _answers(self) -> bool:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.settimeout(0.2)
            probe.sendto(_HELLO, ("127.0.0.1", self.port))
            try:
                return bool(probe.recv(100))
            except OSError:
                return False


class IpmiSim(IpmiBmc):
    """It allows four logins at a time, so one that is leaked soon shows."""

    def _command(self) -> list[object]:
        script = self.folder / "chassis"
        script.write_text(_SIM_CHASSIS)
        script.chmod(0o755)
        self.set(lan=_SIM_LAN.format(port=self.port, script=script, user=USER, password=PASSWORD), emu=_SIM_COMMANDS)
        return ["ipmi_sim", "-c", self.folder / "lan", "-f", self.folder / "emu", "-s", self.folder, "-n"]


def _serve(folder: Path, port: int) -> None:
    from pyghmi.ipmi.bmc import Bmc
    from pyghmi.ipmi.private.serversession import ServerSession

    def log(file: str, line: str) -> None:
        with (folder / file).open("a") as record:
            record.write(line + "\n")

    class Mute:
        def send_ipmi_response(self, **reply: Any) -> None:
            return

    class Machine(Bmc):
        def handle_raw_request(self, request: dict[str, Any], session: Any) -> None:
            faults = json.loads((folder / "faults").read_text())
            queued = faults.get(str(request["command"]), [])
            fault = queued.pop(0) if queued else None
            if faults:
                (folder / "faults").write_text(json.dumps(faults))
            if isinstance(fault, int):
                log("record", f"refused {request['command']}")
                session.send_ipmi_response(code=fault)
            else:
                super().handle_raw_request(request, Mute() if fault else session)

        def send_auth_cap(self, *arguments: Any) -> None:
            old = (folder / "mode").read_text() == "ipmi15"
            self.authcap = bytes([0, 1, 0x04, 4, 1, 0, 0, 0, 0] if old else [0, 1, 0x80, 4, 2, 0, 0, 0, 0])
            super().send_auth_cap(*arguments)

        def get_power_state(self) -> int:
            return int((folder / "power").read_text())

        def power_reset(self) -> None:
            log("record", "reset")
            time.sleep(float((folder / "delay").read_text()))

        def power_on(self) -> None:
            self._switch("on", 1)

        def power_off(self) -> None:
            self._switch("off", 0)

        def power_cycle(self) -> None:
            self._switch("cycle", 1)

        def power_shutdown(self) -> None:
            self._switch("soft", 0)

        def set_boot_device(self, device: str) -> None:
            log("record", f"boot {device}")

        def _switch(self, request: str, power: int) -> None:
            log("record", request)
            (folder / "power").write_text(str(power))

    open_session, send_rakp4 = ServerSession.create_open_session_response, ServerSession._send_rakp4

    def open_with_sha1_only(session: Any, request: bytearray) -> bytearray:
        """As it ships (lenient), the server agrees to SHA-256 and then speaks SHA-1."""
        if request[12] == 1 or (folder / "mode").read_text() == "lenient":
            return open_session(session, request)
        return bytearray([request[0], 0x11, 0, 0]) + request[4:8]

    ServerSession.create_open_session_response = open_with_sha1_only
    ServerSession._send_rakp4 = lambda *arguments: (log("sessions", "in"), send_rakp4(*arguments))
    ServerSession.close_server_session = lambda session: log("sessions", "out")
    Machine({USER: PASSWORD}, port=port, address="127.0.0.1").listen()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), int(sys.argv[2]))
