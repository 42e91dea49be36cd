"""The options that name a BMC, and the client that they lead to."""

from __future__ import annotations

from .._clients.bmc import address as addresses
from .._clients.bmc.base import Bmc
from .._clients.bmc.ipmi import Ipmi
from .._clients.bmc.redfish import Redfish
from .._core.data import Json
from .._core.run import Run

BMC_OPTIONS: Json = {
    "address": {"type": "str", "required": True},
    "username": {"type": "str", "required": True},
    "password": {"type": "str", "required": True, "no_log": True},
    "validate_certs": {"type": "bool", "default": True},
    "ca_cert": {"type": "path"},
    "ciphers": {"type": "list", "elements": "str"},
    "cipher_suite": {"type": "int", "choices": [3, 17]},
}
RESTART: Json = {"type": "str", "choices": ["force", "graceful"]}
NESTED_BMC: Json = {
    "type": "dict",
    "options": {**BMC_OPTIONS, "restart": RESTART, "disable_power_off": {"type": "bool"}},
}
POWER_OPTIONS: Json = {
    "restart": {**RESTART, "default": "force"},
    "disable_power_off": {"type": "bool", "default": True},
    "settle": {"type": "float", "default": 15},
}


def connect(options: Json, run: Run, disable_power_off: bool = True) -> Bmc:
    """Nothing is sent yet."""
    address = addresses.parse(options["address"])
    client = Ipmi if address.transport == "ipmi" else Redfish
    return client(address, options, run, disable_power_off)
