"""Keeps a lab running between the steps of a molecule scenario.

    python -m lab.background start lab.demo_site:whole_site FOLDER
    python -m lab.background stop FOLDER

The named function is a context manager that takes a folder and yields each host's variables. They are written to
FOLDER/inventory/lab.json, where molecule's next step finds them.
"""

from __future__ import annotations

import json
import os
import pkgutil
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from .processes import until

# A scenario that was interrupted never runs its destroy step.
_LIFETIME = 3600


def start(scene: str, folder: Path) -> None:
    stop(folder)
    (folder / "lab").mkdir(parents=True)
    with (folder / "lab" / "lab.log").open("w") as log:
        command = [sys.executable, "-m", "lab.background", "serve", scene, str(folder)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    (folder / "lab" / "pid").write_text(str(process.pid))
    until(lambda: _inventory(folder).exists() or process.poll() is not None, "the lab", timeout=600)
    if process.poll() is not None:
        sys.exit((folder / "lab" / "lab.log").read_text())


def serve(scene: str, folder: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with pkgutil.resolve_name(scene)(folder / "lab") as hosts:
        draft = folder / "lab" / "inventory.json"
        draft.write_text(json.dumps({"all": {"hosts": hosts}}, default=str))
        _inventory(folder).parent.mkdir(exist_ok=True)
        draft.replace(_inventory(folder))
        time.sleep(_LIFETIME)


def stop(folder: Path) -> None:
    if (file := folder / "lab" / "pid").exists() and _is_ours(pid := int(file.read_text()), folder):
        os.kill(pid, signal.SIGTERM)
        until(lambda: not _is_ours(pid, folder), "the lab to stop")
    _inventory(folder).unlink(missing_ok=True)
    shutil.rmtree(folder / "lab", ignore_errors=True)


def _inventory(folder: Path) -> Path:
    return folder / "inventory" / "lab.json"


def _is_ours(pid: int, folder: Path) -> bool:
    """The id may have gone to another process since."""
    try:
        return str(folder).encode() in Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return False


if __name__ == "__main__":
    {"start": start, "serve": serve, "stop": stop}[sys.argv[1]](*sys.argv[2:-1], Path(sys.argv[-1]))
