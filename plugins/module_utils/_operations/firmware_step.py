"""The steps of a firmware update within a maintenance."""

from __future__ import annotations

from .._clients.kube.cluster import Cluster
from .._clients.kube.config import CLUSTER_OPTIONS
from .._core.data import Json
from .._core.errors import MaintenanceError
from .._core.operation import Operation
from .._core.run import Run
from .._nodes.events import narrate
from .._nodes.records import hold
from .._nodes.records.record import existing_node, record_of
from .._power.connection import NESTED_BMC
from .._power.firmware import Firmware
from .._power.firmware_plan import read_updates
from .._power.firmware_record import Ledger
from .._power.firmware_rules import Limits
from .._power.intent import own_intent
from .._power.policy import forbids_power_off


def perform(options: Json, run: Run) -> Json:
    step, name = options["step"], options["node"]
    updates = read_updates(options["firmware"], "maintain_firmware")
    if not options["bmc"]:
        raise MaintenanceError("maintain_firmware needs the host's BMC. Give it as maintain_bmc.")
    # The check has reached the cluster, so from then on an API server that is away is waited for.
    cluster = Cluster(options, run, step != "check") if name else None
    node = existing_node(cluster, name) if cluster else None
    limits = Limits(forbids_power_off(options, cluster, node), _no_reboot(options["reboots"], node))
    firmware = Firmware(options["bmc"], updates, limits, Ledger(cluster, name, record_of(node) if node else None), run)
    if step == "prove":
        return {"firmware": [] if run.check_mode else firmware.prove(options["pending"] or [])}
    due = firmware.check(patient=step == "send")
    if step == "check":
        return {"pending": {"firmware": [firmware.row(update) | {"needs": update.needs} for update in due]}}
    if step == "stage":
        firmware.stage(due)
        return {}
    if cluster:
        narrate(cluster, name, "Firmware")
        run.cleanup.enter_context(hold.watched(cluster, name))
    return {"reboot": firmware.send(due, options["recover"])}


def _no_reboot(reboots: bool, node: Json | None) -> str:
    if not reboots:
        return "Set maintain_action to reboot_if_needed, or correct its needs."
    if node and own_intent(node).count:
        return "The node has had its one reboot in this maintenance. Run restore, and then run this again."
    return ""


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "step": {"type": "str", "required": True, "choices": ["check", "stage", "send", "prove"]},
        "bmc": NESTED_BMC,
        # Not a list, as Ansible would repeat an entry that it cannot read, with the login in its URL.
        "firmware": {"type": "raw", "required": True},
        "node": {"type": "str"},
        "holder": {"type": "str"},
        "reboots": {"type": "bool", "default": True},
        "disable_power_off": {"type": "bool"},
        "recover": {"type": "bool", "default": False},
        "pending": {"type": "list", "elements": "dict"},
        "timeout": {"type": "int", "default": 3600},
    },
    perform,
)
