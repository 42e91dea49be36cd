"""The login for a BMC that is named by its address alone, as an inventory plugin or AWX leaves it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ..module_utils._core.data import Json
from ..module_utils._core.errors import MaintenanceError

_LOGIN = ("username", "password")


def with_bmc_login(spec: Json, arguments: Json, variable: Callable[[str], Any]) -> Json:
    """Filled in on the controller, so that it reaches a bastion too. A login is never mixed from two sources."""
    if "options" in spec.get("bmc", ()) and isinstance(arguments.get("bmc"), dict):
        return arguments | {"bmc": with_bmc_login(spec["bmc"]["options"], arguments["bmc"], variable)}
    if not spec.keys() >= {"address", *_LOGIN} or "address" not in arguments or arguments.keys() & _LOGIN:
        return arguments
    variables = {name: variable(f"edgeops_bmc_{name}") for name in _LOGIN}
    login = variables if any(variables.values()) else {name: os.environ.get(f"BMC_{name.upper()}") for name in _LOGIN}
    if not all(login.values()):
        raise MaintenanceError(
            "The BMC's login is missing. Give username and password beside its address, or set both the variables "
            "edgeops_bmc_username and edgeops_bmc_password, or both BMC_USERNAME and BMC_PASSWORD in the environment."
        )
    return arguments | login
