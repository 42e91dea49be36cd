"""Many simulated single-node clusters behind one light server, for measuring the controller and for fleet tests.

Cluster NAME is at /NAME. The hub is at /hub, and the seed's registry at /v2. It checks no rules and keeps no audit log.
"""

from __future__ import annotations

import asyncio
import contextlib
import copy
import json
import ssl
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from . import openshift
from .api import Json, path_to
from .ibu_status import Status
from .pki import Authority
from .processes import free_port
from .registry import digest_of
from .single_node import NEW, OLD

IBUS = "/apis/lca.openshift.io/v1/imagebasedupgrades"
MANAGED = "/apis/cluster.open-cluster-management.io/v1/managedclusters/"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
_GROUPS = [
    "lca.openshift.io/v1",
    "cluster.open-cluster-management.io/v1",
    "certificates.k8s.io/v1",
    "coordination.k8s.io/v1",
]
_CONFIG = json.dumps({"config": {"Labels": openshift.seed_labels(NEW)}}).encode()


@dataclass
class Simulated:
    ibu: Json
    objects: dict[str, Json]
    managed: Json
    # The cause of an automatic rollback.
    fails: str = ""
    # While this is set, the upgrade stays before its pivot.
    held: bool = False
    # While this is set, a reboot does not end.
    stays_away: bool = False
    away: bool = False
    # All that it was asked, also while it was away.
    requests: int = 0
    # When each stage was requested, and when the Upgrade ended.
    times: dict[str, float] = field(default_factory=dict)
    # Each with the timer that ends its watch.
    watchers: dict[asyncio.StreamWriter, asyncio.TimerHandle] = field(default_factory=dict)

    @property
    def release(self) -> str:
        return self.objects[path_to(openshift.cluster_version(""))]["status"]["desired"]["version"]


def merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    base = target if isinstance(target, dict) else {}
    return {
        key: merged(base.get(key), value) if key in patch else value
        for key, value in (base | patch).items()
        if value is not None
    }


