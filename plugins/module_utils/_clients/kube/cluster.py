"""Objects in a cluster, as plain dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime

from ..._core.data import Json, dig
from ..._core.errors import TimedOut
from ..._core.run import Run
from .kinds import Kind
from .transport import ApiError, Transport

PAGE = 500
_MERGE = {"Content-Type": "application/merge-patch+json"}
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"}


class Cluster:
    def __init__(self, options: Json, run: Run, patient: bool = False, title: str = "cluster") -> None:
        """`title` names it in errors, for a task that talks to two."""
        self.run = run
        self.transport = Transport(options, run, patient, title)
        self._served: set[str] | None = None
        self._started = False

    def serves(self, kind: Kind) -> bool:
        """By discovery, since a kind that is absent answers 403, not 404, to an account with no rule for it."""
        if self._served is None:
            self._served = self._discover()
        if kind.api_version not in self._served and not self._started:
            # A starting server leaves groups out. To take KubeVirt for absent would leave VMs off, or kill them.
            self.transport.await_start()
            self._served, self._started = self._discover(), True
        return kind.api_version in self._served

    def now(self) -> datetime:
        """The cluster's present. A time that the cluster wrote is compared with this, and never with our clock."""
        return self.transport.server_time()

    def _discover(self) -> set[str]:
        groups = self.transport.request("GET", "/apis").get("groups") or ()
        return {"v1"} | {version["groupVersion"] for group in groups for version in group["versions"]}

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Json | None:
        if not self.serves(kind):
            return None
        try:
            return self.transport.request("GET", kind.path(name, namespace))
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
        token = None
        while True:
            paged = {**query, "limit": PAGE, "continue": token}
            try:
                page = self.transport.request("GET", path, query=paged, headers=headers, retry=retry)
            except ApiError as error:
                # The snapshot has expired. The server offers to go on from the same object in a newer one.
                offered = dig(error.status, "metadata", "continue")
                if error.code != 410 or not offered or offered == token:
                    raise
                token = offered
                continue
            page["items"] = page.get("items") or []
            yield page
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
        return self.transport.request("PATCH", kind.path(name, namespace), patch, headers=_MERGE, retry=retry)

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

    def delete(self, kind: Kind, name: str, namespace: str | None = None, **preconditions: str) -> bool:
        """False if it was gone, or no longer had the `uid` or `resourceVersion` given."""
        try:
            self.transport.request("DELETE", kind.path(name, namespace), {"preconditions": preconditions})
        except ApiError as error:
            if error.code == 404 or (error.code == 409 and preconditions):
                return False
            raise
        return True
