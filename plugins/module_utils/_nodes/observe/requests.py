"""What a pod takes from its node, as the scheduler counts it."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Mapping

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


@functools.lru_cache(maxsize=4096)
def _thousandths(quantity: str | int) -> int:
    thousandths: int = math.ceil(parse_quantity(quantity) * ONE)
    return thousandths


def amounts(quantities: Mapping[str, str | int] | None) -> Amounts:
    return {name: _thousandths(quantity) for name, quantity in (quantities or {}).items()}


def requests_of(spec: Json) -> Amounts:
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            running.update(_of_container(container))
        else:
            peak |= running + Counter(_of_container(container))
    for container in spec.get("containers") or ():
        running.update(_of_container(container))
    total = Counter({**(running | peak if peak else running), **amounts(dig(spec, "resources", "requests"))})
    total.update(amounts(spec.get("overhead")))
    return {"pods": ONE, **{name: amount for name, amount in total.items() if amount}}


def _of_container(container: Json) -> Amounts:
    taken = amounts(dig(container, "resources", "requests"))
    for port in container.get("ports") or ():
        if port.get("hostPort"):
            taken[f"{HOST_PORT}{port['hostPort']}/{port.get('protocol', 'TCP')}"] = ONE
    return taken
