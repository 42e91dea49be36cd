"""The peer collections and our first release, installed apart from the project's own environment."""

import resource
import subprocess
import sys
from pathlib import Path

from lab.programs import CACHE, CHECKOUT

PEERS = "ansible==12.3.0"
RELEASE = "09f5388"


def peer_collections() -> Path:
    """A collections path with kubernetes.core and community.general, to run under our ansible-core."""
    target = CACHE / PEERS.replace("==", "-")
    if not (target / "ansible_collections").exists():
        uv = Path(sys.executable).with_name("uv")
        subprocess.run(
            [uv, "pip", "install", "-q", "-p", sys.executable, "--no-deps", "--target", target, PEERS], check=True
        )
    return target


def first_release() -> dict[str, str]:
    """The environment in which Ansible finds that release instead of the checkout."""
    target = CACHE / RELEASE / "ansible_collections/edgeops/maintenance"
    if not (target / "galaxy.yml").exists():
        target.mkdir(parents=True, exist_ok=True)
        archive = subprocess.run(["git", "archive", RELEASE], cwd=CHECKOUT, check=True, capture_output=True)
        subprocess.run(["tar", "-xC", target], input=archive.stdout, check=True)
    return {"ANSIBLE_COLLECTIONS_PATH": str(CACHE / RELEASE)}


def childrens_cpu() -> float:
    """Of the processes that have ended, such as ansible-playbook with all its workers."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def verdict(figures: list[tuple[str, float, float]]) -> bool:
    for name, value, most in figures:
        print(f"{name}: {value:.2f} (at most {most:g}) {'met' if value <= most else 'MISSED'}")
    return all(value <= most for _name, value, most in figures)
