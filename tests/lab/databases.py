"""A database on local volumes, and the record of what was evicted around it."""

from __future__ import annotations

from . import manifests as m
from .api import Json
from .site import Site

CLUSTER = {"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "name": "db", "uid": "db", "controller": True}
TMP = {"name": "tmp", "emptyDir": {}}


def local_path(name: str, node: str) -> list[Json]:
    term = {"matchExpressions": [{"key": m.HOSTNAME, "operator": "In", "values": [node]}]}
    return m.bound_claim(name, nodeAffinity={"required": {"nodeSelectorTerms": [term]}})


def add_database(site: Site, *nodes: str) -> None:
    """As CloudNativePG makes it, with the primary on the first node."""
    for number, node in enumerate(nodes, 1):
        metadata = {"labels": {"role": "replica" if number > 1 else "primary"}, "ownerReferences": [CLUSTER]}
        name = f"db-{number}"
        site.add(*local_path(name, node), m.pod(name, node, metadata, volumes=[TMP, *m.mounting(name)]))
    budget = m.budget("db-primary", minAvailable=1, selector={"matchLabels": {"role": "primary"}})
    budget["metadata"]["ownerReferences"] = [CLUSTER]
    site.add(budget)


def evicted(site: Site) -> list[str]:
    """The first word of each pod's name."""
    asked = (write for write in site.plane.writes() if write["objectRef"].get("subresource") == "eviction")
    return sorted(w["objectRef"]["name"].partition("-")[0] for w in asked if w["responseStatus"]["code"] == 201)
