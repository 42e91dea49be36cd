"""Objects in a cluster, as plain dicts."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from ..._core.data import Json, dig
from ..._core.errors import MaintenanceError, TimedOut
from ..._core.run import Run
from .kept_list import KeptList, Versions, packed, versions_of
from .kinds import NODE, POD, Kind
from .sharing import Discovery, SharedCluster
from .transport import ApiError, Transport

PAGE = 500
_METADATA_PAGE = 5000
# The server does not compress a single object, which so costs about as much as twelve in a list.
_SHARE_WORTH_FETCHING = 1 / 20
_MOST_FETCHED = 200
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"}
_MERGE = {"Content-Type": "application/merge-patch+json"}


class Cluster:
    def __init__(self, options: Json, run: Run, patient: bool = False, title: str = "cluster") -> None:
        """`title` names it in errors, for a task that talks to two."""
        self.run = run
        self.transport = Transport(options, run, patient, title)
        self._served: frozenset[str] | None = None
        self._discovered_at = 0.0
        self._started = False
        self._discovering = threading.RLock()

    def serves(self, kind: Kind) -> bool:
        """By discovery, since a kind that is absent answers 403, not 404, to an account with no rule for it."""
        version, shared = kind.api_version, self.transport.shared
        if self._served is not None and version in self._served:
            return True
        with self._discovering:
            if shared and not self._started and (known := shared.discovery.answer(version)) is not None:
                return known
            if self._served is None and not (shared and shared.discovery.answer("v1")):
                self._served = self._discover()
            if version not in (self._served or ()) and not self._started:
                # A starting server leaves groups out. To take KubeVirt for absent would leave VMs off, or kill them.
                self.transport.await_start()
                self._served, self._started = self._discover(), True
            served = self._served or frozenset()
            if shared and self._discovered_at >= shared.discovery.asked_at:
                absent = (shared.discovery.absent | {version}) - served if self._started else frozenset()
                shared.discovery = Discovery(served, absent, self._discovered_at)
            return version in served

    def now(self) -> datetime:
        """The cluster's present. A time that the cluster wrote is compared with this, and never with our clock."""
        return self.transport.server_time()

    def _discover(self) -> frozenset[str]:
        self._discovered_at = time.monotonic()
        groups = self.transport.request("GET", "/apis").get("groups") or ()
        return frozenset({"v1"} | {version["groupVersion"] for group in groups for version in group["versions"]})

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Json | None:
        if not self.serves(kind):
            return None
        try:
            return self._noted(kind, name, self.transport.fetch("GET", kind.path(name, namespace)))
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    def list(
        self,
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: str | None = None,
        fields: str | None = None,
        metadata_only: bool = False,
    ) -> Iterator[Json]:
        """One page is in memory at a time. A kind that is not served is empty; one that is forbidden is an error."""
        if not self.serves(kind):
            return
        if kind == POD and not (namespace or labels or fields or metadata_only) and self.transport.shared:
            yield from self._all_pods(self.transport.shared)
            return
        query = {"labelSelector": labels, "fieldSelector": fields}
        try:
            for page in self.pages(kind.path(None, namespace), query, _METADATA_ONLY if metadata_only else None):
                yield from page["items"]
        except ApiError as error:
            if error.code != 404:
                raise

    def pages(
        self, path: str, query: Json, headers: dict[str, str] | None = None, retry: bool = True
    ) -> Iterator[Json]:
        return (page for page, _ in self._pages_as_sent(path, query, headers, retry))

    def _all_pods(self, shared: SharedCluster) -> Iterator[Json]:
        """A list of more than one page is kept, so that the next reader downloads little more than its metadata."""
        if (kept := shared.pods) and (kept := self._brought_up_to_date(kept)):
            shared.pods = kept
            yield from kept.items()
            return
        shared.pods = None
        pages: list[bytes] = []
        versions: Versions = {}
        for page, data in self._pages_as_sent(POD.path(), {}):
            if pages or dig(page, "metadata", "continue"):
                pages.append(packed(data))
                versions |= versions_of(page["items"])
            yield from page["items"]
        if pages:
            shared.pods = KeptList(pages, versions)

    def _brought_up_to_date(self, kept: KeptList) -> KeptList | None:
        """By every pod's version, read as consistently as any list. None if to list them all is cheaper."""
        pages = self.pages(POD.path(), {"limit": _METADATA_PAGE}, _METADATA_ONLY)
        present = versions_of(obj for page in pages for obj in page["items"])
        outdated, began = kept.outdated(present), time.monotonic()
        if len(outdated) > min(_MOST_FETCHED, len(present) * _SHARE_WORTH_FETCHING):
            return None

        def fetch(pod: tuple[str, str]) -> Json | None:
            self.transport.require_time_to_read(POD.path(), began)
            return self.get(POD, *pod)

        with ThreadPoolExecutor(4) as pool:
            return kept.updated(present, list(filter(None, pool.map(fetch, outdated))))

    def _pages_as_sent(
        self, path: str, query: Json, headers: dict[str, str] | None = None, retry: bool = True
    ) -> Iterator[tuple[Json, bytes]]:
        token, began = None, time.monotonic()
        while True:
            if token:
                self.transport.require_time_to_read(path, began)
            paged = {"limit": PAGE, **query, "continue": token}
            try:
                data = self.transport.fetch("GET", path, query=paged, headers=headers, retry=retry)
            except ApiError as error:
                # The snapshot has expired. The server offers to go on from the same object in a newer one.
                offered = dig(error.status, "metadata", "continue")
                if error.code != 410 or not offered or offered == token:
                    raise
                token = offered
                continue
            page = self.transport.parsed(data)
            page["items"] = page.get("items") or []
            yield page, data
            if not (token := page.get("metadata", {}).get("continue")):
                return

    def create(self, kind: Kind, body: Json, *, dry_run: bool = False) -> Json | None:
        """None if the name is taken, as it also is when the reply to our own first try was lost."""
        body = {"apiVersion": kind.api_version, "kind": kind.name, **body}
        path = kind.path(None, body["metadata"].get("namespace"))
        try:
            return self.transport.request("POST", path, body, query={"dryRun": dry_run and "All"})
        except ApiError as error:
            if error.status.get("reason") == "AlreadyExists":
                return None
            raise

    def patch(self, kind: Kind, name: str, namespace: str | None, patch: Json, *, retry: bool = True) -> Json:
        """A JSON merge patch: null removes a key, and a list is replaced whole."""
        data = self.transport.fetch("PATCH", kind.path(name, namespace), patch, headers=_MERGE, retry=retry)
        return self._noted(kind, name, data)

    def update(
        self,
        kind: Kind,
        name: str,
        namespace: str | None,
        change: Callable[[Json], Json | None],
        current: Json | None = None,
    ) -> Json | None:
        """Patch with what `change` makes of the object, only if nobody wrote in between; else judge it again.

        `change` returns None when nothing is left to do. The answer is the object, or None if it is gone.
        """
        if kind == NODE and (newer := self._newer_node(name, current)):
            # Only a write is checked against the server's version. Any other verdict needs a Node that was read for it.
            with contextlib.suppress(MaintenanceError):
                current = newer if change(newer) else None
        while (current := current or self.get(kind, name, namespace)) is not None:
            if not (patch := change(current)):
                return current
            judged = {**patch.get("metadata", {}), "resourceVersion": current["metadata"]["resourceVersion"]}
            try:
                return self.patch(kind, name, namespace, {**patch, "metadata": judged})
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
            if self.run.remaining() <= 0:
                raise TimedOut(f"{kind.label(name, namespace)} kept changing while we wrote to it. Run it again.")
            current = None
        return None

    def _noted(self, kind: Kind, name: str, data: bytes) -> Json:
        obj = self.transport.parsed(data)
        if kind == NODE and (shared := self.transport.shared):
            shared.nodes[name] = data
        return obj

    def _newer_node(self, name: str, known: Json | None) -> Json | None:
        """As another operation has seen it. The heartbeat and the steps write to one Node, and would collide."""
        if not (shared := self.transport.shared) or not (data := shared.nodes.get(name)):
            return None
        node: Json = json.loads(data)
        return node if known is None or _version_order(node) > _version_order(known) else None

    def delete(self, kind: Kind, name: str, namespace: str | None = None, **preconditions: str) -> bool:
        """False if it was gone, or no longer had the `uid` or `resourceVersion` given."""
        try:
            self.transport.request("DELETE", kind.path(name, namespace), {"preconditions": preconditions})
        except ApiError as error:
            if error.code == 404 or (error.code == 409 and preconditions):
                return False
            raise
        return True


def _version_order(obj: Json) -> tuple[int, str]:
    """Versions are numbers in practice. Where they are not, a wrong order costs one conflict."""
    version: str = obj["metadata"]["resourceVersion"]
    return len(version), version
