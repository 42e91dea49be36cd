"""Writing files so that a crash or a full disk never leaves half of one."""

from __future__ import annotations

import os
import secrets
from pathlib import Path

from .errors import MaintenanceError


def write_atomically(path: Path, text: str, mode: int | None = None) -> None:
    """A `mode` holds whatever the umask is."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode or 0o666), "wb") as file:
                if mode:
                    os.fchmod(file.fileno(), mode)
                file.write(text.encode(errors="replace"))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from None


def unwritable(path: Path, error: OSError) -> MaintenanceError:
    return MaintenanceError(
        f"Cannot write {path}: {error.strerror}. Free some space there, or choose a folder that you can write to."
    )
