"""One file of the user's tasks, as Ansible would load it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError
from ansible.parsing.mod_args import ModuleArgsParser
from ansible.playbook.block import Block
from ansible.playbook.handler import Handler
from ansible.playbook.handler_task_include import HandlerTaskInclude
from ansible.playbook.role_include import IncludeRole
from ansible.playbook.task import Task
from ansible.playbook.task_include import TaskInclude
from ansible.plugins.loader import action_loader

from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from .expressions import Uses, is_template, uses_of

TASK_INCLUDES = ("include_tasks", "import_tasks")
ROLE_INCLUDES = ("include_role", "import_role")
_DELEGATIONS = ("delegate_to", "local_action", "connection")
_SECTIONS = ("block", "rescue", "always")


@dataclass(frozen=True)
class UserTask:
    """A task, with what it inherits from the blocks around it."""

    file: Path
    # The way to it in its file.
    place: tuple[int | str, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)
    # Without its collection, if that is Ansible's own.
    action: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    variables: Json = field(default_factory=dict)
    notify: tuple[str, ...] = ()
    uses: Uses = field(default_factory=Uses)
    is_conditional: bool = False
    no_log: bool = False
    is_delegated: bool = False
    # Ansible runs it once for all hosts, as it does pause.
    is_for_all_hosts: bool = False
    # Why Ansible cannot load it.
    fault: str = ""

    @property
    def label(self) -> str:
        return f"the task '{self.keywords['name']}'" if self.keywords.get("name") else "a task"

    @property
    def location(self) -> str:
        """Ansible keeps the line to itself. A vaulted file has none to show."""
        try:
            node: Any = yaml.compose(self.file.read_bytes())
            for part in self.place:
                node = node.value[part] if isinstance(part, int) else next(v for k, v in node.value if k.value == part)
            return f"{self.file}, line {node.start_mark.line + 1}"
        except (yaml.YAMLError, AttributeError, IndexError, StopIteration, OSError):
            return str(self.file)

    def argument(self, *names: str) -> Any:
        """The first of these that it has."""
        return next((self.arguments[name] for name in names if self.arguments.get(name) is not None), None)


def load_data(loader: Any, file: Path) -> Any:
    try:
        return loader.load_from_file(str(file), cache="none")
    except AnsibleError as error:
        raise MaintenanceError(f"({file}) cannot be read: {first_sentence(error)}. Repair it.") from None


def load_tasks(loader: Any, file: Path, collections: tuple[str, ...], are_handlers: bool) -> list[UserTask]:
    """An error's message is to follow the name of the variable that led to the file."""
    entries = load_data(loader, file) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) and "hosts" not in entry for entry in entries):
        raise MaintenanceError(f"({file}) is not a list of tasks. Leave out any play around them.")
    tasks = _flattened(entries, UserTask(file, keywords={"collections": list(collections)}))
    return [task if task.fault else _loaded(task, loader, are_handlers) for task in tasks]


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, (list, tuple)) else [value]


def first_sentence(error: AnsibleError) -> str:
    return str(error.message).splitlines()[0].partition(". ")[0].rstrip(".")


def _flattened(entries: Any, block: UserTask) -> Iterator[UserTask]:
    for number, entry in enumerate(as_list(entries)):
        if not isinstance(entry, dict):
            yield replace(block, fault="its block holds something that is not a task")
            continue
        keywords = {key: value for key, value in entry.items() if key not in _SECTIONS}
        if block.keywords.get("collections"):
            keywords.setdefault("collections", as_list(block.keywords["collections"]))
        task = UserTask(
            block.file,
            (*block.place, number),
            keywords,
            variables=block.variables | (entry["vars"] if isinstance(entry.get("vars"), dict) else {}),
            notify=(*block.notify, *map(str, as_list(entry.get("notify")))),
            uses=block.uses | uses_of(keywords),
            is_conditional=block.is_conditional or "when" in entry,
            no_log=block.no_log or bool(entry.get("no_log")),
            is_delegated=block.is_delegated or any(key in entry for key in _DELEGATIONS),
        )
        if not any(name in entry for name in _SECTIONS):
            yield task
        elif unknown := [key for key in keywords if key not in Block.fattributes]:
            yield replace(task, fault=f"'{unknown[0]}' is not a valid attribute for a block")
        else:
            for name in _SECTIONS:
                yield from _flattened(entry.get(name), replace(task, place=(*task.place, name)))


def _loaded(task: UserTask, loader: Any, is_handler: bool) -> UserTask:
    """Through Ansible's own classes, as their objection to an included file ends the whole playbook."""
    collections = task.keywords.get("collections")
    try:
        name, arguments, _delegate = ModuleArgsParser(dict(task.keywords), collections).parse()
        action = str(name).removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")
        task = replace(task, action=action, arguments=arguments, uses=task.uses | uses_of(arguments))
        _class_for(action, is_handler).load(dict(task.keywords), loader=loader)
    except AnsibleError as error:
        return replace(task, fault=first_sentence(error))
    return replace(task, is_for_all_hosts=_is_for_all_hosts(name, collections))


def _class_for(action: str, is_handler: bool) -> Any:
    if action in ROLE_INCLUDES:
        return IncludeRole
    if action in TASK_INCLUDES:
        return HandlerTaskInclude if is_handler else TaskInclude
    return Handler if is_handler else Task


def _is_for_all_hosts(action: str, collections: list[str] | None) -> bool:
    with contextlib.suppress(AnsibleError, KeyError):
        plugin = (
            None if is_template(action) else action_loader.get(action, class_only=True, collection_list=collections)
        )
        return bool(getattr(plugin, "BYPASS_HOST_LOOP", False))
    return False