class LightFleet:
    def __init__(self, folder: Path, count: int, step_seconds: float = 0.05) -> None:
        self._authority = Authority(folder / "pki")
        self._folder = folder
        self._step_seconds = step_seconds
        self._port = free_port()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._flows: set[asyncio.Task[None]] = set()
        self._waiting: dict[asyncio.Event, Callable[[], bool]] = {}
        self.clusters = {f"sno{number:03}": _new_cluster() for number in range(1, count + 1)}

    def __enter__(self) -> LightFleet:
        pair, context = self._authority.issue("fleet"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pair.cert, pair.key)
        listening = asyncio.start_server(self._serve, "127.0.0.1", self._port, ssl=context, backlog=1024)
        self._server = self._loop.run_until_complete(listening)
        self._flows.add(self._loop.create_task(self._let_go()))
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        async def close() -> None:
            self._server.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def hosts(self) -> dict[str, Json]:
        return {name: {"upgrade_kubeconfig": self.kubeconfig(name)} for name in self.clusters}

    def variables(self) -> Json:
        """What upgrades the whole fleet, with the registry's check and the hub."""
        return {
            "upgrade_seed_image": f"127.0.0.1:{self._port}/seeds/du:{NEW}",
            "upgrade_seed_version": NEW,
            "upgrade_registry_ca_cert": str(self._authority.cert),
            "upgrade_hub_kubeconfig": self.kubeconfig("hub"),
        }

    def kubeconfig(self, name: str) -> str:
        cluster = {
            "server": f"https://127.0.0.1:{self._port}/{name}",
            "certificate-authority": str(self._authority.cert),
        }
        config = {
            "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": uuid.uuid4().hex}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
        (path := self._folder / f"{name}.kubeconfig").write_text(json.dumps(config))
        return str(path)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with (
            contextlib.suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError),
            contextlib.closing(writer),
        ):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
                length = next((int(line[15:]) for line in lines if line.lower().startswith("content-length:")), 0)
                body = json.loads(await reader.readexactly(length) or "null")
                path, _mark, query = first.split()[1].partition("?")
                name, _slash, rest = path[1:].partition("/")
                if cluster := self.clusters.get(name):
                    cluster.requests += 1
                    if cluster.away:
                        return
                if cluster and "watch=" in query:
                    writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + _event(cluster))
                    seconds = float(parse_qs(query).get("timeoutSeconds", ["1800"])[0])
                    cluster.watchers[writer] = self._loop.call_later(seconds, _end_watch, cluster, writer)
                    continue
                code, answer = self._answer(name, first.split()[0], f"/{rest}", body)
                data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
                writer.write(b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%s" % (code, len(data), data))

    def _answer(self, name: str, method: str, path: str, patch: Json | None) -> tuple[int, Any]:
        if name == "v2":
            return 200, _CONFIG if "/blobs/" in path else {"config": {"digest": digest_of(_CONFIG)}}
        if path == "/apis":
            served = {*_GROUPS, *(version for version, _namespaced in openshift.PLATFORM.values())}
            return 200, {"groups": [{"versions": [{"groupVersion": version}]} for version in served]}
        if name == "hub":
            cluster = self.clusters[path.removeprefix(MANAGED)]
            cluster.managed = merged(cluster.managed, patch or {})
            return 200, cluster.managed
        cluster = self.clusters[name]
        if path.startswith(LEASES):
            return _lease(cluster.objects, method, path, patch or {})
        if patch:
            if patch["metadata"]["resourceVersion"] != cluster.ibu["metadata"]["resourceVersion"]:
                return 409, {}
            cluster.ibu = merged(cluster.ibu, patch)
            cluster.ibu["metadata"]["generation"] += 1
            _publish(cluster, stamp=False)
            self._flows.add(asyncio.create_task(self._run_stage(cluster, patch["spec"]["stage"])))
        objects = cluster.objects | {f"{IBUS}/upgrade": cluster.ibu}
        if path in objects:
            return 200, objects[path]
        if "/namespaces/" in path:
            return 404, {}
        items = [obj for place, obj in objects.items() if place.rpartition("/")[0] == path]
        return 200, {"metadata": {"resourceVersion": "1"}, "items": items}

    async def _while(self, holds: Callable[[], bool]) -> None:
        if holds():
            self._waiting[over := asyncio.Event()] = holds
            await over.wait()

    async def _let_go(self) -> None:
        """One timer for all, as one for each of 500 clusters would leave the server no time to answer."""
        while True:
            await asyncio.sleep(0.05)
            for over in [over for over, holds in self._waiting.items() if not holds()]:
                del self._waiting[over]
                over.set()

    async def _run_stage(self, cluster: Simulated, stage: str) -> None:
        cluster.times[stage] = time.monotonic()
        status = Status(cluster.ibu)
        status.cleaning(
            "Finalizing" if status.holds("UpgradeCompleted") else "Aborting"
        ) if stage == "Idle" else status.begin(stage)
        _publish(cluster)
        await asyncio.sleep(self._step_seconds)
        await self._while(lambda: stage == "Upgrade" and cluster.held)
        if cluster.ibu["spec"]["stage"] != stage:
            return
        if stage in ("Upgrade", "Rollback"):
            await self._reboot(cluster, NEW if stage == "Upgrade" and not cluster.fails else OLD)
        status = Status(cluster.ibu)
        if stage == "Upgrade" and cluster.fails:
            status.fail(stage, f"Rollback due to {cluster.fails}")
        else:
            status.idle() if stage == "Idle" else status.complete(stage)
        _publish(cluster)
        cluster.times[f"{stage} ended"] = time.monotonic()

    async def _reboot(self, cluster: Simulated, release: str) -> None:
        cluster.away = True
        while cluster.watchers:
            watcher, timer = cluster.watchers.popitem()
            timer.cancel()
            watcher.transport.abort()
        await asyncio.sleep(self._step_seconds)
        await self._while(lambda: cluster.stays_away)
        version = openshift.cluster_version(release)
        cluster.objects[path_to(version)] = version
        cluster.ibu["metadata"] |= {"uid": str(uuid.uuid4()), "generation": 1}
        _publish(cluster, stamp=False)
        cluster.away = False
        await asyncio.sleep(self._step_seconds)


def _lease(objects: dict[str, Json], method: str, path: str, body: Json) -> tuple[int, Json]:
    if method == "POST":
        path = f"{path}/{body['metadata']['name']}"
        return (409, {"reason": "AlreadyExists"}) if path in objects else (201, objects.setdefault(path, body))
    if path not in objects:
        return 404, {}
    if method == "DELETE":
        return 200, objects.pop(path)
    objects[path] = merged(objects[path], body)
    return 200, objects[path]


def _new_cluster() -> Simulated:
    metadata = {"name": "upgrade", "uid": str(uuid.uuid4()), "generation": 1, "resourceVersion": "1"}
    status = Status({"metadata": metadata, "spec": {"stage": "Idle"}})
    status.idle()
    objects = {path_to(obj): obj for obj in copy.deepcopy(openshift.healthy_cluster(OLD))}
    return Simulated(status.stamp(pivoted=False), objects, {"metadata": {"resourceVersion": "1", "annotations": {}}})


def _publish(cluster: Simulated, stamp: bool = True) -> None:
    if stamp:
        Status(cluster.ibu).stamp(pivoted=cluster.release == NEW)
    cluster.ibu["metadata"]["resourceVersion"] = str(int(cluster.ibu["metadata"]["resourceVersion"]) + 1)
    for watcher in cluster.watchers:
        if not watcher.is_closing():
            watcher.write(_event(cluster))


def _end_watch(cluster: Simulated, watcher: asyncio.StreamWriter) -> None:
    del cluster.watchers[watcher]
    if not watcher.is_closing():
        watcher.write(b"0\r\n\r\n")


def _event(cluster: Simulated) -> bytes:
    line = json.dumps({"type": "MODIFIED", "object": cluster.ibu}).encode() + b"\n"
    return b"%x\r\n%s\r\n" % (len(line), line)
