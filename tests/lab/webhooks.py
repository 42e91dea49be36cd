"""A validating admission webhook, registered with the real API server."""

from __future__ import annotations

import base64
from collections.abc import Callable
from dataclasses import dataclass

from .api import Json, path_to
from .control_plane import ControlPlane
from .web import Reply, Request, WebServer


@dataclass(frozen=True)
class Denial:
    code: int
    message: str


class Webhook:
    def __init__(
        self, plane: ControlPlane, name: str, group: str, resource: str, judge: Callable[[Json], Denial | None]
    ) -> None:
        self._api = plane.api
        self._judge = judge
        self._server = WebServer(self._answer, plane.serving)
        rule = {"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": ["CREATE", "UPDATE"]}
        ca = base64.b64encode(plane.authority.cert.read_bytes()).decode()
        webhook = {
            "name": name,
            "rules": [rule],
            "clientConfig": {"url": self._server.url, "caBundle": ca},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": 30,
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
        self._registration = self._api.apply(kind | {"metadata": {"name": name}, "webhooks": [webhook]})

    def remove(self) -> None:
        """The server stays, and admits everything, as the API server takes a moment to notice."""
        self._judge = lambda request: None
        self._api.delete(path_to(self._registration))

    def stop(self) -> None:
        self._server.stop()

    def _answer(self, request: Request) -> Reply:
        review = request.json()
        denial = self._judge(review["request"])
        response = {"uid": review["request"]["uid"], "allowed": denial is None}
        if denial:
            response["status"] = {"code": denial.code, "message": denial.message}
        return Reply(200, {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})
