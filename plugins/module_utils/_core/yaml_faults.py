"""Saying where a YAML text is broken. The parser's own message quotes the line, which may hold a secret."""

from __future__ import annotations

_UNSEEN = {"\t": "a tab", "\xa0": "a no-break space", "```": "a Markdown fence"}


def located(error: Exception, text: str) -> str:
    """The end of a sentence that begins "is not valid YAML"."""
    if (mark := getattr(error, "problem_mark", None)) is None:
        return ""
    lines = text.splitlines()
    # The parser may notice a fault only on the next line.
    for number in (mark.line, mark.line - 1):
        for sign, name in _UNSEEN.items():
            if 0 <= number < len(lines) and sign in lines[number]:
                return f" at line {number + 1}, which has {name}"
    return f" at line {mark.line + 1}"
