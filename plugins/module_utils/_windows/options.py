"""The options that describe a window, and reading its lists."""

from __future__ import annotations

import re
from typing import Any

from .._clients.alertmanager import ALERTMANAGER_OPTIONS
from .._clients.kytos import KYTOS_OPTIONS
from .._clients.providers import PROVIDER_OPTIONS
from .._core.data import Json
from .._core.errors import MaintenanceError
from .schedule import SCHEDULE_OPTIONS

MOST_ITEMS = 5000

_NAMES: Json = {"type": "list", "elements": "raw"}
STORE_OPTIONS: Json = {
    "store": {"type": "path"},
    "store_kubeconfig": {"type": "raw", "no_log": False},
    "store_namespace": {"type": "str", "default": "edgeops-maintenance"},
}
# What a window and a preview have in common.
SCOPE_OPTIONS: Json = {
    "switches": _NAMES,
    "links": _NAMES,
    "interfaces": _NAMES,
    "providers": {"type": "list", "elements": "dict", "options": PROVIDER_OPTIONS},
    "confirm_outage": {"type": "raw"},
    "protected_services": _NAMES,
    **SCHEDULE_OPTIONS,
    **KYTOS_OPTIONS,
    **STORE_OPTIONS,
}
WINDOW_OPTIONS: Json = {
    "name": {"type": "str", "required": True},
    "description": {"type": "str"},
    "nodes": _NAMES,
    "silence_labels": {"type": "dict"},
    "silence_matchers": {"type": "dict"},
    "silence_also": {"type": "list", "elements": "dict"},
    "test_circuits": {
        "type": "list",
        "elements": "dict",
        "options": {
            "name": {"type": "str", "required": True},
            "uni_a": {"type": "str", "required": True},
            "uni_z": {"type": "str", "required": True},
            "vlan": {"type": "int"},
            "links": {"type": "list", "elements": "str"},
        },
    },
    **SCOPE_OPTIONS,
    **ALERTMANAGER_OPTIONS,
}


def names(value: Any, option: str) -> list[str]:
    """From a list, or from a survey's text with one name on each line."""
    entries = value if isinstance(value, list) else [value]
    if len(entries) > MOST_ITEMS:
        raise MaintenanceError(f"{option} has over {MOST_ITEMS} entries. Split the work into several windows.")
    found = []
    for entry in entries:
        if isinstance(entry, (dict, list, bool, float)):
            raise MaintenanceError(f"{option} holds {str(entry)[:100]}, which is not a name. Put names in quotes.")
        # An unquoted 11:00:00:00:00:00:00:01 reaches us as a number in base 60.
        if isinstance(entry, int) and entry >= 60**7 and option in ("switches", "interfaces"):
            raise MaintenanceError(f"{option} holds an id that YAML read as the number {entry}. Put it in quotes.")
        found += [name.strip() for name in re.split(r"[\r\n]", "" if entry is None else str(entry)) if name.strip()]
    if len(found) > MOST_ITEMS or any(len(name) > 300 for name in found):
        raise MaintenanceError(f"{option} takes up to {MOST_ITEMS} names of up to 300 characters. Check it.")
    return sorted(set(found))


def label_values(labels: Json, option: str) -> dict[str, list[str]]:
    """Alert labels, each with one value or a list of them."""
    found = {str(label): names(values, option) for label, values in labels.items()}
    for label, values in found.items():
        if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", label) or not values:
            raise MaintenanceError(
                f"{option} has {label[:100]!r}, which is no label with a value. Write it as {{cluster: oslo}}."
            )
    return found


def confirmation(value: Any) -> bool | list[str]:
    """True, false, or the services whose outage is accepted."""
    if isinstance(value, list):
        return names(value, "confirm_outage")
    word = str(value).strip().lower()
    if word in ("true", "yes", "on", "y", "1"):
        return True
    if word in ("false", "no", "off", "n", "0", "none"):
        return False
    return names(value.split(",") if isinstance(value, str) else value, "confirm_outage")
