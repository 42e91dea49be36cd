"""The network as an SVG: the items under maintenance, and the affected paths before and after."""

from __future__ import annotations

import math
from collections import defaultdict
from html import escape

from ...module_utils._core.data import Json

try:
    import networkx

    INSTALLED = True
except ImportError:
    INSTALLED = False

Point = tuple[float, float]

# Past this, only the switches nearest to the work are drawn.
MOST_SWITCHES = 60
_WIDTH, _MARGIN, _LEGEND = 900, 70, 56
_INK, _PLAIN, _WORK, _BEFORE, _AFTER = "#1f2933", "#b8c0c9", "#c62828", "#e69f00", "#0072b2"
_STYLES = {
    "link": f'stroke="{_PLAIN}" stroke-width="2"',
    "down": f'stroke="{_PLAIN}" stroke-width="2" stroke-dasharray="2 5"',
    "under maintenance": f'stroke="{_WORK}" stroke-width="4" stroke-dasharray="9 5"',
    "path before": f'stroke="{_BEFORE}" stroke-width="3"',
    "path after the move": f'stroke="{_AFTER}" stroke-width="3"',
}


def drawing(topology: Json, services: list[Json]) -> str:
    """Empty where there is no topology. Hovering over a line names its services."""
    if not (INSTALLED and topology.get("switches")):
        return ""
    switches = {switch["id"]: switch for switch in topology["switches"]}
    links = [link for link in topology.get("links", ()) if link["a"] in switches and link["z"] in switches]
    before, after = _riders(services, "path_before", ("move", "disable")), _riders(services, "path", ("move",))
    ports: dict[str, list[str]] = defaultdict(list)
    for port in topology.get("interfaces", ()):
        ports[port["switch"]].append(port["id"])
    graph = networkx.Graph()
    graph.add_nodes_from(switches)
    graph.add_edges_from((link["a"], link["z"]) for link in links)
    at_work = {s for s in switches if switches[s].get("maintenance") or s in ports}
    at_work |= {link[end] for link in links if link.get("maintenance") for end in "az"}
    load: dict[str, int] = defaultdict(int)
    for link in links:
        for end in "az":
            load[link[end]] += len(before.get(link["id"], ())) + len(after.get(link["id"], ()))
    shown = _nearest(graph, at_work, load)
    height = min(900, 260 + 22 * len(shown))
    places = _layout(graph.subgraph(shown), height)
    parts = _links([link for link in links if link["a"] in places and link["z"] in places], places, before, after)
    parts += [_switch(switches[switch], place, ports.get(switch, [])) for switch, place in places.items()]
    parts += _legend(height, len(shown), len(switches))
    return (
        f'<svg viewBox="0 0 {_WIDTH} {height + _LEGEND}" width="100%" style="max-width:{_WIDTH}px" role="img" '
        f'aria-label="The network, with the items under maintenance and the affected paths" '
        f'font-family="system-ui,sans-serif" font-size="13"><rect width="100%" height="100%" fill="#fff"/>'
        f"{''.join(parts)}</svg>"
    )


def _riders(services: list[Json], key: str, actions: tuple[str, ...]) -> dict[str, list[str]]:
    riders = defaultdict(list)
    for service in services:
        for link in (service.get(key) or ()) if service.get("action") in actions else ():
            riders[link].append(str(service["name"]))
    return riders


