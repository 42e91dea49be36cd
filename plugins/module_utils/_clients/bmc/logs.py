"""What a Redfish BMC has logged since a given moment. Its clock drifts, so the moment is a set of entry ids."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator

from ..._core.data import Json
from .base import MOST_ENTRIES, Declined, Faulted, LogMarks
from .inventory import Inventory
from .redfish import Redfish, link, members, objects
from .tasks import id_of

# These hold raw codes, the console's text, files, or what the BMC does itself.
_NOT_EVENTS = re.compile(r"postcode|hostlogger|dump|journal|audit|fault|diagnostic", re.IGNORECASE)
# A counter, or OpenBMC's seconds and a counter.
_ORDERED_ID = re.compile(r"\d{1,18}(_\d{1,9})?")
_MOST_LOGS = 8


def log_marks(bmc: Redfish) -> LogMarks:
    return [[_number_of(log), *max(entries, default=())] for log, entries in _logs(bmc)]


def entries_since(bmc: Redfish, marks: LogMarks) -> list[str]:
    newest_of = {number: tuple(newest) for number, *newest in marks}
    lines = []
    for log, entries in _logs(bmc):
        if (newest := newest_of.get(_number_of(log))) is None:
            continue
        if max(entries, default=()) < newest:
            # The log was cleared, and counts from the start again.
            newest = ()
        for key in sorted(key for key in entries if key > newest)[-MOST_ENTRIES:]:
            # Older BMCs list only links.
            entry = entries[key] if "Id" in entries[key] else bmc.find(link(entries[key], "@odata.id"))
            severity = f" ({entry['Severity']})" if entry.get("Severity") else ""
            said = entry.get("Message") or entry.get("MessageId") or entry.get("SensorType") or "no text"
            lines.append(f"{id_of(log)} {'_'.join(map(str, key))}{severity}: {said}")
    return lines


def _logs(bmc: Redfish) -> Iterator[tuple[str, dict[tuple[int, ...], Json]]]:
    """The path and the entries of each log of the system and of its manager, as far as the account may read them."""
    owners = (bmc.system, _find(bmc, Inventory(bmc).manager_path))
    paths = [path for owner in owners for path in members(_find(bmc, link(owner, "LogServices", "@odata.id")))]
    for path in [path for path in dict.fromkeys(paths) if not _NOT_EVENTS.search(id_of(path))][:_MOST_LOGS]:
        if (entries := _both_ends(bmc, link(_find(bmc, path), "Entries", "@odata.id"))) is None:
            continue
        by_id = {str(entry.get("Id") or id_of(link(entry, "@odata.id"))): entry for entry in entries}
        ordered = filter(_ORDERED_ID.fullmatch, by_id)
        yield path, {tuple(map(int, name.split("_"))): by_id[name] for name in ordered}


def _both_ends(bmc: Redfish, path: str) -> list[Json] | None:
    """The first and the last page, as some BMCs begin with the newest entry and others with the oldest."""
    if not (page := _find(bmc, path)):
        return None
    first, count = objects(page.get("Members")), page.get("Members@odata.count")
    if not (first and isinstance(count, int) and count > len(first)):
        return first
    return first + objects(_find(bmc, f"{path}?$skip={count - len(first)}").get("Members"))


def _find(bmc: Redfish, path: str) -> Json:
    try:
        return bmc.find(path)
    except Faulted:
        return {}
    except Declined as error:
        if not error.code:
            raise
        return {}


def _number_of(log: str) -> int:
    return zlib.crc32(log.rstrip("/").encode())
