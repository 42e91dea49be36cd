"""The task files of a run's hosts. Hosts share the work of reading them, unless a file's name depends on the host."""

from __future__ import annotations

import fnmatch
import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from . import guard
from .expressions import is_template
from .project import Project
from .scope import GAP, NotKnown, Scope, as_glob, definition_of, is_of_the_run
from .task_file import TASK_INCLUDES, as_list
from .walk import Inputs, Walk

# For hosts that each have files of their own, comparing with all earlier hosts would take longer than reading.
_MOST_REMEMBERED = 8


@dataclass(frozen=True)
class TaskFile:
    # As in TASK_FILES.
    name: str
    path: Path
    # Whether it will run under the linear strategy.
    in_step: bool


@dataclass(frozen=True)
class HostFiles:
    """Both dicts are by the names of the task files."""

    inputs: dict[str, Inputs]
    digests: dict[str, str]
    # For `guard.assign`.
    snapshots: Path
    # The definitions of the host's variables on which all this depends.
    depends_on: Json


class FleetFiles:
    def __init__(self, task: Any, loader: Any, templar: Any) -> None:
        self._task, self._loader, self._templar = task, loader, templar
        self._project = Project(task, loader)
        self._known: dict[tuple[tuple[TaskFile, ...], bool], list[HostFiles]] = {}

    def of_host(self, files: tuple[TaskFile, ...], variables: Json, has_plan: bool) -> HostFiles:
        known = self._known.setdefault((files, has_plan), [])
        for earlier in known:
            if earlier.depends_on == _definitions(earlier.depends_on, variables):
                return earlier
        known.insert(0, self._read(files, variables, has_plan))
        del known[_MOST_REMEMBERED:]
        return known[0]

    def plain_digest(self, file: Path) -> str:
        """As the first plans have it: of the file, and of the task files that it includes by a plain name."""
        files = [file]
        for current in files:
            for included in self._plain_includes(current):
                if included.is_file() and included not in files:
                    files.append(included)
        texts = [one.read_text(encoding="utf-8-sig", errors="surrogateescape") for one in files]
        return hashlib.sha256("\0".join(texts).encode(errors="surrogateescape")).hexdigest()

    def _plain_includes(self, file: Path) -> Iterator[Path]:
        try:
            tasks = self._project.tasks(file, self._project.collections, False)
        except MaintenanceError:
            return
        for task in tasks:
            if not task.action:
                return
            if task.action in TASK_INCLUDES:
                yield (file.parent / str(task.argument("file", "_raw_params"))).resolve()

    def _read(self, files: tuple[TaskFile, ...], variables: Json, has_plan: bool) -> HostFiles:
        scope = Scope(self._templar, variables, self._task.get_variable_manager().extra_vars)
        inputs = {file.name: Walk(self._project, file.path, scope, file.in_step).inputs() for file in files}
        written = {name for one in inputs.values() for name in one.written}
        snapshots = {name: self._snapshot(one, written, has_plan) for name, one in inputs.items()}
        digests = {name: snapshot.digest for name, snapshot in snapshots.items()}
        return HostFiles(inputs, digests, guard.store(snapshots), _definitions(scope.consulted, variables))

    def _snapshot(self, inputs: Inputs, written: set[str], has_plan: bool) -> guard.Snapshot:
        state = self._project.contents.state
        # What the tasks make themselves is a result of the work, and differs from run to run.
        sent = {path for path, label in inputs.paths.items() if path in inputs.payloads or label.startswith("files/")}
        made = {path for path in sent if any(_may_be_written(path, name) for name in written)}
        paths = {path: label for path, label in inputs.paths.items() if path not in made}
        contents = [(label, state(path)[1]) for path, label in paths.items() if path.is_file()]
        # A command of the user's may make such a file too. Only a plan says that it must stay as it is.
        watched = [path for path in paths if has_plan or not inputs.payloads.get(path, "").startswith("/")]
        if written or not has_plan:
            watched = [path for path in watched if path.is_file()]
        return guard.Snapshot(
            str(inputs.file),
            hashlib.sha256(json.dumps(contents).encode()).hexdigest(),
            {str(path): state(path) for path in watched if path in inputs.loaded_at_once},
            {str(path): state(path) for path in (*watched, *self._vars_files()) if path not in inputs.loaded_at_once},
        )

    def _vars_files(self) -> list[Path]:
        """Ansible reads a play's vars_files again for each task."""
        names = [name for entry in as_list(self._task.get_play().vars_files) for name in as_list(entry)]
        base = [Path(self._loader.get_basedir())]
        found = [self._project.source(str(name), "vars", base) for name in names if not is_template(name)]
        return [file for file in found if file]


def runs_in_step(task: Any) -> bool:
    return not str(task.get_play().strategy).endswith(("free", "host_pinned"))


def _may_be_written(path: Path, destination: str) -> bool:
    """`destination` is the name of a file or of its folder, and may have gaps."""
    if destination.startswith(GAP):
        return False
    # A relative name starts from a folder that depends on the module.
    pattern = (
        as_glob(destination.rstrip("/")) if destination.startswith("/") else f"*/{as_glob(destination.rstrip('/'))}"
    )
    return any(fnmatch.fnmatchcase(str(one), pattern) for one in (path, path.parent))


def _definitions(names: Iterable[str], variables: Json) -> Json:
    found = {}
    for name in names:
        try:
            if name in variables and not is_of_the_run(name, variables):
                found[name] = [definition_of(variables[name])]
            else:
                found[name] = []
        except NotKnown:
            found[name] = [None, None]
    return found
