"""The user's task files, checked beforehand. Ansible would find a fault only with the node drained, past any rescue."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError
from ansible.parsing.mod_args import ModuleArgsParser

from ..module_utils._core.errors import MaintenanceError

_SECTIONS = ("block", "rescue", "always")
_INCLUDES = ("include_tasks", "import_tasks")
# The way to a task in its file.
_Place = tuple[int | str, ...]


def checked(variable: str, file: Path, loader: Any, collections: list[str] | None) -> list[Path]:
    """The file, and those that it includes by a plain name."""
    files, optional = [file], set[Path]()
    for current in files:
        try:
            for included, conditional in _includes_of(variable, current, loader, collections):
                if included.is_file() and included not in files:
                    files.append(included)
                    optional |= {included} if conditional or current in optional else set()
        except MaintenanceError:
            # A file that only some hosts include may need a collection that only their controllers have.
            if current not in optional:
                raise
    return files


def _includes_of(variable: str, file: Path, loader: Any, collections: list[str] | None) -> Iterator[tuple[Path, bool]]:
    """Each with whether Ansible loads it only under a condition."""
    for place, task, conditional in _tasks_in(_loaded(variable, file, loader)):
        try:
            action, arguments, _ = ModuleArgsParser(dict(task), task.get("collections", collections)).parse()
        except AnsibleError as error:
            raise MaintenanceError(
                f"{variable} ({file}{_line_of(file, place)}) has a task that Ansible cannot run: "
                f"{_first_sentence(error)}. Check its spelling, and that its collection is installed."
            ) from None
        if (kind := action.rpartition(".")[2]) in _INCLUDES:
            name = str(arguments.get("file") or arguments.get("_raw_params"))
            yield (file.parent / name).resolve(), conditional and kind == "include_tasks"


def _loaded(variable: str, file: Path, loader: Any) -> list[Any]:
    try:
        tasks = loader.load_from_file(str(file), cache="none") or []
    except AnsibleError as error:
        cause = str(error.message).splitlines()[0].rstrip(".")
        raise MaintenanceError(f"{variable} ({file}) cannot be read: {cause}. Repair it.") from None
    if not isinstance(tasks, list) or not all(isinstance(task, dict) and "hosts" not in task for task in tasks):
        raise MaintenanceError(f"{variable} ({file}) is not a list of tasks. Leave out any play around them.")
    return tasks


def _tasks_in(tasks: Any, place: _Place = (), conditional: bool = False) -> Iterator[tuple[_Place, Any, bool]]:
    for number, task in enumerate(tasks if isinstance(tasks, list) else ()):
        if isinstance(task, dict) and not (sections := [name for name in _SECTIONS if name in task]):
            yield (*place, number), task, conditional or "when" in task
        elif isinstance(task, dict):
            for name in sections:
                yield from _tasks_in(task[name], (*place, number, name), conditional or "when" in task)


def _line_of(file: Path, place: _Place) -> str:
    """Ansible keeps the line to itself. A vaulted file has none to show."""
    try:
        node: Any = yaml.compose(file.read_bytes())
        for part in place:
            node = node.value[part] if isinstance(part, int) else next(v for k, v in node.value if k.value == part)
        return f", line {node.start_mark.line + 1}"
    except (yaml.YAMLError, AttributeError, IndexError, StopIteration):
        return ""


def _first_sentence(error: AnsibleError) -> str:
    return str(error.message).splitlines()[0].partition(". ")[0].rstrip(".")
