"""The envelope of everything we store: a JSON object with a format version."""

from __future__ import annotations

import json

from .data import Json
from .errors import MaintenanceError

PREFIX = "edgeops.maintenance/"


class UnreadableRecord(MaintenanceError):
    """The record must be left as it is."""


def encode(record: Json, version: int = 1, indent: int | None = None) -> str:
    separators = None if indent else (",", ":")
    return json.dumps({**record, "format": version}, sort_keys=True, indent=indent, separators=separators)


def decode(text: str | bytes, where: str, newest: int = 1) -> Json:
    """The record in `text`, with its `format`. `where` names it in errors."""
    try:
        record = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise unreadable(where, f"it is not JSON ({error})") from None
    if not isinstance(record, dict) or type(record.get("format")) is not int or record["format"] < 1:
        raise unreadable(where, "it has no format version")
    if record["format"] > newest:
        raise UnreadableRecord(
            f"{where} has format {record['format']}, and this release reads up to {newest}. "
            "It was left untouched. Upgrade edgeops.maintenance."
        )
    return record


def unreadable(where: str, cause: str) -> UnreadableRecord:
    return UnreadableRecord(f"Cannot read {where}: {cause}. It was left untouched. Repair it, or remove it.")
