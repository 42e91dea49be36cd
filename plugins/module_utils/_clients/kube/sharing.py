"""What the operations of one process share of each cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def shared_clusters() -> Iterator[None]:
    """Enter it once, before any thread starts. It holds for the whole process."""
    yield
