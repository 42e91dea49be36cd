"""A small file system that a test can really fill: a tmpfs in a mount namespace of its own."""

from __future__ import annotations

import errno
import subprocess
from pathlib import Path

_HOLD = 'mount -t tmpfs -o size=1m small "$0" && echo mounted && read -r _'


class SmallDisk:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", _HOLD, str(folder)]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.mounted = bool(self._holder.stdout.readline())
        # The way into the holder's namespace.
        self.path = Path(f"/proc/{self._holder.pid}/root{folder}")

    def fill(self) -> None:
        with (self.path / "filler").open("ab", buffering=0) as filler:
            try:
                for _ in range(1024):
                    filler.write(bytes(4096))
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    return
                raise
        raise RuntimeError(f"{self.path} is not the small disk")

    def free(self) -> None:
        (self.path / "filler").unlink()

    def close(self) -> None:
        self._holder.communicate()
