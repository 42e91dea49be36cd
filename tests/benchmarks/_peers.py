"""The peer collections and an earlier commit of ours, installed apart from the project's own environment."""

import subprocess
import sys
from pathlib import Path

from lab.programs import CACHE, CHECKOUT

PEERS = "ansible==12.3.0"
BASELINE = "3859283"


def peer_collections() -> Path:
    """A collections path with kubernetes.core and community.general, to run under our ansible-core."""
    target = CACHE / PEERS.replace("==", "-")
    if not (target / "ansible_collections").exists():
        uv = Path(sys.executable).with_name("uv")
        subprocess.run(
            [uv, "pip", "install", "-q", "-p", sys.executable, "--no-deps", "--target", target, PEERS], check=True
        )
    return target


def baseline() -> dict[str, str]:
    """The environment in which Ansible finds that commit instead of the checkout."""
    target = CACHE / BASELINE / "ansible_collections/edgeops/maintenance"
    if not (target / "galaxy.yml").exists():
        target.mkdir(parents=True, exist_ok=True)
        archive = subprocess.run(["git", "archive", BASELINE], cwd=CHECKOUT, check=True, capture_output=True)
        subprocess.run(["tar", "-xC", target], input=archive.stdout, check=True)
    return {"ANSIBLE_COLLECTIONS_PATH": str(CACHE / BASELINE)}


def verdict(figures: list[tuple[str, float, float]]) -> bool:
    for name, value, most in figures:
        print(f"{name}: {value:.2f} (at most {most:g}) {'met' if value <= most else 'MISSED'}")
    return all(value <= most for _name, value, most in figures)
