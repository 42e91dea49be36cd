"""The lab's own small Kubernetes client, so that tests never judge the product by the product."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import urllib3

Json = dict[str, Any]


class ApiFailure(Exception):
    def __init__(self, code: int, text: str) -> None:
        super().__init__(f"{code}: {text}")
        self.code = code


def path_of(api_version: str, kind: str, name: str | None = None, namespace: str | None = None) -> str:
    lower = kind.lower()
    plural = lower[:-1] + "ies" if lower.endswith("y") else lower + ("es" if lower.endswith("s") else "s")
    root = "/apis" if "/" in api_version else "/api"
    return "/".join(filter(None, [root, api_version, namespace and f"namespaces/{namespace}", plural, name]))


def path_to(obj: Json) -> str:
    return path_of(obj["apiVersion"], obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))


class Api:
    def __init__(self, url: str, token: str, ca: Path) -> None:
        self.url = url
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._pool = urllib3.PoolManager(ca_certs=str(ca), maxsize=32, retries=False, timeout=60)

    def open(self, method: str, path: str, body: Any = None, content_type: str | None = None, **options: Any) -> Any:
        headers = self._headers | ({"Content-Type": content_type} if content_type else {})
        data = None if body is None else json.dumps(body, default=str).encode()
        response = self._pool.urlopen(method, self.url + path, body=data, headers=headers, **options)
        if response.status >= 300:
            raise ApiFailure(response.status, response.data.decode())
        return response

    def call(self, method: str, path: str, body: Any = None, content_type: str | None = None) -> Json:
        return json.loads(self.open(method, path, body, content_type).data)

    def get(self, path: str) -> Json | None:
        return self._unless_gone("GET", path)

    def list(self, path: str) -> list[Json]:
        answer = self.get(path) or {}
        return [
            {"apiVersion": answer["apiVersion"], "kind": answer["kind"].removesuffix("List"), **item}
            for item in answer.get("items", ())
        ]

    def create(self, obj: Json) -> Json:
        return self.call("POST", path_to(obj).rpartition("/")[0], obj)

    def apply(self, obj: Json) -> Json:
        path = path_to(obj) + "?fieldManager=lab&force=true"
        return self.call("PATCH", path, obj, "application/apply-patch+yaml")

    def patch(self, path: str, patch: Json) -> Json:
        return self.call("PATCH", path, patch, "application/merge-patch+json")

    def delete(self, path: str, **options: Any) -> Json | None:
        return self._unless_gone("DELETE", path, options)

    def answers(self, path: str) -> bool:
        try:
            self.open("GET", path, timeout=5)
        except (ApiFailure, urllib3.exceptions.HTTPError):
            return False
        return True

    def _unless_gone(self, method: str, path: str, body: Any = None) -> Json | None:
        try:
            return self.call(method, path, body)
        except ApiFailure as failure:
            if failure.code == 404:
                return None
            raise
