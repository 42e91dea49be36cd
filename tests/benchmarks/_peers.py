"""The peer collections, installed apart from the project's own environment."""

import subprocess
import sys
from pathlib import Path

from lab.programs import CACHE

PEERS = "ansible==12.3.0"


def peer_collections() -> Path:
    """A collections path with kubernetes.core and community.general, to run under our ansible-core."""
    target = CACHE / PEERS.replace("==", "-")
    if not (target / "ansible_collections").exists():
        uv = Path(sys.executable).with_name("uv")
        subprocess.run(
            [uv, "pip", "install", "-q", "-p", sys.executable, "--no-deps", "--target", target, PEERS], check=True
        )
    return target
