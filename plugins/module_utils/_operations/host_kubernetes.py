"""The options of the steps that install a version of Kubernetes on a host."""

from __future__ import annotations

from .._core.operation import Operation
from .._kubernetes.host_steps import STEPS
from .._power.host_access import without_a_host

OPERATION = Operation(
    {
        "step": {"type": "str", "required": True, "choices": list(STEPS)},
        "version": {"type": "str", "required": True},
        "node": {"type": "str", "required": True},
        "has_version": {"type": "bool", "default": False},
        "source": {"type": "str", "default": ""},
        "archives": {"type": "list", "elements": "str", "default": []},
        "patches": {"type": "str", "default": ""},
        "discard_changes": {"type": "bool", "default": False},
        "timeout": {"type": "int", "default": 1800},
    },
    without_a_host,
)
