"""Each step as the call of a module, which is how it can run on a bastion too. Pure."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, fields, replace

from .._core.data import Json
from .._core.operation import LONGEST_TIMEOUT
from .._nodes.records.finished import TESTS
from .board import Board
from .change import Change
from .outline import ACTION, TASKS, Outline
from .seen import FAILED, NOT_STARTED, TROUBLES, UNFINISHED, Seen
from .steps import Step, drains

MODULES = (
    *("site_info", "impact_info", "node_maintenance", "node_maintenance_info", "node_progress"),
    *("reboot_step", "reboot_host", "ibu", "ibu_restore", "window_step", "window_info"),
)
# A node waits for its turn in spells, between which its window is kept open.
_SHORTEST_SPELL, _LONGEST_SPELL = 5, 30
_CHECK_TIMEOUT = 180
_FAILURE_TIMEOUT = 30
_RECORDS = {Step.RECORD_TASKS: TASKS, Step.RECORD_ACTION: ACTION, Step.RECORD_TESTS: TESTS}
_NOT_FOR_A_PREVIEW = re.compile(r"name|state|description|nodes|timeout|(test|silence|alertmanager)_.*")
# The upgrade's variables that are no option of the ibu module, or another one.
_NOT_PASSED_ON = (
    *("bastion", "state", "window", "test_tasks", "on_failed_test", "id", "report_dir"),
    *("pull_secret_file", "oadp_files", "extra_manifest_files"),
)


@dataclass(frozen=True)
class Call:
    module: str
    arguments: Json
    # In check mode, whatever the run's mode is.
    rehearsal: bool = False
    step: Step | None = None


def call_for(step: Step, change: Change, board: Board) -> Call:
    return replace(_Calls(change, board).of(step), step=step)


class _Calls:
    def __init__(self, change: Change, board: Board) -> None:
        self.change, self.board = change, board
        self.outline: Outline = board.outline(change.host)
        self.seen: Seen = board.seen(change.host)
        self.cluster = {"kubeconfig": change.kubeconfig, "context": change.context}
        self.held = self.cluster | {"name": change.node, "id": self.outline.id, "holder": board.rollout.holder}

    def of(self, step: Step) -> Call:
        change, seen = self.change, self.seen
        timeout = {"timeout": change.timeout}
        match step:
            case Step.LOCATE:
                # Restore must also serve a cluster that is rebooting.
                where = {"cluster": change.cluster, "site": change.site, "identify": self.outline.preset != "restore"}
                return Call("site_info", self.cluster | where | timeout | {"via": change.bastion})
            case Step.FIND_NODE:
                return Call("node_maintenance_info", self.cluster)
            case Step.SURVEY:
                return Call("impact_info", self.cluster | self._plan() | timeout | self._survey())
            case Step.SHOW_LIFE:
                return Call("node_progress", self.held | {"keep": True, "timeout": LONGEST_TIMEOUT})
            case Step.ADMIT:
                return Call("node_maintenance", self.held | self._plan() | self._admission())
            case Step.RECORD_TASKS | Step.RECORD_ACTION | Step.RECORD_TESTS:
                return Call("node_progress", self.held | timeout | {"done": _RECORDS[step]})
            case Step.RECORD_FAILURE:
                patience = min(change.timeout, _FAILURE_TIMEOUT)
                return Call("node_progress", self.held | {"id": None, "failure": seen.message, "timeout": patience})
            case Step.GIVE_BACK:
                leaving = {"state": "absent", "ours_only": True, "finished": True, "wait_recovery": True}
                work = {"work": self.outline.work}
                return Call("node_maintenance", self.held | self._plan() | timeout | leaving | work)
            case Step.UNDO:
                undoing = {"state": "absent", "ours_only": True, "id": change.id, "force": change.presets.restore_force}
                return Call("node_maintenance", self.held | timeout | undoing)
            case Step.CHECK_BMC | Step.INTEND | Step.RESET | Step.WITHDRAW | Step.POWER_ON:
                return Call("reboot_step", self._reboot_step(step))
            case Step.CHECK_HOST | Step.PREPARE_HOST | Step.PROVE_ON_HOST:
                return Call("reboot_host", self._reboot_host(step))
            case Step.CHECK_UPGRADE | Step.REHEARSE | Step.UPGRADE:
                return Call("ibu", self._walk(), rehearsal=step is not Step.UPGRADE)
            case Step.HEED_WINDOW | Step.FINALIZE | Step.ROLL_BACK | Step.DISARM:
                return self._around_an_upgrade(step)
        return Call("window_step", self._window_step(step))

    def _plan(self) -> Json:
        change = self.change
        return {
            **self.outline.own_options,
            **{
                name: getattr(change, name)
                for name in ("driver", "platform_namespaces", "owner_key", "max_unavailable")
            },
            **(change.etcd or {}),
            "single_node": "stop_vms" if change.action == "reboot" else "keep_running",
        }

    def _survey(self) -> Json:
        outlines = [self.board.outline(host) for host in self.board.get("sites")[self.seen.site]["hosts"]]
        nodes = [{"name": outline.node, "work": outline.work, **outline.own_options} for outline in outlines]
        if self.seen.nodes or not self.seen.has_cluster:
            nodes = [{"name": name} for name in self.seen.nodes]
        asked = {"nodes": [node["name"] for node in nodes], "per_node": nodes}
        if self.outline.preset != "preview":
            return asked | {"id": self.outline.id, "wait_turn": True}
        window = self.change.window or {}
        network = {key: value for key, value in window.items() if not _NOT_FOR_A_PREVIEW.fullmatch(key)}
        # An upgrade is finished by its release, and not by its id.
        return (
            asked
            | network
            | {"window": window.get("name"), "id": (drains(self.outline, self.seen) and self.change.id) or None}
        )

    def _admission(self) -> Json:
        change = self.change
        spell = int(min(max(_SHORTEST_SPELL, time.time() - self.seen.started_at), _LONGEST_SPELL))
        return {
            "reason": change.reason or f"change {self.outline.id}",
            "work": self.outline.work,
            "migration_timeout": change.migration_timeout,
            "migration_fallback": change.migration_fallback,
            "wait_turn": True,
            "turn_timeout": spell,
            "not_after": self.seen.latest_start,
            "timeout": min(change.timeout + spell, LONGEST_TIMEOUT),
        }

    def _reboot_step(self, step: Step) -> Json:
        change, seen = self.change, self.seen
        machine = {
            name: getattr(change, name) for name in ("bmc", "lockdown", "restart", "disable_power_off", "recover")
        }
        common = self._node() | machine | {"timeout": change.timeout}
        if step is Step.CHECK_BMC:
            return common | {
                "step": "check",
                "switches_network": "switch_tasks" in self.outline.files,
                "allow_disabling_power_off": change.allow_disabling_power_off,
                "timeout": min(change.timeout, _CHECK_TIMEOUT),
            }
        common["holder"] = self.board.rollout.holder
        if step is Step.INTEND:
            return common | {"step": "begin"}
        if step is Step.POWER_ON:
            return common | {"step": "power_on", "id": change.id, "force": change.presets.restore_force}
        if step is Step.WITHDRAW:
            return common | {"step": "withdraw", "ticket": seen.ticket, "cause": seen.message}
        left = until - time.time() if (until := seen.before.get("locked_until")) else None
        return common | {"step": "finish", "ticket": seen.ticket, "lockdown_left": left}

    def _reboot_host(self, step: Step) -> Json:
        change, seen = self.change, self.seen
        common = {"ticket": seen.ticket, "timeout": change.timeout}
        if step is Step.PROVE_ON_HOST:
            return common | {"step": "prove", "before": seen.before}
        common |= {
            name: getattr(change, f"lockdown_{name}") for name in ("links", "keep_links", "services", "undo_after")
        }
        if step is Step.CHECK_HOST:
            return common | {"step": "check", "timeout": _CHECK_TIMEOUT}
        # This step runs on the controller, which may have no way to the cluster.
        reached = {} if self.outline.bastion else self._node()
        return common | reached | {"step": "prepare", "id": None if seen.has_cluster else change.id}

    def _node(self) -> Json:
        return self.cluster | (self.change.etcd or {}) | {"node": self.change.node} if self.seen.has_cluster else {}

    def _walk(self) -> Json:
        upgrade = self.change.upgrade
        return {
            **{item.name: getattr(upgrade, item.name) for item in fields(upgrade) if item.name not in _NOT_PASSED_ON},
            **self.change.documents,
            "state": "upgraded" if upgrade.reboots else upgrade.state,
            "finalize": upgrade.state == "finalized" and TESTS not in self.outline.work,
            "window": upgrade.window if upgrade.reboots else None,
            "not_after": self.seen.latest_start if self.outline.heeds_window else None,
        }

    def _around_an_upgrade(self, step: Step) -> Call:
        upgrade = self.change.upgrade
        common = {"kubeconfig": upgrade.kubeconfig, "context": upgrade.context, "timeout": upgrade.timeout}
        if step is Step.FINALIZE:
            return Call("ibu", common | {"state": "finalized", "seed_version": self.seen.version})
        if step is Step.ROLL_BACK:
            # Not the whole message, as the agent keeps the reason in an annotation.
            reason = self.seen.message.partition("\n")[0][:200]
            return Call("ibu", common | {"state": "rolled_back", "reason": reason, "clean_up": upgrade.clean_up})
        if step is Step.DISARM:
            hub = ("hub_kubeconfig", "hub_context", "managed_cluster", "connect_timeout")
            return Call("ibu_restore", common | {name: getattr(upgrade, name) for name in hub})
        window = upgrade.window or {}
        return Call(
            "window_info", {key: window.get(key) for key in ("name", "store", "store_kubeconfig", "store_namespace")}
        )

    def _window_step(self, step: Step) -> Json:
        change, seen = self.change, self.seen
        visit = self.cluster | {"window": change.window, "visitor": change.host, "node": change.node}
        if step is Step.END_WINDOW:
            return visit | {"step": "restore"}
        if step in (Step.OPEN_WINDOW, Step.KEEP_WINDOW):
            turn = {"step": "turn", "overrun": change.timeout} if step is Step.KEEP_WINDOW else {"step": "open"}
            return visit | turn | {"estimate": change.window_estimate}
        unwell = seen.outcome in TROUBLES or (seen.outcome == NOT_STARTED and seen.begun)
        return visit | {
            "step": "test" if step is Step.RELEASE_FOR_TESTS else "close",
            "outcome": FAILED if unwell else seen.outcome,
            "gone": [host for host in self.board.rollout.hosts if self.board.seen(host).outcome == UNFINISHED],
        }
