"""A real Pushgateway on loopback, which keeps nothing on disk."""

from __future__ import annotations

import json
import urllib.request
from pathlib import Path
from typing import Any

from .processes import Server, free_port


class Pushgateway:
    def __init__(self, program: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        flags = [f"--web.listen-address={address}", "--persistence.file="]
        self._server = Server([program, *flags], folder / "pushgateway.log")

    def __enter__(self) -> Pushgateway:
        self._server.start().wait_until(self._ready)
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop()

    def call(self, method: str, path: str) -> str:
        request = urllib.request.Request(f"{self.url}/{path}", method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
            return str(reply.read().decode())

    def groups(self) -> list[dict[str, Any]]:
        return list(json.loads(self.call("GET", "api/v1/metrics"))["data"])

    def _ready(self) -> bool:
        try:
            return bool(self.call("GET", "-/ready"))
        except OSError:
            return False
