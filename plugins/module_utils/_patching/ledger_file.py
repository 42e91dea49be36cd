"""Reading and writing a host's ledger, with nothing but a shell there."""

from __future__ import annotations

import json
import shlex
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from .._core import records
from .._core.errors import Finding, MaintenanceError, Refused
from .._power.host_mark import FOLDER
from .failures import FREE_SPACE
from .ledger import TESTS, Ledger, Unproven
from .shell import Parts, Shell, part

FILE = f"{FOLDER}/ledger.json"
DAMAGED = f"{FILE}.damaged"
FORMAT = 1
# Seconds for a round trip that waits for no package manager.
QUICK = 45.0
_LARGEST = 4_000_000
_LATEST_TIME = 2**37
# A script is one argument of a program, and Linux allows 128 kB for that.
_PIECE = 48_000
_ATTEMPTS = 5
_OVERTAKEN = 75
# Keys that are left out while they are empty.
_OPTIONAL = ("going_back", "taken_back", "went_back", "reboot_due", "stamp", "trials")

# A folder that cannot be searched may well hold a ledger.
_IS_ABSENT = f"[ ! -e {FILE} ] && [ ! -L {FILE} ] && {{ [ ! -d {FOLDER} ] || [ -x {FOLDER} ]; }}"
_CHECKSUM = f"{{ [ -f {FILE} ] && cksum <{FILE}; }} 2>/dev/null"
# The checksum comes first: if another run writes between the two, our own write is then turned down.
READ = (
    part("now", "date +%s")
    + part("ledger_sum", _CHECKSUM)
    + part("no_ledger", _IS_ABSENT)
    + part("ledger", rf'[ -f {FILE} ] && head -c {_LARGEST} {FILE} | tr -c "\n\t -~" "[\001*]"')
    + part("ledger_writable", f"f={FOLDER}; while [ ! -e $f ]; do f=$(dirname $f); done; [ -w $f ]")
)
_COMMIT = """
[ "$(wc -c <{new})" -eq {size} ] || exit {overtaken}
sync {new}
umask 077; exec 9>>ledger.lock; ! command -v flock >/dev/null || flock 9
[ "$({checksum})" = {expected} ] || exit {overtaken}
{keep_aside}
mv -f {new} {file}; rm -f ledger.*.new; sync . ..
"""
# A copy, so that no moment is without a ledger that says that something is owed.
_KEEP_ASIDE = f"rm -rf {DAMAGED}; if [ -f {FILE} ]; then cp {FILE} {DAMAGED}; else mv {FILE} {DAMAGED}; fi"


@dataclass(frozen=True)
class Reading:
    """A damaged file reads as a ledger that owes tests."""

    ledger: Ledger
    # The host's clock.
    now: int
    checksum: str
    is_damaged: bool
    is_writable: bool


def encode(ledger: Ledger) -> str:
    record = asdict(ledger, dict_factory=lambda items: {key: one for key, one in items if one or key not in _OPTIONAL})
    # Each layer of Ansible's quoting makes five characters of an apostrophe.
    return records.encode(record, FORMAT).replace("'", "\\u0027") + "\n"


def decode(text: str, where: str) -> Ledger:
    """Raises ValueError if it is damaged, and UnreadableRecord if a newer release wrote it."""
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON" if text.strip() else "it is empty") from None
    if not isinstance(record, dict) or type(record.get("format")) is not int or record["format"] < 1:
        raise ValueError("it has no format version")
    ledger: Ledger = _typed(Ledger, records.decode(text, where, FORMAT), "it")
    if ledger.unproven and not ledger.unproven.checks:
        raise ValueError("its unproven work names no check")
    return ledger


_fields = cache(get_type_hints)


def _typed(kind: Any, value: object, name: str) -> Any:
    """`value` from JSON as a `kind`. Named tuples are stored as lists, which keeps thousands of packages small."""
    if isinstance(kind, UnionType):
        return None if value is None else _typed(get_args(kind)[0], value, name)
    if kind in (str, bool, int):
        if type(value) is kind and not (isinstance(value, int) and not 0 <= value < _LATEST_TIME):
            return value
    elif get_origin(kind) is tuple:
        if isinstance(value, list):
            return tuple(_typed(get_args(kind)[0], item, name) for item in value)
    else:
        return _typed_record(kind, value, name)
    raise ValueError(f"{name} has the wrong type")


