"""The manifests inside a ConfigMap's value: YAML or JSON, one or several."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from .._core.data import Json
from .._core.errors import MissingLibrary
from .._core.yaml_faults import located

try:
    import yaml

    INSTALLED = True
except ImportError:
    INSTALLED = False

# Aliases can make a short text into more values than memory holds.
MOST_VALUES = 200_000


class Undecodable(Exception):
    """Says where, and never quotes the text, which may hold a Secret."""


def parse(text: str) -> list[Json]:
    if not INSTALLED:
        raise MissingLibrary("PyYAML")
    try:
        found = [item for item in _load(text) if item is not None]
        _limit(found)
        plain: list[Json] = json.loads(json.dumps(found, default=str))
    except yaml.YAMLError as error:
        raise Undecodable(f"is not valid YAML{located(error, text)}") from None
    except (RecursionError, TypeError, ValueError, LookupError, AttributeError):
        raise Undecodable("is nested too deeply, or holds a value that JSON cannot") from None
    if not all(isinstance(item, dict) for item in plain):
        raise Undecodable("holds a document that is not an object")
    return plain


def _load(text: str) -> list[Any]:
    with contextlib.suppress(ValueError):
        return [json.loads(text)]
    return list(yaml.safe_load_all(text))


def _limit(found: list[Any]) -> None:
    unseen, count, size = list(found), 0, 0
    while unseen:
        value = unseen.pop()
        inner = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ()
        count += len(inner)
        size += len(value) if isinstance(value, (str, bytes)) else 0
        if count > MOST_VALUES or size > 16 * 2**20:
            raise Undecodable(f"expands to more than {MOST_VALUES} values or 16 MiB")
        unseen += inner
