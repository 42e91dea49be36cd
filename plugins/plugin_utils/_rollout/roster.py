"""Which hosts take part in a run, and which of them each play of our playbooks needs."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from .channel import FOLDER, Channel

_JOINED, _LATEST = (FOLDER / f"edgeops-{name}" for name in ("joined", "latest"))
# The plays whose hosts are known only once the run has come to them.
_NOTED = {play: FOLDER / f"edgeops-{play}" for play in ("work", "failed")}


class Member(NamedTuple):
    place: int
    host: str
    # Whether it may have task files before the work, and after it.
    looks: bool = False
    closes: bool = False


def join(members: list[Member]) -> None:
    """Only its own task shows that the user's `when` has not left a host out."""
    for member in members:
        Channel.forget(member.host)
    with _JOINED.open("a", encoding="utf-8") as file:
        file.write("".join(json.dumps(member) + "\n" for member in members))


def take_joined() -> list[str]:
    """In the play's order. Of the tasks that ask, one gets them all."""
    try:
        return [member.host for member in _members_in(_JOINED.rename(_LATEST))]
    except FileNotFoundError:
        return []


def note(play: str, hosts: list[str]) -> None:
    _NOTED[play].write_text(json.dumps(hosts), encoding="utf-8")


def forget() -> None:
    for file in (_LATEST, *_NOTED.values()):
        file.unlink(missing_ok=True)


def hosts_of(play: str, dropped: set[str]) -> list[str]:
    """Those with task files in it, and one more, as Ansible ends the playbook when a play has lost all its hosts."""
    members = _members_in(_JOINED if _JOINED.exists() else _LATEST)
    everyone = [member.host for member in members]
    if play == "all":
        return everyone
    if noted := _NOTED.get(play):
        served: list[str] = json.loads(noted.read_text(encoding="utf-8")) if noted.exists() else []
    else:
        served = [member.host for member in members if (member.looks if play == "look" else member.closes)]
    taken = dropped.union(served)
    return served + [host for host in everyone if host not in taken][:1]


def _members_in(file: Path) -> list[Member]:
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    return sorted(Member(*json.loads(line)) for line in lines)
