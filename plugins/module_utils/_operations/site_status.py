"""Where one site stands. It is asked of a whole fleet at once, so a site where nothing happens costs few requests."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TypedDict

from .._ansible import validated, without_blanks
from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, name_of
from .._core.data import Json, dig, listing
from .._core.errors import MaintenanceError
from .._core.instants import age_text
from .._core.run import Run
from .._health import runs
from .._nodes.records.pause import pause_of
from .._nodes.records.record import record_of
from .._nodes.standing import standing
from .._quorum.signs import Signs, ToolHold, holds_of, observe_signs
from .._upgrade import status as ibu
from .._upgrade.agent import CLUSTER_VERSION, KINDS
from .._windows.listing import windows_of_site
from .._windows.options import STORE_OPTIONS, WINDOW_OPTIONS
from .._windows.store.choice import open_store
from .._windows.store.config_maps import ConfigMaps
from .._windows.window import checked_name
from .holdups import holdups

# The other marks of progress mean nothing to a user.
_PARTS = ("packages", "firmware", "tasks", "tests")


class NodeRow(TypedDict):
    name: str
    in_service: bool
    change: str
    step: str
    age: int | None
    run: str
    waits_for: str
    note: str


class UpgradeRow(TypedDict):
    version: str
    phase: str
    failed: bool
    age: int | None
    message: str


class WindowRow(TypedDict):
    name: str
    state: str
    open: bool
    end: str


class SiteStatus(TypedDict, total=False):
    """A site that did not answer has only `error`, and any other has all the rest."""

    error: str
    nodes: int
    out: list[NodeRow]
    paused: str
    upgrade: UpgradeRow | None
    windows: list[WindowRow]
    unread: list[str]


def site_status(options: Json, run: Run) -> Json:
    try:
        cluster = Cluster(options, run)
        nodes = list(cluster.list(NODE))
    except MaintenanceError as error:
        run.result["status"] = {"error": str(error)}
        raise
    status = SiteStatus(nodes=len(nodes), out=[], paused="", upgrade=None, windows=[], unread=[])
    signs = Signs()

    @contextlib.contextmanager
    def reading(what: str) -> Iterator[None]:
        """What cannot be read is said, and hides nothing else."""
        try:
            yield
        except MaintenanceError as error:
            status["unread"].append(f"Cannot read {what}. {error}")

    with reading("the signs of other tools"):
        signs = observe_signs(cluster)
    holds = holds_of(nodes, signs)
    status["out"] = [row for node in nodes if (row := _node_row(node, holds.get(name_of(node)), cluster.now()))]
    with reading("the workloads"):
        by_name = {name_of(node): node for node in nodes}
        for row in status["out"]:
            if row["step"] in ("draining", "returning") and (record := record_of(node := by_name[row["name"]])):
                row["waits_for"] = row["waits_for"] and (holdups(cluster, node, record) or row["waits_for"])
    with reading("whether the site is paused"):
        status["paused"] = pause_of(cluster)
    with reading("the image based upgrade"):
        status["upgrade"] = _upgrade(cluster)
    with reading("the windows"):
        status["windows"] = _windows(cluster, options["window"] or {}, options["hosts"], run)
    status["unread"] += [caution.message for caution in run.cautions if caution.code == "unreadable_record"]
    return {"status": status}


def _node_row(node: Json, hold: ToolHold | None, now: datetime) -> NodeRow | None:
    state = standing(node)
    in_service = state["ready"] and not state["cordoned"] and not state["in_maintenance"]
    if in_service and not hold and not state["failure"]:
        return None
    run, silence = _run_on(node, now) if state["ours"] else ("", "")
    notes = [
        state["failure"],
        state["parked"] and f"Parked {state['parked']}",
        silence,
        (done := [part for part in state["done"] if part in _PARTS]) and f"Done so far: {listing(done)}",
        state["by"] and not state["parked"] and f"Run by {state['by']}",
        hold and f"It is held by {hold}.",
        state["in_maintenance"] and not state["ours"] and "Harvester has it in maintenance.",
        not state["ready"] and "It is not Ready.",
    ]
    return {
        "name": state["name"],
        "in_service": in_service,
        "change": state["id"],
        "step": _step(node, state, hold),
        "age": _seconds_since(state["since"], now),
        "run": run,
        "waits_for": "" if run == "dead" else state["waiting_for"],
        "note": " ".join(f"{note.rstrip('.')}." for note in notes if note),
    }


def _step(node: Json, state: Json, hold: ToolHold | None) -> str:
    if state["state"] == "in_service":
        return "other tool" if hold else "cordoned" if state["ready"] else "down"
    if state["state"] == "drained" and (record := record_of(node)) and record.holder:
        return "rebooting" if record.reboot.get("count") and not record.reboot.get("proved") else "working"
    return "returning" if state["state"] == "leaving" else str(state["state"])


def _run_on(node: Json, now: datetime) -> tuple[str, str]:
    if not runs.is_held(node):
        return "none", ""
    if (silence := runs.silent_for(node, now)) is None:
        return "?", ""
    if runs.has_lapsed(node, now):
        return "dead", f"Its run has been silent for {age_text(silence)}. Run the same change again, or run restore."
    return "alive", ""


def _upgrade(cluster: Cluster) -> UpgradeRow | None:
    if (obj := next(filter(None, (cluster.get(kind, ibu.NAME) for kind in KINDS)), None)) is None:
        return None
    if dig(obj, "spec", "stage", default="Idle") == "Idle" and ibu.read(obj, "").phase in (
        ibu.Phase.IDLE,
        ibu.Phase.UNKNOWN,
    ):
        return None
    now = ibu.read(obj, dig(cluster.get(CLUSTER_VERSION, "version"), "status", "desired", "version", default=""))
    return {
        "version": now.seed_version,
        "phase": now.phase.value,
        "failed": now.phase in ibu.FAILURES,
        "age": _seconds_since(now.history[-1].get("startTime") if now.history else None, cluster.now()),
        "message": now.message,
    }


def _windows(cluster: Cluster, window: Json, hosts: list[str], run: Run) -> list[WindowRow]:
    place = validated(STORE_OPTIONS, without_blanks(STORE_OPTIONS, {key: window.get(key) for key in STORE_OPTIONS}))
    shared = place["store"] or place["store_kubeconfig"]
    store = open_store(place, run) if shared else ConfigMaps(cluster, place["store_namespace"])
    if window.get("name"):
        given = {key: value for key, value in window.items() if key not in ("state", "timeout")}
        own = validated(WINDOW_OPTIONS, without_blanks(WINDOW_OPTIONS, given))
        windows = windows_of_site(own, hosts, store)
        # The other windows of a shared store may be those of other sites.
        if not shared:
            windows += [other for other in store.readable_windows() if other.name != checked_name(own["name"])]
    else:
        windows = store.readable_windows()
    views = ((window.active, window.view(datetime.now(UTC))) for window in windows)
    shown = (view for active, view in views if active or (view["open"] and view["state"] != "ended"))
    return [WindowRow(name=view["name"], state=view["state"], open=view["open"], end=view["end"]) for view in shown]


def _seconds_since(moment: str | None, now: datetime) -> int | None:
    with contextlib.suppress(TypeError, ValueError):
        return max(0, int((now - datetime.fromisoformat(moment or "")).total_seconds()))
    return None
