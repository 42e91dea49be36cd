"""The user's files as a run found them, so that none runs which has been edited since."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from ansible import constants

from .._journal import digest
from .contents import digest_of, stamp_of

# Ansible makes it for the run, and removes it afterwards.
_FOLDER = Path(constants.DEFAULT_LOCAL_TMP)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Snapshot:
    """Of the task file of one variable, and all that it reads. Each path has its stamp and its digest."""

    file: str
    digest: str
    loaded_at_once: dict[str, tuple[str, str]]
    read_later: dict[str, tuple[str, str]]

    def edited(self, has_begun: bool = False) -> list[str]:
        """Once the file `has_begun`, only what Ansible has not loaded yet matters."""
        states = self.read_later if has_begun else self.loaded_at_once | self.read_later
        return [
            path
            for path, (stamp, content) in states.items()
            if stamp_of(Path(path)) != stamp and digest_of(Path(path)) != content
        ]


def store(snapshots: dict[str, Snapshot]) -> Path:
    """The answer is for `assign`, as most hosts share theirs."""
    text = json.dumps(snapshots, default=asdict)
    file = _FOLDER / f"edgeops-files-{os.getpid()}-{digest(text)}"
    if not file.exists():
        file.write_text(text, encoding="utf-8")
    return file


def assign(host: str, play: str, stored: Path) -> None:
    (link := _link(host, play)).unlink(missing_ok=True)
    link.symlink_to(stored)


def snapshots_of(host: str, play: str) -> dict[str, Snapshot]:
    if not (link := _link(host, play)).exists():
        return {}
    return {name: Snapshot(**fields) for name, fields in json.loads(link.read_text(encoding="utf-8")).items()}


def _link(host: str, play: str) -> Path:
    """A host may go through the upgrade role alone, among its tasks in another run."""
    return _FOLDER / f"edgeops-files-of-{digest(host)}{'-alone' if play == 'alone' else ''}"
