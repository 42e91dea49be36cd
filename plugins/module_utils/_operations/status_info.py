"""What is under way at a site."""

from __future__ import annotations

from .._clients.kube.config import CLUSTER_OPTIONS
from .._core.operation import Operation
from .site_status import site_status

OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "window": {"type": "dict"},
        "hosts": {"type": "list", "elements": "str", "default": []},
        "timeout": {"type": "int", "default": 3},
    },
    site_status,
    acts=False,
)
