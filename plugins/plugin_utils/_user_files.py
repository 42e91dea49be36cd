"""Finding and reading the files that users name in variables."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterable
from pathlib import Path

from ..module_utils._core.errors import MaintenanceError
from ..module_utils._upgrade import documents

LARGEST_TEXT = 4 * 2**20
_OUR_PLAYBOOKS = Path(__file__).resolve().parents[2] / "playbooks"


def find(variable: str, path: str, playbook_dir: str, inventory_dir: str | None, within: Iterable[str] = ("",)) -> Path:
    """Ansible would look beside the collection's own playbook, where no user keeps a file."""
    beside = [] if _is_ours(playbook_dir) else [Path(playbook_dir, sub) for sub in within]
    folders = filter(None, [*beside, Path.cwd(), inventory_dir])
    places = dict.fromkeys(Path(folder, os.path.expanduser(path)) for folder in folders)
    if (file := next(filter(os.path.isfile, places), None)) is None:
        raise MaintenanceError(f"{variable} names no file: there is no {' or '.join(map(str, places))}. Check it.")
    return file


def content_of(variable: str, file: Path, largest: int) -> bytes:
    try:
        with file.open("rb") as stream:
            content = stream.read(largest + 1)
    except OSError as error:
        raise MaintenanceError(f"{variable} ({file}) cannot be read: {error.strerror}. Check its owner.") from None
    if len(content) > largest:
        raise MaintenanceError(f"{variable} ({file}) is over {largest >> 20} MiB. Check that it is the right file.")
    return content


def text_of(variable: str, file: Path) -> str:
    """As any editor or shell has saved it. PowerShell's `>` writes UTF-16."""
    content = content_of(variable, file, LARGEST_TEXT)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise MaintenanceError(f"{variable} ({file}) is not UTF-8 at line {line}. Save it as UTF-8.") from None
    if not text.strip():
        raise MaintenanceError(f"{variable} ({file}) is empty. Fill it, or leave it out.")
    return text


def document(variable: str, file: Path) -> str:
    """The text of a file that holds YAML or JSON."""
    text = text_of(variable, file)
    try:
        documents.parse(text)
    except documents.Undecodable as error:
        raise MaintenanceError(f"{variable} ({file}) {error}. Repair it.") from None
    return text


def _is_ours(playbook_dir: str) -> bool:
    return Path(playbook_dir).resolve().is_relative_to(_OUR_PLAYBOOKS)
