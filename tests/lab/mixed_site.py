"""Seeded sites with each kind of service. One seed always gives the same workloads on the same nodes."""

from __future__ import annotations

import random
from dataclasses import dataclass
from enum import StrEnum

from . import kubevirt, manifests
from .api import Json, path_to
from .kubelet import is_true
from .processes import until
from .site import Site


class Kind(StrEnum):
    STATELESS = "stateless"
    SINGLE = "single"
    REPLICATED_DATABASE = "replicated-db"
    SINGLE_DATABASE = "single-db"
    MIGRATING_VM = "migrating-vm"
    LOCAL_VM = "local-vm"

    @property
    def is_vm(self) -> bool:
        return self in (Kind.MIGRATING_VM, Kind.LOCAL_VM)


@dataclass(frozen=True)
class Service:
    name: str
    kind: Kind
    # The node of each replica, at first.
    homes: list[str]
    budgeted: bool
    millicores: int


@dataclass(frozen=True)
class Layout:
    nodes: list[str]
    services: list[Service]


# The fewest and the most services of each kind, and the same for the replicas of each.
_NUMBERS = {
    Kind.STATELESS: ((4, 6), (2, 3)),
    Kind.SINGLE: ((3, 5), (1, 1)),
    Kind.REPLICATED_DATABASE: ((1, 1), (3, 3)),
    Kind.SINGLE_DATABASE: ((1, 2), (1, 1)),
    Kind.MIGRATING_VM: ((2, 3), (1, 1)),
    Kind.LOCAL_VM: ((0, 1), (1, 1)),
}


def layout_of(seed: int) -> Layout:
    """No two replicas begin on one node, and half of the stateless services have a budget."""
    chance = random.Random(seed)
    nodes = [f"node-{number}" for number in range(chance.randint(3, 4))]
    services = []
    for kind, (count, replicas) in _NUMBERS.items():
        for number in range(chance.randint(*count)):
            budgeted = kind is Kind.REPLICATED_DATABASE or (kind is Kind.STATELESS and number % 2 == 0)
            homes, millicores = chance.sample(nodes, chance.randint(*replicas)), chance.choice([100, 250, 500])
            services.append(Service(f"{kind}-{number}", kind, homes, budgeted, millicores))
    return Layout(nodes, services)


def build(site: Site, layout: Layout) -> None:
    for name in layout.nodes:
        site.add_node(name, cpu="16", memory="32Gi")
    with site.plane.scheduler_paused():
        for service in layout.services:
            for obj in _objects(service):
                site.api.create(obj)
        for service in layout.services:
            _bind(site, service)
    settle(site, layout)


def settle(site: Site, layout: Layout) -> None:
    """Waits until every replica serves."""

    def serves(service: Service, pods: list[Json]) -> bool:
        ready = [pod for pod in _pods_of(service, pods) if is_true(pod) and "deletionTimestamp" not in pod["metadata"]]
        return len(ready) == len(service.homes) and (not service.kind.is_vm or bool(site.host_of(service.name)))

    def all_serve() -> bool:
        pods = site.pods()
        return all(serves(service, pods) for service in layout.services)

    until(all_serve, "every replica", timeout=300, pause=0.3)


def _bind(site: Site, service: Service) -> None:
    until(lambda: len(_pods_of(service, site.pods())) == len(service.homes), f"the pods of {service.name}")
    for pod, home in zip(_pods_of(service, site.pods()), service.homes, strict=True):
        binding = manifests.manifest("v1", "Binding", pod["metadata"]["name"], target={"kind": "Node", "name": home})
        site.api.call("POST", f"{path_to(pod)}/binding", binding)


def _pods_of(service: Service, pods: list[Json]) -> list[Json]:
    def owner(pod: Json) -> str | None:
        return pod["metadata"]["labels"].get("app") or pod["metadata"]["annotations"].get("kubevirt.io/domain")

    return [pod for pod in pods if owner(pod) == service.name and kubevirt.phase(pod) not in kubevirt.ENDED]


def _objects(service: Service) -> list[Json]:
    name, homes = service.name, service.homes
    if service.kind is Kind.MIGRATING_VM:
        return [manifests.vm(name, evictionStrategy="LiveMigrate")]
    if service.kind is Kind.LOCAL_VM:
        return [*_local_claim(name, homes[0]), manifests.vm(name, "ShutdownAndRestartAfterDisable", claim=name)]
    budgets = [manifests.budget(name, maxUnavailable=1)] if service.budgeted else []
    requests = {"cpu": f"{service.millicores}m", "memory": "256Mi"}
    if service.kind in (Kind.STATELESS, Kind.SINGLE):
        return [manifests.workload("Deployment", name, len(homes), requests=requests), *budgets]
    claims = [obj for number, home in enumerate(homes) for obj in _local_claim(f"data-{name}-{number}", home)]
    database = manifests.workload("StatefulSet", name, len(homes), requests=requests)
    template = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    database["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": template}]
    database["spec"]["podManagementPolicy"] = "Parallel"
    return [*claims, database, *budgets]


def _local_claim(name: str, node: str) -> list[Json]:
    here = {"matchExpressions": [{"key": manifests.HOSTNAME, "operator": "In", "values": [node]}]}
    affinity = {"required": {"nodeSelectorTerms": [here]}}
    return manifests.bound_claim(
        name, "ReadWriteOnce", csi=None, local={"path": f"/data/{name}"}, nodeAffinity=affinity
    )
