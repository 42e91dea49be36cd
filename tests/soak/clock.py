"""The time of day that the playbooks and the hosts see, moved from outside.

The API server, the check of certificates and the times of files keep the real time.
"""

from __future__ import annotations

import time
from datetime import datetime
from pathlib import Path

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)
MISSING = "needs libfaketime, from Debian's package libfaketime"


class Clock:
    def __init__(self, folder: Path) -> None:
        self.file = folder / "clock"
        self._offset = 0
        self.file.write_text("+0\n")

    def set(self, moment: datetime) -> None:
        """Programs that start from now on begin at that moment, and their clocks run on."""
        self._offset = round(moment.timestamp() - time.time())
        self.file.write_text(f"{self._offset:+}\n")

    @property
    def library(self) -> dict[str, str]:
        """What a program on a host needs in its environment beside FAKETIME, which is the line in `file`."""
        return {"LD_PRELOAD": str(LIBRARY), "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1", "FAKE_UTIME": "0"}

    @property
    def for_python(self) -> dict[str, str]:
        site = Path(__file__).with_name("clock_site")
        return {"SOAK_CLOCK": str(self._offset), "PYTHONPATH": str(site)}
