"""The options of the steps of a trial boot."""

from __future__ import annotations

from .._boot.host_steps import STEPS
from .._core.operation import Operation
from .._power.host_access import without_a_host

OPERATION = Operation(
    {
        "step": {"type": "str", "required": True, "choices": [*STEPS, "renew"]},
        "enabled": {"type": "bool", "default": True},
        "boot_timeout": {"type": "int", "default": 900},
        "expects_kernel": {"type": "bool", "default": False},
        "release": {"type": "str", "default": ""},
        "node": {"type": "str", "default": ""},
        "failure": {"type": "str", "default": ""},
        "is_undone": {"type": "bool", "default": False},
        "patience": {"type": "int", "default": 0},
        "timeout": {"type": "int", "default": 1800},
    },
    without_a_host,
)
