"""Three empty nodes with BMCs, beside a node with many pods."""

from __future__ import annotations

import random
import ssl
from concurrent.futures import ThreadPoolExecutor
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from . import manifests
from .api import Json
from .control_plane import ControlPlane
from .kubelet import is_true
from .processes import until
from .site import Site

EMPTY_NODES = ("node-a", "node-b", "node-c")
BUSY_NODE = "busy"


def crowd_pod(number: int) -> Json:
    """With ids and settings that differ from pod to pod, so that a list of them compresses as a real one does."""
    chance = random.Random(number)
    metadata = {
        "labels": {"app": f"app-{number // 4}", "pod-template-hash": chance.randbytes(5).hex()},
        "annotations": {"cni.projectcalico.org/containerID": chance.randbytes(32).hex()},
    }
    pod = manifests.pod(f"app-{number:04}", BUSY_NODE, metadata)
    settings = [{"name": f"SETTING_{index}", "value": chance.randbytes(4).hex()} for index in range(20)]
    pod["spec"]["containers"][0]["env"] = settings
    return pod


def add_pods(plane: ControlPlane, count: int) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(plane.api.create, map(crowd_pod, range(count))))


def crowd(site: Site, pods: int) -> None:
    for name in (*EMPTY_NODES, BUSY_NODE):
        site.add_node(name)
    add_pods(site.plane, pods)
    until(lambda: all(map(is_true, site.pods())), "the pods to run", timeout=300, pause=2)


def gzipped_list_size(plane: ControlPlane) -> int:
    """Of all pods, in one reply, as the server compresses it."""
    headers = {"Authorization": f"Bearer {plane.tokens['admin']}", "Accept-Encoding": "gzip"}
    trust = ssl.create_default_context(cafile=plane.authority.cert)
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trust))
    with opener.open(Request(f"{plane.url}/api/v1/pods", headers=headers)) as reply:
        assert reply.headers["Content-Encoding"] == "gzip"
        return len(reply.read())
