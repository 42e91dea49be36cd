"""The types in a stored window, so that a damaged one is noticed when it is read and not half way through its work."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from .._clients.http import TLS_OPTIONS
from .._core.data import Json

# A shape is a type, `datetime` for an instant as text, a tuple of alternatives, a list of one shape, or a dict.
# In a dict, a name that ends in "?" may be absent, and "*" stands for every name.
_NAMES = [str]
_INSTANT = (None, datetime)
_TLS = {f"{name}?": bool if name == "validate_certs" else str for name in TLS_OPTIONS}
_SETTINGS = {
    **{
        f"{system}_{name}": kind
        for system in ("kytos", "alertmanager")
        for name, kind in (_TLS | {"url?": str}).items()
    },
    "alertmanager_tenant?": str,
    "description?": str,
    "confirm_outage?": (bool, _NAMES),
    "protected_services?": _NAMES,
    "providers?": [{"name": str, "preview_url?": str, "update_url?": str, **_TLS}],
    "silence_labels?": {"*": _NAMES},
    "silence_matchers?": {"*": _NAMES},
    "silence_also?": [{"*": _NAMES}],
    "test_circuits?": [{"name": str, "uni_a": str, "uni_z": str, "vlan?": (None, int), "links?": (None, _NAMES)}],
    "seals?": _NAMES,
}
_WINDOW = {
    "name": str,
    "schedule": {"timezone": str, "repeat": str, "exception": (None, [datetime]), "duration": (None, int, float)},
    "span": (None, [datetime]),
    "settings": _SETTINGS,
    "mark": str,
    "variant": str,
    "definition": {"*": str},
    "users": _NAMES,
    "shared_with": _NAMES,
    "node_groups": [{"site": str, "nodes": _NAMES, "addresses": _NAMES, "scope": {"*": _NAMES}}],
    **dict.fromkeys(("started_at", "ended_at", "kept_until"), _INSTANT),
    **{name: {"*": _NAMES} for name in ("items", "ids", "reach")},
    "workers": {"*": {"node": str, "state": str}},
    "told": {"*": bool},
    "services": [dict.fromkeys(("id", "name", "action", "end_action"), str) | {"path_before": _NAMES}],
    "log": [{"time": datetime}],
}


def check(record: Json) -> None:
    if (place := _fault(record, _WINDOW)) is not None:
        raise ValueError(place.lstrip("."))


def _fault(value: Any, shape: Any) -> str | None:
    """The path to the first field that does not fit."""
    if isinstance(shape, tuple):
        return "" if all(_fault(value, choice) is not None for choice in shape) else None
    if isinstance(shape, list) and isinstance(value, list):
        return _first((str(number), item, shape[0]) for number, item in enumerate(value))
    if isinstance(shape, dict) and isinstance(value, dict):
        if "*" in shape:
            return _first((name, item, shape["*"]) for name, item in value.items())
        due = {name.rstrip("?"): kind for name, kind in shape.items() if name[-1] != "?" or name[:-1] in value}
        return _first((name, value.get(name), kind) for name, kind in due.items())
    fits = _is_instant(value) if shape is datetime else value is None if shape is None else type(value) is shape
    return None if fits else ""


def _first(fields: Iterable[tuple[str, Any, Any]]) -> str | None:
    faults = ((name, _fault(value, shape)) for name, value, shape in fields)
    return next((f".{name}{rest}" for name, rest in faults if rest is not None), None)


def _is_instant(value: Any) -> bool:
    try:
        return datetime.fromisoformat(value).tzinfo is not None
    except (TypeError, ValueError):
        return False
