"""Which nodes the actions of a report leave out of service."""

from __future__ import annotations

from ...module_utils._core.data import Json

_CORDONS = ("entered maintenance and was cordoned", "was cordoned again")
_UNCORDONS = ("was uncordoned", "began to leave maintenance")
# These do not tell whether the node is cordoned: the only node of a cluster is not.
_HOLDS = ("entered maintenance", "resumed its maintenance", "was taken over", "marked as failed", "was parked")
_ENDS = ("left maintenance", "no longer counts as rebooting")


def nodes_out(report: Json) -> tuple[list[str], list[str]]:
    """The nodes that we have cordoned, and the others that are still in maintenance."""
    several_sites = len({host["site"] for host in report["hosts"]}) > 1
    sites = {host["name"]: host["site"] for host in report["hosts"]}
    is_cordoned: dict[str, bool] = {}
    for action in report["actions"]:
        kind, _, node = action["object"].partition(" ")
        if kind != "Node" or action["outcome"] != "done":
            continue
        if several_sites and (site := sites.get(action["host"])) and site != node:
            node = f"{node} at {site}"
        if action["what"] in _CORDONS:
            is_cordoned[node] = True
        elif action["what"] in _UNCORDONS:
            is_cordoned[node] = False
        elif action["what"] in _HOLDS:
            is_cordoned.setdefault(node, False)
        elif action["what"] in _ENDS:
            is_cordoned.pop(node, None)
    nodes = sorted(is_cordoned)
    return [node for node in nodes if is_cordoned[node]], [node for node in nodes if not is_cordoned[node]]
