"""A small metro network with a day's worth of circuits, and a window on it."""

from __future__ import annotations

from .network import Json
from .server import Kytos


def build(kytos: Kytos) -> Json:
    """The answer is a `maintain_window`: it moves three circuits, disables one and warns of another."""
    pairs = "edge-north north-core edge-south south-core north-east east-core south-harbour harbour-core north-south"
    link = {pair: kytos.network.link(*pair.split("-"), bandwidth=100) for pair in pairs.split()}
    kytos.network.metadata[link["edge-south"]]["bandwidth"] = 10
    northern, southern = [link["edge-north"], link["north-core"]], [link["edge-south"], link["south-core"]]
    fast = {"mandatory_metrics": {"bandwidth": 100}}
    kytos.add_circuit("site-management", "edge", "core", primary=northern, backup=southern, owner="network-operations")
    kytos.add_circuit("campus-internet", "edge", "north", owner="university")
    kytos.add_circuit("telescope-data", "edge", "east", primary_constraints=fast, owner="observatory")
    kytos.add_circuit("clinic-records", "edge", "core", primary=southern, backup=northern, owner="clinic")
    strict = {"flexible_backup_path": False}
    kytos.add_circuit("render-farm", "edge", "north", primary=[link["edge-north"]], metadata=strict, owner="studio")
    kytos.add_circuit("port-cameras", "harbour", "core", primary=[link["harbour-core"]], owner="port")
    return {
        "name": "edge-uplink",
        "start": "now",
        "duration": "2h",
        "timezone": "UTC",
        "links": ["edge-north"],
        "kytos_url": kytos.url,
        "confirm_outage": ["render-farm"],
        "protected_services": ["site-management"],
    }
