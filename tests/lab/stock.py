"""Stands up a stock cluster on the lab's control plane, and sees which of its services go down."""

from __future__ import annotations

import contextlib
import json
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from . import harvester, longhorn, manifests
from .api import Api, Json, path_to
from .crds import short_crd
from .kubelet import is_true
from .processes import until
from .site import Site
from .stock_clusters import Stock
from .stock_guards import OPERANDS, Guards
from .virt_launcher import with_handler

OPENSHIFT_CONFIG = "config.openshift.io/v1"


@contextlib.contextmanager
def stock_site(folder: Path, stock: Stock) -> Iterator[Site]:
    with Site(folder, crds="short" if stock.harvester else None) as site, installed(site, stock):
        yield site


@contextlib.contextmanager
def installed(site: Site, stock: Stock) -> Iterator[None]:
    """On an empty site, which `Site.reset` empties again afterwards."""
    with contextlib.ExitStack() as running:
        for namespace in {obj["metadata"]["namespace"] for obj in stock.early + stock.workloads + stock.static}:
            site.plane.namespace(namespace)
        first, *others = map(with_handler, stock.nodes) if stock.harvester else stock.nodes
        site.add(first, *stock.early)
        site.add(*others)
        site.add(*stock.workloads, *(_of_its_node(site, pod) for pod in stock.static), *stock.finished)
        for pod in stock.finished:
            ended = {"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "False"}]}
            site.api.patch(path_to(pod) + "/status", {"status": ended})
        if stock.topology:
            running.enter_context(topology(site, stock.topology))
        if stock.topology and len(stock.nodes) > 1:
            _guard(site, running)
        if stock.harvester:
            _virtualise(site, running)
        yield


@contextlib.contextmanager
def topology(site: Site, name: str) -> Iterator[None]:
    site.plane.install_crds([short_crd(OPENSHIFT_CONFIG, "Infrastructure", namespaced=False)])
    status = {"controlPlaneTopology": name}
    made = site.api.create(manifests.manifest(OPENSHIFT_CONFIG, "Infrastructure", "cluster", None, status=status))
    try:
        yield
    finally:
        site.api.delete(path_to(made))


def _of_its_node(site: Site, pod: Json) -> Json:
    name = pod["spec"]["nodeName"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": site.node(name)["metadata"]["uid"]}
    return pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner | {"controller": True}]}}


def _guard(site: Site, running: contextlib.ExitStack) -> None:
    for operand in OPERANDS:
        site.plane.namespace(f"openshift-{operand}")
    guards = Guards(site.api).start()
    running.callback(guards.stop)
    until(guards.all_ready, "the guard pods")
    site.add(*guards.budgets())


def _virtualise(site: Site, running: contextlib.ExitStack) -> None:
    """With one VM on a volume, as Longhorn keeps its budgets only while a volume is attached."""
    site.plane.install_crds([harvester.DEFINITION, *longhorn.definitions(upstream=False)])
    running.callback(harvester.HarvesterDrain(site.api).start().stop)
    storage = longhorn.Longhorn(site.api).start()
    running.callback(storage.remove_all)
    running.callback(storage.stop)
    storage.add_volume("disk", ["node-a", "node-b"])
    site.add(manifests.vm("guest", claim="disk"))
    until(storage.settled, "Longhorn")


def serving(pods: list[Json]) -> Counter[str]:
    """How many Ready pods each service has, by NAMESPACE/APP."""
    return Counter(
        f"{metadata['namespace']}/{metadata['labels']['app']}"
        for pod in pods
        if is_true(pod)
        and "deletionTimestamp" not in (metadata := pod["metadata"])
        and "app" in metadata.get("labels", ())
    )


class Outages(contextlib.AbstractContextManager):
    """`down` names each service that had no Ready pod at some time. It follows every event, so none is too short."""

    def __init__(self, api: Api) -> None:
        listed = api.call("GET", "/api/v1/pods")
        self._pods = {pod["metadata"]["uid"]: pod for pod in listed["items"]}
        self.before = serving(listed["items"])
        self.down: set[str] = set()
        watch = f"/api/v1/pods?watch=1&timeoutSeconds=3600&resourceVersion={listed['metadata']['resourceVersion']}"
        self._events = api.open("GET", watch, preload_content=False, timeout=None)
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()

    def __exit__(self, *exception: object) -> None:
        assert self._follower.is_alive(), "the watch on the pods broke off"
        self._events.shutdown()
        self._follower.join()

    def _follow(self) -> None:
        with contextlib.closing(self._events), contextlib.suppress(Exception):
            for event in map(json.loads, self._events):
                pod = event["object"]
                self._pods[pod["metadata"]["uid"]] = pod
                if event["type"] == "DELETED":
                    del self._pods[pod["metadata"]["uid"]]
                self.down |= self.before.keys() - serving(list(self._pods.values())).keys()
