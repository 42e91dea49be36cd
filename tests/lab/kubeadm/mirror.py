"""The site's mirror: an image registry, an apt repository and Kubernetes' programs, as plain files."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ..apt_repository import AptRepository
from .build import MANIFEST_TYPE
from .network import GATEWAY, MIRROR_PORT


@dataclass(frozen=True)
class Download:
    time: float
    address: str
    path: str

    @property
    def is_index(self) -> bool:
        """Of an apt repository."""
        return self.path.rpartition("/")[2].startswith(("InRelease", "Release", "Packages", "Translation"))


class Mirror(ThreadingHTTPServer):
    def __init__(self, built: Path, apt: AptRepository) -> None:
        super().__init__((GATEWAY, MIRROR_PORT), _Handler)
        self.built, self.apt = built, apt
        self.downloads: list[Download] = []

    @contextlib.contextmanager
    def serving(self) -> Iterator[Mirror]:
        with self:
            threading.Thread(target=self.serve_forever, daemon=True).start()
            try:
                yield self
            finally:
                self.shutdown()

    def server_bind(self) -> None:
        """Without HTTPServer's look-up of our name, as there is no name server."""
        self.socket.bind(self.server_address)


class _Handler(SimpleHTTPRequestHandler):
    server: Mirror
    # containerd tries TLS when plain HTTP has failed, and such a request has no path.
    path = ""

    def translate_path(self, path: str) -> str:
        parts = [part for part in unquote(urlsplit(path).path).split("/") if part not in ("", "..")]
        match parts:
            case ["apt", *rest]:
                return str(self.server.apt.folder.joinpath(*rest))
            case ["v2", *_, "blobs", digest]:
                return str(self.server.built / "blobs" / digest)
        return str(self.server.built.joinpath(*parts))

    def guess_type(self, path: Any) -> str:
        if Path(path).parent.name != "manifests":
            return "application/octet-stream"
        return MANIFEST_TYPE

    def log_request(self, code: Any = 0, size: Any = 0) -> None:
        self.server.downloads.append(Download(time.time(), self.client_address[0], self.path))

    def log_message(self, format: str, *args: Any) -> None:
        return
