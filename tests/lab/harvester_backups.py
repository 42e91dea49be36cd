"""A stand-in for Harvester's VM backups, and for the webhook that keeps a VM running while it has one unfinished."""

from __future__ import annotations

import contextlib

from . import manifests
from .api import ApiFailure, Json, path_of, path_to
from .control_plane import ControlPlane
from .crds import short_crd
from .kubevirt import run_strategy
from .processes import until
from .webhooks import Denial, Webhook

VERSION = "harvesterhci.io/v1beta1"
KIND = "VirtualMachineBackup"


class Backups:
    def __init__(self, plane: ControlPlane) -> None:
        self._api = plane.api
        self._heard = False
        plane.install_crds([short_crd(VERSION, KIND)])
        self._webhook = Webhook(plane, "validator.harvesterhci.io", "kubevirt.io", "virtualmachines", self._judge)
        until(self._is_asked, "the API server to call Harvester's webhook")

    def begin(self, name: str, vm: Json) -> None:
        source = {"apiGroup": "kubevirt.io", "kind": vm["kind"], "name": vm["metadata"]["name"]}
        status = {"sourceUID": vm["metadata"]["uid"], "readyToUse": False}
        self._api.create(manifests.manifest(VERSION, KIND, name, spec={"source": source}, status=status))

    def finish(self, name: str) -> None:
        self._api.patch(path_of(VERSION, KIND, name, "default"), {"status": {"readyToUse": True}})

    def fail(self, name: str, message: str) -> None:
        self._api.patch(path_of(VERSION, KIND, name, "default"), {"status": {"error": {"message": message}}})

    def delete(self, name: str | None = None) -> None:
        self._api.delete(path_of(VERSION, KIND, name, "default"))

    def remove(self) -> None:
        self._webhook.remove()
        self.delete()

    def _is_asked(self) -> bool:
        probe = manifests.vm("lab-probe", run="Halted")
        with contextlib.suppress(ApiFailure):
            self._api.call("POST", path_to(probe).rpartition("/")[0] + "?dryRun=All", probe)
        return self._heard

    def _judge(self, request: Json) -> Denial | None:
        self._heard = True
        old, new = request.get("oldObject"), request["object"]
        if not old or (run_strategy(old), run_strategy(new)) != ("Always", "Halted"):
            return None
        statuses = [backup["status"] for backup in self._api.list(path_of(VERSION, KIND))]
        own = [status for status in statuses if status["sourceUID"] == new["metadata"]["uid"]]
        if any("error" in status or not status["readyToUse"] for status in own):
            return Denial(400, f"there is vmbackup in progress for vm {request['namespace']}/{request['name']}")
        return None
