"""Follows a task file through its includes and roles, for what it reads and for what cannot work in it.

Ansible would find these faults only with the node drained, and would then end the playbook past any rescue.
"""

from __future__ import annotations

import glob
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ansible import constants

from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._rollout.binding import may_be_secret
from .expressions import Source, Uses, is_template, uses_of
from .handlers import KnownHandler, Notification, follow
from .project import Project, Role, dependencies_in, is_ours
from .rules import assigned_by, objection_to, sources_of, written_by
from .scope import GAP, NotKnown, Scope, as_glob
from .task_file import ROLE_INCLUDES, TASK_INCLUDES, UserTask, as_list

_LOOPS_OVER_NAMES = ("loop", "with_items", "with_list", "with_first_found")
_MOST_ITEMS = 100


@dataclass
class Inputs:
    """What the task file of one variable leads to."""

    file: Path
    # Each file or folder, in the order of discovery, with its name within a role or folder.
    paths: dict[Path, str] = field(default_factory=dict)
    # Ansible loads these when the file begins, so a later edit cannot reach that host.
    loaded_at_once: set[Path] = field(default_factory=set)
    # Files outside of roles that are only passed on to a host, each with the name that a task has for it.
    payloads: dict[Path, str] = field(default_factory=dict)
    # The names of the files that the tasks write on the controller.
    written: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    templated: set[str] = field(default_factory=set)
    secrets: set[str] = field(default_factory=set)
    # These two are sentences that are to follow the variable's name.
    faults: list[str] = field(default_factory=list)
    unbound: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Context:
    scope: Scope
    collections: tuple[str, ...]
    # The files and the user's roles around a task, from the outside in.
    parents: tuple[Path, ...] = ()
    roles: tuple[Role, ...] = ()
    # When the nearest dynamic include was loaded.
    moment: int = 0
    notify: tuple[str, ...] = ()
    no_log: bool = False
    is_conditional: bool = False
    # The file is loaded only under a condition, so it may need what only other controllers have.
    is_optional: bool = False
    # The file is one of several that a name with gaps could mean.
    is_guess: bool = False
    in_handlers: bool = False
    handler: KnownHandler | None = None

    @property
    def may_be_missing(self) -> bool:
        return self.is_optional or self.is_guess

    @property
    def part(self) -> str:
        return "handlers" if self.in_handlers else "tasks"


