"""The loop under every stand-in for a controller: mirror some kinds, and reconcile on each change."""

from __future__ import annotations

import contextlib
import json
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Hashable

import urllib3

from .api import Api, ApiFailure, Json

# What a controller meets in the ordinary course of things: a conflict, an object just deleted, a server away.
_PASSING = (ApiFailure, urllib3.exceptions.HTTPError, OSError)


class Mirror:
    """The objects under one path, kept current by a watch."""

    def __init__(self, api: Api, path: str, news: threading.Event) -> None:
        self._api = api
        self._path = path
        self._news = news
        self._objects: dict[tuple[str, str], Json] = {}
        self._stopped = False
        self._response = None
        self.synced = threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def items(self) -> list[Json]:
        return list(self._objects.values())

    def get(self, name: str, namespace: str = "") -> Json | None:
        return self._objects.get((namespace, name))

    def stop(self) -> None:
        self._stopped = True
        with contextlib.suppress(Exception):
            self._response.shutdown()

    def _follow(self) -> None:
        while not self._stopped:
            try:
                self._list_and_watch()
            except (*_PASSING, ValueError):
                time.sleep(0.2)

    def _list_and_watch(self) -> None:
        listed = self._api.call("GET", self._path)
        identity = {"apiVersion": listed["apiVersion"], "kind": listed["kind"].removesuffix("List")}
        self._objects = {_key(item): identity | item for item in listed["items"]}
        self.synced.set()
        self._news.set()
        query = f"{'&' if '?' in self._path else '?'}watch=1&resourceVersion={listed['metadata']['resourceVersion']}"
        self._response = self._api.open("GET", self._path + query, preload_content=False, timeout=None)
        with contextlib.closing(self._response):
            rest = b""
            for chunk in () if self._stopped else self._response.stream(None):
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    if event["type"] == "ERROR":
                        return
                    if event["type"] == "DELETED":
                        self._objects.pop(_key(event["object"]), None)
                    else:
                        self._objects[_key(event["object"])] = event["object"]
                self._news.set()


def _key(obj: Json) -> tuple[str, str]:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


class Controller(ABC):
    """Subclasses call `mirror` for what they watch, and write `reconcile`. A crash in it fails `stop`."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.lock = threading.RLock()
        self._news = threading.Event()
        self._mirrors: list[Mirror] = []
        self._first_seen: dict[Hashable, float] = {}
        self._next_look = 0.0
        self._stopped = False
        self._crash = ""
        self._thread = threading.Thread(target=self._loop, daemon=True)

    @abstractmethod
    def reconcile(self) -> None: ...

    def mirror(self, path: str) -> Mirror:
        self._mirrors.append(Mirror(self.api, path, self._news))
        return self._mirrors[-1]

    def start(self):
        for mirror in self._mirrors:
            if not mirror.synced.wait(90):
                raise TimeoutError(f"{type(self).__name__} cannot list what it watches")
        self._thread.start()
        return self

    def stop(self) -> None:
        self._stopped = True
        self._news.set()
        for mirror in self._mirrors:
            mirror.stop()
        if self._thread.is_alive():
            self._thread.join()
        if self._crash:
            raise RuntimeError(f"{type(self).__name__} crashed:\n{self._crash}")

    def wake(self) -> None:
        self._news.set()

    def elapsed(self, key: Hashable, seconds: float) -> bool:
        """Whether that long has passed since the first call with this key. If not, we reconcile again then."""
        due = self._first_seen.setdefault(key, time.monotonic()) + seconds
        if due <= time.monotonic():
            return True
        self._next_look = min(self._next_look, due)
        return False

    @contextlib.contextmanager
    def attempt(self):
        """One object's trouble holds up no other; it is tried again shortly."""
        try:
            yield
        except _PASSING as failure:
            if getattr(failure, "code", None) in (400, 422):
                self._crash = traceback.format_exc()
            self._next_look = min(self._next_look, time.monotonic() + 0.1)

    def _loop(self) -> None:
        while not self._stopped:
            self._news.clear()
            self._next_look = time.monotonic() + 1
            try:
                with self.lock, self.attempt():
                    self.reconcile()
            except Exception:
                self._crash = traceback.format_exc()
            time.sleep(0.005)
            self._news.wait(max(0, self._next_look - time.monotonic()))
