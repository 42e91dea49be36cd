"""Waits for a site's health checks."""

from __future__ import annotations

from .._clients.alertmanager import ALERTMANAGER_OPTIONS
from .._clients.kube.config import CLUSTER_OPTIONS
from .._core.operation import Operation
from .._health.verdict import prove_health

OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        **ALERTMANAGER_OPTIONS,
        "checks": {"type": "raw"},
        "node": {"type": "str"},
        "soak": {"type": "int", "default": 0},
        "wait_turn": {"type": "bool", "default": False},
        "turn_timeout": {"type": "int", "default": 30},
        "timeout": {"type": "int", "default": 300},
    },
    prove_health,
    acts=False,
)
