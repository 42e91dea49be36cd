"""The half of a rescue that talks to the BMC and the cluster: the look, the one forced reset, and the BMC's word."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from .._clients.bmc import ipmi_log, logs
from .._clients.bmc.base import Bmc, LogMarks
from .._clients.bmc.flashing import is_flashing
from .._clients.bmc.ipmi import Ipmi
from .._clients.bmc.redfish import Redfish
from .._clients.etcd import ETCD_OPTIONS
from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, is_ready
from .._core.data import Json, timestamp
from .._core.errors import Cancelled, MaintenanceError
from .._core.run import Run
from .._nodes.emptiness import require_empty
from .._nodes.records.record import amend, existing_node, record_of
from .._nodes.records.record_copy import keep_copy, with_record_back
from . import last_look
from .connection import connect
from .intent import has_rebooted, intent_of
from .plan import POWER_ONS, Plan, plan_power
from .proof import require_its_name
from .rescue_rules import Life, Observation
from .switching import Switch

_PATIENCE = 5.0
_TIME_FOR_LOGS = 30.0
_LONGEST_ENTRY = 200


def observe(options: Json, run: Run) -> Observation:
    """What does not answer is part of the answer."""
    seen = _look_at_bmc(connect(options["bmc"], run)) if options["bmc"] else Observation()
    if not options["node"]:
        return seen
    try:
        with run.within(2 * _PATIENCE):
            node = Cluster(options, run).get(NODE, options["node"])
    except Cancelled:
        raise
    except MaintenanceError as error:
        return replace(seen, node=Life.UNKNOWN, api_is_away=last_look.is_outage(error))
    if node is None:
        return replace(seen, node=Life.UNKNOWN, is_deleted=True)
    if has_rebooted(intent_of(node), node):
        return replace(seen, node=Life.NEW_BOOT, is_not_ready=not is_ready(node))
    return replace(seen, node=Life.OLD_BOOT if is_ready(node) else Life.SILENT, is_not_ready=not is_ready(node))


def reset(cluster: Cluster | None, options: Json, run: Run) -> None:
    """Records the rescue on the Node, and sends it. Without a cluster, the caller has recorded it.

    The result's `sent` is false only if the BMC certainly has not acted.
    """
    run.result["sent"] = False
    name, switch = options["node"], Switch(connect(options["bmc"], run))
    plan = switch.prepare("rebooted", "force", _PATIENCE)
    if not _is_forced(plan):
        raise MaintenanceError(f"{switch.bmc.label} offers no ForceRestart. Look at the machine's console.")
    if cluster and not _claim(cluster, name, {key: options[key] for key in ETCD_OPTIONS}):
        return
    try:
        switch.send(plan, options["cause"])
    finally:
        run.result |= {"sent": switch.bmc.may_have_acted, "reset_type": switch.outcome["reset_type"]}
        if cluster and not switch.bmc.may_have_acted:
            with contextlib.suppress(MaintenanceError), run.overtime(30):
                keep_copy(cluster, amend(cluster, name, lambda record: replace(record, rescued="")))


def record_rescue(cluster: Cluster, name: str) -> Json:
    return amend(cluster, name, lambda record: replace(record, rescued=record.rescued or timestamp()))


def log_marks(bmc: Bmc) -> LogMarks:
    """Empty if the logs cannot be read, which must not hold up a restart."""
    try:
        with bmc.run.within(_TIME_FOR_LOGS):
            if isinstance(bmc, Redfish):
                bmc.read(patience=0)
                return logs.log_marks(bmc)
            return ipmi_log.log_marks(bmc) if isinstance(bmc, Ipmi) else []
    except Cancelled:
        raise
    except MaintenanceError:
        return []


def describe(bmc: Bmc, marks: LogMarks) -> list[str]:
    """What the BMC knows of a machine that has stayed down, as lines of a message."""
    try:
        reading = bmc.read(_PATIENCE)
    except Cancelled:
        raise
    except MaintenanceError as error:
        return [f"Its BMC tells nothing. {error}"]
    progress = ", ".join(f"{name} {value}" for name, value in reading.signs.items()) or "not shown"
    lines = [f"Its BMC shows the power {reading.power.replace('_', ' ')}. Boot progress: {progress}."]
    lines += _log_since(bmc, marks)
    return [" ".join("".join(c if c.isprintable() else " " for c in line).split()) for line in lines]


def _log_since(bmc: Bmc, marks: LogMarks) -> list[str]:
    if not marks:
        return ["The BMC showed no log before the restart."]
    entries: list[str] = []
    try:
        if isinstance(bmc, Redfish):
            entries = logs.entries_since(bmc, marks)
        elif isinstance(bmc, Ipmi):
            entries = ipmi_log.entries_since(bmc, marks)
    except Cancelled:
        raise
    except MaintenanceError as error:
        return [f"The BMC's log cannot be read. {error}"]
    if not entries:
        return ["The BMC has logged nothing since the restart."]
    return ["The BMC has logged since the restart:", *(f"- {entry[:_LONGEST_ENTRY]}" for entry in entries)]


def _look_at_bmc(bmc: Bmc) -> Observation:
    try:
        reading = bmc.read(patience=0)
        plan = plan_power(bmc.label, "rebooted", reading.power, bmc.offered(), "force", disable_power_off=True)
        return Observation("", reading.power, reading.signs, is_flashing(bmc), _is_forced(plan))
    except Cancelled:
        raise
    except MaintenanceError as error:
        return Observation(bmc_trouble=str(error))


def _is_forced(plan: Plan) -> bool:
    """A system that hangs ignores a graceful restart. One that is off needs only its power."""
    return bool(plan.requests) and plan.requests[0] in ("ForceRestart", *POWER_ONS)


def _claim(cluster: Cluster, name: str, etcd: Json) -> bool:
    """The last look at the cluster, and the record. False if the rescue is no longer due."""
    require_empty(cluster, name, etcd)
    node = with_record_back(cluster, existing_node(cluster, name))
    record, intent = record_of(node), intent_of(node)
    if record is None or record.rescued or not intent.count or has_rebooted(intent, node):
        return False
    require_its_name(cluster, node)
    why = "no later run may send it again"
    cluster.run.do(NODE.label(name), "record the rescue", why, lambda: keep_copy(cluster, record_rescue(cluster, name)))
    return True
