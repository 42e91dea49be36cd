"""Health checks as people write them, read into one form. Pure."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from .._clients.alertmanager import ALERTMANAGER_OPTIONS, checked_tenant
from .._clients.http import ACCESS_OPTIONS, checked_url
from .._core.data import Json, listing
from .._core.each import read_each
from .._core.errors import MaintenanceError
from .fields import Value, steps_of

MOST_CHECKS = 50
_LONGEST_TEXT = 10_000
# Each sort of check is known by one key.
_KEYS = {
    "kind": ("api_version", "kind", "namespace", "name", "label_selectors", "condition", "field", "equals"),
    "url": ("url", *ACCESS_OPTIONS),
    "alerts": ("alerts", *ALERTMANAGER_OPTIONS),
}
_API_VERSION = re.compile(r"([a-z0-9][-a-z0-9.]*/)?v[0-9][a-z0-9]*")
_CONDITION = re.compile(r"[^\s=!]+(=(true|false|unknown))?", re.IGNORECASE)
_MATCHER = re.compile(r"""\s*(\w+)\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|(?![=~'])(?:[^",{]|\{[\d,]+\})*)\s*(?:,|$)""")
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}


def read_checks(value: Any, name: str) -> list[Json]:
    """From a list, one check, or their JSON. What it returns reads as itself. No error quotes a login."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not isinstance(value, list | dict):
        raise MaintenanceError(f"{name} is not a list of checks. Write it in YAML or JSON, such as [{{url: ...}}].")
    entries = value if isinstance(value, list) else [value] if value else []
    if len(entries) > MOST_CHECKS:
        raise MaintenanceError(f"{name} has {len(entries)} checks. Give up to {MOST_CHECKS}, or use label_selectors.")
    return read_each(entries, _check, f"{name}, check")


def shown_url(url: str) -> str:
    """Without its login and its query, which may be secrets."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}{'?...' if parts.query else ''}"


def parts_of(matcher: str) -> tuple[str, str, str]:
    """The label, the operator and the value of a matcher that `read_checks` gave."""
    found = _MATCHER.match(matcher)
    assert found
    label, operator, quoted = found.groups()
    return label, operator, re.sub(r'\\(["\\])', r"\1", quoted[1:-1])


def _check(entry: Any) -> Json:
    sorts = [key for key in _KEYS if isinstance(entry, dict) and key in entry]
    if len(sorts) != 1:
        raise MaintenanceError("It must be a dict with exactly one of the keys kind, url and alerts.")
    keys = _KEYS[sort := sorts[0]]
    if unknown := sorted(str(key)[:40] for key in entry.keys() - set(keys)):
        raise MaintenanceError(f"It has {listing(unknown)}. A check with {sort} takes: {', '.join(keys)}.")
    given = {key: item for key, item in entry.items() if item is not None and item != ""}
    if "field" in given and entry.get("equals") == "":
        given["equals"] = ""
    check: Json = {
        key: _READERS[key](item, key) if key in _READERS else _text(item, key) for key, item in given.items()
    }
    of_a_field = [key for key in ("field", "equals") if key in check]
    if of_a_field and "condition" in check:
        raise MaintenanceError(f"It has both condition and {of_a_field[0]}. Give condition, or field and equals.")
    wanted = ("field", "equals") if of_a_field else ("condition",)
    required = ("api_version", "kind", *wanted) if sort == "kind" else (sort,)
    if missing := [key for key in required if check.get(key, "") == ""]:
        instead = ", or field and equals" if "condition" in missing else ""
        raise MaintenanceError(f"It has no {' and no '.join(missing)}{instead}. Add that.")
    if check.get("name") and check.get("label_selectors"):
        raise MaintenanceError("It has both name and label_selectors. Give one of them.")
    return check


def _text(value: Any, key: str) -> str:
    if isinstance(value, dict | list | bool) or len(text := str(value).strip()) > _LONGEST_TEXT:
        raise MaintenanceError(f"{key} must be text of up to {_LONGEST_TEXT} characters. Put it in quotes.")
    return text


def _flag(value: Any, key: str) -> bool:
    if (flag := _FLAGS.get(str(value).strip().lower())) is None:
        raise MaintenanceError(f"{key} is {str(value)[:80]!r}. Give true or false.")
    return flag


def _shaped(pattern: re.Pattern[str], examples: str) -> Callable[[Any, str], str]:
    def read(value: Any, key: str) -> str:
        if not pattern.fullmatch(text := _text(value, key)):
            raise MaintenanceError(f"{key} is {text[:80]!r}. Write it as {examples}.")
        return text

    return read


def _field(value: Any, key: str) -> str:
    steps_of(text := _text(value, key))
    return text


def _accepted(value: Any, key: str) -> list[Value]:
    items = value if isinstance(value, list) else [value]
    if not items or any(item is None or isinstance(item, dict | list) for item in items):
        raise MaintenanceError(f"{key} must be a value, such as HEALTH_OK, 3 or true, or a list of such values.")
    return [
        item if isinstance(item, int) or (isinstance(item, float) and math.isfinite(item)) else _text(item, key)
        for item in items
    ]


def _url(value: Any, key: str) -> str:
    url = _text(value, key)
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        # An @ after the host is the rest of a password, which would be shown as the path.
        plain = url.isprintable() and " " not in url and "@" not in parts.path + parts.fragment
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise MaintenanceError(f"{key} is not an HTTP URL. Write it as https://host:port/path, with %40 for an @ in it.")


def _root(value: Any, key: str) -> str:
    return checked_url(_text(value, key), key)


def _selectors(value: Any, key: str) -> list[str]:
    if isinstance(value, dict):
        return [f"{label}={_text(item, key)}" for label, item in value.items()]
    return [text for item in (value if isinstance(value, list) else [value]) if (text := _text(item, key))]


def _matchers(value: Any, key: str) -> list[str]:
    """Each as Alertmanager's `filter` takes it. None at all match every alert."""
    if isinstance(value, dict):
        if odd := [label for label in value if not re.fullmatch(r"\w+", str(label))]:
            raise MaintenanceError(f"{key} has the label {str(odd[0])[:80]!r}. Write a list, such as [team!=db].")
        return [f"{label}={_quoted(_text(item, key))}" for label, item in value.items()]
    matchers = []
    for item in value if isinstance(value, list) else [value]:
        text, at = _text(item, key), 0
        text = text[1:-1].strip() if text.startswith("{") and text.endswith("}") else text
        while at < len(text):
            if not (found := _MATCHER.match(text, at)):
                raise MaintenanceError(f'{key} holds {text[:80]!r}. Write severity=critical, or alertname=~"Etcd.*".')
            label, operator, wanted = found.groups()
            matchers.append(label + operator + (wanted if wanted.startswith('"') else _quoted(wanted.strip())))
            at = found.end()
    return matchers


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


_READERS: dict[str, Callable[[Any, str], Any]] = {
    "api_version": _shaped(_API_VERSION, "v1 or apps/v1"),
    "condition": _shaped(_CONDITION, "Available or Degraded=False"),
    "field": _field,
    "equals": _accepted,
    "label_selectors": _selectors,
    "url": _url,
    "alerts": _matchers,
    "alertmanager_url": _root,
    "alertmanager_tenant": lambda value, key: checked_tenant(_text(value, key)),
    "validate_certs": _flag,
    "alertmanager_validate_certs": _flag,
}
