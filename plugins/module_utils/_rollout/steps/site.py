"""The steps that look at a host's whole site: which it is, its plan, its pause and its health."""

from __future__ import annotations

import re
import threading
from dataclasses import dataclass, field, replace
from typing import cast

from ..._core.data import Json
from ..._nodes.records.hold import is_same_change
from ..._nodes.records.unproven import Unproven
from ..._power.manner import Asked, unclean_stop
from .. import approval
from ..change import ERRANDS, REBOOTS, Options
from ..host import Host, StepFailed
from ..progress import duration
from ..replies import FindingRow, Reply, Survey, from_json
from ..runtime import Request
from ..state import NodeInfo
from .common import AUDIT_TIMEOUT, cluster_of, own_cluster_of, own_place_of, patience, requeue_if_waiting, wait_slice

# The plan takes one look at a site's health, where a node waits for it.
_HEALTH_GLANCE = 10
_NOT_FOR_A_PREVIEW = re.compile(r"name|state|description|nodes|timeout|(test|silence|alertmanager)_.*")
_FORECASTS = ("workloads", "owners", "topology", "harm")


@dataclass(frozen=True)
class Located(Reply):
    has_cluster: bool = False
    group: str = ""
    # The id of an unfinished change that this run continues, or else its own.
    id: str = ""
    nodes: dict[str, dict[str, object]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Nodes(Reply):
    nodes: list[dict[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class _VersionOrder(Reply):
    order: list[list[str]] = field(default_factory=list)


class Locator:
    """Finds each host's cluster. Hosts that name theirs alike ask it once."""

    def __init__(self) -> None:
        self._locks: dict[str, threading.Lock] = {}
        self._found: dict[str, Located] = {}

    def locate(self, host: Host) -> None:
        change, spec, state = host.change, host.spec, host.state
        options = cluster_of(host) | {
            "cluster": change.cluster,
            "site": change.site,
            # The other playbooks must also serve a cluster that is rebooting, or does not answer.
            "identify": spec.preset in ("maintain", "preview", "audit"),
            "id": spec.id,
            "kind": spec.kind,
            "versions": bool(change.packages or change.kubernetes_version),
            "control_plane": bool(change.kubernetes_version),
            "timeout": min(change.timeout, AUDIT_TIMEOUT) if spec.preset == "audit" else change.timeout,
            # An errand does not ask a cluster who it is, and a proxy may lead to several by their logins alone.
            "via": spec.way if spec.preset in ERRANDS else change.bastion,
        }
        with self._locks.setdefault(key := f"{spec.way} {options}", threading.Lock()):
            if key not in self._found:
                self._found[key] = host.attempt(Request("locate", "site_info", options), Located)
        if (found := self._found[key]).failed:
            raise StepFailed("locate", replace(found, msg="\n".join([*spec.faults, found.msg])))
        described = found.nodes.get(change.node, {})
        node = from_json(NodeInfo, described)
        state.node = replace(
            node,
            ours=is_same_change(node.change or "", spec.id),
            site_is_begun=any(other["change"] is not None for other in found.nodes.values()),
        )
        state.is_located, state.has_cluster = True, found.has_cluster
        if found.has_cluster:
            state.site, host.spec = found.group, replace(spec, id=found.id or spec.id)
        if isinstance(unproven := described.get("unproven"), dict):
            state.unproven = Unproven(**unproven)


def survey(host: Host) -> None:
    """Plans the maintenance of the host's whole site."""
    change, spec, state = host.change, host.spec, host.state
    working = [peer for peer in host.site.hosts if not peer.state.needs_no_work]
    nodes: list[Options] = [{"name": peer.spec.node, **work_of(peer), **peer.spec.own_options} for peer in working]
    if not state.has_cluster:
        nodes = []
    elif not host.holds_node:
        # The inventory need not name the nodes of a cluster that is upgraded.
        found = host.attempt(Request("find_node", "node_maintenance_info", cluster_of(host)), _Nodes)
        nodes = [{"name": node["name"]} for node in found.nodes] or nodes
    order = _order_for_version(host, working) if spec.version else None
    options = cluster_of(host) | plan_options(host) | {"nodes": [node["name"] for node in nodes], "per_node": nodes}
    options |= {"order": order or None, "return_vms": change.return_vms, "timeout": change.timeout}
    options["approved"] = approval.harm_of(host.approved)
    # A window judges its circuits as it opens, but knows of no plan.
    if spec.preset == "preview" or spec.plan:
        window = change.window or {}
        options |= {key: value for key, value in window.items() if not _NOT_FOR_A_PREVIEW.fullmatch(key)}
        options["window"] = window.get("name")
    if spec.preset == "preview":
        # An upgrade is finished by its release, and not by its id.
        options["id"] = change.id if host.holds_node and change.id else None
    else:
        options |= {"id": spec.id, "wait_turn": True}
    report = dict if spec.preset == "preview" else _without_forecast
    host.site.survey = host.attempt(Request("survey", "impact_info", options), Survey, report)
    _refuse_unclean_stops(host.site.survey, working)


def _refuse_unclean_stops(survey: Survey, working: list[Host]) -> None:
    """The reboot would refuse it too, but only after the drain."""
    for peer in working:
        change, node = peer.change, peer.spec.node
        asked = Asked.of({"restart": change.restart, "lockdown": change.lockdown, "bmc": change.bmc})
        kept = sorted({row["workload"] for row in survey.workloads if row["restarts_in_place"] and row["node"] == node})
        if kept and asked.has_bmc and asked.restart == "force" and asked.lockdown is False:
            peer.state.blockers.append(cast(FindingRow, unclean_stop(f"Node {node}", kept).as_dict()))


def plan_options(host: Host) -> Options:
    change = host.change
    return {
        **host.spec.own_options,
        **(change.etcd or {}),
        "driver": change.driver,
        "platform_namespaces": change.platform_namespaces,
        "owner_key": change.owner_key,
        "max_unavailable": change.max_unavailable,
        "single_node": "stop_vms" if change.action in REBOOTS else "keep_running",
    }


def work_of(host: Host) -> Options:
    """What its node is taken for. Without an id, all that it has finished is past."""
    is_new = not host.spec.named and host.state.node.finished is None
    return {
        "work": host.spec.work,
        "outdated": host.state.node.revision if is_new or host.state.outdated else None,
        "in_service": host.may_stay_in_service,
    }


def prove_version(host: Host) -> None:
    options = _version_options(host) | {"step": "prove", "nodes": [host.change.node]}
    host.call(Request("prove_version", "kubernetes_version", options, phase="tasks"), Reply)
    host.tell(f"runs Kubernetes {host.spec.version}")


def set_pause(host: Host) -> None:
    pause = {"state": "present" if host.spec.preset == "pause" else "absent", "reason": host.change.reason}
    options = cluster_of(host) | pause | {"by": host.run.user}
    host.site.survey = host.attempt(Request("set_pause", "site_pause", options), Survey)


def look_at_pause(host: Host) -> None:
    options = own_cluster_of(host) | {"state": "query", "timeout": patience(host) or 1}
    reply = host.call(Request("look_at_pause", "site_pause", options, own_place_of(host)), Reply)
    host.state.paused_at_first = reply.paused


def wait_for_unpause(host: Host) -> None:
    seconds = wait_slice(host)
    options = own_cluster_of(host) | {"state": "query", "wait": seconds, "timeout": seconds + patience(host)}
    request = Request("wait_for_unpause", "site_pause", options, own_place_of(host), "wait")
    reply = host.call(request, Reply)
    requeue_if_waiting(
        host, request, replace(reply, status="waiting") if reply.paused and not host.check_mode else reply
    )


def glance_at_health(host: Host) -> None:
    """What is unwell blocks the whole site."""
    options = _health_options(host) | {"wait_turn": host.holds_node, "turn_timeout": 1}
    options["timeout"] = min(host.change.health_timeout, _HEALTH_GLANCE)
    _note_blockers(host, "glance_at_health", host.attempt(Request("glance_at_health", "health_info", options), Reply))


def wait_for_health(host: Host) -> None:
    options = _health_options(host) | {"wait_turn": host.holds_node, "turn_timeout": wait_slice(host)}
    request = Request("wait_for_health", "health_info", options, own_place_of(host), "wait", is_gate=True)
    requeue_if_waiting(host, request, host.call(request, Reply))


def check_health(host: Host) -> None:
    """Of a canary, some time after its work."""
    options = _health_options(host) | {"node": host.change.node if host.holds_node else None}
    host.call(Request("check_health", "health_info", options, own_place_of(host)), Reply)


def soak(host: Host) -> None:
    """The health checks after the work, which must hold for maintain_soak."""
    if host.check_mode:
        return
    change = host.change
    options = _health_options(host) | {"node": change.node if host.holds_node else None, "soak": change.soak}
    reply = host.call(Request("soak", "health_info", options, own_place_of(host), "verify", is_work=True), Reply)
    if change.soak:
        host.note("stayed healthy", "maintain_soak")
    host.tell(f"passed {'the soak' if change.soak else 'the health checks'} in {duration(reply.seconds)}")


def _order_for_version(host: Host, working: list[Host]) -> list[list[str]]:
    def report(result: Json) -> Json:
        # The built-in upgrade reads etcd's version on each server, which the Nodes can only suggest.
        guesses = ("etcd_version",) if host.spec.upgrades_kubernetes else ()
        return result | {"cautions": [row for row in result.get("cautions", ()) if row["code"] not in guesses]}

    options = _version_options(host) | {"step": "check", "nodes": [peer.spec.node for peer in working]}
    reply = host.attempt(Request("check_version", "kubernetes_version", options), _VersionOrder, report)
    host.state.wrong_version = bool(reply.blockers)
    _note_blockers(host, "check_version", reply)
    return reply.order


def _note_blockers(host: Host, step: str, reply: Reply) -> None:
    if reply.failed and not reply.blockers:
        raise StepFailed(step, reply)
    host.state.blockers += reply.blockers


def _version_options(host: Host) -> Options:
    change = host.change
    asked = {"version": change.kubernetes_version, "ignore_manager": change.kubernetes_unmanaged}
    return cluster_of(host) | asked | {"timeout": change.timeout}


def _health_options(host: Host) -> Options:
    change = host.change
    window = (change.upgrade.window if host.spec.action == "upgrade" else change.window) or {}
    alertmanager = {key: value for key, value in window.items() if key.startswith("alertmanager_")}
    return own_cluster_of(host) | alertmanager | {"checks": change.health or [], "timeout": change.health_timeout}


def _without_forecast(result: Json) -> Json:
    """A run's report shows what was done to the workloads."""
    return {key: value for key, value in result.items() if key not in _FORECASTS} | {"planned": result.get("owners")}
