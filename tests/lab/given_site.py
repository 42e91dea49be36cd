"""A cluster that someone else runs, with real controllers and no nodes, for the contract of the VMs."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Iterable
from pathlib import Path

import yaml

from . import kubevirt
from .api import Api, Json, path_of, path_to
from .control_plane import ControlPlane
from .kubelet import Kubelet
from .site import Site
from .virt_handler import VirtHandler

DISPOSABLE = "edgeops.maintenance/disposable"
_TOKEN_REQUEST = {
    "apiVersion": "authentication.k8s.io/v1",
    "kind": "TokenRequest",
    "spec": {"expirationSeconds": 86400},
}


class _Impersonating(Api):
    def __init__(self, url: str, token: str, ca: Path, user: str) -> None:
        super().__init__(url, token, ca)
        self._headers |= {"Impersonate-User": user, "Impersonate-Group": "system:masters"}


class GivenPlane(ControlPlane):
    """It starts no server. The kubeconfig is an administrator's, with one cluster, its CA's data and one token."""

    def __init__(self, folder: Path, kubeconfig: Path, audit_log: Path) -> None:
        super().__init__(folder, workloads=False)
        config = yaml.safe_load(kubeconfig.read_text())
        (cluster,), (user,) = config["clusters"], config["users"]
        self.url, self.tokens["admin"] = cluster["cluster"]["server"], user["user"]["token"]
        # One bundle then serves for the API server and for the tests' own webhooks.
        with self.authority.cert.open("ab") as bundle:
            bundle.write(base64.b64decode(cluster["cluster"]["certificate-authority-data"]))
        self.api = Api(self.url, self.tokens["admin"], self.authority.cert)
        self._audit_log = audit_log

    def start(self) -> GivenPlane:
        if self.api.get("/api/v1/namespaces/kube-system")["metadata"]["labels"].get(DISPOSABLE) != "true":
            raise RuntimeError(
                f"These tests delete every Node, pod and VM of {self.url}. "
                f"If that is what it is for, give its namespace kube-system the label {DISPOSABLE}=true."
            )
        if not self._audit_log.is_file():
            raise RuntimeError(f"These tests read the API server's audit log, which is not at {self._audit_log}.")
        self.install_rbac()
        for user in ("operator", "viewer"):
            account = path_of("v1", "ServiceAccount", user, "edgeops-maintenance")
            self.tokens[user] = self.api.call("POST", f"{account}/token", _TOKEN_REQUEST)["status"]["token"]
        self.kubeconfig = self.kubeconfig_for("operator")
        return self

    def install_crds(self, crds: Iterable[Json]) -> None:
        """The cluster keeps the real ones that it has."""
        super().install_crds(crd for crd in crds if not self.api.get(path_to(crd)))

    def api_as(self, user: str) -> Api:
        return _Impersonating(self.url, self.tokens["admin"], self.authority.cert, user)


class GivenSite(Site):
    """The lab adds only what runs on a node: the kubelet and virt-handler."""

    def __init__(self, plane: GivenPlane) -> None:
        self.plane, self.api = plane, plane.api

    def __enter__(self) -> GivenSite:
        self.kubeconfig = self.plane.start().kubeconfig
        (installation,) = self.api.list(path_of(kubevirt.VERSION, "KubeVirt"))
        account = f"system:serviceaccount:{installation['metadata']['namespace']}:kubevirt-controller"
        self.kubelet, self.kubevirt = Kubelet(self.api), VirtHandler(self.plane.api_as(account))
        with contextlib.ExitStack() as running:
            for controller in (self.kubelet, self.kubevirt):
                running.callback(controller.stop)
                controller.start()
            self._running = running.pop_all()
        return self
