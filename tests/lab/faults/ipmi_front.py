"""An IPMI BMC that passes each chassis write on as an HTTP request, since no proxy can read IPMI's encrypted packets.

Run as a program, this file is that BMC, on pyghmi's server.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import urllib3

from ..ipmi import PASSWORD, USER, IpmiBmc

_CHASSIS, _STATUS, _CONTROL = 0, 1, 2
_CONTROLS = {0: "power-down", 1: "power-up", 2: "power-cycle", 3: "hard-reset", 5: "soft-shutdown"}


class IpmiFront(IpmiBmc):
    def __init__(self, folder: Path, chassis_url: str) -> None:
        self._chassis_url = chassis_url
        super().__init__(folder)

    def _command(self) -> list[object]:
        return [sys.executable, "-m", __name__, self.port, self._chassis_url]


def _serve(port: int, chassis_url: str) -> None:
    from pyghmi.ipmi.bmc import Bmc

    class Front(Bmc):
        def handle_raw_request(self, request: dict[str, Any], session: Any) -> None:
            command = request["command"]
            if request["netfn"] != _CHASSIS or command == _STATUS:
                super().handle_raw_request(request, session)
                return
            name = _CONTROLS[request["data"][0]] if command == _CONTROL else f"command-{command}"
            try:
                urllib3.request("POST", f"{chassis_url}/chassis/{name}", retries=False, timeout=60)
            except urllib3.exceptions.HTTPError:
                return
            session.send_ipmi_response(code=0)

        def get_power_state(self) -> str:
            return "on"

    Front({USER: PASSWORD}, port=port, address="127.0.0.1").listen()


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2])
