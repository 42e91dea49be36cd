"""What witness_tolerations, witness_policy and witness_storage start from, and what each must leave.

They outlive a site's reset, so each is a context that clears its own objects away.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Self

from ... import manifests
from ...api import ApiFailure, Json, path_to
from ...processes import until
from ...site import Site
from .base import unless

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
_DEFAULT = "storageclass.kubernetes.io/is-default-class"


class Tolerations(contextlib.ExitStack):
    module = "witness_tolerations"

    def __init__(self, site: Site, kinds: Iterable[str] = ("daemonsets", "cronjobs", "jobs")) -> None:
        super().__init__()
        self._site = site
        job = {"template": {"spec": manifests.pod_spec(restartPolicy="Never")}}
        cron = {"schedule": "@daily", "jobTemplate": {"spec": job}}
        workloads = {
            "daemonsets": manifests.workload("DaemonSet", "ntp"),
            "cronjobs": manifests.manifest("batch/v1", "CronJob", "ntp", spec=cron),
            "jobs": manifests.manifest("batch/v1", "Job", "ntp", spec={"suspend": True, **job}),
        }
        self._workloads = [workloads[kind] for kind in kinds]
        self.options: Json = {kind: ["default/ntp"] for kind in kinds}

    def __enter__(self) -> Self:
        for workload in self._workloads:
            self._site.api.create(workload)
            self.callback(self._site.api.delete, path_to(workload), propagationPolicy="Background")
        return self

    def faults(self) -> list[str]:
        found = {workload["kind"]: self._tolerations(workload) for workload in self._workloads}
        once = [{"operator": "Exists", "effect": "NoExecute"}]
        return [f"the {kind} tolerates {tolerations}" for kind, tolerations in found.items() if tolerations != once]

    def _tolerations(self, workload: Json) -> list[Json]:
        spec = self._site.api.get(path_to(workload))["spec"]
        return spec.get("jobTemplate", {}).get("spec", spec)["template"]["spec"].get("tolerations", [])


class Policy(contextlib.ExitStack):
    """It is judged by what the API server refuses, which follows the objects with a delay."""

    module = "witness_policy"

    def __init__(self, site: Site, state: str) -> None:
        super().__init__()
        self._site = site
        self.options: Json = {"state": state}
        self.callback(until, lambda: not self._refusal(), "the policy to stop acting")
        for plural in ("validatingadmissionpolicies", "validatingadmissionpolicybindings"):
            self.callback(site.api.delete, f"{_ADMISSION}/{plural}")

    def faults(self) -> list[str]:
        refusal = self._refusal()
        if self.options["state"] == "present":
            return unless("of this cluster is witness," in refusal, f"to a second witness, the answer is {refusal!r}")
        left = self._site.api.list(f"{_ADMISSION}/validatingadmissionpolicies")
        left += self._site.api.list(f"{_ADMISSION}/validatingadmissionpolicybindings")
        return [*unless(not refusal, "the policy still acts"), *(f"a {obj['kind']} is left" for obj in left)]

    def _refusal(self) -> str:
        try:
            self._site.api.call("POST", "/api/v1/nodes?dryRun=All", manifests.node("second", "witness"))
        except ApiFailure as failure:
            return str(failure)
        return ""


class Classes(contextlib.ExitStack):
    """Two defaults, as Longhorn leaves them when it is installed beside another provisioner."""

    module = "witness_storage"

    def __init__(self, site: Site) -> None:
        super().__init__()
        self._site = site
        self.options: Json = {}
        self.callback(site.api.delete, _CLASSES)

    def __enter__(self) -> Self:
        for name, provisioner in {"longhorn": "driver.longhorn.io", "nfs": "nfs.csi.k8s.io"}.items():
            parts = {"provisioner": provisioner, "metadata": {"annotations": {_DEFAULT: "true"}}}
            self._site.api.create(manifests.manifest("storage.k8s.io/v1", "StorageClass", name, None, **parts))
        return self

    def faults(self) -> list[str]:
        defaults = {
            item["metadata"]["name"]: item.get("parameters")
            for item in self._site.api.list(_CLASSES)
            if item["metadata"]["annotations"].get(_DEFAULT) == "true"
        }
        return unless(defaults == {"longhorn-two-replicas": {"numberOfReplicas": "2"}}, f"the defaults are {defaults}")
