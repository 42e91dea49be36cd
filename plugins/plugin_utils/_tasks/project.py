"""Where Ansible finds the user's roles and files. Each is read once for all hosts."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.playbook.role.include import RoleInclude
from ansible.plugins.loader import add_all_plugin_dirs

from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from .._secrets import MASKER
from .._user_files import LARGEST_TEXT
from .._variable_secrets import secrets_defined_in
from .contents import Contents
from .expressions import Uses, uses_of
from .task_file import UserTask, as_list, first_sentence, load_data, load_tasks

_OURS = Path(__file__).resolve().parents[3]
_PARTS_OF_A_ROLE = ("tasks", "handlers", "defaults", "vars", "meta", "templates", "files", "library", "module_utils")
_EXTENSIONS = ("", ".yml", ".yaml", ".json")


@dataclass(frozen=True)
class Role:
    name: str
    path: Path
    collection: str = ""

    def folders(self) -> list[Path]:
        """Those that Ansible reads. A role's tests and its README are no part of the work."""
        return [*(self.path / part for part in _PARTS_OF_A_ROLE), *sorted(self.path.glob("*_plugins"))]


class Project:
    """`task` is the one of ours that reads. Ansible takes the user's tasks for a part of its role and its play."""

    def __init__(self, task: Any, loader: Any) -> None:
        self._task, self._loader = task, loader
        self.collections = tuple(task.collections or ())
        self.own_role = Role("", Path(task._role._role_path if task._role else loader.get_basedir()))
        self.contents = Contents()
        self.tasks = functools.cache(self._tasks)
        self.role = functools.cache(self._role)
        self.mapping = functools.cache(self._mapping)
        self.template_uses = functools.cache(_template_uses)

    @functools.cached_property
    def play_handlers(self) -> list[Any]:
        return [handler for block in self._task.get_play().handlers for handler in block.get_tasks()]

    @functools.cached_property
    def variables_without_a_host(self) -> Json:
        """All that the name of a static import may use."""
        return dict(self._task.get_variable_manager().get_vars(play=self._task.get_play(), task=self._task))

    def role_files(self, role: Role, part: str, name: str = "main") -> list[Path]:
        """For defaults and vars, the name may be that of a folder."""
        for path in (role.path / part / f"{name}{extension}" for extension in _EXTENSIONS):
            if path.is_file():
                return [path]
            if path.is_dir() and part in ("defaults", "vars"):
                return [file for file in self.contents.below(path) if file.suffix in _EXTENSIONS and file.is_file()]
        return []

    def included(self, name: str, role: Role, part: str, parents: Sequence[Path], is_static: bool) -> Path | None:
        """The file of include_tasks or import_tasks, in Ansible's order. `parents` are the files around that task."""
        find = self._loader.path_dwim_relative
        in_the_role = [find(str(role.path), part, name, is_role=True)]
        beside = [find(str(parent.parent), part, name, is_role=not is_static) for parent in reversed(parents)]
        candidates = map(Path, beside + in_the_role if is_static else in_the_role + beside)
        return next(filter(os.path.isfile, candidates), None)

    def source(self, name: str, folder: str, places: Sequence[Path]) -> Path | None:
        """The file or folder of a module such as copy, or of a lookup."""
        with contextlib.suppress(AnsibleError, OSError, ValueError):
            return Path(self._loader.path_dwim_relative_stack(list(map(str, places)), folder, name))
        return None

    def _tasks(self, file: Path, collections: tuple[str, ...], are_handlers: bool) -> list[UserTask]:
        tasks = load_tasks(self._loader, file, collections, are_handlers)
        for task in tasks:
            if task.variables:
                _learn_secrets(file, task.variables)
        return tasks

    def _role(self, name: str, collections: tuple[str, ...], beside: Path | None) -> Role:
        try:
            found = RoleInclude.load(
                name,
                self._task.get_play(),
                current_role_path=beside and str(beside),
                loader=self._loader,
                collection_list=list(collections),
            )
        except AnsibleError as error:
            raise MaintenanceError(first_sentence(error)) from None
        role = Role(str(found.role), Path(found.get_role_path()), str(found._role_collection or ""))
        if not role.collection:
            # Its tasks may use the modules that it brings.
            add_all_plugin_dirs(str(role.path))
        return role

    def _mapping(self, file: Path) -> Json:
        """A file of variables. One that cannot be read here, such as a locked vault, is still bound by its content."""
        with contextlib.suppress(MaintenanceError):
            if isinstance(data := load_data(self._loader, file), Mapping):
                _learn_secrets(file, variables := dict(data))
                return variables
        return {}


def is_ours(path: Path) -> bool:
    return any(path.resolve().is_relative_to(_OURS / folder) for folder in ("roles", "playbooks"))


def dependencies_in(meta: Json) -> Iterator[tuple[str, Json]]:
    """Each role's name, and its parameters."""
    for entry in as_list(meta.get("dependencies")):
        if isinstance(entry, Mapping):
            name = entry.get("role") or entry.get("name") or entry.get("src")
            yield str(name), {**entry, **(entry.get("vars") or {})}
        else:
            yield str(entry), {}


def _learn_secrets(file: Path, variables: Json) -> None:
    """These are not among a host's variables until the tasks run that may print them."""
    MASKER.add(*secrets_defined_in(file, variables))


def _template_uses(file: Path) -> Uses:
    with contextlib.suppress(OSError):
        if file.stat().st_size <= LARGEST_TEXT:
            return uses_of(file.read_text(errors="replace"))
    return Uses()
