"""The options of the steps on a host's packages and its ledger."""

from __future__ import annotations

from .._core.data import Json
from .._core.operation import Operation
from .._patching.host_steps import STEPS
from .._power.host_access import without_a_host

_PACKAGE = {"name": {"type": "str", "required": True}, "old": {"type": "str"}, "new": {"type": "str"}}
_TEXT = {"type": "str", "required": True}
_BAN = {"name": _TEXT, "version": _TEXT, "id": {"type": "str"}, "batch": _TEXT, "host": _TEXT}
_NUMBER = {"type": "int", "required": True}
_WORD = {"type": "str", "default": ""}
_TRIAL: Json = {"name": _TEXT, "version": _TEXT, "host": _WORD, "since": _NUMBER, "proved": _NUMBER, "ended": _WORD}
_TRIAL |= {"runs": {"type": "bool", "default": False}}
OPERATION = Operation(
    {
        "step": {"type": "str", "required": True, "choices": list(STEPS)},
        "packages": {"type": "str", "default": "none", "choices": ["none", "security", "all"]},
        "exclude": {"type": "list", "elements": "str", "default": []},
        "approved_packages": {"type": "list", "elements": "dict", "options": _PACKAGE},
        "versions": {"type": "list", "elements": "dict", "options": _PACKAGE},
        "standing": {"type": "bool", "default": False},
        "trials": {"type": "list", "elements": "dict", "options": _TRIAL, "default": []},
        "bans": {"type": "list", "elements": "dict", "options": _BAN, "default": []},
        "refresh": {"type": "bool", "default": True},
        "may_serve": {"type": "bool", "default": False},
        "staged": {"type": "bool", "default": False},
        "foresee": {"type": "bool", "default": False},
        "kernel_only": {"type": "bool", "default": False},
        "by_request": {"type": "bool", "default": False},
        "may_change_kernel": {"type": "bool", "default": True},
        "change": {"type": "str"},
        "id": {"type": "str"},
        "by": {"type": "str"},
        "work": {"type": "str"},
        "checks": {"type": "list", "elements": "str", "default": []},
        "passed": {"type": "bool"},
        "why": {"type": "str"},
        "remember": {"type": "bool", "default": False},
        "rebooted": {"type": "bool", "default": False},
        "reboot": {"type": "bool", "default": False},
        "reboot_check": {"type": "str"},
        "timeout": {"type": "int", "default": 1800},
    },
    without_a_host,
    {"required_if": [("step", "settle", ["passed"])]},
)
