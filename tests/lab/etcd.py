"""A real etcd of one member."""

from __future__ import annotations

from pathlib import Path

from .processes import Server, free_port
from .programs import program


class Etcd(Server):
    def __init__(self, folder: Path, name: str = "etcd") -> None:
        self.url = f"http://127.0.0.1:{free_port()}"
        peer = f"http://127.0.0.1:{free_port()}"
        folder.mkdir(parents=True, exist_ok=True)
        command = [
            program("etcd"),
            f"--data-dir={folder / name}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--heartbeat-interval=20",
            "--election-timeout=100",
            "--unsafe-no-fsync",
        ]
        super().__init__(command, folder / f"{name}.log", {"ETCD_UNSUPPORTED_ARCH": "arm64"})
