"""The half of a reboot that talks to the BMC and the cluster. It can run on a bastion, and never touches the host."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import cached_property

from .._clients.bmc.base import Bmc, Declined, Unanswered, Unreachable
from .._clients.bmc.flashing import await_flashes
from .._clients.etcd import ETCD_OPTIONS
from .._clients.kube.cluster import Cluster
from .._clients.kube.config import CLUSTER_OPTIONS
from .._clients.kube.kinds import NODE, is_ready
from .._core.data import Json, dig
from .._core.errors import Cancelled, Finding, MaintenanceError, Refused
from .._core.run import Run
from .._nodes.act.carried import Carried
from .._nodes.emptiness import require_empty
from .._nodes.events import narrate
from .._nodes.records import hold
from .._nodes.records.record import existing_node, record_of
from .._nodes.records.record_copy import keep_copy, with_record_back
from .._nodes.settings import Settings
from .._quorum.fencing import is_fenced
from .._quorum.heartbeats import silent_peers
from .._quorum.members import members_of
from . import intent as intents
from . import last_look, rescue
from .connection import NESTED_BMC, RESTART, connect
from .firmware_record import Ledger
from .lockdown.identity import identity
from .manner import Asked, Manner, manner_of, needs_graceful, system_blockers, unclean_stop, with_ways_out
from .plan import POWER_ONS, Plan, plan_power
from .policy import forbids_power_off
from .proof import await_node, require_its_name
from .rescue_rules import Restart
from .switching import Switch
from .ticket import Ticket, boot_number, drives_itself

CONTROL_OPTIONS: Json = {
    **CLUSTER_OPTIONS,
    **ETCD_OPTIONS,
    "node": {"type": "str"},
    "bmc": NESTED_BMC,
    "lockdown": {"type": "bool", "default": True, "context": {"none_unless_given": True}},
    "restart": RESTART,
    "disable_power_off": {"type": "bool"},
    "recover": {"type": "bool", "default": False},
    "timeout": {"type": "int", "default": 1800},
}
# A shared port may renegotiate its link when the host lets go of it.
_LINK_PATIENCE = 20.0
_GLANCE_EVERY = 10.0
_OFF_SHOWS_AFTER = 3.0


class Control:
    def __init__(self, options: Json, run: Run, patient: bool = False) -> None:
        self.run = run
        # What `begin` has found, for a rescue.
        self.restart = Restart()
        self._options = options
        self._name: str = options["node"] or ""
        self._patient = patient
        self._asked = Asked.of(options)
        self._switch: Switch | None = None
        self._glanced = time.monotonic()

    @cached_property
    def cluster(self) -> Cluster:
        cluster = Cluster(self._options, self.run, self._patient)
        narrate(cluster, self._name, "Reboot")
        return cluster

    def check(self, allow_disabling_power_off: bool = False) -> Ticket:
        """Everything that can be known beforehand, and what a reboot would involve."""
        node = self._node()
        # An earlier run's update may be restarting the BMC. The firmware step waits for it, and `begin` asks it again.
        away = node is not None and Ledger(name=self._name, record=record_of(node)).is_unfinished
        return self._check(node, self._asked.switches and not allow_disabling_power_off, away)

    def begin(self, revives: bool = False) -> Ticket:
        """Decide whether this run resets the machine, and record that before anything is done to it."""
        node, recover = self._held_node() if self._name else None, self._options["recover"]
        only_waits = revives and node is not None and (not recover or intents.is_back(intents.intent_of(node), node))
        ticket = Ticket() if only_waits else self._check(node)
        if self.run.check_mode:
            return ticket
        if ticket.reset and self._asked.has_bmc:
            bmc = connect(self._options["bmc"], self.run)
            await_flashes(bmc)
            if self._asked.prefer_shutdown and all(found.code != "bmc_unusable" for found in self.run.cautions):
                self.restart = Restart(log=rescue.log_marks(bmc))
        if node is None:
            self.restart = replace(self.restart, revives=revives)
            return ticket
        if not ticket.reset:
            self._learn_restart(node, None)
            return ticket
        etcd = {name: self._options[name] for name in ETCD_OPTIONS}
        seen = require_empty(self.cluster, self._name, etcd, silent=silent_peers(self.cluster, node))
        nodes = [other.raw for other in seen.nodes.values()]
        ticket = replace(ticket, serves_api=ticket.lockdown and last_look.serves_api(self.cluster, node, nodes))
        self.run.guard()
        wanted = intents.Intent(forced=ticket.forced, revives=revives, log=self.restart.log)
        claimed = intents.claim(self.cluster, node, recover, wanted, seen)
        self._learn_restart(claimed or node, nodes)
        if not claimed:
            return Ticket()
        further = intents.own_intent(node).count > 0
        why = "recover permits one further reset" if further else "no later run may send it again"
        self.run.did(NODE.label(self._name), "record the intent to reset", why)
        return replace(ticket, claim=intents.intent_of(claimed).claim)

    def _learn_restart(self, node: Json, nodes: list[Json] | None) -> None:
        intent, record = intents.intent_of(node), record_of(node)
        self.restart = Restart(boot_id=intent.boot_id, log=intent.log, revives=intent.revives)
        if record and self._asked.prefer_shutdown and self._asked.has_bmc:
            self.restart = replace(
                self.restart,
                serves_api=last_look.serves_api(self.cluster, node, nodes or list(self.cluster.list(NODE))),
                fenced=self._is_fenced(node) and self._asked.restart != "force",
                flashes=Ledger(name=self._name, record=record).is_unfinished,
                recovered=intent.recovered and intent.forced,
                rescued=bool(record.rescued),
            )

    def _is_fenced(self, node: Json | None) -> bool:
        return node is not None and self._asked.has_bmc and bool(members_of([node])) and is_fenced(self.cluster)

    def still_due(self, ticket: Ticket, lockdown_left: float | None = None) -> bool:
        """The last thing before a reset, through the BMC or in-band. Raises if the cluster no longer allows it."""
        return not ticket.claim or last_look.still_due(self.cluster, self._options, ticket, lockdown_left)

    def finish(self, ticket: Ticket, lockdown_left: float | None = None, host_silent: bool = False) -> Json:
        """Send the reset if the ticket says so. The answer is the Node's proof, if there is a Node."""
        if host_silent and ticket.host_may_be_silent:
            ticket = ticket.for_silent_host()
        if ticket.reset and not ticket.in_band:
            self._reset(ticket, lockdown_left)
        if not self._name:
            return {}
        if not ticket.reset:
            self._resume()
        return self.prove()

    def _reset(self, ticket: Ticket, lockdown_left: float | None = None) -> None:
        """Send the one reset. `lockdown_left` is the time until a host that is locked down comes back by itself."""
        began = time.monotonic()

        def left() -> float | None:
            if lockdown_left is None:
                return None
            if (seconds := began + lockdown_left - time.monotonic()) <= 0:
                raise MaintenanceError("The lockdown ran out before the reset could be sent. Raise undo_after.")
            return seconds

        bmc = connect(self._options["bmc"], self.run, ticket.disable_power_off)
        self._switch = switch = Switch(bmc)
        try:
            restart = "graceful" if ticket.graceful else "force"
            if lockdown_left is None:
                plan = switch.prepare("rebooted", restart)
            else:
                plan = _plan_after_lockdown(switch, restart)
            # To power on a machine that is off takes nothing from the cluster.
            if plan.requests[0] not in POWER_ONS and not self.still_due(ticket, left()):
                return
            left()
            if lockdown_left is None and plan.requests[0].startswith("Force") and plan.requests[0] not in POWER_ONS:
                self.run.caution(_unflushed(bmc))
            switch.send(plan, "the machine is to be rebooted")
        except MaintenanceError as error:
            if bmc.may_have_acted or isinstance(error, Cancelled):
                raise
            raise self.withdrawn(ticket, error) from None
        self.run.result["reset_type"] = switch.outcome["reset_type"]

    def withdrawn(self, ticket: Ticket, cause: MaintenanceError) -> MaintenanceError:
        """Take back the intent of a reset that was never carried out. The answer is the error to fail with."""
        gap = "\n" if "\n" in str(cause) else " "
        text = f"{cause}{gap}The machine was not reset, and stays on."
        if ticket.lockdown:
            text += " If it is locked down, it comes back by itself after undo_after."
        if ticket.claim:
            try:
                with self.run.overtime(30):
                    held = intents.withdraw(self.cluster, self._held_node(), ticket.claim)
                if held:
                    self.run.did(NODE.label(self._name), "withdraw the intent to reset", "no reset was carried out")
                    text += " The intent to reset it was withdrawn, so the next run can send one."
            except MaintenanceError as error:
                text += f" Its record still holds the intent, so the next run needs maintain_recover. ({error})"
        return MaintenanceError(text, **cause.details)

    def power_on(self, change: str, by_force: bool) -> str:
        """Before a reboot is given up, as its run may have been cut off between the power-off and the power-on."""
        if not self._name or (node := self.cluster.get(NODE, self._name)) is None:
            return "untouched"
        intent = intents.intent_of(node)
        if not intent.count or intent.proved or intents.has_rebooted(intent, node):
            return "untouched"
        # For a whole term, as a run's last sign of life may come just after its end.
        if not (
            self.run.check_mode or hold.take(self.cluster, self._name, Settings(id=change), hold.TERM + 5, by_force)
        ):
            return "held"
        try:
            if not self._options["bmc"]:
                raise MaintenanceError("Its BMC is not given, or could not be read from maintain_bmc.")
            return "powered_on" if self._power_on_if_off(patience=None) else "untouched"
        except Cancelled:
            raise
        except MaintenanceError as error:
            # A BMC that is away must not keep the node's VMs off too.
            message = f"Its reboot may have left it powered off. {error}"
            self.run.caution(Finding("may_be_off", NODE.label(self._name), message, "Power it on with bmc_power."))
            return "untouched"

    def _power_on_if_off(self, patience: float | None) -> bool:
        self._switch = Switch(connect(self._options["bmc"], self.run))
        self._switch.glance(patience)
        if off := self._switch.outcome["power_state"] == "off":
            self._switch.reach("on", "force", 0)
        return bool(off)

    def prove(self) -> Json:
        """Wait for the Node to show a new boot id and be Ready, and record that."""
        if self.run.check_mode:
            return {}
        node, intent, late = await_node(self.cluster, self._name, self.glance, self._options.get("patience"))
        if late:
            return late
        if self._options.get("rescued") and (record := record_of(node)) and not record.rescued:
            # The API server was away at the rescue.
            node = rescue.record_rescue(self.cluster, self._name)
        new = intents.boot_id_of(node)
        found = f"the boot id of {NODE.label(self._name)} went from {intent.boot_id} to {new}, and it is Ready"
        if not intent.proved and intents.intent_of(node) == intent:
            self.run.do(
                NODE.label(self._name), "prove the reboot", found, lambda: intents.record_proof(self.cluster, node)
            )
        return {"boot_id": new, "confirmed": True, "evidence": [found, *self.bmc_evidence()]}

    def glance(self) -> None:
        """While waiting for the host: now and then, see that the machine has not stayed off."""
        if self._switch and time.monotonic() - self._glanced >= _GLANCE_EVERY:
            self._switch.glance(patience=0)
            self._glanced = time.monotonic()

    def see_it_on(self) -> None:
        """For a caller that leaves the proof to someone who cannot reach the BMC."""
        if self._switch and not self.run.check_mode:
            self.run.sleep(_OFF_SHOWS_AFTER)
            self._switch.stay_on()

    def bmc_evidence(self) -> list[str]:
        return list(self._switch.outcome["evidence"]) if self._switch else []

    def _node(self) -> Json | None:
        return existing_node(self.cluster, self._name) if self._name else None

    def _held_node(self) -> Json:
        return with_record_back(self.cluster, existing_node(self.cluster, self._name))

    def _resume(self) -> None:
        """An earlier run may have been cut off between a power-off and the power-on."""
        node = self._held_node()
        intent = intents.intent_of(node)
        if intents.has_rebooted(intent, node):
            return
        if intent.count and not self.run.check_mode:
            # The record may have passed to this run since it was copied.
            keep_copy(self.cluster, node)
        self.run.note(NODE.label(self._name), "send no reset", f"one was recorded at {intent.time}", "skipped")
        if self._options["bmc"]:
            self._power_on_if_off(patience=0)

    def _check(self, node: Json | None, needs_consent: bool = False, bmc_may_be_away: bool = False) -> Ticket:
        options, asked = self._options, self._asked
        intent = intents.own_intent(node) if node else intents.Intent()
        if node and not intents.may_reset(intent, node, options["recover"], escalates=asked.prefer_shutdown):
            return Ticket()
        record = record_of(node) if node else None
        hung = options["recover"] and node is not None and not is_ready(node)
        again = options["recover"] and (node is None or intent.count > 0)
        if node and (hung or again) and not intents.has_rebooted(intent, node):
            require_its_name(self.cluster, node)
        forbidder = forbids_power_off(options, self.cluster if node else None, node)
        target = NODE.label(self._name) if node else "The host"
        blockers = _blockers(target, node, asked.has_bmc, hung, asked.switches, forbidder if needs_consent else "")
        fenced = self._is_fenced(node)
        manner = manner_of(target, asked, fenced, hung, cold=not forbidder)
        self.run.caution(*manner.cautions)
        blockers += manner.blockers
        force_if_silent = again and (asked.restart is None or asked.prefer_shutdown) and not fenced
        plan = Plan()
        if asked.has_bmc:
            bmc = connect(options["bmc"], self.run, bool(forbidder))
            if manner.in_band:
                plan = _plan_in_reserve(bmc, "force" if force_if_silent else "graceful")
            else:
                plan = self._plan(bmc, manner, bmc_may_be_away)
            blockers += plan.blockers
            if plan.blockers and fenced and asked.restart is None:
                blockers.append(needs_graceful(target))
        off = bool(plan.requests) and plan.requests[0] in POWER_ONS
        lockdown, in_band = manner.lockdown and not off, manner.in_band and not off
        forced = not in_band and plan.requests[:1] in (("ForceRestart",), ("ForceOff",))
        kept = Carried.of(record.carried).kept if record else []
        if kept and forced and not (lockdown or hung or again):
            blockers.append(unclean_stop(target, kept))
        os_image = dig(node, "status", "nodeInfo", "osImage", default="")
        if blockers := blockers + system_blockers(target, os_image, asked, lockdown, in_band):
            raise Refused("reboot", blockers)
        if node and lockdown and not (record and record.in_place) and last_look.is_the_address(self.cluster, node):
            self.run.caution(last_look.unwatched(self._name))
        # A cluster with fencing has a BMC for each node, and is often run without SSH.
        bmc_steps_in = bool(plan.requests) and (again or fenced) if in_band else off or again
        return Ticket(
            reset=True,
            in_band=in_band,
            lockdown=lockdown,
            # Without a Node, nothing has drained the host.
            stop_containers=node is None or bool(kept or (record and record.in_place)),
            uses_host=lockdown or in_band or node is None,
            host_may_be_silent=bmc_steps_in,
            force_if_silent=force_if_silent,
            forced=forced,
            # Also where a BMC has no forced request, and gets a graceful one instead.
            graceful=manner.restart == "graceful" or any(name.startswith("Graceful") for name in plan.requests),
            disable_power_off=bool(forbidder),
            driven_from=boot_number(identity()["boot_id"]),
        )

    def _plan(self, bmc: Bmc, manner: Manner, may_be_away: bool) -> Plan:
        try:
            return Switch(bmc).prepare("rebooted", manner.restart)
        except Refused as refusal:
            if self._asked.prefer_shutdown and manner.restart == "graceful":
                return Plan(blockers=tuple(map(with_ways_out, refusal.blockers)))
            return Plan(blockers=tuple(refusal.blockers))
        except (Declined, Unanswered):
            if not may_be_away:
                raise
            return Plan()


