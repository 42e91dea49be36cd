"""Keeps the hub from importing a cluster again while the cluster is between releases."""

from __future__ import annotations

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import Kind, annotations_of, name_of
from .._core import records
from .._core.data import Json, listing, nearest, timestamp
from .._core.errors import Finding, MaintenanceError
from .._core.run import Run
from .request import object_name

MANAGED_CLUSTER = Kind("cluster.open-cluster-management.io/v1", "ManagedCluster", "managedclusters")
# Only its presence counts, and the hub's disaster recovery sets it too.
NO_IMPORT = "import.open-cluster-management.io/disable-auto-import"
# Written and removed in the same patch as NO_IMPORT, so that we always know whether that is ours.
OURS = records.PREFIX + "holds-import"

HUB_OPTIONS: Json = {
    "hub_kubeconfig": {"type": "raw", "no_log": False},
    "hub_context": {"type": "str"},
    "managed_cluster": {"type": "str"},
}


class Hub:
    def __init__(self, options: Json, run: Run) -> None:
        if not options["managed_cluster"]:
            raise MaintenanceError("A hub is given, but not the cluster's name there. Set managed_cluster.")
        self.name = object_name(options["managed_cluster"], "managed_cluster")
        self.label = MANAGED_CLUSTER.label(self.name)
        # A context alone names another cluster in the same kubeconfig.
        kubeconfig = options["hub_kubeconfig"] or options["kubeconfig"]
        self._cluster = Cluster({"kubeconfig": kubeconfig, "context": options["hub_context"]}, run, title="hub")
        self._run = run

    @classmethod
    def given(cls, options: Json, run: Run) -> Hub | None:
        return cls(options, run) if options["hub_kubeconfig"] or options["hub_context"] else None

    def import_disabled(self) -> bool:
        return NO_IMPORT in annotations_of(self._existing())

    def held_by_us(self) -> bool:
        return self._held(self._cluster.get(MANAGED_CLUSTER, self.name) or {})

    def hold(self) -> None:
        def disable(obj: Json) -> Json | None:
            ours = {NO_IMPORT: "true", OURS: records.encode({"since": timestamp()})}
            return None if NO_IMPORT in annotations_of(obj) else {"metadata": {"annotations": ours}}

        if disable(current := self._existing()):
            self._run.do(
                self.label,
                "disable automatic import",
                "the hub must not import the cluster during its upgrade",
                lambda: self._cluster.update(MANAGED_CLUSTER, self.name, None, disable, current),
            )

    def release(self) -> None:
        def enable(obj: Json) -> Json | None:
            return {"metadata": {"annotations": {NO_IMPORT: None, OURS: None}}} if self._held(obj) else None

        current = self._cluster.get(MANAGED_CLUSTER, self.name)
        planned = self._run.check_mode and any(action["object"] == self.label for action in self._run.actions)
        if planned or (current and enable(current)):
            self._run.do(
                self.label,
                "enable automatic import",
                "no upgrade is under way any more",
                lambda: self._cluster.update(MANAGED_CLUSTER, self.name, None, enable, current),
            )

    def leave(self) -> None:
        """Say so, if our annotation has to stay."""
        if self.held_by_us():
            message = "Automatic import stays disabled, as the upgrade has not reached a confirmed end."
            self._run.caution(Finding("import_disabled", self.label, message, "Run this again, or run restore."))

    def _held(self, obj: Json) -> bool:
        text = annotations_of(obj).get(OURS)
        return text is not None and bool(records.decode(text, f"the annotation {OURS} of {self.label}"))

    def _existing(self) -> Json:
        if (obj := self._cluster.get(MANAGED_CLUSTER, self.name)) is None:
            known = [name_of(item) for item in self._cluster.list(MANAGED_CLUSTER, metadata_only=True)]
            hint = f"The nearest names are: {listing(nearest(self.name, known))}." if known else "It has none at all."
            raise MaintenanceError(f"The hub has no {self.label}. {hint} Check managed_cluster and hub_kubeconfig.")
        self._held(obj)
        return obj
