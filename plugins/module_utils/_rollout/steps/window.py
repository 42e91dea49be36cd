"""The steps of a host's visit to its maintenance window."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._core.data import listing
from ..change import Options
from ..host import Host
from ..progress import counted
from ..replies import Reply
from ..runtime import Place, Request
from ..state import DONE, FAILED, NOT_STARTED, ROLLED_BACK, TROUBLES
from .common import cluster_of, own_cluster_of


@dataclass(frozen=True)
class _Visit(Reply):
    # Why the host may not work now, and else the latest time at which it may start.
    reason: str = ""
    latest_start: str = ""
    # Whether it is this host that must run the window's tests.
    testing: bool = False
    window: dict[str, object] = field(default_factory=dict)
    services: list[dict[str, object]] = field(default_factory=list)
    actions: list[object] = field(default_factory=list)


def look(host: Host) -> None:
    has_test_plan = "window_test_tasks" in host.spec.files
    reply = _visit(host, "look", estimate=host.change.window_estimate, has_test_plan=has_test_plan)
    host.state.closed, host.state.latest_start = reply.reason, reply.latest_start


def open_window(host: Host) -> None:
    reply = _visit(host, "open", estimate=host.change.window_estimate)
    # Only for the host that started it. The others are merely counted in.
    if reply.changed and reply.window and len(reply.actions) > 1:
        disabled = [str(row.get("name") or row["id"]) for row in reply.services if row["action"] == "disable"]
        affected = f", which affects {counted(len(reply.services), 'circuit')}" if reply.services else ""
        named = f". Disabled: {listing(disabled)}" if disabled else ""
        host.tell(f"is in the window {reply.window['name']}{affected}{named}")


def keep_open(host: Host) -> str:
    """Returns why the host's work does not fit the window, if it does not."""
    times = {"estimate": host.change.window_estimate, "latest_start": host.state.latest_start}
    reply = _visit(host, "turn", overrun=host.change.timeout, **times)
    host.state.latest_start = reply.latest_start
    return reply.reason


def look_at_upgrade_window(host: Host) -> str:
    """Returns why the cluster may not reboot now, if it may not."""
    options = own_cluster_of(host) | {"window": host.change.upgrade.window, "visitor": host.name}
    request = Request("look", "window_step", options | {"step": "look", "estimate": 1}, Place.UPGRADED_CLUSTER)
    reply = host.call(request, _Visit)
    host.state.latest_start = reply.latest_start
    return reply.reason


def release_for_tests(host: Host, lost: list[str]) -> bool:
    """Returns whether this host must run the window's tests."""
    return _visit(host, "test", outcome=_outcome(host), gone=lost).testing


def close(host: Host, lost: list[str]) -> None:
    _tell_of_end(host, _visit(host, "close", outcome=_outcome(host), gone=lost))


def restore(host: Host) -> None:
    _tell_of_end(host, _visit(host, "restore"))


def _outcome(host: Host) -> str:
    state = host.state
    if state.outcome == ROLLED_BACK or state.is_given_back:
        # It is in service, so nothing has to stay moved away from it.
        return DONE
    return FAILED if state.outcome in TROUBLES or (state.outcome == NOT_STARTED and state.begun) else state.outcome


def _tell_of_end(host: Host, reply: _Visit) -> None:
    if reply.changed and reply.window and reply.window.get("state") != "started":
        host.tell(f"closed the window {reply.window['name']}")


def _visit(host: Host, step: str, **more: object) -> _Visit:
    change = host.change
    options: Options = {"step": step, "window": change.window, "visitor": host.name, "node": change.node}
    options |= {"site": [host.state.site_name, change.context or ""], "cluster": host.state.has_cluster}
    return host.call(Request(f"{step}_window", "window_step", cluster_of(host) | options | more), _Visit)
