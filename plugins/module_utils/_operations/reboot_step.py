"""The steps of a reboot that need the BMC or the cluster."""

from __future__ import annotations

from dataclasses import asdict

from .._core.data import Json
from .._core.errors import MaintenanceError
from .._core.operation import Operation
from .._core.run import Run
from .._power import rescue
from .._power.connection import connect
from .._power.control import CONTROL_OPTIONS, Control
from .._power.ticket import ticket_from

_STEPS = ["check", "begin", "finish", "withdraw", "power_on", "await", "look", "rescue", "describe"]


def perform(options: Json, run: Run) -> Json:
    step = options["step"]
    # The check has reached the cluster, so from then on an API server that is away is waited for.
    control = Control(options, run, patient=step != "check")
    if step == "check":
        return {"ticket": asdict(control.check(options["allow_disabling_power_off"]))}
    if step == "begin":
        return {"ticket": asdict(control.begin(options["revives"])), "restart": asdict(control.restart)}
    if step == "await":
        return control.prove()
    if step == "look":
        return {"seen": asdict(rescue.observe(options, run))}
    if step == "rescue":
        rescue.reset(control.cluster if options["node"] else None, options, run)
        return {}
    if step == "describe":
        lines = rescue.describe(bmc := connect(options["bmc"], run), options["log"] or [])
        run.note(bmc.label, "read what it knows", " ".join(lines))
        return {"lines": lines}
    if step == "power_on":
        return {"status": control.power_on(options["id"] or "", options["force"])}
    ticket = ticket_from(options["ticket"])
    if step == "withdraw":
        raise control.withdrawn(ticket, MaintenanceError(options["cause"]))
    proof = control.finish(ticket, options["lockdown_left"], options["host_silent"])
    if not options["node"]:
        control.see_it_on()
    return proof


OPERATION = Operation(
    {
        **CONTROL_OPTIONS,
        "step": {"type": "str", "required": True, "choices": _STEPS},
        "holder": {"type": "str"},
        "ticket": {"type": "dict"},
        "lockdown_left": {"type": "float"},
        "host_silent": {"type": "bool", "default": False},
        # After this many seconds, the wait for the Node ends without a failure.
        "patience": {"type": "float"},
        "rescued": {"type": "bool", "default": False},
        "revives": {"type": "bool", "default": False},
        "log": {"type": "list", "elements": "list"},
        "prefer_shutdown": {"type": "bool", "default": False},
        "cause": {"type": "str", "default": "A task before the reset failed."},
        "id": {"type": "str"},
        "force": {"type": "bool", "default": False},
        "switches_network": {"type": "bool", "default": False},
        "allow_disabling_power_off": {"type": "bool", "default": False},
    },
    perform,
)
