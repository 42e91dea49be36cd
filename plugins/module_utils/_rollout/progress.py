"""One host's lines on the console, and the words that they share with the summary."""

from __future__ import annotations

import textwrap
import time
from collections.abc import Callable

# AWX may end a job that prints nothing.
_LONGEST_SILENCE = 45.0
_LONGEST_WAIT = 200


class ProgressPrinter:
    """What a step waits for is said once, and after that only to break a long silence."""

    def __init__(self, host: str, say: Callable[[str], None]) -> None:
        self.waits_for = ""
        self._host, self._say = host, say
        self._spoke_at = time.monotonic()

    def tell(self, line: str) -> None:
        self.waits_for = ""
        self._speak(f"[{self._host}] {' '.join(line.split())}")

    def wait(self, line: str) -> None:
        if not self.waits_for:
            self._speak_briefly(line)
        self.waits_for = line

    def break_silence(self) -> None:
        if time.monotonic() - self._spoke_at >= _LONGEST_SILENCE:
            self._speak_briefly(f"still {self.waits_for or 'at work'}")

    def _speak_briefly(self, line: str) -> None:
        """A wait that fails names all that it waited for."""
        self._speak(textwrap.shorten(f"[{self._host}] {line}", _LONGEST_WAIT, placeholder=" ..."))

    def _speak(self, line: str) -> None:
        self._spoke_at = time.monotonic()
        self._say(printable(line))


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def counted(number: int, thing: str) -> str:
    return f"{number} {thing}" if number == 1 else f"{number} {thing}s"


def printable(text: str) -> str:
    """A name must not be able to steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
