"""A report as one self-contained HTML page."""

from __future__ import annotations

from pathlib import Path

import jinja2

from ...module_utils._core.data import Json
from .tables import summary, tables
from .timeline import timeline
from .topology import drawing

_HIGHLIGHTED = ("done", "safe", "failed", "blocked", "yes", "deferred", "disable")


def as_html(report: Json) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    return environment.from_string(Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8")).render(
        report=report,
        summary=summary(report),
        tables=tables(report),
        timeline=timeline(report["actions"]),
        drawing=drawing(report["topology"], report["services"]) if report["topology"] else "",
        highlighted=_HIGHLIGHTED,
    )
