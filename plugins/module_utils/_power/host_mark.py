"""Without a cluster, the host itself remembers which boot a change set out to end."""

from __future__ import annotations

import hashlib
import re
import shlex

from .._core import records
from .._core.errors import Finding
from .._core.run import Run
from .host_access import Host

FOLDER = "/var/lib/edgeops-maintenance"
FILE = f"{FOLDER}/reboot.json"


def marked_boot(host: Host, change: str) -> str:
    """The boot that an earlier run of this change was about to end, if there was one."""
    output = host.shell(f'[ ! -e {FILE} ] || echo "mark=$(cat {FILE})"').output
    if not (found := re.search(r"mark=(.*)", output)):
        return ""
    mark = records.decode(found[1], f"{FILE} on {host.label}")
    return str(mark.get("boot_id", "")) if mark.get("change") == _digest(change) else ""


def mark(host: Host, change: str, boot_id: str, run: Run) -> None:
    if run.check_mode:
        return
    run.guard()
    text = shlex.quote(records.encode({"change": _digest(change), "boot_id": boot_id}))
    script = f"umask 022; mkdir -p {FOLDER} && echo {text} > {FILE}.new && sync {FILE}.new && mv {FILE}.new {FILE}"
    if (answer := host.shell(f"{script} && sync {FOLDER}", as_root=True)).code:
        message = f"It cannot record this reboot, so a resumed run would reboot it again.\nIt says: {answer.output}"
        run.caution(Finding("reboot_not_recorded", host.label, message, "Use become."))


def _digest(change: str) -> str:
    return hashlib.sha256(change.encode(errors="replace")).hexdigest()
