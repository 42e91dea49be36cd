"""The options of the steps of a reboot that need the host's own connection."""

from __future__ import annotations

from .._clients.etcd import ETCD_OPTIONS
from .._clients.kube.config import CLUSTER_OPTIONS
from .._core.operation import Operation
from .._power.host_access import without_a_host
from .._power.lockdown.procedure import HOST_OPTIONS

_BEFORE = {
    "boot_id": {"type": "str", "default": ""},
    "time": {"type": "float", "required": True},
    "locked_until": {"type": "float", "required": True},
    "silenced": {"type": "bool", "required": True},
    "rebooted": {"type": "bool", "required": True},
}
OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        **ETCD_OPTIONS,
        **HOST_OPTIONS,
        "step": {"type": "str", "required": True, "choices": ["check", "prepare", "prove", "ask"]},
        "ticket": {"type": "dict"},
        "boot_id": {"type": "str"},
        "patience": {"type": "float"},
        "node": {"type": "str"},
        "id": {"type": "str"},
        "before": {"type": "dict", "options": _BEFORE},
        "timeout": {"type": "int", "default": 1800},
    },
    without_a_host,
    rules={"required_if": [("step", "prove", ("before",))]},
)
