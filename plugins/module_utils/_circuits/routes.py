"""Routes by pathfinder's rules, on a topology that pathfinder cannot be asked about: one without some links."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable
from typing import Any

from .._core.data import Json
from .._core.errors import MissingLibrary
from .topology import Link, Path, Topology

try:
    import networkx

    INSTALLED = True
except ImportError:
    INSTALLED = False

_AT_LEAST = ("bandwidth", "reliability")
_AT_MOST = ("delay", "utilization", "priority")
# Pathfinder counts the steps from a port to its switch, so each link costs two more and so do the two ends.
_PORT_STEPS = 2
_GRAPHS_KEPT = 128


class Router:
    def __init__(self, topology: Topology, without: Iterable[str] = ()) -> None:
        if not INSTALLED:
            raise MissingLibrary("networkx")
        excluded = set(without)
        self.links = {link.id: link for link in topology.links.values() if link.sound and link.id not in excluded}
        self._graphs: dict[str, Any] = {}

    def carries(self, path: Path) -> bool:
        return bool(path) and all(link in self.links for link in path)

    def route(self, ends: tuple[str, str], constraints: Json) -> Path | None:
        """The cheapest route that meets the constraints, with as many flexible metrics as any route can."""
        attribute = constraints.get("spf_attribute") or "hop"
        mandatory, flexible = (_set(constraints.get(key)) for key in ("mandatory_metrics", "flexible_metrics"))
        undesired = set(constraints.get("undesired_links") or ())
        fewest = min(constraints.get("minimum_flexible_hits") or 0, len(flexible))
        for size in range(len(flexible), fewest - 1, -1):
            choices = (mandatory + list(chosen) for chosen in itertools.combinations(flexible, size))
            found = [path for m in choices if (path := self._cheapest(ends, m, attribute, undesired)) is not None]
            if found:
                cost, path = min((self._cost(path, attribute), path) for path in found)
                return path if cost <= (constraints.get("spf_max_path_cost") or cost) else None
        return None

    def any_route(self, ends: tuple[str, str], constraints: Json) -> Path | None:
        """Gives up the cost limit and flexible metrics first, then mandatory metrics, then undesired links."""
        kept = ["mandatory_metrics", "undesired_links", "spf_attribute"]
        for start in range(len(kept)):
            if (path := self.route(ends, {key: constraints.get(key) for key in kept[start:]})) is not None:
                return path
        return None

    def _cost(self, path: Path, attribute: str) -> float:
        return sum(_weight(self.links[link], attribute) for link in path) + _PORT_STEPS

    def _cheapest(
        self, ends: tuple[str, str], metrics: list[tuple[str, Any]], attribute: str, undesired: set[str]
    ) -> Path | None:
        # Most routes miss a circuit's undesired links anyway, so a graph that circuits share is tried first.
        path = _search(self._graph(metrics, attribute, set()), ends, attribute)
        if path and not undesired.isdisjoint(path):
            return _search(self._graph(metrics, attribute, undesired), ends, attribute)
        return path

    def _graph(self, metrics: list[tuple[str, Any]], attribute: str, undesired: set[str]) -> Any:
        key = json.dumps([metrics, attribute, sorted(undesired)])
        if key not in self._graphs:
            if len(self._graphs) == _GRAPHS_KEPT:
                self._graphs.popitem()
            fit = [k for k in self.links.values() if k.id not in undesired and all(_meets(k, *m) for m in metrics)]
            # Of parallel links, the one added last stays.
            fit.sort(key=lambda link: -_weight(link, attribute))
            self._graphs[key] = graph = networkx.Graph()
            graph.add_edges_from((*link.switches, {"id": link.id, "weight": _weight(link, attribute)}) for link in fit)
        return self._graphs[key]


def has_requirements(constraints: Json) -> bool:
    limits = constraints.get("undesired_links") or constraints.get("spf_max_path_cost")
    return bool(limits or _set(constraints.get("mandatory_metrics")) or _set(constraints.get("flexible_metrics")))


def _search(graph: Any, ends: tuple[str, str], attribute: str) -> Path | None:
    if ends[0] == ends[1]:
        return ()
    try:
        switches = networkx.shortest_path(graph, *ends, weight=None if attribute == "hop" else "weight")
    except (networkx.NetworkXNoPath, networkx.NodeNotFound):
        return None
    return tuple(graph.get_edge_data(*hop)["id"] for hop in itertools.pairwise(switches))


def _set(metrics: Json | None) -> list[tuple[str, Any]]:
    return sorted((name, value) for name, value in (metrics or {}).items() if value is not None)


def _weight(link: Link, attribute: str) -> float:
    value = None if attribute == "hop" else _number(link.metadata.get(attribute))
    return (1 if value is None else max(value, 0)) + _PORT_STEPS


def _meets(link: Link, metric: str, asked: Any) -> bool:
    """A link that does not state the metric passes."""
    stated = link.metadata.get("ownership" if metric == "not_ownership" else metric)
    if stated is None:
        return True
    if metric in ("ownership", "not_ownership"):
        owners = stated.split() if isinstance(stated, str) else stated if isinstance(stated, (list, dict)) else ()
        return asked in owners if metric == "ownership" else not any(name in owners for name in asked)
    has, wants = _number(stated), _number(asked)
    if has is None or wants is None:
        return False
    return has >= wants if metric in _AT_LEAST else has <= wants or metric not in _AT_MOST


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        return None
