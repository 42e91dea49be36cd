"""The Lifecycle Agent's one object, through outages and across the change of etcd that a pivot is."""

from __future__ import annotations

import math
import time

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import Kind, field_is
from .._clients.kube.transport import ApiError, Unreachable
from .._clients.kube.watch import Watch
from .._core.crowd import spaced
from .._core.data import Json, dig
from .._core.errors import MaintenanceError, TimedOut
from .status import LABEL, NAME, Reading, read

GROUP = "lca.openshift.io"
KINDS = [Kind(f"{GROUP}/{version}", "ImageBasedUpgrade", "imagebasedupgrades") for version in ("v1", "v1alpha1")]
CLUSTER_VERSION = Kind("config.openshift.io/v1", "ClusterVersion", "clusterversions")

# How long a cluster that is not expected to be rebooting may take to answer.
_HICCUP = 1.0
# A watch can die in silence, so it is believed only for this long.
_TRUST_WATCH = 15.0


class NoAgent(MaintenanceError):
    def __init__(self, host: str) -> None:
        super().__init__(
            f"The cluster at {host} does not serve ImageBasedUpgrade. "
            "Install the Lifecycle Agent operator on it, or check the kubeconfig."
        )


class NoObject(MaintenanceError):
    def __init__(self) -> None:
        super().__init__(
            f"{LABEL} does not exist. The Lifecycle Agent makes it when it starts, also after a pivot. "
            "Do not create it: check the agent's pod, and run again."
        )


class Agent:
    def __init__(self, cluster: Cluster, patience: float = 0, *, pivoting: bool = False) -> None:
        """The first answer may take `patience` seconds. A refusal is final, unless the cluster is `pivoting`."""
        self.cluster = cluster
        self.kind = KINDS[0]
        # The last thing seen, and why it may no longer hold.
        self.last: Reading | None = None
        self.trouble: MaintenanceError | None = None
        self._give_up_at = time.monotonic() + max(patience, _HICCUP)
        self._pivoting = pivoting
        self._looked_at = 0.0
        self._watch: tuple[Kind, Watch] | None = None

    def look(self) -> Reading | None:
        """None while the cluster is away. Once it has answered, no error is final: a pivot brings every kind."""
        if self._unchanged():
            return self.last
        self._looked_at = time.monotonic()
        try:
            obj = self._object()
            # The release changes only with the object.
            if not self.last or obj != self.last.obj:
                self.last = read(obj, self._release())
        except (ApiError, Unreachable, NoAgent) as error:
            self.trouble = error
            if not self.last:
                self._judge_first_contact(error)
            return None
        self.trouble = None
        return self.last

    def first_look(self) -> Reading:
        def answered() -> list[str]:
            return [] if self.look() else [self.absence()]

        try:
            self.cluster.run.wait(answered, poll=0.5, remedy="Run it again when the cluster answers.")
        except TimedOut as error:
            if self.trouble and not self.last:
                error.details |= self.trouble.details
            raise
        assert self.last
        return self.last

    def expect_pivot(self, patience: float) -> None:
        """Give the first answer this long from now, whatever the cluster says meanwhile."""
        self._give_up_at = time.monotonic() + patience
        self._pivoting = True

    def absence(self) -> str:
        """The errors' own remedies would mislead, as each of them is normal in a reboot."""
        sign = f"answers {self.trouble.code}" if isinstance(self.trouble, ApiError) else "does not answer"
        sign = "does not serve ImageBasedUpgrade yet" if isinstance(self.trouble, NoAgent) else sign
        return f"the cluster, which may be rebooting: {self.cluster.transport.host} {sign}"

    def follow(self) -> None:
        """Have every change wake the run. The new release may serve another version of the kind."""
        if self._watch and self._watch[0] != self.kind:
            self._watch[1].close()
            self._watch = None
        if not self._watch:
            self._watch = (
                self.kind,
                Watch(self.cluster, self.kind, fields=field_is("metadata.name", NAME), tolerant=True),
            )

    def write(self, judged: Reading, patch: Json, what: str, why: str) -> bool:
        """Patch only the very object that was judged. False if that did not happen, or is not known to have."""
        run = self.cluster.run
        if run.check_mode:
            run.did(LABEL, what, why)
            return True
        identity = {key: judged.obj["metadata"][key] for key in ("uid", "resourceVersion")}
        patch = {**patch, "metadata": {**patch.get("metadata", {}), **identity}}
        try:
            self.last = read(self.cluster.patch(self.kind, NAME, None, patch, retry=False), judged.running)
        except (ApiError, Unreachable) as error:
            self._looked_at = -math.inf
            if isinstance(error, Unreachable) or error.passing:
                self.trouble = error
                run.did(LABEL, what, why, "sent, with no answer")
            elif error.code not in (401, 404, 409):
                run.note(LABEL, what, why, f"failed: {error}")
                raise MaintenanceError(f"Could not {what} on {LABEL}. {error}{_explained(error)}") from None
            return False
        run.did(LABEL, what, why)
        return True

    def _unchanged(self) -> bool:
        overdue = time.monotonic() - self._looked_at > spaced(_TRUST_WATCH)
        if not (self._watch and self.last) or self.trouble or overdue:
            return False
        watch = self._watch[1]
        return not watch.trouble and dig(watch.get(NAME), "metadata") == self.last.obj["metadata"]

    def _get(self, path: str) -> Json:
        return self.cluster.transport.request("GET", path, retry=False)

    def _object(self) -> Json:
        try:
            return self._get(self.kind.path(NAME))
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            kind = self._served_kind()
            if kind is None and not self.last:
                # A starting server leaves groups out, and restore would take the agent for absent.
                self.cluster.transport.await_start()
                kind = self._served_kind()
                if kind == self.kind:
                    return self._get(kind.path(NAME))
            if kind is None:
                raise NoAgent(self.cluster.transport.host) from None
            if kind == self.kind:
                raise
        self.kind = kind
        return self._get(kind.path(NAME))

    def _served_kind(self) -> Kind | None:
        """Cluster.serves would remember the answer of a server that has since been replaced."""
        served = {item["groupVersion"] for group in self._get("/apis").get("groups", ()) for item in group["versions"]}
        return next((kind for kind in KINDS if kind.api_version in served), None)

    def _release(self) -> str:
        return str(dig(self._get(CLUSTER_VERSION.path("version")), "status", "desired", "version", default=""))

    def _judge_first_contact(self, error: ApiError | Unreachable | NoAgent) -> None:
        if isinstance(error, ApiError):
            self._pivoting |= error.passing or error.code == 404
        elif isinstance(error, Unreachable):
            self._pivoting |= not error.untrusted and "resolve" not in str(error).lower()
        if self._pivoting and time.monotonic() < self._give_up_at:
            return
        if isinstance(error, ApiError) and dig(error.status, "details", "name") == NAME and error.code == 404:
            raise NoObject
        raise error


def _explained(error: ApiError) -> str:
    if error.code != 422:
        return ""
    return " The object's rules allow only the stages in status.validNextStages, and no new seed until it is Idle."
