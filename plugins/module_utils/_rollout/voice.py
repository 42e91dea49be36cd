"""One host's lines on the console."""

from __future__ import annotations

import time
from collections.abc import Callable

from .console import printable

# AWX may end a job that prints nothing.
_LONGEST_SILENCE = 45.0


class Voice:
    """What a step waits for is said once, and after that only to break a long silence."""

    def __init__(self, host: str, say: Callable[[str], None]) -> None:
        self.waits_for = ""
        self._host, self._say = host, say
        self._spoke_at = time.monotonic()

    def tell(self, line: str) -> None:
        if line:
            self.waits_for = ""
            self._speak(line)

    def wait(self, line: str) -> None:
        if not self.waits_for:
            self._speak(line)
        self.waits_for = line

    def break_silence(self) -> None:
        if time.monotonic() - self._spoke_at >= _LONGEST_SILENCE:
            self._speak(f"still {self.waits_for or 'at work'}")

    def _speak(self, line: str) -> None:
        self._spoke_at = time.monotonic()
        self._say(printable(f"[{self._host}] {' '.join(line.split())}"))
