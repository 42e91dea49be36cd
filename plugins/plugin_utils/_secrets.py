"""The secrets of the whole playbook run, and their masking on the console.

Ansible imports an action plugin before it forks the task, so the playbook's own process reads this file first. Each
task inherits a file without a name, through which all learn what one has found. A killed run leaves no copy of it.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import tempfile
from typing import Any

from ansible.utils.display import Display

from ..module_utils._core.masking import Masker


class SharedMasker(Masker):
    """Knows the secrets of all processes that were forked from the one that made it."""

    def __init__(self) -> None:
        super().__init__()
        self._file = _nameless_file()
        self._read = 0

    def add(self, *secrets: object) -> list[str]:
        self._catch_up()
        if new := super().add(*secrets):
            os.write(self._file, f"{json.dumps(new)}\n".encode())
        return new

    def masked(self, value: Any) -> Any:
        self._catch_up()
        return super().masked(value)

    def _catch_up(self) -> None:
        start = self._read
        if unread := os.fstat(self._file).st_size - start:
            whole, end, _unfinished = os.pread(self._file, unread, start).rpartition(b"\n")
            super().add(*(secret for line in whole.splitlines() for secret in json.loads(line)))
            self._read = start + len(whole) + len(end)


def _nameless_file() -> int:
    """In memory where the system can do that, as macOS cannot."""
    descriptor = None
    with contextlib.suppress(AttributeError, OSError):
        descriptor = os.memfd_create("edgeops-secrets")
    if descriptor is None:
        descriptor, path = tempfile.mkstemp()
        os.unlink(path)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
    return descriptor


def _mask_the_console() -> None:
    """Ansible prints a failed task of the user's by itself, and has no hook for that. All its output passes here."""
    console = Display()
    show = console.display

    def display(msg: Any, *arguments: Any, **options: Any) -> None:
        show(masked(msg), *arguments, **options)

    console.display = display  # type: ignore[method-assign]


MASKER = SharedMasker()
# For any text or plain data that leaves the run.
masked = MASKER.masked
_mask_the_console()