def _plan_in_reserve(bmc: Bmc, restart: str) -> Plan:
    """What the BMC could do if an in-band reboot is not possible. The reboot does not depend on it."""
    try:
        power = bmc.read(patience=0).power
        return Plan(plan_power(bmc.label, "rebooted", power, bmc.offered(), restart, True).requests)
    except Cancelled:
        raise
    except MaintenanceError as error:
        message = f"The host is rebooted in-band, and this BMC could not reset it if it hung. {error}"
        bmc.run.caution(Finding("bmc_unusable", bmc.label, message, "Check the BMC, and maintain_bmc."))
        return Plan()


def _plan_after_lockdown(switch: Switch, restart: str) -> Plan:
    try:
        return switch.prepare("rebooted", restart, _LINK_PATIENCE)
    except (Unreachable, Unanswered) as error:
        raise MaintenanceError(
            f"{switch.bmc.label} answered before the lockdown, and no longer does. It probably shares a port "
            "with the host (NC-SI), which went down with the link. Name that link in keep_links "
            f"(maintain_lockdown_keep_links), so that it stays up and only loses its addresses. ({error})"
        ) from None


def _blockers(
    target: str, node: Json | None, has_bmc: bool, hung: bool, switches: bool, forbidder: str
) -> list[Finding]:
    found = []
    if node and not intents.boot_id_of(node):
        message = "It reports no boot id, so its reboot could not be proved."
        found.append(Finding("no_boot_id", target, message, "Check its kubelet."))
    elif node and intents.boot_id_of(node) == identity()["boot_id"]:
        found.append(drives_itself(target))
    if hung and not has_bmc:
        message = "It is NotReady, and only a BMC can reset a machine that hangs."
        found.append(Finding("recover_needs_bmc", target, message, "Give its BMC, or run without recover."))
    if switches and not has_bmc:
        message = "Its network is to be switched, after which an in-band reboot could not reach it."
        found.append(Finding("switching_needs_bmc", target, message, "Give its BMC."))
    if forbidder and has_bmc:
        message = f"Its network is to be switched while it runs, since {forbidder} keeps it from being powered off."
        remedy = "Read the downsides in docs/reboots.md, and set maintain_allow_disabling_power_off to accept them."
        found.append(Finding("switching_while_on", target, message, remedy))
    return found


def _unflushed(bmc: Bmc) -> Finding:
    message = "A forced reset without lockdown loses whatever the host has not yet written to its disks."
    return Finding("unflushed_data", bmc.label, message, "Turn lockdown on, or set restart to graceful.")
