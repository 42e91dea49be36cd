"""A module's message, in the names that the user of a playbook types."""

from __future__ import annotations

import re

from .._core.data import Json
from .change import KNOWN

_VARIABLE_OF = {
    **{name.partition("_")[2]: name for name in sorted(KNOWN, reverse=True)},
    **{name: f"maintain_lockdown_{name}" for name in ("undo_after", "keep_links")},
    "etcd_endpoints": "maintain_etcd.endpoints",
}
# A name of one word is also plain English, so it is known only by what stands before it.
_LEAD = r"(?:[Ss]et|[Rr]aise|longer|with|without) (?=(?:force|restart|timeout|retry|recover)\b)"
_OPTION = re.compile(rf"(?<![\w./'-])(?:({_LEAD})(\w+)|([a-z]+_[a-z_]+))(?![\w/'-])")
_BOTH_NAMES = re.compile(r"\b\w+ \(((?:maintain|upgrade)_\w+)\)")
_PHRASES = {
    "leave with state: absent": "run restore",
    "Use driver: direct": "Set maintain_driver to direct",
    "use driver: direct": "set maintain_driver to direct",
    "lockdown off (maintain_lockdown)": "maintain_lockdown off",
    "add that to services": "add that to maintain_lockdown_services",
    "the links in links": "the links in maintain_lockdown_links",
    "Leave links out": "Leave maintain_lockdown_links out",
}


def in_role_words(text: str) -> str:
    for phrase, ours in _PHRASES.items():
        text = text.replace(phrase, ours)
    text = _BOTH_NAMES.sub(lambda found: found[1] if found[1].endswith(found[0].split()[0]) else found[0], text)
    return _OPTION.sub(lambda found: (found[1] or "") + _VARIABLE_OF.get(name := found[2] or found[3], name), text)


def reworded(result: Json) -> Json:
    """A finding's message may quote a user's text, and is left alone unless it begins with an option."""
    findings = {
        key: [row | {"remedy": in_role_words(row["remedy"])} for row in result[key]]
        for key in ("blockers", "cautions")
        if key in result
    }
    return result | findings | ({"msg": in_role_words(str(result["msg"]))} if result.get("failed") else {})
