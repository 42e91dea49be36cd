"""What an IPMI BMC has put in its System Event Log since a given entry."""

from __future__ import annotations

from collections.abc import Sequence

from .base import MOST_ENTRIES, Declined, LogMarks
from .ipmi import Ipmi

_FIRST, _LAST = 0x0000, 0xFFFF
_NO_SUCH_ENTRY = 0xCB
_SYSTEM_EVENT, _SENSOR_SPECIFIC, _DEASSERTED = 0x02, 0x6F, 0x80


def log_marks(bmc: Ipmi) -> LogMarks:
    last = _entry(bmc, _LAST)
    return [[_word(last[2:4]) if last else _FIRST]]


def entries_since(bmc: Ipmi, marks: LogMarks) -> list[str]:
    """The first few, as each costs a login. If the marked entry is gone, the log was cleared, and all of it is new."""
    ((mark, *_), *_) = marks
    marked = _entry(bmc, mark) if mark != _FIRST else ()
    following = _word(marked[:2]) if marked else _FIRST
    lines: list[str] = []
    while following != _LAST and len(lines) < MOST_ENTRIES and (entry := _entry(bmc, following)):
        following = _word(entry[:2])
        lines.append(_described(entry[2:]))
    return lines


def _entry(bmc: Ipmi, number: int) -> Sequence[int]:
    """The id of the next entry, and then this one's 16 bytes. Empty if there is none."""
    try:
        data = bmc.log_entry(number)
    except Declined as error:
        if error.code != _NO_SUCH_ENTRY:
            raise
        return ()
    return data if len(data) >= 18 else ()


def _described(record: Sequence[int]) -> str:
    # The client has made sure that the library is there.
    from pyghmi.ipmi.private import constants

    name = f"SEL {_word(record[:2])}"
    if record[2] != _SYSTEM_EVENT:
        return f"{name}: the maker's own record {bytes(record[2:]).hex()}"
    kind, sensor, event, offset = record[10], record[11], record[12], record[13] & 0x0F
    meanings = constants.sensor_type_offsets.get(kind, {}) if event & ~_DEASSERTED == _SENSOR_SPECIFIC else {}
    said = meanings.get(offset, {}).get("desc") or f"event {bytes(record[12:16]).hex()}"
    subject = constants.sensor_type_codes.get(kind, f"Sensor type {kind:#04x}")
    return f"{name}: {subject} (sensor {sensor:#04x}): {said}{', no longer' if event & _DEASSERTED else ''}"


def _word(data: Sequence[int]) -> int:
    return int.from_bytes(data, "little")
