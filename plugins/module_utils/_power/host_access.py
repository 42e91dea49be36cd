"""The host, as an action plugin lends it: only those have its connection."""

from __future__ import annotations

import re
from typing import NamedTuple, Protocol

from .._core.data import Json
from .._core.errors import MaintenanceError
from .._core.run import Run

# Seconds for sshd to come, after the Node is Ready.
AFTER_A_REBOOT = 300
_LOGIN_REFUSED = re.compile(
    r"Permission denied \(|Permission denied, please|Host key verification failed|Too many authentication failures"
    r"|System is booting up"
)


class Silent(MaintenanceError):
    """The host does not answer."""


class Answer(NamedTuple):
    code: int
    output: str


class Host(Protocol):
    label: str

    @property
    def python(self) -> str:
        """The interpreter that the user has named for it, if any."""

    def shell(self, script: str, as_root: bool = False) -> Answer:
        """Raises Silent."""

    def script(self, script: str, limit: float, private: bool = False) -> Answer:
        """For a host that is not about to go away: with become, the task's environment and a shared connection.

        A `private` answer is not printed at any verbosity. Raises Silent.
        """

    def lockdown(self, arguments: Json, check_mode: bool) -> Json:
        """The module's result. Raises Silent."""


def refuses_login(error: Silent) -> bool:
    """An SSH server that says no is a sign of life."""
    return bool(_LOGIN_REFUSED.search(str(error)))


def without_a_host(options: Json, run: Run) -> Json:
    raise MaintenanceError("This is an action, and cannot run as a module on a host. Call it from a task.")
