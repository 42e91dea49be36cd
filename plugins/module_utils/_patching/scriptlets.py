"""The RPM packages whose scripts failed, or may never have run.

dpkg remembers that by itself. rpm counts such a package as installed, and rpm 4 does not even fail. So an install
keeps a record on the host: a line with its packages, then the log's lines about failed scripts, then its exit code.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

from .._core import records
from .failures import SCRIPT_FAILED
from .inventory import Inventory, without_zero_epoch
from .job import FOLDER, LOG, SCRIPTS
from .manager import Manager, RpmManager
from .shell import Parts, part

READ = part("scripts", f"[ ! -e {SCRIPTS} ] || cat {SCRIPTS}")
_PACKAGE = re.compile(r"([\w+][\w.+-]*)-([\w.+~^:]+-[\w.+~^]+)\.\w+")
_EXIT = re.compile(r"^exit (\d+)$", re.M)
# From here on, an exit code says that a signal ended the command.
_KILLED = 128


def recorded(manager: RpmManager, install: str, planned: Mapping[str, str], again: Mapping[str, str]) -> str:
    """A job that runs `install`, reinstalls what that leaves of `again`, and fails if any script did."""
    header = shlex.quote(records.encode({"planned": planned, "again": again}))
    good = "|".join(map(str, manager.good_codes))
    lines = [
        f"echo {header} > {SCRIPTS}.new && sync {SCRIPTS}.new && mv {SCRIPTS}.new {SCRIPTS} && sync {FOLDER} || exit",
        f"( {install} ); code=$?",
    ]
    if left := {name: version for name, version in again.items() if name not in planned}:
        # After the updates, as one of them may be what the script lacked.
        lines.append(f"( {manager.reinstall(left)} ); last=$?; case $code in {good}) code=$last ;; esac")
    lines += [
        f"failed=$(grep -aE {shlex.quote(SCRIPT_FAILED)} {LOG})",
        rf'printf "%s\nexit %s\n" "$failed" $code >> {SCRIPTS}',
        # Only the end of the log is read back.
        r'[ -z "$failed" ] || { printf "%s\n" "$failed"; exit 1; }',
        "exit $code",
    ]
    return "\n".join(lines)


def unfinished(label: str, parts: Parts, manager: Manager, inventory: Inventory) -> dict[str, str]:
    """The installed packages to install again, with their versions."""
    where = f"{SCRIPTS} on {label}"
    if parts["scripts"].code:
        raise records.unreadable(where, parts["scripts"].text.strip())
    if not parts["scripts"].text:
        return {}
    header, _, outcome = parts["scripts"].text.partition("\n")
    record = records.decode(header, where)
    planned, again = record.get("planned"), record.get("again")
    if not (isinstance(planned, dict) and isinstance(again, dict)) or not all(
        isinstance(version, str) for version in (*planned.values(), *again.values())
    ):
        raise records.unreadable(where, "it lists no packages")
    found = suspects(planned, again, outcome, manager.good_codes)
    return {name: version for name, version in sorted(found) if inventory.has(name, version)}


def suspects(
    planned: Mapping[str, str], again: Mapping[str, str], outcome: str, good_codes: tuple[int, ...]
) -> set[tuple[str, str]]:
    """The names and versions that `outcome` blames, or all if the install ended badly and nothing says where."""
    tried = {*planned.items(), *again.items()}
    complaints = _EXIT.sub("", outcome).strip()
    blamed = {(name, without_zero_epoch(version)) for name, version in _PACKAGE.findall(complaints.replace(".rpm", ""))}
    # The script of a version that is leaving is blamed under that version, and dnf 4 gives only a name.
    names = {name for name, _version in blamed} | set(re.findall(r"in rpm package (\S+)", complaints))
    blamed |= {(name, version) for name, version in tried if name in names}
    code = int(ended[1]) if (ended := _EXIT.search(outcome)) else _KILLED
    if code in good_codes and (blamed or not complaints):
        return blamed
    if code < _KILLED and blamed:
        return {*blamed, *again.items()}
    return tried | blamed