def _typed_record(kind: Any, value: object, name: str) -> Any:
    fields = _fields(kind)
    if not is_dataclass(kind):
        value = dict(zip(fields, value, strict=True)) if isinstance(value, list) and len(value) == len(fields) else None
    if not isinstance(value, dict):
        raise ValueError(f"{name} has the wrong type")
    fields = {field: inner for field, inner in fields.items() if field in value or field not in _OPTIONAL}
    if missing := [field for field in fields if field not in value]:
        raise ValueError(f"its {missing[0]} is missing")
    return kind(**{field: _typed(inner, value[field], f"its {field}") for field, inner in fields.items()})


def read(label: str, parts: Parts) -> Reading:
    """From the answers to READ."""
    if not parts["now"].text.strip().isdecimal():
        raise MaintenanceError(f"{label} does not tell its time, which its ledger needs. Make date +%s work there.")
    now, ledger, cause = int(parts["now"].text.strip()), Ledger(), ""
    if parts["no_ledger"].code:
        try:
            ledger = decode(parts["ledger"].text, f"{FILE} on {label}")
        except ValueError as error:
            cause = str(error) if parts["ledger_sum"].code == 0 else "it cannot be read"
            why = (
                f"the ledger {FILE} was found damaged ({cause}), so nothing shows that earlier work passed its tests. "
                "Run with your tests, or check the host yourself and remove that file"
            )
            ledger = Ledger(unproven=Unproven("", "", "", now, TESTS, why))
    return Reading(ledger, now, parts["ledger_sum"].text.strip(), bool(cause), parts["ledger_writable"].code == 0)


def update(shell: Shell, reading: Reading, edit: Callable[[Ledger], Ledger]) -> None:
    """Writes nothing if the edit changes nothing. If another run has written meanwhile, the edit is made again."""
    for _ in range(_ATTEMPTS):
        if (edited := edit(reading.ledger)) == reading.ledger or _write(shell, reading, encode(edited)):
            return
        reading = read(shell.label, shell.ask(READ, QUICK))
    raise MaintenanceError(f"Another run keeps changing {FILE} on {shell.label}. Let it end, and run again.")


def refuse_if_read_only(label: str, reading: Reading) -> None:
    if not reading.is_writable:
        message = f"It cannot write to {FOLDER}, so a failure of this work would be forgotten."
        remedy = "Set maintain_become to true, or make that folder writable for the user who logs in."
        raise Refused("record the work", [Finding("ledger_not_writable", label, message, remedy)])


def _write(shell: Shell, reading: Reading, text: str) -> bool:
    """False if the file is no longer the one that was read."""
    refuse_if_read_only(shell.label, reading)
    new = f"ledger.{uuid.uuid4().hex}.new"
    scripts = [f"printf %s {shlex.quote(text[at : at + _PIECE])} >>{new}" for at in range(0, len(text), _PIECE)]
    scripts[-1] += _COMMIT.format(
        new=new,
        file=FILE,
        size=len(text),
        checksum=_CHECKSUM,
        expected=shlex.quote(reading.checksum),
        overtaken=_OVERTAKEN,
        keep_aside=_KEEP_ASIDE if reading.is_damaged else "",
    )
    for script in scripts:
        guarded = f'set -e; mkdir -p {FOLDER}; cd {FOLDER}; trap "[ \\$? = 0 ] || rm -f {new}" EXIT\n{script}'
        written = shell.ask(part("written", guarded), QUICK)["written"]
        if written.code == _OVERTAKEN:
            return False
        if written.code:
            said = shell.run.masked(written.text.strip())[-300:] or "nothing"
            raise MaintenanceError(f"Could not write {FILE} on {shell.label}. {FREE_SPACE}\nIt says: {said}")
    return True
