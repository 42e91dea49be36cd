"""Small random sites that the real scheduler has filled, and what their workloads really go through."""

from __future__ import annotations

import contextlib
import json
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from . import kubevirt, manifests
from .api import Json, path_of, path_to
from .kubelet import is_true
from .processes import until
from .random_sites import ZONE
from .site import Site

_STRATEGIES = [None, None, "ShutdownAndRestartAfterEnable", "ShutdownAndRestartAfterDisable", "Shutdown"]


def fill(site: Site, chance: random.Random) -> list[str]:
    """Fills an empty site, and gives its nodes."""
    names = [f"node-{number}" for number in range(chance.randint(2, 5))]
    alike, size = chance.random() < 0.5, chance.randint(4, 10)
    for number, name in enumerate(names):
        labels = {"disk": chance.choice(["ssd", "ssd", "hdd"]) if number > 1 else "ssd", ZONE: "ab"[number % 2]}
        site.add_node(name, labels=labels, cpu=str(size if alike else chance.randint(3, 10)), memory="16Gi")
    site.add(*(manifests.vm(f"vm-{n}", chance.choice(_STRATEGIES)) for n in range(chance.randint(0, 2))))
    workloads = [_workload(chance, f"app-{number}", len(names)) for number in range(chance.randint(2, 5))]
    for workload in workloads:
        site.api.create(workload)
    wanted = sum(workload["spec"]["replicas"] for workload in workloads)
    until(lambda: sum(map(_is_settled, site.pods())) == wanted, "the scheduler", pause=0.05)
    stuck = {pod["metadata"]["labels"]["app"] for pod in site.pods() if not pod["spec"].get("nodeName")}
    for workload in workloads:
        name, replicas = workload["metadata"]["name"], workload["spec"]["replicas"]
        budgeted = chance.random() < 0.3 and replicas > 1
        if name in stuck:
            site.api.delete(path_to(workload))
        elif budgeted:
            site.add(manifests.budget(name, maxUnavailable=1))
    until(lambda: stuck.isdisjoint(pod["metadata"]["labels"].get("app") for pod in site.pods()), "room", pause=0.05)
    return names


def _is_settled(pod: Json) -> bool:
    unschedulable = any(c.get("reason") == "Unschedulable" for c in pod["status"].get("conditions", ()))
    return "app" in pod["metadata"]["labels"] and (is_true(pod) or (unschedulable and not pod["spec"].get("nodeName")))


def _workload(chance: random.Random, name: str, nodes: int) -> Json:
    replicas = chance.choice([1, 1, 2, 2, 3])
    spec: Json = {"requests": {"cpu": f"{chance.choice([100, 250, 500, 1000, 1500])}m", "memory": "256Mi"}}
    if chance.random() < 0.2:
        spec["nodeSelector"] = {"disk": "ssd"}
    if chance.random() < 0.3 and replicas > 1:
        replicas = min(replicas, nodes)
        spec["affinity"] = manifests.apart(name, chance.choice([manifests.HOSTNAME] * 3 + [ZONE]))
    elif chance.random() < 0.15:
        spec["affinity"] = manifests.apart("app-0")
    workload = manifests.workload(chance.choice(["Deployment", "Deployment", "StatefulSet"]), name, replicas, **spec)
    if workload["kind"] == "StatefulSet":
        workload["spec"]["podManagementPolicy"] = "Parallel"
    return workload


class Suffering:
    """Each app's and VM's outages and moves, from every change that the API server has stored."""

    def __init__(self) -> None:
        self.outages: Counter[str] = Counter()
        self.moves: Counter[str] = Counter()
        # Without a Ready replica, of the outages that have ended.
        self.seconds: dict[str, float] = defaultdict(float)
        # Of pods that kept their node.
        self.restarts: Counter[str] = Counter()
        self._down_since: dict[str, float] = {}
        self._restart_counts: dict[str, int] = {}
        self._serving: dict[str, set[str]] = defaultdict(set)
        self._nodes: dict[str, str] = {}

    def see_pod(self, pod: Json, gone: bool) -> None:
        metadata = pod["metadata"]
        if app := metadata["labels"].get("app"):
            leaves = gone or "deletionTimestamp" in metadata
            self._serve(app, metadata["uid"], is_true(pod) and not leaves)
            count = max((status["restartCount"] for status in pod["status"].get("containerStatuses", ())), default=0)
            self.restarts[app] += count - self._restart_counts.get(metadata["uid"], count)
            self._restart_counts[metadata["uid"]] = count
            if leaves:
                self.moves[app] += self._nodes.pop(metadata["uid"], None) is not None
            elif node := pod["spec"].get("nodeName"):
                self._nodes[metadata["uid"]] = node

    def see_vmi(self, vmi: Json, gone: bool) -> None:
        name = vmi["metadata"]["name"]
        runs = kubevirt.phase(vmi) == "Running" and not gone and "deletionTimestamp" not in vmi["metadata"]
        self._serve(name, vmi["metadata"]["uid"], runs)
        if runs:
            node = vmi["status"]["nodeName"]
            self.moves[name] += self._nodes.get(name, node) != node
            self._nodes[name] = node

    def _serve(self, name: str, uid: str, serves: bool) -> None:
        serving = self._serving[name]
        goes_down = serving == {uid} and not serves
        self.outages[name] += goes_down
        if goes_down:
            self._down_since[name] = time.monotonic()
        elif serves and name in self._down_since:
            self.seconds[name] += time.monotonic() - self._down_since.pop(name)
        (serving.add if serves else serving.discard)(uid)


@contextlib.contextmanager
def suffering(site: Site) -> Iterator[Suffering]:
    seen = Suffering()
    vmis = path_of(kubevirt.VERSION, "VirtualMachineInstance")
    with _followed(site, "/api/v1/pods", seen.see_pod), _followed(site, vmis, seen.see_vmi):
        yield seen


@contextlib.contextmanager
def _followed(site: Site, path: str, see: Callable[[Json, bool], None]) -> Iterator[None]:
    def versions(objects: list[Json]) -> dict[str, int]:
        return {obj["metadata"]["uid"]: int(obj["metadata"]["resourceVersion"]) for obj in objects}

    listed = site.api.call("GET", path)
    for obj in listed["items"]:
        see(obj, False)
    known = versions(listed["items"])
    query = f"?watch=1&resourceVersion={listed['metadata']['resourceVersion']}"
    response = site.api.open("GET", path + query, preload_content=False, timeout=None)

    def follow() -> None:
        rest = b""
        with contextlib.suppress(Exception):
            for chunk in response.stream(None):
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    see(event["object"], event["type"] == "DELETED")
                    known.update(versions([event["object"]]))
                    if event["type"] == "DELETED":
                        del known[event["object"]["metadata"]["uid"]]

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield
        # This also fails if the watch has broken.
        until(lambda: known == versions(site.api.list(path)), "the watch to catch up", pause=0.05)
    finally:
        response.shutdown()
