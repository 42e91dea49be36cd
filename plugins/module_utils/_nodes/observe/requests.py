"""What a pod takes from its node, as the scheduler counts it."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Mapping

from ..._clients.kube.kinds import condition
from ..._core.data import Json, dig

try:
    from kubernetes.utils.quantity import parse_quantity
except ImportError:
    parse_quantity = None

# Amounts in thousandths, by resource.
Amounts = dict[str, int]
ONE = 1000
# A host port is a resource of which every node has one.
HOST_PORT = "host port "
_ALL_ADDRESSES = "0.0.0.0"


@functools.lru_cache(maxsize=4096)
def _thousandths(quantity: str | int) -> int:
    thousandths: int = math.ceil(parse_quantity(quantity) * ONE)
    return thousandths


def amounts(quantities: Mapping[str, str | int] | None) -> Amounts:
    return {name: _thousandths(quantity) for name, quantity in (quantities or {}).items()}


def requests_of(spec: Json, status: Json | None = None) -> Amounts:
    status = status or {}
    states = {s.get("name"): s for key in ("initContainerStatuses", "containerStatuses") for s in status.get(key) or ()}
    # Before Kubernetes 1.33, it was a field.
    infeasible = "Infeasible" in (condition({"status": status}, "PodResizePending").get("reason"), status.get("resize"))
    lasting: list[Json] = []
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            lasting.append(container)
            running.update(_held(container, states.get(container.get("name")), infeasible))
        else:
            peak |= running + Counter(amounts(dig(container, "resources", "requests")))
    for container in spec.get("containers") or ():
        lasting.append(container)
        running.update(_held(container, states.get(container.get("name")), infeasible))
    total = running | peak if peak else running
    if of_the_pod := dig(spec, "resources", "requests"):
        total = Counter({**total, **{k: v for k, v in _held(spec, status, infeasible).items() if k in of_the_pod}})
    total.update(amounts(spec.get("overhead")))
    return {"pods": ONE, **{name: amount for name, amount in total.items() if amount}, **_host_ports(lasting)}


def _held(spec: Json, status: Json | None, infeasible: bool) -> Amounts:
    """Of a container or a pod. During a resize, the most of what is asked for, allocated and in force."""
    asked = dig(spec, "resources", "requests")
    reported = [item for item in (dig(status, "allocatedResources"), dig(status, "resources", "requests")) if item]
    if all(item == asked for item in reported):
        return amounts(asked)
    most = Counter({} if infeasible else amounts(asked))
    for item in reported:
        most |= Counter(amounts(item))
    return most


def _host_ports(containers: list[Json]) -> Amounts:
    """A port on one address takes that address, and a crumb of the port: enough to keep out who needs all of it."""
    taken: Amounts = {}
    for port in (port for container in containers for port in container.get("ports") or () if port.get("hostPort")):
        name = f"{HOST_PORT}{port['hostPort']}/{port.get('protocol') or 'TCP'}"
        if (address := port.get("hostIP") or _ALL_ADDRESSES) == _ALL_ADDRESSES:
            taken[name] = ONE
        else:
            taken.setdefault(name, 1)
            taken[f"{name} on {address}"] = ONE
    return taken