def _nearest(graph: networkx.Graph, at_work: set[str], load: dict[str, int]) -> list[str]:
    """Grown from the work outwards along the busiest paths, so that what is drawn hangs together."""
    if len(graph) <= MOST_SWITCHES:
        return sorted(graph)
    shown = sorted(at_work)[:MOST_SWITCHES] or [min(graph)]
    while len(shown) < MOST_SWITCHES:
        fringe = {far for switch in shown for far in graph[switch]}.difference(shown)
        best = max(fringe, key=lambda switch: (load[switch], switch), default=None)
        if best is None or (not load[best] and len(shown) >= MOST_SWITCHES // 3):
            break
        shown.append(best)
    return sorted(shown)


def _layout(graph: networkx.Graph, height: int) -> dict[str, Point]:
    """Stress majorization: distances on the page follow the hop counts. The layouts of networkx need numpy."""
    nodes, hops = sorted(graph), dict(networkx.all_pairs_shortest_path_length(graph))
    apart = max(max(row.values()) for row in hops.values()) + 1
    best: tuple[float, dict[str, complex]] | None = None
    for turn in (2.4, 1.0, 0.7)[: 3 if len(nodes) < 30 else 1]:
        spots = {
            node: complex(math.cos(n * turn), math.sin(n * turn)) * math.sqrt(n + 1) for n, node in enumerate(nodes)
        }
        wanted = {node: [(far, hops[node].get(far, apart)) for far in nodes if far != node] for node in nodes}
        for _ in range(80 if len(nodes) > 1 else 0):
            for node in nodes:
                pulls = ((spots[far], spots[node] - spots[far], d) for far, d in wanted[node])
                total = sum((spot + d * gap / (abs(gap) or 1)) / d**2 for spot, gap, d in pulls)
                spots[node] = total / sum(d**-2 for _, d in wanted[node])
        stress = sum((abs(spots[node] - spots[far]) / d - 1) ** 2 for node in nodes for far, d in wanted[node])
        best = (stress, spots) if best is None or stress < best[0] else best
    assert best
    # Its longest axis is laid along the page.
    centre = sum(best[1].values()) / len(nodes)
    axis = sum((spot - centre) ** 2 for spot in best[1].values()) ** 0.5
    spots = {node: (spot - centre) / (axis or 1) * abs(axis or 1) for node, spot in best[1].items()}
    xs, ys = _fitted([s.real for s in spots.values()], _WIDTH), _fitted([s.imag for s in spots.values()], height)
    return dict(zip(spots, zip(xs, ys, strict=True), strict=True))


def _fitted(values: list[float], length: int) -> list[float]:
    middle, spread = (max(values) + min(values)) / 2, max(max(values) - min(values), 1)
    return [length / 2 + (value - middle) / spread * (length - 2 * _MARGIN) for value in values]


def _links(
    links: list[Json], places: dict[str, Point], before: dict[str, list[str]], after: dict[str, list[str]]
) -> list[str]:
    parts = []
    parallels: dict[tuple[str, ...], int] = defaultdict(int)
    for link in sorted(links, key=lambda link: (link["id"] in before or link["id"] in after, link["id"])):
        pair = tuple(sorted((link["a"], link["z"])))
        bend = 44 * ((parallels[pair] + 1) // 2) * (-1) ** parallels[pair]
        parallels[pair] += 1
        ends = places[pair[0]], places[pair[1]]
        style = "under maintenance" if link.get("maintenance") else "link" if link.get("up", True) else "down"
        parts.append(_curve(ends, bend, 0, style, f"Link {link['id']}"))
        for riders, shift, name in ((before, -6, "path before"), (after, 6, "path after the move")):
            if names := riders.get(link["id"]):
                more = f" and {len(names) - 10} more" if len(names) > 10 else ""
                parts.append(_curve(ends, bend, shift, name, f"{name.capitalize()}: {', '.join(names[:10])}{more}"))
    return parts


def _curve(ends: tuple[Point, Point], bend: float, shift: float, style: str, title: str) -> str:
    a, z = complex(*ends[0]), complex(*ends[1])
    across = (z - a) * 1j / (abs(z - a) or 1)
    points = (a + across * shift, (a + z) / 2 + across * (shift + bend), z + across * shift)
    start, control, end = (f"{point.real:.0f} {point.imag:.0f}" for point in points)
    return f'<path d="M{start}Q{control} {end}" fill="none" {_STYLES[style]}><title>{escape(title)}</title></path>'


def _switch(switch: Json, place: Point, ports: list[str]) -> str:
    (x, y), name = place, str(switch.get("name") or switch["id"])
    title = f"{name} ({switch['id']})" + (f", with {', '.join(ports[:10])} under maintenance" if ports else "")
    fill = _WORK if switch.get("maintenance") else "#fff"
    port = f'<rect x="{x + 6:.0f}" y="{y - 16:.0f}" width="10" height="10" fill="{_WORK}"/>' if ports else ""
    return (
        f'<g><title>{escape(title)}</title><circle cx="{x:.0f}" cy="{y:.0f}" r="11" fill="{fill}" stroke="{_INK}" '
        f'stroke-width="2"/>{port}<text x="{x:.0f}" y="{y + 28:.0f}" text-anchor="middle" fill="{_INK}" stroke="#fff" '
        f'stroke-width="4" paint-order="stroke">{escape(name if len(name) <= 18 else f"…{name[-17:]}")}</text></g>'
    )


def _legend(height: int, shown: int, total: int) -> list[str]:
    parts, x = [], 20
    for name, style in _STYLES.items():
        parts.append(f'<path d="M{x} {height + 10}h34" {style}/>')
        parts.append(f'<text x="{x + 42}" y="{height + 14}" fill="{_INK}">{name}</text>')
        x += 76 + 7 * len(name)
    if shown < total:
        note = f"The {shown} of {total} switches that are nearest to the work. The table lists every service."
        parts.append(f'<text x="20" y="{height + 40}" fill="{_INK}">{note}</text>')
    return parts
