"""A real Alertmanager on loopback."""

from __future__ import annotations

import json
import urllib.request
from pathlib import Path
from typing import Any

from .processes import Server, free_port


class Alertmanager:
    def __init__(self, program: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        config, address = folder / "alertmanager.yml", f"127.0.0.1:{free_port()}"
        config.write_text(json.dumps({"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}))
        flags = [f"--config.file={config}", f"--storage.path={folder}", f"--web.listen-address={address}"]
        self.url = f"http://{address}"
        self._server = Server([program, *flags, "--cluster.listen-address="], folder / "alertmanager.log")

    def __enter__(self) -> Alertmanager:
        self._server.start().wait_until(self._ready)
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop()

    def call(self, method: str, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/v2/{path}", data, {"Content-Type": "application/json"})
        request.method = method
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
            return json.loads(reply.read() or "null")

    def silences(self) -> list[dict[str, Any]]:
        """Those that have not expired."""
        return [silence for silence in self.call("GET", "silences") if silence["status"]["state"] != "expired"]

    def fire(self, name: str, **labels: str) -> None:
        self.call("POST", "alerts", [{"labels": {"alertname": name, **labels}}])

    def silenced(self) -> set[str]:
        return {alert["labels"]["alertname"] for alert in self.call("GET", "alerts") if alert["status"]["silencedBy"]}

    def reset(self) -> None:
        for silence in self.silences():
            self.call("DELETE", f"silence/{silence['id']}")
        over = {"startsAt": "2020-01-01T00:00:00Z", "endsAt": "2020-01-01T00:00:01Z"}
        for alert in self.call("GET", "alerts"):
            self.call("POST", "alerts", [{"labels": alert["labels"], **over, "endsAt": alert["updatedAt"]}])

    def _ready(self) -> bool:
        try:
            return bool(self.call("GET", "status"))
        except OSError:
            return False
