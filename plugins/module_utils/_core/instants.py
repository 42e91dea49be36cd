"""A moment that one task hands to another."""

from __future__ import annotations

import contextlib
from datetime import datetime

from .errors import MaintenanceError


def zoned_instant(text: str, option: str) -> datetime:
    with contextlib.suppress(ValueError):
        if (moment := datetime.fromisoformat(text.strip())).tzinfo:
            return moment
    raise MaintenanceError(f"{option} is {text[:80]!r}. Give a time with its zone, such as 2030-01-31T04:00:00Z.")


def age_text(seconds: int | None) -> str:
    if seconds is None:
        return ""
    minutes, hours, days = seconds // 60, seconds // 3600, seconds // 86400
    if days:
        return f"{days} d {hours % 24} h"
    return f"{hours} h {minutes % 60} min" if hours else f"{minutes} min" if minutes else f"{seconds} s"
