"""The templates of the pages, which escape all that they are given."""

from __future__ import annotations

import functools
from pathlib import Path

import jinja2


@functools.cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    return environment.from_string(Path(__file__).with_name(name).read_text(encoding="utf-8"))
