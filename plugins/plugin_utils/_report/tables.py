"""A report as Markdown, and as text that fits the terminal."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator

from ansible.utils.display import Display

from ...module_utils._core.data import Json
from ...module_utils._rollout.progress import printable
from .sections import Table, tables
from .verdict import out_of_service, summary, verdict

# On the terminal. The files have everything.
_MOST_ROWS, _MOST_NAMES = 100, 6
# A column of sentences that would be narrower goes below its row.
_NARROWEST = 24
_PLAIN_WIDTH = 79
_GAP, _INDENT = "  ", "    "
# An entry of maintain_workloads is not broken over lines, so that it can be pasted.
_ENTRY, _GLUE = re.compile(r"\{namespace: [^}]*\}"), "\0"


def as_markdown(report: Json) -> str:
    said = verdict(report)
    lines = [f"# {_escaped(report['title'])}: {_escaped(report['id'])}", ""]
    lines += [" ".join([f"**{said.headline}**", *map(_escaped, said.advice)]), "", _escaped(summary(report))]
    for table in tables(report):
        headings, *rows = ([_escaped(cell) for cell in row] for row in [table.headings, *table.rows])
        lines += ["", f"## {table.title}", ""]
        lines += [f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows]]
    for owner in report["owners"]:
        lines += [
            "",
            f"## Notice to {_escaped(owner['owner'])}",
            "",
            *(f"    {t}" for t in owner["notice"].splitlines()),
        ]
    return "\n".join(lines) + "\n"


def as_text(report: Json, width: int = 0) -> str:
    """The verdict is at both ends, as a terminal shows only the last lines."""
    width, said = width or Display().columns or _PLAIN_WIDTH, verdict(report)
    lines = ["", *_wrapped(printable(" ".join([said.headline, *out_of_service(report)])), width)]
    for table in tables(report, _MOST_NAMES):
        shown = table.rows if table.is_urgent else table.rows[:_MOST_ROWS]
        lines += ["", table.title.upper(), *_laid_out(table, shown, width)]
        if left := len(table.rows) - len(shown):
            lines.append(f"... and {left} more, which the report's files list.")
    ending = [printable(" ".join([said.headline, *said.advice])), printable(summary(report))]
    return "\n".join([*lines, "", *(line for text in ending for line in _wrapped(text, width))])


def _laid_out(table: Table, shown: list[list[str]], width: int) -> Iterator[str]:
    headings, *rows = ([printable(cell) for cell in row] for row in [table.headings, *shown])
    widths = _widths(headings, rows, width)
    kept = len(widths)
    yield from _line(headings[:kept], widths)
    yield _GAP.join("-" * each for each in widths)
    for row in rows:
        yield from _line(row[:kept], widths)
        below = [f"{heading}: {cell}" for heading, cell in zip(headings[kept:], row[kept:], strict=True) if cell]
        for text in ["; ".join(below)] if sum(map(len, below)) < 1.5 * width and not table.is_urgent else below:
            yield from (_INDENT + line for line in _wrapped(text, width - len(_INDENT)))


def _widths(headings: list[str], rows: list[list[str]], width: int) -> list[int]:
    """Of the first columns, as many as fit."""
    columns = [(heading, [row[n] for row in rows]) for n, heading in enumerate(headings)]
    wanted = [max(map(len, [heading, *cells])) for heading, cells in columns]
    widths: list[int] = []
    for heading, cells in columns:
        longest_word = max(len(word) for text in [heading, *cells] for word in _glued(text).split(" "))
        least = max(longest_word, min(_NARROWEST, max(map(len, cells))))
        if widths and sum(widths) + len(_GAP) * len(widths) + least > width:
            break
        widths.append(least)
    spare = width - sum(widths) - len(_GAP) * (len(widths) - 1)
    while spare > 0 and (narrow := [n for n, each in enumerate(widths) if each < wanted[n]]):
        for n in narrow[:spare]:
            widths[n] += 1
        spare -= len(narrow)
    return widths


def _line(cells: list[str], widths: list[int]) -> Iterator[str]:
    wrapped = [_wrapped(cell, width) for cell, width in zip(cells, widths, strict=True)]
    for depth in range(max(map(len, wrapped))):
        parts = ("".join(cell[depth : depth + 1]).ljust(width) for cell, width in zip(wrapped, widths, strict=True))
        yield _GAP.join(parts).rstrip()


def _wrapped(text: str, width: int) -> list[str]:
    """Names stay whole, so that they can be copied."""
    lines = textwrap.wrap(_glued(text), width, break_long_words=False, break_on_hyphens=False)
    return [line.replace(_GLUE, " ") for line in lines]


def _glued(text: str) -> str:
    return _ENTRY.sub(lambda found: found[0].replace(" ", _GLUE), text)


def _escaped(text: str) -> str:
    text = text if text.isprintable() else printable(text)
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)
