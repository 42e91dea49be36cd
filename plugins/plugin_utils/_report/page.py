"""A report as one self-contained HTML page."""

from __future__ import annotations

from ...module_utils._core.data import Json
from .sections import tables
from .templates import template
from .timeline import timeline
from .topology import drawing
from .verdict import BAD, summary, verdict

_TONES = {
    **dict.fromkeys(("done", "safe", "current", "restored"), "good"),
    **dict.fromkeys((*BAD, "more than planned"), "bad"),
    **dict.fromkeys(("yes", "expected", "uncertain", "behind", "deferred", "parked", "paused", "disable"), "warning"),
    "working": "busy",
}


def as_html(report: Json) -> str:
    return template("report.html.j2").render(
        report=report,
        verdict=verdict(report),
        summary=summary(report),
        tables=tables(report),
        timeline=timeline(report["actions"]),
        drawing=drawing(report["topology"], report["services"]) if report["topology"] else "",
        tones=_TONES,
    )
