"""One writer at a time in a folder, which several runs and the slices of one job may share."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from ...module_utils._core.files import unwritable


@contextlib.contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _lock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            # Closing is not enough, as a process that another thread forked meanwhile shares the lock.
            _lock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)
    except OSError as error:
        raise unwritable(folder, error) from None


def _lock(descriptor: int, operation: int) -> None:
    """Some network file systems have no locks on folders, and a report without one beats none."""
    try:
        fcntl.flock(descriptor, operation)
    except BlockingIOError:
        raise
    except OSError:
        pass
