"""Reading variables as people type them: as YAML, as `-e` text, or as a survey's answers."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import TypeVar

from .._ansible import converted, entries_of
from .._core.errors import MaintenanceError
from .._core.operation import LONGEST_TIMEOUT
from .._core.yaml_faults import located
from .._windows.times import read_length

T = TypeVar("T")
D = TypeVar("D")
# A variable's value by its name, or None if it is not defined.
Lookup = Callable[[str], object]
# From a value that is not blank, and its variable's name, to the typed value.
Reader = Callable[[object, str], T]
_MOST_SLIPS = 2


@dataclass(frozen=True)
class Spec:
    """What a role's argument spec has for a variable. Raw lets a survey's text and blanks through to the reader."""

    type: str = "raw"
    elements: str = ""
    choices: tuple[str, ...] = ()
    # Also where the role's default is empty, or follows another variable.
    shows_default: bool = False


RAW = Spec()
STR = Spec("str")


@dataclass(frozen=True)
class Setting:
    """One row of the table in change.py."""

    read: Reader[object]
    # What a blank stands for. None leaves the choice to the module that takes it.
    default: object
    # Whether an approved plan holds a run to the value.
    bound: bool
    # The variable whose value it has unless it is set.
    follows: str
    # For the role's defaults, where that is not `default`.
    role_default: object
    spec: Spec


def variable(
    read: Reader[T], default: D, *, bound: bool = True, follows: str = "", role_default: object = None, spec: Spec = RAW
) -> T | D:
    """A field that is read from the variable of its name. The docstring below the field is its description."""
    return field(default=default, metadata={"setting": Setting(read, default, bound, follows, role_default, spec)})


@functools.cache
def settings_in(kind: type) -> dict[str, Setting]:
    """By the names of the dataclass's fields."""
    return {item.name: item.metadata["setting"] for item in fields(kind) if "setting" in item.metadata}


def names_of(kind: type, prefix: str) -> list[str]:
    return [prefix + name for name in settings_in(kind)]


def read_all(
    kind: type, prefix: str, lookup: Lookup, faults: list[str], wanted: Callable[[str], bool] = bool
) -> dict[str, object]:
    """The fields of a dataclass. A bad value is left at its default, and adds to `faults`."""
    values = {}
    for name, setting in settings_in(kind).items():
        try:
            if wanted(name) and not is_blank(value := lookup(prefix + name)):
                values[name] = setting.read(value, prefix + name)
        except MaintenanceError as error:
            faults.append(str(error))
    return values


def build(kind: Callable[..., T], values: Mapping[str, object]) -> T:
    """The dataclass with what `read_all` gave. `variable` holds each reader to its field's type."""
    return kind(**values)


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def as_given(value: object, name: str) -> object:
    return value


def text(value: object, name: str) -> str:
    if isinstance(value, (dict, list)):
        raise MaintenanceError(f"{name} is a {'list' if isinstance(value, list) else 'dict'}. Give it as text.")
    return str(value).strip()


def text_up_to(longest: int) -> Reader[str]:
    def read(value: object, name: str) -> str:
        if len(given := text(value, name)) > longest:
            raise MaintenanceError(f"{name} has {len(given)} characters. Shorten it to {longest}.")
        return given

    return read


def one_of(*choices: str) -> Reader[str]:
    def read(value: object, name: str) -> str:
        if (given := text(value, name)) not in choices:
            raise MaintenanceError(f"{name} is {given[:80]!r}. It must be one of: {', '.join(choices)}.")
        return given

    return read


def flag(value: object, name: str) -> bool:
    return bool(converted("bool", value, f"{name} is {str(value)[:80]!r}. Give true or false."))


def at_least(least: int) -> Reader[int]:
    def read(value: object, name: str) -> int:
        fault = f"{name} is {str(value)[:80]!r}. Give a whole number, {least} or more."
        if isinstance(value, bool) or (number := int(converted("int", value, fault))) < least:
            raise MaintenanceError(fault)
        return number

    return read


