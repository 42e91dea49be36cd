"""What the rows of a report must hold to be shown. A key that ends in ? may be left out, or be null."""

from __future__ import annotations

import math
from datetime import datetime
from typing import Any

_ORIGIN = {"host": str, "site": str}
_VERSIONS = {"old?": object, "new?": object}
SOFTWARE = {
    "packages?": [{"name": str, **_VERSIONS}],
    "firmware?": [{"component": str, "new": object}],
    "kernel?": _VERSIONS,
    "kubernetes?": _VERSIONS,
}
LACKING = [{"name": str, "version?": str, "reason": str}]
OWNERS = [{"owner": str, "outages": int, "moves": int}]
ROWS: dict[str, Any] = {
    "hosts": {"name": str, "site": str, "outcome": str, "message": str, "progress?": str},
    "actions": {"time": datetime, "host": str, "object": str, "what": str, "outcome": str},
    "workloads": {"namespace": object, "name": object},
    "owners": {"owner": str, "notice": str},
    "runs": {"by": str, "time": datetime},
    "waves": {"waves": [[str]]},
    "asked": _ORIGIN | {"asked": dict},
    "pending": _ORIGIN | SOFTWARE | {"drained?": bool},
    "behind": _ORIGIN | {"lacks": LACKING},
    "installed": _ORIGIN | SOFTWARE,
    "estimates": _ORIGIN | {"seconds": float},
    "phases": _ORIGIN | {"time": datetime, "phase": str, "seconds": float},
    "plans": _ORIGIN | {"time": datetime, "nodes": [str], "owners": OWNERS, "outages": [{"outages": int}]},
}


def fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, list):
        return isinstance(value, list) and all(fits(item, shape[0]) for item in value)
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(_has(value, key, inner) for key, inner in shape.items())
    if shape is float:
        return isinstance(value, (int, float)) and 0 <= value < math.inf
    if shape is datetime:
        try:
            return datetime.fromisoformat(value).tzinfo is not None
        except (TypeError, ValueError):
            return False
    return isinstance(value, shape)


def _has(row: dict[str, Any], key: str, shape: Any) -> bool:
    if key.endswith("?"):
        return (value := row.get(key[:-1])) is None or fits(value, shape)
    return key in row and fits(row[key], shape)
