"""A deadline over a call that has none of its own."""

from __future__ import annotations

import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from .crowd import ease_switching, spaced
from .errors import MaintenanceError
from .run import Run

T = TypeVar("T")


def in_background(call: Callable[[], T]) -> Future[T]:
    """Unlike a pool's thread, this one does not keep the process from ending."""
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    ease_switching()
    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return outcome


def bounded(run: Run, call: Callable[[], T], limit: float, overdue: MaintenanceError) -> T:
    """Call a library that may never return, and leave it behind at the deadline."""
    deadline = time.monotonic() + min(limit, max(run.remaining(), 2.0))
    outcome = in_background(call)
    while not wait([outcome], spaced(0.1)).done:
        run.guard()
        if time.monotonic() >= deadline:
            raise overdue
    return outcome.result()