def seconds(value: object, name: str) -> int:
    if (length := int(read_length(value, name).total_seconds())) > LONGEST_TIMEOUT:
        raise MaintenanceError(f"{name} is {value}, which is over {LONGEST_TIMEOUT // 86400} days. Shorten it.")
    return length


def seconds_or_zero(value: object, name: str) -> int:
    return 0 if str(value).strip() == "0" else seconds(value, name)


def mapping(value: object, name: str) -> dict[str, object] | None:
    if not value:
        return None
    # The value is not quoted, as it may hold a password.
    given: dict[str, object] = converted("dict", value, f"{name} is not a dict. Write it as keys and values.")
    return given


def items(value: object, name: str) -> list[object] | None:
    if isinstance(value, dict):
        return [value] if value else None
    return list(value if isinstance(value, list) else entries_of(str(value))) or None


def typed_as_yaml(read: Reader[T]) -> Reader[T]:
    """A survey and `-e name=value` can only give text."""

    def parsed(value: object, name: str) -> T:
        if not isinstance(value, str):
            return read(value, name)
        import yaml

        try:
            return read(yaml.safe_load(value), name)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise MaintenanceError(f"{name} is not valid YAML{located(error, value)}. Correct it.") from None

    return parsed


def urls(value: object, name: str) -> list[str]:
    """A URL may have commas, and is never quoted, as it may hold a secret."""
    if isinstance(value, dict):
        raise MaintenanceError(f"{name} is a dict. Give a list of URLs.")
    return [url for item in (value if isinstance(value, list) else [value]) if item for url in str(item).split()]


def paths(value: object, name: str) -> list[str]:
    given = [item for item in (value if isinstance(value, list) else [value]) if item]
    if any(isinstance(item, dict | list) or "{" in str(item) for item in given):
        # Not quoted: it may be a secret that was pasted in place of its path.
        raise MaintenanceError(f"{name} holds content. Give the path of a file.")
    return [line.strip() for item in given for line in str(item).splitlines() if line.strip()]


def likely_typos(given: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Each unknown name that is one or two slips from a known one, or lacks one of its words, with that one."""
    known = sorted(known)
    typos = {}
    for name in sorted(set(given).difference(known)):
        near = [(_slips(name, other), other) for other in known if abs(len(other) - len(name)) <= _MOST_SLIPS]
        # Two slips in a word of four letters make another word.
        if near and min(near)[0] <= (_MOST_SLIPS if len(min(near)[1].partition("_")[2]) > 4 else 1):
            typos[name] = min(near)[1]
        elif longer := next((other for other in known if name in _shortened(other)), ""):
            typos[name] = longer
    return typos


def _shortened(name: str) -> set[str]:
    """Without one word. A single word that is left may well be the user's own, unless it is one of the packages'."""
    prefix, *words = name.split("_")
    droppable = (at for at, word in enumerate(words) if len(words) > 2 or word == "packages")
    return {"_".join([prefix, *words[:at], *words[at + 1 :]]) for at in droppable}


def is_used(name: str, sources: Iterable[str]) -> bool:
    """Whether any of these texts names the variable, other than to define it."""
    use = re.compile(rf"""(?<!\w){re.escape(name)}(?!\w|["']?\s*(:\s|=[^=]))""")
    return any(use.search(source) for source in sources)


def _slips(one: str, other: str) -> int:
    """How many letters are added, dropped, changed, or swapped with their neighbour."""
    rows = [list(range(len(other) + 1))]
    for i, letter in enumerate(one, 1):
        row = [i]
        for j, theirs in enumerate(other, 1):
            row.append(min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (letter != theirs)))
            if i > 1 and j > 1 and (letter, one[i - 2]) == (other[j - 2], theirs):
                row[-1] = min(row[-1], rows[-2][j - 2] + 1)
        rows.append(row)
    return rows[-1][-1]
