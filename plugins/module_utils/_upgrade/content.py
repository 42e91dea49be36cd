"""The ConfigMaps and the pull secret that we make from the user's files."""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import CONFIG_MAP, NAMESPACE, SECRET, Kind, annotations_of
from .._core import records
from .._core.data import Json, dig
from .._core.errors import Finding
from . import documents
from .request import OADP_NAMESPACE, Request

OURS = records.PREFIX + "upgrade-content"
PULL_SECRET_KEY = ".dockerconfigjson"


@dataclass(frozen=True)
class Content:
    kind: Kind
    namespace: str
    name: str
    data: dict[str, str]

    @property
    def label(self) -> str:
        return self.kind.label(self.name, self.namespace)


def wanted(request: Request, stage: str) -> list[Content]:
    """The agent reads the ConfigMaps again before the pivot, but the pull secret only in Prep."""
    objects = []
    for (namespace, name), texts in request.config_maps.items():
        texts = [inner for text in texts for inner in _unlisted(text)]
        if namespace == OADP_NAMESPACE:
            texts = [inner for text in texts for inner in _unwrapped(text)]
        data = {f"{number:03}.yaml": text for number, text in enumerate(texts, 1)}
        objects.append(Content(CONFIG_MAP, namespace, name, data))
    if request.pull_secret and stage == "Prep":
        data = {PULL_SECRET_KEY: base64.b64encode(request.pull_secret.encode()).decode()}
        objects.append(Content(SECRET, request.options["agent_namespace"], request.seed["pullSecretRef"]["name"], data))
    return objects


def obstacle(cluster: Cluster, content: Content) -> Finding | None:
    if (existing := cluster.get(content.kind, content.name, content.namespace)) is None:
        if cluster.get(NAMESPACE, content.namespace):
            return None
        return Finding("no_namespace", content.label, "Its namespace does not exist.", "Install the operator for it.")
    if OURS in annotations_of(existing):
        records.decode(annotations_of(existing)[OURS], f"the annotation {OURS} of {content.label}")
    elif existing.get("data") != content.data:
        return Finding("not_ours", content.label, "It holds other content, which is not ours.", "Delete or rename it.")
    return None


def store(cluster: Cluster, content: Content) -> None:
    def change(existing: Json) -> Json | None:
        stored = existing.get("data") or {}
        return None if stored == content.data else {"data": dict.fromkeys(stored) | content.data}

    def write() -> None:
        metadata = {"name": content.name, "namespace": content.namespace, "annotations": {OURS: records.encode({})}}
        typed = {"type": "kubernetes.io/dockerconfigjson"} if content.kind is SECRET else {}
        if current or not cluster.create(content.kind, {"metadata": metadata, "data": content.data, **typed}):
            cluster.update(content.kind, content.name, content.namespace, change, current)

    current = cluster.get(content.kind, content.name, content.namespace)
    if current is None or change(current):
        cluster.run.do(content.label, "update" if current else "create", "the Lifecycle Agent reads it", write)


def _unlisted(text: str) -> list[str]:
    """`oc get -o yaml` wraps several objects in a List, inside which the agent would not look."""
    try:
        found = documents.parse(text)
    except documents.Undecodable:
        return [text]
    groups = [
        item["items"] if item.get("kind") == "List" and isinstance(item.get("items"), list) else None for item in found
    ]
    if not any(groups):
        return [text]
    return [json.dumps(inner) for item, group in zip(found, groups, strict=True) for inner in group or [item]]


def _unwrapped(text: str) -> list[str]:
    """OADP content is often published as a finished ConfigMap, inside which the agent would not look."""
    try:
        found = documents.parse(text)
    except documents.Undecodable:
        return [text]
    wrappers = [item for item in found if item.get("kind") == "ConfigMap" and isinstance(dig(item, "data"), dict)]
    if not wrappers:
        return [text]
    inner = [str(value) for item in wrappers for value in item["data"].values()]
    return inner + [json.dumps(item) for item in found if item not in wrappers]
