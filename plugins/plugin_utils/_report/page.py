"""A report as one self-contained HTML page."""

from __future__ import annotations

import functools
from pathlib import Path

import jinja2

from ...module_utils._core.data import Json
from .sections import tables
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
    return _template().render(
        report=report,
        verdict=verdict(report),
        summary=summary(report),
        tables=tables(report),
        timeline=timeline(report["actions"]),
        drawing=drawing(report["topology"], report["services"]) if report["topology"] else "",
        tones=_TONES,
    )


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    return environment.from_string(Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8"))
