"""Small random clusters, for holding the planner against the real scheduler."""

from __future__ import annotations

import random

from . import manifests
from .api import Json, path_to
from .kubelet import is_true
from .processes import until
from .site import Site

TARGET = "node-0"
ZONE = "topology.kubernetes.io/zone"
FPGA = "example.org/fpga"


def populate(site: Site, seed: int) -> int:
    """Fills an empty site, and says how many pods it has. Those on TARGET belong to ReplicaSets."""
    chance = random.Random(seed)
    others = [f"node-{number}" for number in range(1, chance.randint(3, 5))]
    site.add_node(TARGET, labels={"disk": "ssd", ZONE: "a"}, **{FPGA: "8"})
    for name in others:
        site.add_node(
            name,
            labels={"disk": chance.choice(["ssd", "ssd", "hdd"]), ZONE: chance.choice("ab")},
            taints=[{"key": "special", "effect": "NoSchedule"}] if chance.random() < 0.15 else [],
            cpu=str(chance.randint(2, 6)),
            memory=f"{chance.randint(3, 8)}Gi",
            pods=str(chance.randint(3, 8)),
            **{FPGA: str(chance.randint(0, 2))},
        )
    residents = [
        manifests.pod(f"resident-{number}", node, {"labels": {"tier": chance.choice("xyz")}}, **_wishes(chance, 0.1))
        for number, node in enumerate(chance.choices(others, k=chance.randint(0, 3)))
    ]
    site.add(*residents)
    sets = [_replica_set(site, chance, f"app-{number}") for number in range(chance.randint(1, 4))]
    site.add(*sets)
    return len(residents) + sum(obj["spec"]["replicas"] for obj in sets)


def all_placed(site: Site, count: int, patience: float) -> bool:
    """Whether, after a drain, that many pods come to run on the other nodes.

    The scheduler of 1.34 overlooks the end of a pod whose anti-affinity kept another out, and comes back to that one
    only after five minutes. So the pods that it has set aside are made again, once, in place of that wait.
    """
    if _placed_within(site, count, 2):
        return True
    for pod in site.pods():
        if not pod["spec"].get("nodeName"):
            site.api.delete(path_to(pod))
    return _placed_within(site, count, patience)


def _placed_within(site: Site, count: int, seconds: float) -> bool:
    try:
        until(
            lambda: sum(is_true(p) and p["spec"]["nodeName"] != TARGET for p in site.pods()) == count, "pods", seconds
        )
    except TimeoutError:
        return False
    return True


def _replica_set(site: Site, chance: random.Random, name: str) -> Json:
    """Its pods are put on TARGET beforehand, whatever their rules say, and it adopts them."""
    metadata, wishes = {"labels": {"app": name, "tier": chance.choice("xyz")}}, _wishes(chance, 0.2)
    replicas = chance.randint(1, 2)
    for number in range(replicas):
        pod = site.api.create(manifests.pod(f"{name}-{number}", TARGET, metadata, **wishes))
        until(lambda pod=pod: is_true(site.api.get(path_to(pod))), name, pause=0.02)
    return manifests.workload("ReplicaSet", name, replicas, metadata, **wishes)


def _wishes(chance: random.Random, rate: float) -> Json:
    requests = {"cpu": f"{chance.choice([250, 500, 1000, 1500])}m", "memory": f"{chance.choice([256, 1024, 2048])}Mi"}
    spec: Json = {"requests": requests | ({FPGA: "1"} if chance.random() < rate / 2 else {})}
    if chance.random() < rate:
        spec["nodeSelector"] = {"disk": "ssd"}
    if chance.random() < rate:
        spec["tolerations"] = [{"key": "special", "operator": "Exists"}]
    if chance.random() < rate:
        spec["initContainers"] = [{"name": "init", "image": "init", "resources": {"requests": {"cpu": "2"}}}]
    if chance.random() < rate * 1.5:
        term = {
            "topologyKey": chance.choice([manifests.HOSTNAME, ZONE]),
            "labelSelector": {"matchLabels": {"tier": chance.choice("xyz")}},
        }
        kind = chance.choice(["podAntiAffinity", "podAntiAffinity", "podAffinity"])
        spec["affinity"] = {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return spec
