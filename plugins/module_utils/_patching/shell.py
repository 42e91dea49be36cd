"""Many commands in one round trip to the host, each with its own output and exit code."""

from __future__ import annotations

import base64
import gzip
import re
import shlex
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from .._core.errors import MaintenanceError
from .._core.run import Run
from .._power.host_access import Host, Silent

T = TypeVar("T")
SETTINGS = 'export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"; umask 022\n'
_FUNCTIONS = r"""
begin() { printf '\n@edgeops begin %s\n' "$1"; }
end() { code=$?; printf '\n@edgeops end %s\n' $code; }
finish() { begin finished; end; exit 0; }
"""
_PART = re.compile(r"^@edgeops begin (\w+)\n(.*?)\n@edgeops end (\d+)$", re.M | re.S)
# Wider than shlex's rule, by what versions hold. Ansible quotes a script several times, and each quote grows fivefold.
_PLAIN = re.compile(r"\w[\w.+:=~-]*", re.A)

# A script is one argument of a program. Linux allows 128 kB for that, and the task's environment takes a part.
_LONGEST = 120_000
# What the quotes of Ansible and of su make of one apostrophe.
_QUOTED_APOSTROPHE = 53


class Part(NamedTuple):
    code: int
    text: str


Parts = dict[str, Part]


def part(name: str, command: str) -> str:
    """Shell text. What follows it finds the command's exit code in $code."""
    return f"begin {name}; ( {command}\n) 2>&1 </dev/null; end\n"


def words(values: Iterable[str]) -> str:
    return " ".join(value if _PLAIN.fullmatch(value) else shlex.quote(value) for value in values)


def parts_of(output: str) -> Parts:
    """Greetings of the host's shell are left out, and so are the carriage returns of a terminal."""
    return {name: Part(int(code), text) for name, text, code in _PART.findall(output.replace("\r\n", "\n"))}


def _fitted(label: str, script: str) -> str:
    """The script itself or, if that would be too long for one command, one that unpacks and runs it."""
    if len(script.encode()) + _QUOTED_APOSTROPHE * script.count("'") <= _LONGEST:
        return script
    packed = base64.b64encode(gzip.compress(script.encode(), mtime=0)).decode()
    if len(packed) > _LONGEST:
        raise MaintenanceError(
            f"The command for {label} names too many packages to be sent. "
            "Hold a part of them with maintain_packages_exclude, and update those in a second run."
        )
    return f'eval "$(echo {packed} | base64 -d | gzip -dc)"'


class Shell:
    def __init__(self, host: Host, run: Run) -> None:
        self.label = host.label
        self.run = run
        self._host = host
        # Whether the latest question got no answer.
        self.is_silent = False

    def ask(self, script: str, limit: float | None = None, private: bool = False) -> Parts:
        """Raises Silent. `private` is for an answer with files of the host, which may hold secrets."""
        self.run.guard()
        command = _fitted(self.label, f"{SETTINGS}{_FUNCTIONS}{script}\nfinish")
        try:
            answer = self._host.script(command, limit or self.run.remaining(), private)
        except Silent:
            self.is_silent = True
            raise
        self.is_silent = False
        if "finished" not in (parts := parts_of(answer.output)):
            raise MaintenanceError(
                f"{self.label} did not run the commands to their end (exit code {answer.code}). "
                "Check that its user has a shell, and can become root.\n"
                f"It says: {self.run.masked(answer.output)[-300:] or 'nothing'}"
            )
        return parts

    def when_it_answers(self, ask: Callable[[], T], patience: float, what: str) -> T:
        """Asks until the host is no longer silent. `what` is what the answer shows."""
        answers: list[T] = []

        def pending() -> list[str]:
            try:
                answers.append(ask())
            except Silent:
                return [f"{self.label} to answer"]
            return []

        remedy = f"Nothing shows {what}. Check its connection, and run again."
        self.run.wait(pending, timeout=patience, poll=2, remedy=remedy)
        return answers[0]
