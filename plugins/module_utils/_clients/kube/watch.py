"""A live copy of some objects, which wakes `Run.wait` on every change."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from typing import Any

from ..._core.bounded import in_background
from ..._core.crowd import spaced
from ..._core.data import Json
from ..._core.errors import MaintenanceError
from ..session import NoAnswer
from .cluster import Cluster
from .kinds import Kind, name_of, namespace_of
from .transport import ApiError, Unreachable

_WATCH_SECONDS = 60
_RECONNECT = 0.5
_SLOWEST_RECONNECT = 2.0


class Watch:
    """Lists, then follows. After any break it lists again, so another etcd behind the server does no harm.

    While the server is away the copy is kept, and `trouble` says why it may be stale. A refusal is raised to
    the reader, unless `tolerant`, in which case even the first list is left to the background.
    """

    def __init__(
        self,
        cluster: Cluster,
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: str | None = None,
        fields: str | None = None,
        tolerant: bool = False,
    ) -> None:
        self.trouble: MaintenanceError | None = None
        self._cluster = cluster
        self._path = kind.path(None, namespace)
        self._query = {"labelSelector": labels, "fieldSelector": fields}
        self._tolerant = tolerant
        self._objects: dict[tuple[str, str], Json] = {}
        self._version = ""
        self._refusal: MaintenanceError | None = None
        self._closed = threading.Event()
        self._response: Any = None
        if tolerant:
            self.trouble = MaintenanceError("The cluster has not answered yet.")
        elif cluster.serves(kind):
            try:
                self._list(retry=True)
            except ApiError as error:
                if error.code != 404:
                    raise
                return
        else:
            return
        cluster.run.cleanup.callback(self.close)
        in_background(self._follow)

    def items(self) -> list[Json]:
        return list(self._current().values())

    def get(self, name: str, namespace: str = "") -> Json | None:
        return self._current().get((namespace, name))

    def close(self) -> None:
        self._closed.set()
        if (response := self._response) is not None:
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                response.shutdown()

    def _current(self) -> dict[tuple[str, str], Json]:
        if self._refusal:
            raise self._refusal
        return self._objects

    def _list(self, retry: bool) -> None:
        objects, version = {}, ""
        for page in self._cluster.pages(self._path, self._query, retry=retry):
            objects.update({(namespace_of(item), name_of(item)): item for item in page["items"]})
            # Later pages may be newer, and following from there would miss changes to the earlier ones.
            version = version or page["metadata"]["resourceVersion"]
        self._objects, self._version = objects, version
        self.trouble = None

    def _follow(self) -> None:
        transport = self._cluster.transport
        denials, failures = 0, 0
        while not self._closed.is_set():
            began, stale = time.monotonic(), bool(self.trouble)
            try:
                if stale:
                    self._list(retry=False)
                    stale = False
                    self._cluster.run.wake()
                for event in self._events():
                    self._take(event)
                    denials, failures = 0, 0
                failures = 0
                # A gateway may end every stream at once.
                self._closed.wait(began + spaced(_RECONNECT) - time.monotonic())
                continue
            except MaintenanceError as error:
                self.trouble = error
            except Exception as error:  # A stream can break in many ways, and all of them mean: list again.
                self.trouble = Unreachable(transport.host, NoAnswer(error))
            code = getattr(self.trouble, "code", None)
            if code in (401, 403) and not transport.may_relent(code):
                denials += 1
            if denials > 3 and not self._tolerant:
                self._refusal = self.trouble
                self._closed.set()
            # That the server is still away is no news, and each look of the reader's would try it once more.
            if self._refusal or not stale:
                self._cluster.run.wake()
            pause = 0.05 if code == 410 and not failures else min(_RECONNECT * (1 + failures / 10), _SLOWEST_RECONNECT)
            failures += 1
            self._closed.wait(getattr(self.trouble, "retry_after", None) or spaced(pause))

    def _events(self) -> Iterator[Json]:
        query = {
            **self._query,
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": _WATCH_SECONDS,
        }
        response = self._cluster.transport.send("GET", self._path, query=query, stream_for=_WATCH_SECONDS + 10).stream
        self._response = response
        try:
            rest = b""
            for chunk in () if self._closed.is_set() else response.stream(None if response.chunked else 1):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from map(json.loads, filter(None, lines))
        finally:
            self._response = None
            response.close()

    def _take(self, event: Json) -> None:
        obj = event["object"]
        if event["type"] == "ERROR":
            raise ApiError("GET", self._path, obj.get("code", 500), json.dumps(obj).encode())
        self._version = obj["metadata"]["resourceVersion"]
        if event["type"] == "BOOKMARK":
            return
        if event["type"] == "DELETED":
            self._objects.pop((namespace_of(obj), name_of(obj)), None)
        else:
            self._objects[namespace_of(obj), name_of(obj)] = obj
        self._cluster.run.wake()