class Walk:
    """`in_step` if the tasks will run under the linear strategy."""

    def __init__(self, project: Project, file: Path, scope: Scope, in_step: bool) -> None:
        self._project, self._scope, self._in_step = project, scope, in_step
        self._inputs = Inputs(file)
        self._moment = 0
        self._notifications: list[Notification] = []
        self._handlers = [
            KnownHandler([*map(scope.name, (one.name, one.get_name(), one.get_name(False), *as_list(one.listen)))])
            for one in project.play_handlers
        ]

    def inputs(self) -> Inputs:
        self._file(self._inputs.file, _Context(self._scope, self._project.collections))
        for notification, hearers in follow(self._notifications, self._handlers):
            self._inputs.faults += [fault for handler in hearers for fault in handler.faults]
            if not hearers and GAP not in notification.name and constants.ERROR_ON_MISSING_HANDLER:  # type: ignore[attr-defined]
                remedy = "Correct the name, or include the role that has the handler before this task."
                cause = f"notifies '{notification.name}', and Ansible knows no such handler by then"
                self._inputs.faults.append(_told(notification.task, cause, remedy))
        self._inputs.faults = list(dict.fromkeys(self._inputs.faults))
        self._inputs.unbound = list(dict.fromkeys(self._inputs.unbound))
        return self._inputs

    def _file(self, file: Path, context: _Context) -> None:
        if file in context.parents:
            return
        if context.moment == 0 and file not in self._inputs.paths:
            self._inputs.loaded_at_once.add(file)
        elif context.moment:
            self._inputs.loaded_at_once.discard(file)
        self._inputs.paths.setdefault(file, "")
        try:
            tasks = self._project.tasks(file, context.collections, context.in_handlers)
        except MaintenanceError as error:
            if not context.is_guess:
                self._inputs.faults.append(str(error))
            return
        context = replace(context, parents=(*context.parents, file))
        for task in tasks:
            self._task(task, context)

    def _task(self, task: UserTask, context: _Context) -> None:
        if task.fault:
            if not (context.is_guess or (context.is_optional and not task.action)):
                remedy = "Check its spelling, and that its collection is installed."
                self._inputs.faults.append(
                    f"({task.location}) has {task.label} that Ansible cannot run: {task.fault}. {remedy}"
                )
            return
        context = replace(
            context,
            scope=context.scope.extended(task.variables),
            notify=(*context.notify, *task.notify),
            no_log=context.no_log or task.no_log,
            is_conditional=context.is_conditional or task.is_conditional,
        )
        if context.in_handlers and not context.handler and task.action != "import_tasks":
            context = replace(context, handler=self._add_handler(task, context))
        if objection := objection_to(task, bool(context.roles), context.in_handlers, self._in_step):
            (context.handler.faults if context.handler else self._inputs.faults).append(_told(task, *objection))
        if isinstance(register := task.keywords.get("register"), str):
            context.scope.assigned.add(register)
        self._use(task.uses, task, context)
        if task.action in TASK_INCLUDES:
            for each in self._iterations(task, context):
                self._include_tasks(task, each)
        elif task.action in ROLE_INCLUDES:
            for each in self._iterations(task, context):
                self._include_role(task, each)
        else:
            self._notify(task, context)
            for source in sources_of(task):
                for each in self._iterations(task, context) if is_template(source.name) else [context]:
                    self._source(source, task, each)
            self._inputs.written.update(map(context.scope.name, written_by(task)))
            context.scope.assigned.update(assigned_by(task))

    def _add_handler(self, task: UserTask, context: _Context) -> KnownHandler:
        role, name = context.roles[-1], context.scope.name(task.keywords.get("name", ""))
        prefixes = ("", f"{role.name} : ", f"{role.collection}.{role.name} : ")
        topics = map(context.scope.name, as_list(task.keywords.get("listen")))
        self._handlers.append(handler := KnownHandler([*(one + name for one in prefixes), *topics], context.moment))
        return handler

    def _notify(self, task: UserTask, context: _Context) -> None:
        for given in () if context.is_guess else context.notify:
            try:
                names = [str(name) for name in as_list(context.scope.value(given))]
            except NotKnown:
                names = [context.scope.name(given)]
            if context.handler:
                context.handler.notifications += [Notification(task, name, math.inf) for name in names]
            else:
                self._notifications += [Notification(task, name, self._moment) for name in names if name]

    def _use(self, uses: Uses, task: UserTask, context: _Context) -> None:
        uses = uses.as_secret() if context.no_log else uses
        self._inputs.variables |= uses.variables - context.scope.assigned
        self._inputs.templated |= uses.templated - context.scope.assigned
        self._inputs.secrets |= uses.secrets
        for source in uses.sources:
            for each in self._iterations(task, context) if is_template(source.name) else [context]:
                self._source(source, task, each)

    def _iterations(self, task: UserTask, context: _Context) -> Iterator[_Context]:
        loop = next((key for key in task.keywords if key == "loop" or key.startswith("with_")), None)
        if loop is None:
            yield context
            return
        control, scope = task.keywords.get("loop_control"), context.scope
        name = str(control.get("loop_var", "item")) if isinstance(control, Mapping) else "item"
        try:
            items = as_list(scope.value(task.keywords[loop]))
        except NotKnown:
            given = task.keywords[loop]
            items = (
                [scope.name(item) if is_template(item) else item for item in given]
                if isinstance(given, list)
                else [GAP]
            )
        if loop not in _LOOPS_OVER_NAMES or len(items) > _MOST_ITEMS:
            items = [GAP]
        is_conditional = context.is_conditional or loop == "with_first_found"
        for item in items:
            yield replace(context, scope=scope.extended({name: item}), is_conditional=is_conditional)

    def _entered(self, task: UserTask, context: _Context, name: str) -> _Context:
        """The context of what this task includes or imports."""
        if task.action.startswith("import_"):
            if uses_of(name).variables - self._static_names(context) and "default" not in name:
                cause = "has a variable of a host or a task in the name of what it imports"
                self._inputs.faults.append(_told(task, cause, f"Use {task.action.replace('import', 'include')}."))
            return context
        self._moment += 1
        applied = task.arguments.get("apply")
        notify = as_list(applied.get("notify")) if isinstance(applied, Mapping) else []
        is_optional = context.is_optional or context.is_conditional
        return replace(context, moment=self._moment, is_optional=is_optional, notify=(*context.notify, *notify))

    def _static_names(self, context: _Context) -> set[str]:
        return {*self._project.variables_without_a_host, *context.scope.own, *context.scope.defaults, "lookup"}

    def _include_tasks(self, task: UserTask, context: _Context) -> None:
        given = str(task.argument("file", "_raw_params"))
        context, name = self._entered(task, context, given), context.scope.name(given)
        role = context.roles[-1] if context.roles else self._project.own_role
        if GAP in name:
            guesses = self._guesses(name, context.part, context, anywhere=bool(context.roles))
            for guess in filter(Path.is_file, guesses):
                self._file(guess, replace(context, is_guess=True))
            if not guesses:
                self._cannot_follow(task)
        elif file := self._project.included(name, role, context.part, context.parents, task.action == "import_tasks"):
            if is_ours(file):
                cause = f"includes {name}, for which Ansible would take this collection's own {file.name}"
                self._inputs.faults.append(_told(task, cause, "Rename your file, or give its whole path."))
            else:
                self._file(file, context)
        elif is_template(given):
            # Its variables may yet be set by a task that we could not follow.
            self._cannot_follow(task)
        elif not context.may_be_missing:
            self._inputs.faults.append(_told(task, f"includes {name}, and there is no such file", "Check its name."))

    def _include_role(self, task: UserTask, context: _Context) -> None:
        given = str(task.argument("name", "role"))
        context = self._entered(task, context, given)
        parts = ("tasks", "handlers", "defaults", "vars")
        starts = {part: context.scope.name(task.arguments.get(f"{part}_from", "main")) for part in parts}
        collections = tuple(task.keywords.get("collections") or context.collections)
        self._role(given, starts, task, replace(context, collections=collections), None)

    def _role(self, given: str, starts: dict[str, str], task: UserTask, context: _Context, beside: Path | None) -> None:
        """`starts` has the file that each part begins with, if it is not main."""
        if GAP in (name := context.scope.name(given)):
            self._cannot_follow(task)
            return
        try:
            role = self._project.role(name, context.collections, beside)
        except MaintenanceError as error:
            if not context.may_be_missing:
                self._inputs.faults.append(_told(task, f"needs a role: {error}", "Install it, or give its whole path."))
            return
        if is_ours(role.path) or (beside and role in context.roles):
            return
        for folder in role.folders():
            self._add_folder(folder, folder.parent)
        defaults, own, meta = (self._variables_of(role, part, starts) for part in ("defaults", "vars", "meta"))
        # A role does not inherit the collections of the task that includes it.
        collections = [role.collection] if role.collection else list(self._project.collections)
        collections += map(str, as_list(meta.get("collections")))
        context = replace(
            context,
            scope=context.scope.extended(own | context.scope.own | {"role_path": str(role.path)}, defaults),
            collections=(*collections, "ansible.legacy"),
            roles=(*context.roles, role),
        )
        for dependency, parameters in dependencies_in(meta):
            inner = replace(context, scope=context.scope.extended(parameters))
            self._role(dependency, {}, task, inner, role.path.parent)
        self._use(uses_of([defaults, own, meta.get("dependencies")]), task, context)
        for file in filter(Path.is_file, self._project.contents.below(role.path / "templates")):
            self._use(self._project.template_uses(file), task, context)
        self._part(role, starts, task, replace(context, in_handlers=True, notify=()))
        self._part(role, starts, task, context)

    def _part(self, role: Role, starts: dict[str, str], task: UserTask, context: _Context) -> None:
        """The tasks or the handlers of a role."""
        start = starts.get(context.part, "main")
        if GAP in start:
            files = sorted(role.path.glob(f"{context.part}/{as_glob(start).rstrip('*')}*"))
            context = replace(context, is_guess=True)
        else:
            files = self._project.role_files(role, context.part, start)
        if not files and start != "main" and not context.may_be_missing:
            cause = f"needs {context.part}/{start} of the role {role.name}, and there is no such file"
            self._inputs.faults.append(_told(task, cause, "Check its name."))
        for file in filter(Path.is_file, files):
            self._file(file, context)

    def _variables_of(self, role: Role, part: str, starts: dict[str, str]) -> Json:
        start = starts.get(part, "main")
        files = [] if GAP in start else self._project.role_files(role, part, start)
        return {name: value for file in files for name, value in self._project.mapping(file).items()}

    def _source(self, source: Source, task: UserTask, context: _Context) -> None:
        name, is_payload = context.scope.name(source.name), source.folder == "files"
        if is_payload and (name.startswith("~") or may_be_secret(Path(name).stem) or name.endswith(".key")):
            return
        if source.is_glob and GAP not in name:
            found = self._matches(name, [self._places(context, source.folder), self._places(context, "")])
        elif GAP in name:
            found = [] if is_payload and name.startswith("/") else self._guesses(name, source.folder, context, False)
            if not (found or is_payload or (context.roles and not name.startswith(("/", f"{GAP}/")))):
                self._cannot_follow(task)
        else:
            roles = [role.path for role in reversed(context.roles)]
            places = [*roles, self._project.own_role.path, task.file.parent]
            found = as_list(self._project.source(name, source.folder, places)) if name else []
        for path in found:
            for file in self._add_folder(path, path):
                if is_payload:
                    self._inputs.payloads[file] = name
                elif source.folder == "templates" and file.is_file():
                    self._use(self._project.template_uses(file), task, context)
            for file in filter(Path.is_file, self._project.contents.below(path)) if source.folder == "vars" else ():
                self._use(uses_of(variables := self._project.mapping(file)), task, context)
                context.scope.assigned.update(variables)

    def _guesses(self, name: str, folder: str, context: _Context, anywhere: bool) -> list[Path]:
        """The files that a name with gaps could mean. None if it could mean nearly any, unless `anywhere` will do."""
        if name.startswith(f"{GAP}/") or (name == GAP and not anywhere):
            return []
        is_narrow = bool(name.rsplit(".", 1)[0].replace(GAP, ""))
        places = [self._places(context, folder)] if is_narrow or anywhere or folder != "tasks" else []
        if is_narrow:
            places.append(self._places(context, ""))
        return self._matches(as_glob(name), places)

    def _places(self, context: _Context, folder: str) -> list[Path]:
        roots = [*(role.path for role in context.roles[-1:]), *(parent.parent for parent in context.parents[-1:])]
        return [root / folder for root in roots]

    def _matches(self, pattern: str, places: list[list[Path]]) -> list[Path]:
        found = [
            place / name for group in places for place in group for name in sorted(glob.glob(pattern, root_dir=place))
        ]
        return list(dict.fromkeys(found))

    def _add_folder(self, path: Path, root: Path) -> list[Path]:
        """Adds a file, or a folder with all that is in it. The answer has those that were new."""
        new = [one for one in self._project.contents.below(path) if one not in self._inputs.paths]
        self._inputs.paths |= {one: one.relative_to(root).as_posix() for one in new}
        return new

    def _cannot_follow(self, task: UserTask) -> None:
        self._inputs.unbound.append(f"({task.file.name}) has {task.label}, whose files cannot be known beforehand.")
        # They may bring any handler.
        self._handlers.append(KnownHandler([GAP], self._moment))


def _told(task: UserTask, cause: str, remedy: str) -> str:
    return f"({task.location}) has {task.label}, which {cause}. {remedy}"
