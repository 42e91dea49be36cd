"""Who asked for a pause or a parked node, when, and why."""

from __future__ import annotations

import socket

from ..._core.data import Json, timestamp
from ..._core.errors import MaintenanceError
from ..._core.login import login
from ..._core.run import Run
from ..settings import LONGEST_ID, LONGEST_REASON

_FIELDS = ("by", "time", "reason")


def sign(by: str | None, reason: str | None, run: Run) -> Json:
    for name, text, longest in (("by", by, LONGEST_ID), ("reason", reason, LONGEST_REASON)):
        if len(text or "") > longest:
            raise MaintenanceError(f"{name} has {len(text or '')} characters. Shorten it to {longest}.")
    who, why = (
        " ".join(run.masked(text).split()) for text in (by or f"{login()}@{socket.gethostname()}", reason or "")
    )
    return {"by": who, "time": timestamp(), "reason": why}


def is_signature(stored: Json) -> bool:
    return all(isinstance(stored.get(key), str) for key in _FIELDS)


def in_words(signature: Json) -> str:
    when = signature["time"][:16].replace("T", " ")
    return f"by {signature['by']} at {when} UTC: {signature['reason'].rstrip('.') or 'no reason was given'}"
