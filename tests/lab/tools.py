"""Tools that cannot share the project's environment, each installed in one of its own on first use."""

from __future__ import annotations

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from .playbooks import BIN
from .programs import CACHE, CHECKOUT, from_conda_forge

_LIBRARIES = (CHECKOUT / "requirements.txt").read_text().split()
# Each is the version of Python that it needs, if ours may not do, and its packages.
TOOLS: dict[str, tuple[str | None, list[str]]] = {
    # With the runner of its time, which prints in another way than today's.
    "ansible-core-2.16": ("3.11", ["ansible-core==2.16.*", "ansible-runner==2.4.0", *_LIBRARIES]),
    "ansible-core-2.22": ("3.13", ["ansible-core==2.22.*", *_LIBRARIES]),
    "antsibull-docs": (None, ["antsibull-docs==2.28.0", "ansible-core"]),
    "galaxy-importer": (None, ["galaxy-importer==0.4.44"]),
}


def environment(tool: str) -> Path:
    """Its bin folder."""
    version, packages = TOOLS[tool]
    interpreter = _python(version)
    folder = CACHE / f"{tool}-{hashlib.sha256(repr([interpreter, packages]).encode()).hexdigest()[:8]}"
    if not (folder / "complete").exists():
        print(f"Installing {tool} into {CACHE}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([BIN / "uv", "venv", "--quiet", "--python", interpreter, folder], check=True)
        install = [BIN / "uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", folder / "bin/python"]
        subprocess.run([*install, *packages], check=True)
        (folder / "complete").touch()
    return folder / "bin"


def _python(version: str | None) -> Path:
    if version in (None, f"{sys.version_info.major}.{sys.version_info.minor}"):
        return Path(sys.executable).resolve()
    return from_conda_forge(f"python={version}") / "bin/python"


if __name__ == "__main__":
    for name in TOOLS:
        environment(name)
