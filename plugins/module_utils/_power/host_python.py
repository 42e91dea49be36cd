"""Whether a host has the Python that lockdown needs. Asked through its shell, since no module runs without one."""

from __future__ import annotations

import re
import shlex

from .._core.errors import Finding
from .host_access import Host
from .manner import WITHOUT_LOCKDOWN

_OLDEST = (3, 9)
# Those that Ansible's discovery may choose.
_USUAL = (*(f"python3.{minor}" for minor in range(14, 8, -1)), "/usr/bin/python3", "python3")


def python_blockers(host: Host) -> list[Finding]:
    commands = [shlex.join(host.python.split())] if host.python else _USUAL
    said = host.shell("; ".join(f"{command} -V 2>&1" for command in commands), as_root=True)
    newest = max(((int(a), int(b)) for a, b in re.findall(r"Python (\d+)\.(\d+)", said.output)), default=None)
    remedy = f"{WITHOUT_LOCKDOWN} Or install a newer Python, and name it in ansible_python_interpreter."
    where = f" at {host.python}" if host.python else ""
    if newest and newest < _OLDEST:
        message = f"It has Python {newest[0]}.{newest[1]}{where}, and lockdown needs 3.9 or later."
        return [Finding("python_too_old", host.label, message, remedy)]
    # The shell's code for a command that is not there. Any other may be sudo's.
    if not newest and said.code == 127:
        return [Finding("no_python", host.label, f"It has no Python{where}, and lockdown needs 3.9 or later.", remedy)]
    return []
