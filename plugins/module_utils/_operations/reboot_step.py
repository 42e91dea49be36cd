"""The steps of a reboot that need the BMC or the cluster."""

from __future__ import annotations

from dataclasses import asdict

from .._core.data import Json
from .._core.errors import MaintenanceError
from .._core.operation import Operation
from .._core.run import Run
from .._power.control import CONTROL_OPTIONS, Control
from .._power.ticket import ticket_from


def perform(options: Json, run: Run) -> Json:
    step = options["step"]
    # The check has reached the cluster, so from then on an API server that is away is waited for.
    control = Control(options, run, patient=step != "check")
    if step == "check":
        return {"ticket": asdict(control.check(options["allow_disabling_power_off"]))}
    if step == "begin":
        return {"ticket": asdict(control.begin())}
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
        "step": {"type": "str", "required": True, "choices": ["check", "begin", "finish", "withdraw", "power_on"]},
        "holder": {"type": "str"},
        "ticket": {"type": "dict"},
        "lockdown_left": {"type": "float"},
        "host_silent": {"type": "bool", "default": False},
        "prefer_shutdown": {"type": "bool", "default": False},
        "cause": {"type": "str", "default": "A task before the reset failed."},
        "id": {"type": "str"},
        "force": {"type": "bool", "default": False},
        "switches_network": {"type": "bool", "default": False},
        "allow_disabling_power_off": {"type": "bool", "default": False},
    },
    perform,
)
