"""Each host's variables and files, as the task that drives it finds them."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible import context
from ansible.errors import AnsibleError

from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._rollout import approval
from ...module_utils._rollout.change import KNOWN, TASK_FILES, Change, read_change
from ...module_utils._rollout.outline import Outline, outline_of
from ...module_utils._rollout.variables import flag, is_blank, is_used, likely_typos, urls
from .. import _task_files, _user_files
from .._in_process import InProcessAction, plain

_DOCUMENTS = {"oadp_files": "oadp_yaml", "extra_manifest_files": "extra_manifests_yaml"}
_NOT_THE_USERS = ("hostvars", "groups", "vars", "ansible_facts")


class Reader:
    def __init__(self, action: InProcessAction, preset: str) -> None:
        self._action, self._preset = action, preset
        # A fleet shares its files and its variables' names.
        self._checked = functools.cache(self._check)
        self._document = functools.cache(_user_files.document)
        self._texts = functools.cache(_texts_around)
        self._digest = functools.cache(_digest_of)
        self._typos = functools.cache(likely_typos)
        self._plans: dict[Any, tuple[str, Any]] = {}
        # The approved plans that hosts have named, by the name that their outlines have for them.
        self.plans: dict[str, Json] = {}
        self.raw = functools.lru_cache(maxsize=1)(self._raw)

    def variable(self, host: str, name: str) -> Any:
        value = self.raw(host).get(name)
        if value is None or isinstance(value, (bool, int)) or (isinstance(value, str) and "{" not in value):
            return plain(value)
        # Most templates are the role's own defaults, and compiling them was a fifth of the cost of a fleet's upgrade.
        for other in {name.replace("upgrade_", "maintain_", 1), "inventory_hostname"} - {name}:
            if value == f"{{{{ {other} }}}}" and other in self.raw(host):
                return self.variable(host, other)
        templar = self._action._templar
        templar.available_variables, own = self.raw(host), templar.available_variables
        try:
            return _without(self.raw(host).get("omit"), plain(templar.template(value)))
        except AnsibleError as error:
            # How `omit` shows from ansible-core 2.19 on.
            if type(error).__name__ == "AnsibleValueOmittedError":
                return None
            cause = str(error.message).splitlines()[0].rstrip(".")
            raise MaintenanceError(f"{name} cannot be evaluated: {cause}. Correct its template.") from None
        finally:
            templar.available_variables = own

    def change(self, host: str) -> Change:
        change = read_change(self._preset, host, functools.partial(self.variable, host))
        faults = list(change.faults)
        documents: Json = {}
        if change.action == "upgrade" and self._preset != "restore":
            for name in ("pull_secret_file", *_DOCUMENTS):
                with _noted_in(faults):
                    variable, paths = f"upgrade_{name}", getattr(change.upgrade, name) or ()
                    texts = [self._document(variable, self._find(host, variable, p, ("files", ""))) for p in paths]
                    if texts:
                        documents |= (
                            {_DOCUMENTS[name]: texts} if name in _DOCUMENTS else {"pull_secret_json": "".join(texts)}
                        )
        return replace(change, documents=documents, faults=tuple(faults))

    def outline(self, change: Change, began: str) -> Outline:
        host, faults = change.host, list(change.faults)
        found = self._task_files(change, faults)
        faults += self._misspelt(host, change, [file for files in found.values() for file in files])
        in_process, plan = True, ""
        with _noted_in(faults):
            plan = self._plan(host) if self._preset in ("maintain", "upgrade") else ""
        with _noted_in(faults):
            if not is_blank(asked := self.variable(host, "edgeops_in_process")):
                in_process = flag(asked, "edgeops_in_process")
        alone = any(self._action._task.environment or ())
        files = {name: str(files[0]) for name, files in found.items()}
        outline = outline_of(replace(change, faults=tuple(faults)), self._preset, began, files, in_process, alone)
        digests = {"task_files": {name: self._digest(tuple(files)) for name, files in found.items()}} if found else {}
        return replace(outline, asked=outline.asked | digests, plan=plan)

    def digests(self, change: Change) -> dict[str, str]:
        """Of the task files as they are now. One that is gone has none."""
        self._checked.cache_clear()
        return {name: _digest_of(tuple(files)) for name, files in self._task_files(change, []).items()}

    def receivers(self, host: str) -> list[str]:
        return urls(self.variable(host, "maintain_notify"), "maintain_notify")

    def _task_files(self, change: Change, faults: list[str]) -> dict[str, list[Path]]:
        """Each variable's file, and those that it includes."""
        found, acts = {}, self._preset in ("maintain", "upgrade") or change.presets.preview_check_hosts
        for name in (name for name in TASK_FILES if getattr(change, name)):
            variable = f"{'upgrade' if (self._preset, name) == ('upgrade', 'test_tasks') else 'maintain'}_{name}"
            with _noted_in(faults if acts or (self._preset, name) == ("preview", "check_tasks") else []):
                found[name] = self._checked(variable, self._find(change.host, variable, getattr(change, name)))
        return found

    def _plan(self, host: str) -> str:
        """A fleet's plan is large, so it is read once for all the hosts that share it."""
        given = self.raw(host).get("maintain_plan")
        key = self.variable(host, "maintain_plan") if isinstance(given, str) else id(given)
        if isinstance(key, (dict, list)):
            key = json.dumps(key)
        if key not in self._plans:
            # `given` is kept, so that no other value gets its id.
            self._plans[key] = self._read_plan(host, self.variable(host, "maintain_plan")), given
        return self._plans[key][0]

    def _read_plan(self, host: str, value: Any) -> str:
        if is_blank(value):
            return ""
        if not approval.is_content(value):
            value = _user_files.content_of(
                "maintain_plan", self._find(host, "maintain_plan", value.strip()), approval.LARGEST_PLAN
            )
        self.plans[name := str(len(self.plans) + 1)] = approval.read_plan(value)
        return name

    def _raw(self, host: str) -> Json:
        """hostvars would lack the variables of the play and of the role."""
        if host == self._action.host:
            return self._action.variables
        task = self._action._task
        manager = task.get_variable_manager()
        found: Json = manager.get_vars(play=task.get_play(), host=manager._inventory.get_host(host), task=task)
        return found

    def _find(self, host: str, variable: str, path: str, within: tuple[str, ...] = ("",)) -> Path:
        raw = self.raw(host)
        return _user_files.find(variable, path, raw["playbook_dir"], raw.get("inventory_dir"), within)

    def _check(self, variable: str, file: Path) -> list[Path]:
        return _task_files.checked(variable, file, self._action._loader, self._action._task.collections)

    def _misspelt(self, host: str, change: Change, files: list[Path]) -> list[str]:
        raw, prefixes = self.raw(host), ("maintain_", "upgrade_")[: 1 + (change.action == "upgrade")]
        if not (typos := self._typos(frozenset(name for name in raw if name.startswith(prefixes)), KNOWN)):
            return []
        own = [*files, *filter(Path.is_file, map(Path, context.CLIARGS.get("args", ())))]
        sources = list(self._texts(tuple(own)))
        sources += _templates_in([value for name, value in raw.items() if name not in _NOT_THE_USERS])
        return [
            f"{name} is not a variable of this collection, and nothing uses it. Did you mean {meant}? "
            "If it is your own, give it a clearly different name."
            for name, meant in typos.items()
            if not is_used(name, sources)
        ]


@contextlib.contextmanager
def _noted_in(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except MaintenanceError as error:
        faults.append(str(error))


def _digest_of(files: tuple[Path, ...]) -> str:
    """A checkout on another system may differ in its line ends."""
    texts = [file.read_text(encoding="utf-8-sig", errors="surrogateescape") for file in files]
    return hashlib.sha256("\0".join(texts).encode(errors="surrogateescape")).hexdigest()


def _without(omit: Any, value: Any) -> Any:
    """Up to ansible-core 2.18, `omit` is a placeholder text."""
    if isinstance(value, dict) and isinstance(omit, str):
        return {key: _without(omit, item) for key, item in value.items() if item != omit}
    return None if isinstance(omit, str) and value == omit else value


def _texts_around(files: tuple[Path, ...]) -> list[str]:
    """Of these files, and of the roles and templates beside them."""
    folders = {file.parent / name for file in files for name in ("roles", "templates")}
    found = (*files, *(file for folder in folders for file in folder.rglob("*") if file.is_file()))
    return [file.read_text(errors="replace") for file in found if file.stat().st_size < _user_files.LARGEST_TEXT]


def _templates_in(value: Any) -> Iterator[str]:
    if isinstance(value, str) and "{" in value:
        yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _templates_in(item)
