"""A field of an object: its path as kubectl's users write it, and whether its value is an accepted one. Pure."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from .._core.data import Json, listing
from .._core.errors import Finding, MaintenanceError
from .._core.secret_search import is_secret_name, without_secrets
from .probe import REPAIR

Value = str | int | float | bool

_MOST_STEPS = 50
_LONGEST_SHOWN = 200
_QUOTED = r"""(?:'[^']*'|"[^"]*")"""
_NAME = r"""(?:\\.|[^\s.\[\]{}()'"\\*=,|])+"""
_STEP = re.compile(
    rf"\.(?P<key>{_NAME}|{_QUOTED})"
    rf"|\.?\[\s*(?:(?P<item>-?[0-9]{{1,9}}|{_QUOTED})|\*"
    rf"|\?\(\s*@\.(?P<where>[\w-]+)\s*==\s*(?P<has>{_QUOTED}|[\w.-]+)\s*\))\s*\]"
)
_INDEX = re.compile(r"-?[0-9]{1,9}")
# YAML reads all of these as booleans, so `equals: On` arrives as true.
_WORDS = {True: ("true", "yes", "on"), False: ("false", "no", "off")}


@dataclass(frozen=True, slots=True)
class Items:
    """The items of a list that have this value under this key. With no key, all of them."""

    key: str = ""
    value: str = ""


@dataclass(frozen=True, slots=True)
class _DeadEnd:
    """The last thing that a path reached."""

    at: object


Step = str | Items


@functools.lru_cache(maxsize=256)
def steps_of(field: str) -> tuple[Step, ...]:
    path = _unquoted(field.removeprefix("jsonpath="))
    path = (path[1:-1].strip() if path.startswith("{") and path.endswith("}") else path).removeprefix("$")
    path = path if path.startswith((".", "[")) else f".{path}"
    steps: list[Step] = []
    while path:
        if len(steps) == _MOST_STEPS or not (found := _STEP.match(path)):
            raise MaintenanceError(
                f"field cannot be read from {path[:80]!r} on. Write it as status.ceph.health, status.members[0].state "
                "or metadata.labels['example.org/name'], and give the value in equals."
            )
        if name := found["key"] or found["item"]:
            steps.append(re.sub(r"\\(.)", r"\1", _unquoted(name)))
        else:
            steps.append(Items(found["where"] or "", _unquoted(found["has"] or "")))
        path = path[found.end() :]
    return tuple(steps)


def field_finding(subject: str, obj: Json, field: str, accepted: Sequence[Value], is_secret: bool) -> Finding | None:
    """What is wrong with the first value at the path that is not accepted."""
    steps = steps_of(field)
    for found in _reached(obj, steps):
        if isinstance(found, _DeadEnd):
            return Finding("unhealthy", subject, f"It has no field {field}.", _way_on(found.at))
        if not isinstance(found, Value):
            return Finding("unhealthy", subject, f"Its field {field} is not one value.", _way_on(found))
        if any(_equal(found, value) for value in accepted):
            continue
        if is_secret or any(isinstance(step, str) and is_secret_name(step) for step in steps[-1:]):
            message = f"Its field {field} has another value than equals gives. It is secret, so neither is shown."
            return Finding("unhealthy", subject, message, REPAIR + (" A Secret's data is Base64." if is_secret else ""))
        message = f"Its field {field} is {_shown(found)}, and must be {' or '.join(map(_shown, accepted))}."
        return Finding("unhealthy", subject, message, REPAIR)
    return None


def _reached(value: object, steps: Sequence[Step]) -> Iterator[object]:
    """Each value at the path, and a dead end for each branch that has none. So it yields at least once."""
    if not steps:
        yield value
        return
    onward = [(child, rest) for child, rest in _children(value, steps) if child is not None or isinstance(value, list)]
    if not onward:
        yield _DeadEnd(value)
    for child, rest in onward:
        yield from _reached(child, rest)


def _children(value: object, steps: Sequence[Step]) -> list[tuple[object, Sequence[Step]]]:
    """Where the first step leads, each with the steps that are left."""
    step = steps[0]
    if isinstance(value, list):
        if isinstance(step, Items):
            return [(item, steps[1:]) for item in value if _is_chosen(item, step)]
        in_range = _INDEX.fullmatch(step) and -len(value) <= int(step) < len(value)
        return [(value[int(step)], steps[1:])] if in_range else []
    if isinstance(value, dict):
        # The dots of a label's key are seldom escaped. A plain value with steps left over is not what was meant.
        for count in range(1, len(steps) + 1):
            key, rest = ".".join(map(str, steps[:count])), steps[count:]
            if key in value and (not rest or isinstance(value[key], dict | list)):
                return [(value[key], rest)]
    return []


def _is_chosen(item: object, items: Items) -> bool:
    found = item.get(items.key) if isinstance(item, dict) else None
    return not items.key or (isinstance(found, Value) and _equal(found, items.value))


def _equal(found: Value, wanted: Value) -> bool:
    """The field's type decides, as YAML and templates change the type of what the user wrote."""
    if isinstance(wanted, bool):
        return str(found).lower() in _WORDS[wanted]
    if isinstance(found, bool):
        return str(wanted).lower() in _WORDS[found]
    if isinstance(found, str):
        return found == str(wanted)
    try:
        return Decimal(str(found)) == Decimal(str(wanted))
    except InvalidOperation:
        return False


def _way_on(end: object) -> str:
    """Names keys and never values, as those were not asked for and may be secrets."""
    if isinstance(end, dict) and end:
        return f"The path ends at: {listing(sorted(end), 20)}. {REPAIR}"
    if isinstance(end, list) and end:
        return f"The path ends at a list of {len(end)}. Choose from it with [0] or [*]."
    return REPAIR


def _shown(value: Value) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    text = without_secrets(value)
    return repr(text[:_LONGEST_SHOWN]) + ("..." if len(text) > _LONGEST_SHOWN else "")


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text
