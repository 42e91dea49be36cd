"""A download or an install, which runs on the host apart from the connection and outlives the run.

The host also keeps what was installed before, so that a resumed run can still report the old versions.
"""

from __future__ import annotations

import hashlib
import shlex
import uuid
from typing import NamedTuple

from .._core import records
from .._core.errors import MaintenanceError
from .._power.host_access import Silent
from .._power.host_mark import FOLDER as _PARENT
from .failures import LINES_BEFORE, RPM_ERROR, Busy, failure
from .inventory import Inventory, read_inventory
from .manager import Manager
from .shell import SETTINGS, Parts, Shell, part

FOLDER = f"{_PARENT}/packages"
LOG = f"{FOLDER}/log"
SCRIPTS = f"{FOLDER}/scripts"
# Written when a job begins.
TOKEN = f"{FOLDER}/token"
IS_RUNNING = part("job", f"[ -e {FOLDER}/lock ] && ! flock -ns {FOLDER}/lock true")
IS_UNREPORTED = part("unreported", f"[ -e {FOLDER}/unreported ]")
READ_BEFORE = part("before", f"cat {FOLDER}/before")
# dpkg and rpm go on with other packages after an error, so it may lie far before the end.
_READ_LOG = f"head -n -60 {LOG} | grep -aE -m 3 -B {LINES_BEFORE} -A 2 '^dpkg: error|{RPM_ERROR}'; tail -n 60 {LOG}"
_LONG_POLL = 20
# The token makes this safe to send again. The job's own children must not inherit the lock: some are daemons.
# A scope of its own keeps the job alive where logind ends a session's processes.
_START = """
set -e; mkdir -p {folder}; chmod 700 {folder}; cd {folder}
[ "$(cat token 2>/dev/null)" != {token} ] || exit 0
exec 9>lock; flock -w 2 9 || exit {taken}
rm -f exit
cat > job <<'END_OF_JOB'
{job}
END_OF_JOB
echo {token} > token
scope="systemd-run --scope --quiet"; $scope true >/dev/null 2>&1 || scope=
setsid -f $scope sh -c "sh job 9>&- >log 2>&1; echo \\$? >exit" >/dev/null 2>&1
"""
_TAKEN = 75


class Before(NamedTuple):
    change: str
    kernel: str
    inventory: Inventory


def digest(change: str | None) -> str:
    return hashlib.sha256(change.encode(errors="replace")).hexdigest() if change else ""


def read_before(label: str, parts: Parts) -> Before | None:
    if parts["before"].code:
        return None
    header, _, listed = parts["before"].text.partition("\n")
    record = records.decode(header, f"{FOLDER}/before on {label}")
    return Before(str(record.get("change", "")), str(record.get("kernel", "")), read_inventory(listed))


def begin_record(shell: Shell, manager: Manager, change: str, kernel: str, anew: bool) -> None:
    header = shlex.quote(records.encode({"change": change, "kernel": kernel}))
    write = f"{manager.next_root}; {{ echo {header}; {manager.inventory}; }} > new; sync new; mv new before;"
    _write(shell, f"mkdir -p {FOLDER}; cd {FOLDER}; {write * anew} touch unreported; sync .")


def end_record(shell: Shell) -> None:
    """A forced reset may follow at once. A plain sync could hang on a volume of the drained workloads."""
    flush = "for disk in / /usr /etc /var /boot /boot/efi; do [ ! -d $disk ] || sync -f $disk; done"
    _write(shell, f"{flush}; rm -f {SCRIPTS} {FOLDER}/unreported; sync {FOLDER}")


def _write(shell: Shell, script: str) -> None:
    if (written := shell.ask(part("record", f"set -e; {script}"))["record"]).code:
        raise failure(shell.label, f"write to {FOLDER}", written.text)


def running(label: str) -> Busy:
    return Busy(f"the install or download that an earlier run started on {label} (see {LOG} there)")


def run_job(shell: Shell, command: str, what: str, good_codes: tuple[int, ...] | None) -> None:
    """`what` completes "Could not". Without `good_codes`, only a lock is a failure."""
    token = uuid.uuid4().hex
    start = _START.format(folder=FOLDER, token=token, taken=_TAKEN, job=f"{SETTINGS}cd /\n{command}")
    script = (
        f"{part('start', start)}[ $code = 0 ] || finish\n"
        + part("ended", f"flock -s -w {_LONG_POLL} {FOLDER}/lock true")
        + part("exit", f"cat {FOLDER}/exit")
        + part("log", _READ_LOG)
    )
    parts: Parts = {}

    def pending() -> list[str]:
        try:
            with shell.run.overtime(3 * _LONG_POLL):
                parts.update(shell.ask(script, 3 * _LONG_POLL))
        except Silent:
            return [f"{shell.label} to answer again, while it goes on to {what}"]
        return [f"{shell.label} to {what}"] if not parts["start"].code and parts["ended"].code else []

    shell.run.wait(pending, remedy=f"The host goes on by itself: see {LOG} there. Run again to wait for it.")
    if parts["start"].code == _TAKEN:
        raise running(shell.label)
    if parts["start"].code:
        raise failure(shell.label, what, parts["start"].text)
    code = parts["exit"].text.strip()
    if code.isdigit() and int(code) in (good_codes or (0,)):
        return
    error = failure(shell.label, what, parts["log"].text)
    if isinstance(error, Busy):
        raise error
    if not code.isdigit() and "No space left" not in str(error):
        raise MaintenanceError(f"{shell.label} was interrupted while it tried to {what}. Run again to finish.")
    if good_codes:
        raise MaintenanceError(f"{error} The whole output is in {LOG} on the host.", **error.details)
