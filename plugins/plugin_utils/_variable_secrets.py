"""The secrets among a host's Ansible variables, any of which a task of the user's may print."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils._core.data import Json
from ..module_utils._core.errors import MaintenanceError
from ..module_utils._core.secret_search import is_secret_name, parts_of_a_secret_url, secrets_in
from ._tasks.expressions import is_template, templates_in
from ._vaults import is_a_vault, is_vaulted

# Ansible's own, and those that are large and hold no secret.
_NOT_SEARCHED = frozenset(
    [
        *("hostvars", "groups", "vars", "ansible_facts", "ansible_failed_task", "ansible_failed_result"),
        *("ansible_play_hosts", "ansible_play_hosts_all", "ansible_play_batch", "play_hosts", "maintain_plan"),
    ]
)
# In a vault, these are judged by their names, as most of them are addresses, paths and settings that we must print.
_SETTINGS = ("maintain_", "upgrade_", "preview_", "restore_", "witness_", "edgeops_", "ansible_")
# The files that tasks read may also be whole images.
_LONGEST_TASK_FILE = 2**18
# Not as a key, since to define a variable is not to use it.
_WORD = re.compile(r"\b\w+\b(?!:\s)")


class VariableSecrets:
    """Searches each value once, as a fleet's hosts share most of theirs."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._files: set[str] = set()
        # The values are kept, so that no other gets their id.
        self._searched: dict[tuple[str, int], Any] = {}

    def written_in(self, variables: Json) -> Iterator[str]:
        """Those that are there without evaluating a template, which could run a lookup."""
        for name, value in variables.items():
            if name == "ansible_delegated_vars":
                for delegates in value.values():
                    yield from self.written_in(delegates)
            elif name not in _NOT_SEARCHED and (name, id(value)) not in self._searched:
                self._searched[name, id(value)] = value
                yield from secrets_of(name, value)
        yield from self._in_vaults()

    def _in_vaults(self) -> Iterator[str]:
        """Ansible keeps the content of the files that it has loaded."""
        loaded = dict(getattr(self._loader, "_FILE_CACHE", {}))
        for path in loaded.keys() - self._files:
            if isinstance(loaded[path], dict) and is_a_vault(path):
                yield from secrets_defined_in(Path(path), loaded[path])
        self._files.update(loaded)


def secrets_defined_in(file: Path, variables: Json) -> Iterator[str]:
    is_encrypted = is_a_vault(file)
    for name, value in variables.items():
        yield from secrets_of(str(name), value)
        if is_encrypted and not str(name).startswith(_SETTINGS):
            yield from secrets_in(_literal(value, []), str(name), confidential=True)


def secrets_of(name: str, value: Any) -> Iterator[str]:
    vaulted: list[str] = []
    value = _literal(value, vaulted)
    if isinstance(value, dict) and "changed" in value:
        # A registered result, of which only the output is meant by the variable's name.
        value = [value.get("stdout"), value.get("content")] if is_secret_name(name) else None
    yield from secrets_in(value, name)
    yield from vaulted
    if name == "maintain_notify":
        for item in value if isinstance(value, list) else [value or ""]:
            for url in str(item).split():
                yield from parts_of_a_secret_url(url)


def evaluated_for(task_files: Iterable[str], variables: Json, evaluate: Callable[[str], Any]) -> Iterator[str]:
    """The secrets that come from templates, in the variables that these tasks name or connect with.

    No other is evaluated, as a lookup may be slow, or may make a password that does not exist yet.
    """
    words = {name for name in variables if name.startswith("ansible_") and is_secret_name(name)}
    for file in filter(os.path.isfile, task_files):
        with contextlib.suppress(OSError), open(file, errors="replace") as text:
            words.update(_WORD.findall(text.read(_LONGEST_TASK_FILE)))
    for name in _used_through(words, variables):
        if _has_a_secret_template(name, variables[name]):
            # The task that uses it will say what is wrong with it.
            with contextlib.suppress(MaintenanceError):
                yield from secrets_of(name, evaluate(name))


def _used_through(words: set[str], variables: Json) -> set[str]:
    """The variables among these words, and those that their templates name in turn."""
    used: set[str] = set()
    while new := (words & variables.keys()) - _NOT_SEARCHED - used:
        used |= new
        words = {word for name in new for template in templates_in(variables[name]) for word in _WORD.findall(template)}
    return used


def _has_a_secret_template(name: str, value: Any) -> bool:
    if isinstance(value, dict):
        return any(_has_a_secret_template(str(key), item) for key, item in value.items())
    if isinstance(value, list):
        return any(_has_a_secret_template(name, item) for item in value)
    may_be_secret = is_secret_name(name) or name.startswith(_SETTINGS)
    return may_be_secret and is_template(value)


def _literal(value: Any, vaulted: list[str]) -> Any:
    """Plain data without the templates. What is decrypted on the way is also added to `vaulted`."""
    if isinstance(value, str):
        return None if is_template(value) else value
    if isinstance(value, dict):
        return {key: _literal(item, vaulted) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_literal(item, vaulted) for item in value]
    if not is_vaulted(value):
        return value
    try:
        vaulted.append(text := str(value))
    except AnsibleError:
        # This run has not been given its vault's password, so no task can print it.
        return None
    return text
