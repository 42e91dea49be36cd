"""A live copy of some objects, which wakes `Run.wait` on every change."""

from __future__ import annotations

import contextlib
import json
import math
import threading
import time
from collections.abc import Iterator
from functools import partial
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
# A list that was asked for this recently is a fresh answer.
_FRESH = 1.0

_Objects = dict[tuple[str, str], Json]


class Watch:
    """Lists, then follows. After any break it lists again, so another etcd behind the server does no harm.

    While the server is away the copy is kept, and `trouble` says why it may be stale. A stream can also stall
    without a sign, so a `Run.wait` that has read the copy ends only after a `refresh`. A refusal is raised to the
    reader. A `tolerant` watch is for a server that may be away: it raises nothing, and lists only in the background.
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
        self._run = cluster.run
        query = {"labelSelector": labels, "fieldSelector": fields}
        self._new_stream = partial(_Stream, cluster, kind.path(None, namespace), query, tolerant)
        self._stream = self._new_stream()
        self._tolerant = tolerant
        self._closed = False
        self._replacing = threading.Lock()
        self._run.cleanup.callback(self.close)
        if tolerant:
            self._stream.trouble = MaintenanceError("The cluster has not answered yet.")
        elif not (cluster.serves(kind) and self._listed_first()):
            self.close()
            return
        self._stream.start()

    @property
    def trouble(self) -> MaintenanceError | None:
        return self._stream.trouble

    def items(self) -> list[Json]:
        return list(self._current().values())

    def get(self, name: str, namespace: str = "") -> Json | None:
        return self._current().get((namespace, name))

    def refresh(self, retry: bool = True) -> bool:
        """Lists again, unless that has just been done. True if the copy was behind, and so has been replaced."""
        if self._closed or (time.monotonic() - self._stream.listed_at < _FRESH and not self.trouble):
            return False
        fresh = self._new_stream()
        fresh.list(retry)
        with self._replacing:
            old = self._stream
            if self._closed or (not old.trouble and _versions(old.objects) == _versions(fresh.objects)):
                old.listed_at = fresh.listed_at
                return False
            # The old stream may be dead, or may yet deliver what is older than this list.
            self._stream = fresh
            old.close()
            fresh.start()
        return True

    def close(self) -> None:
        with self._replacing:
            self._closed = True
            self._stream.close()

    def _listed_first(self) -> bool:
        try:
            self._stream.list(retry=True)
        except ApiError as error:
            if error.code != 404:
                raise
            return False
        return True

    def _current(self) -> _Objects:
        stream = self._stream
        if stream.refusal:
            raise stream.refusal
        if not self._tolerant:
            self._run.consulted(self.refresh)
        return stream.objects


def _versions(objects: _Objects) -> dict[tuple[str, str], str]:
    return {key: obj["metadata"]["resourceVersion"] for key, obj in list(objects.items())}


class _Stream:
    """One list, and the thread that applies the server's events to it."""

    def __init__(self, cluster: Cluster, path: str, query: Json, tolerant: bool) -> None:
        self.objects: _Objects = {}
        self.listed_at = -math.inf
        self.trouble: MaintenanceError | None = None
        self.refusal: MaintenanceError | None = None
        self._cluster = cluster
        self._path = path
        self._query = query
        self._tolerant = tolerant
        self._version = ""
        self._closed = threading.Event()
        self._needed = threading.Event()
        self._response: Any = None

    def list(self, retry: bool) -> None:
        objects, version, asked_at = {}, "", time.monotonic()
        for page in self._cluster.pages(self._path, self._query, retry=retry):
            objects.update({(namespace_of(item), name_of(item)): item for item in page["items"]})
            # Later pages may be newer, and following from there would miss changes to the earlier ones.
            version = version or page["metadata"]["resourceVersion"]
        self.objects, self._version, self.listed_at = objects, version, asked_at
        self.trouble = None

    def start(self) -> None:
        """Following costs a connection, so it begins once the task has to wait, or the list is no longer fresh."""
        if self.trouble:
            self._needed.set()
        self._cluster.run.before_pause(self._needed.set)
        in_background(self._follow)

    def close(self) -> None:
        self._closed.set()
        self._needed.set()
        if (response := self._response) is not None:
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                response.shutdown()

    def _follow(self) -> None:
        transport = self._cluster.transport
        denials, failures = 0, 0
        self._needed.wait(_FRESH)
        while not self._closed.is_set():
            began, stale = time.monotonic(), bool(self.trouble)
            try:
                if stale:
                    self.list(retry=False)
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
                self.refusal = self.trouble
                self._closed.set()
            # That the server is still away is no news, and each look of the reader's would try it once more.
            if self.refusal or not stale:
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
            self.objects.pop((namespace_of(obj), name_of(obj)), None)
        else:
            self.objects[namespace_of(obj), name_of(obj)] = obj
        self._cluster.run.wake()
