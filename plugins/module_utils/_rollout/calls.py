"""Each step as the call of a module, which is how it can run on a bastion too. Pure."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, fields, replace

from .._core.data import Json
from .._core.operation import LONGEST_TIMEOUT
from .._nodes.records.finished import TESTS, with_digest
from . import approval, proof
from .board import Board
from .change import ERRANDS, REBOOTS, Change
from .outline import ACTION, FIRMWARE, NEEDS_REBOOT, PACKAGES, REBOOT_IF_NEEDED, TASKS, Outline
from .seen import FAILED, NOT_STARTED, TROUBLES, UNFINISHED, Seen
from .steps import CHECK_OF, REMEMBER, Step, drains, uncordons_first

MODULES = (
    *("site_info", "impact_info", "node_maintenance", "node_maintenance_info", "node_progress"),
    *("reboot_step", "reboot_host", "ibu", "ibu_restore", "window_step"),
    *("host_updates", "firmware_step", "kubernetes_version", "health_info", "site_pause", "status_info"),
)
# A node waits for its turn in spells, between which its window is kept open.
_SHORTEST_SPELL, _LONGEST_SPELL = 5, 30
_CHECK_TIMEOUT = 180
_FAILURE_TIMEOUT = 30
# The plan takes one look at a site's health, where a node waits for it.
_HEALTH_GLANCE = 10
_RECORDS = {
    Step.RECORD_PACKAGES: PACKAGES,
    Step.RECORD_FIRMWARE: FIRMWARE,
    Step.RECORD_DECISION: NEEDS_REBOOT,
    Step.RECORD_TESTS: TESTS,
}
_HOST_UPDATES = {
    Step.RECALL: "recall",
    Step.FIND_UPDATES: "check",
    Step.STAGE_PACKAGES: "stage",
    Step.INSTALL: "install",
    Step.DECIDE_REBOOT: "reboot_check",
    Step.CHECK_BOOT: "boot_check",
    Step.PROVE_UPDATES: "prove",
    Step.AWAIT_INSTALL: "await_install",
}
_FIRMWARE = {
    Step.FIND_FIRMWARE: "check",
    Step.STAGE_FIRMWARE: "stage",
    Step.SEND_FIRMWARE: "send",
    Step.PROVE_FIRMWARE: "prove",
}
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


def approved_for(host: str, board: Board) -> Json | None:
    """The host's part of maintain_plan. None if there is no plan, or the host is not in it."""
    name = board.outline(host).plan
    return approval.part_for(board.get("plan", name), host) if name else None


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
                # The others must also serve a cluster that is rebooting, or does not answer.
                identify = self.outline.preset in ("maintain", "preview")
                where = {"cluster": change.cluster, "site": change.site, "identify": identify}
                where |= {"id": self.outline.id, "kind": self.outline.kind}
                where["versions"] = bool(change.packages or change.kubernetes_version)
                return Call("site_info", self.cluster | where | timeout | {"via": self._way()})
            case Step.FIND_NODE:
                return Call("node_maintenance_info", self.cluster)
            case Step.SURVEY:
                return Call("impact_info", self.cluster | self._plan() | timeout | self._survey())
            case Step.STATUS:
                return Call("status_info", self.cluster | {"window": change.window, "hosts": self._site()})
            case Step.SET_PAUSE:
                pause = {"state": "present" if self.outline.preset == "pause" else "absent", "reason": change.reason}
                return Call("site_pause", self.cluster | pause | {"by": self.board.rollout.user})
            case Step.LOOK_AT_PAUSE:
                return Call("site_pause", self._own_cluster() | {"state": "query", "timeout": self._patience() or 1})
            case Step.HEED_PAUSE | Step.HEED_LATE_PAUSE:
                asked = {"state": "query", "wait": self._spell(), "timeout": self._spell() + self._patience()}
                return Call("site_pause", self._own_cluster() | asked)
            case Step.SURVEY_HEALTH | Step.CHECK_HEALTH | Step.SOAK:
                return Call("health_info", self._health(step))
            case _ if step in _HOST_UPDATES:
                return Call("host_updates", self._host_updates(step))
            case _ if step in REMEMBER:
                return self._remember(step)
            case _ if step in _FIRMWARE:
                return Call("firmware_step", self._firmware(step))
            case Step.CHECK_VERSION | Step.PROVE_VERSION:
                return Call("kubernetes_version", self.cluster | timeout | self._version(step))
            case Step.SHOW_LIFE:
                return Call("node_progress", self.held | {"keep": True, "timeout": LONGEST_TIMEOUT})
            case Step.ADMIT:
                return Call("node_maintenance", self.held | self._plan() | self._admission())
            case Step.REOPEN:
                return Call("node_progress", self.held | timeout | {"reopen": True})
            case Step.RECORD_TASKS:
                done = with_digest(TASKS, self.outline.tasks_digest)
                return Call("node_progress", self.held | timeout | {"done": done})
            case _ if step in _RECORDS or step is Step.RECORD_ACTION:
                done = _RECORDS.get(step, self.outline.action_part)
                return Call("node_progress", self.held | timeout | {"done": done})
            case Step.PARK:
                parking = {"park": self._reason(), "by": self.board.rollout.user}
                return Call("node_progress", self.held | timeout | parking)
            case Step.RECORD_FAILURE:
                patience = min(change.timeout, _FAILURE_TIMEOUT)
                return Call("node_progress", self.held | {"id": None, "failure": seen.headline, "timeout": patience})
            case Step.UNCORDON | Step.GIVE_BACK:
                leaving = {"state": "absent", "ours_only": True, "finished": True, "wait_recovery": True}
                leaving |= {"work": self.outline.work, "keep_place": step is Step.UNCORDON}
                return Call("node_maintenance", self.held | self._plan() | timeout | leaving | self._returning(step))
            case Step.UNDO:
                force = change.presets.restore_force
                undoing = {"state": "absent", "ours_only": True, "id": change.id, "force": force}
                undoing |= {"require_ready": not force, **self._returning(step)}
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
            "single_node": "stop_vms" if change.action in REBOOTS else "keep_running",
        }

    def _way(self) -> str:
        """An errand does not ask a cluster who it is, and a proxy may lead to several by their logins alone."""
        return self.outline.way if self.outline.preset in ERRANDS else self.change.bastion

    def _approved(self) -> Json:
        return {"approved": (approved_for(self.change.host, self.board) or {}).get("harm")}

    def _site(self) -> list[str]:
        """Its hosts that have work to do."""
        hosts = self.board.get("sites")[self.seen.site]["hosts"]
        return [host for host in hosts if not self.board.seen(host).needs_no_work]

    def _work_of(self, host: str) -> Json:
        """What decides whether its node has finished the change. Without an id, all that it has finished is past."""
        outline, seen = self.board.outline(host), self.board.seen(host)
        is_new = not outline.named and seen.node.get("finished") is None
        return {"work": outline.work, "outdated": seen.node.get("revision") if is_new or seen.outdated else None}

    def _survey(self) -> Json:
        outlines = {host: self.board.outline(host) for host in self._site()}
        nodes = [{"name": one.node, **self._work_of(host), **one.own_options} for host, one in outlines.items()]
        if self.seen.nodes or not self.seen.has_cluster:
            nodes = [{"name": name} for name in self.seen.nodes]
        asked: Json = {"nodes": [node["name"] for node in nodes], "per_node": nodes}
        asked |= {"order": self.seen.order or None, "return_vms": self.change.return_vms, **self._approved()}
        window = self.change.window or {}
        network = {key: value for key, value in window.items() if not _NOT_FOR_A_PREVIEW.fullmatch(key)}
        network["window"] = window.get("name")
        if self.outline.preset != "preview":
            # The window judges its circuits as it opens, but knows of no plan.
            return asked | (network if self.outline.plan else {}) | {"id": self.outline.id, "wait_turn": True}
        # An upgrade is finished by its release, and not by its id.
        return asked | network | {"id": (drains(self.outline, self.seen) and self.change.id) or None}

    def _admission(self) -> Json:
        change, spell = self.change, self._spell()
        return {
            **self._approved(),
            **self._work_of(change.host),
            "reason": self._reason(),
            "migration_timeout": change.migration_timeout,
            "migration_fallback": change.migration_fallback,
            "wait_turn": True,
            "turn_timeout": spell,
            "not_after": self.seen.latest_start,
            "timeout": min(change.timeout + spell, LONGEST_TIMEOUT),
        }

    def _spell(self) -> int:
        return int(min(max(_SHORTEST_SPELL, time.time() - self.seen.started_at), _LONGEST_SPELL))

    def _reason(self) -> str:
        return self.change.reason or f"change {self.outline.id}"

    def _returning(self, step: Step) -> Json:
        """A node that is uncordoned first has had its VMs back by the time that it is given up."""
        wanted = self.change.return_vms and not (step is Step.GIVE_BACK and uncordons_first(self.outline))
        return {"return_vms": wanted, "migration_timeout": self.change.migration_timeout}

    def _own_cluster(self) -> Json:
        upgrade = self.change.upgrade
        return {"kubeconfig": upgrade.kubeconfig, "context": upgrade.context} if self._upgrades() else self.cluster

    def _upgrades(self) -> bool:
        return self.change.action == "upgrade"

    def _patience(self) -> int:
        """For a cluster that does not answer."""
        connect = self.change.upgrade.connect_timeout if self._upgrades() else None
        return min(self.change.timeout if connect is None else connect, LONGEST_TIMEOUT - _LONGEST_SPELL)

    def _health(self, step: Step) -> Json:
        change, drained = self.change, drains(self.outline, self.seen)
        window = (change.upgrade.window if self._upgrades() else change.window) or {}
        asked = self._own_cluster() | {key: value for key, value in window.items() if key.startswith("alertmanager_")}
        asked |= {"checks": change.health or [], "timeout": change.health_timeout}
        if step is Step.SOAK:
            return asked | {"node": change.node if drained else None, "soak": change.soak}
        if step is Step.SURVEY_HEALTH:
            return asked | {"wait_turn": drained, "turn_timeout": 1, "timeout": min(asked["timeout"], _HEALTH_GLANCE)}
        return asked | {"wait_turn": drained, "turn_timeout": self._spell()}

    def _host_updates(self, step: Step) -> Json:
        change = self.change
        approved = approved_for(change.host, self.board) if step in (Step.STAGE_PACKAGES, Step.INSTALL) else None
        return {
            "step": _HOST_UPDATES[step],
            "id": self.outline.id,
            "by": self.board.rollout.user,
            "work": self.outline.fingerprint,
            "remember": self.outline.preset == "maintain",
            "rebooted": self._has_rebooted(),
            "packages": change.packages or "none",
            "exclude": change.packages_exclude,
            "reboot": self.outline.reboots,
            "reboot_check": change.reboot_check if change.action == REBOOT_IF_NEEDED else None,
            "approved_packages": approved["pending"].get(PACKAGES) if approved else None,
            "timeout": change.timeout,
        }

    def _has_rebooted(self) -> bool:
        """In this run, or in the one that it finishes."""
        done = self.seen.record.done
        return Step.INTEND in self.seen.taken or NEEDS_REBOOT in done or (ACTION in done and self.outline.reboots)

    def _remember(self, step: Step) -> Call:
        outline, seen = self.outline, self.seen
        failed, timeout = step is Step.NOTE_FAILURE, self.change.timeout
        checks, why = proof.checks_of(outline), ""
        if failed:
            checks = proof.checks_from(CHECK_OF.get(Step(seen.failed_at), proof.Check.WORK), outline)
            why, timeout = seen.headline, min(timeout, _FAILURE_TIMEOUT)
        if not outline.uses_ledger:
            owed = [] if step is Step.SETTLE else checks
            unproven = {"work": outline.fingerprint, "checks": owed, "failed": failed, "why": why}
            return Call("node_progress", self.held | {"unproven": unproven, "timeout": timeout})
        entry: Json = {"id": outline.id, "by": self.board.rollout.user, "work": outline.fingerprint, "timeout": timeout}
        if step is Step.OWE:
            return Call("host_updates", entry | {"step": "begin", "checks": checks})
        settled = {"checks": checks if failed else list(proof.Check), "passed": not failed, "why": why}
        return Call("host_updates", entry | {"step": "settle"} | settled)

    def _firmware(self, step: Step) -> Json:
        change = self.change
        return (self.cluster | {"node": change.node} if self.seen.has_cluster else {}) | {
            **{name: getattr(change, name) for name in ("bmc", "firmware", "disable_power_off", "recover", "timeout")},
            "step": _FIRMWARE[step],
            "reboots": self.outline.reboots,
            "holder": self.board.rollout.holder if step in (Step.SEND_FIRMWARE, Step.PROVE_FIRMWARE) else None,
            "pending": self.seen.pending.get(FIRMWARE) if step is Step.PROVE_FIRMWARE else None,
        }

    def _version(self, step: Step) -> Json:
        asked = {"version": self.change.kubernetes_version, "ignore_manager": self.change.kubernetes_unmanaged}
        if step is Step.PROVE_VERSION:
            return asked | {"step": "prove", "nodes": [self.change.node]}
        return asked | {"step": "check", "nodes": [self.board.outline(host).node for host in self._site()]}

    def _reboot_step(self, step: Step) -> Json:
        change, seen = self.change, self.seen
        machine = {
            name: getattr(change, name) for name in ("bmc", "lockdown", "restart", "disable_power_off", "recover")
        }
        machine |= {"prefer_shutdown": True, "switches_network": "switch_tasks" in self.outline.files}
        common = self._node() | machine | {"timeout": change.timeout}
        if step is Step.CHECK_BMC:
            return common | {
                "step": "check",
                "allow_disabling_power_off": change.allow_disabling_power_off,
                "timeout": min(change.timeout, _CHECK_TIMEOUT),
            }
        common["holder"] = self.board.rollout.holder
        if step is Step.INTEND:
            return common | {"step": "begin"}
        if step is Step.POWER_ON:
            return common | {"step": "power_on", "id": change.id, "force": change.presets.restore_force}
        if step is Step.WITHDRAW:
            return common | {"step": "withdraw", "ticket": seen.ticket, "cause": seen.headline}
        left = until - time.time() if (until := seen.before.get("locked_until")) else None
        silent = seen.before.get("boot_id") == ""
        return common | {"step": "finish", "ticket": seen.ticket, "lockdown_left": left, "host_silent": silent}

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
        return common | reached | {"step": "prepare", "id": None if seen.has_cluster else self._name_of_the_reboot()}

    def _name_of_the_reboot(self) -> str:
        """A host without a cluster reboots once for each name, so other work under the same id needs another."""
        outline, seen = self.outline, self.seen
        if seen.needs_reboot or (seen.outdated and not proof.owed(outline, seen)):
            return f"{outline.id} {self.board.rollout.holder}"
        return " ".join(filter(None, (outline.id, outline.tasks_digest, seen.installed)))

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
            reason = self.seen.headline[:200]
            return Call("ibu", common | {"state": "rolled_back", "reason": reason, "clean_up": upgrade.clean_up})
        if step is Step.DISARM:
            hub = ("hub_kubeconfig", "hub_context", "managed_cluster", "connect_timeout")
            force = self.outline.preset == "restore" and self.change.presets.restore_force
            return Call("ibu_restore", common | {name: getattr(upgrade, name) for name in hub} | {"force": force})
        look = {"step": "look", "window": upgrade.window, "visitor": self.change.host, "estimate": 1}
        return Call("window_step", self._own_cluster() | look)

    def _window_step(self, step: Step) -> Json:
        change, seen = self.change, self.seen
        visit = self.cluster | {"window": change.window, "visitor": change.host, "node": change.node}
        visit |= {"site": [seen.site_name, change.context or ""], "cluster": seen.has_cluster}
        if step is Step.END_WINDOW:
            return visit | {"step": "restore"}
        if step is Step.LOOK_AT_WINDOW:
            return visit | {"step": "look", "estimate": change.window_estimate}
        if step in (Step.OPEN_WINDOW, Step.KEEP_WINDOW):
            turn = {"step": "turn", "overrun": change.timeout} if step is Step.KEEP_WINDOW else {"step": "open"}
            return visit | turn | {"estimate": change.window_estimate}
        unwell = seen.outcome in TROUBLES or (seen.outcome == NOT_STARTED and seen.begun)
        return visit | {
            "step": "test" if step is Step.RELEASE_FOR_TESTS else "close",
            "outcome": FAILED if unwell else seen.outcome,
            "gone": [host for host in self.board.rollout.hosts if self.board.seen(host).outcome == UNFINISHED],
        }
