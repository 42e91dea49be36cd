"""The action plugin behind tasks that work on the host from the controller, and go on while it is away."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ansible.constants import config
from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ..module_utils._core.bounded import bounded
from ..module_utils._core.data import Json
from ..module_utils._core.errors import MaintenanceError
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._power.host_access import Answer, Host, Silent
from ._in_process import InProcessAction, plain

T = TypeVar("T")

# A shared connection to a host whose link is down hangs instead of failing, and so does an idle one.
_WARY_SSH = "-o ControlMaster=no -o ControlPath=none -o ServerAliveInterval=3 -o ServerAliveCountMax=4"
# Without it, a link that drops during a long command is noticed only at the task's timeout. It goes last, so that
# the user's own setting wins.
_KEEP_ALIVE = "-o ServerAliveInterval=15"
_LONGEST_COMMAND = 60.0


class HostAction(InProcessAction):
    """Subclasses name their `operation` for its options, and do the work in `perform`."""

    controller_only = True
    _supports_async = False

    @abstractmethod
    def perform(self, host: Host, options: Json, run: Run) -> Json: ...

    def chosen_operation(self) -> Operation:
        return with_host(self, self.operation, self.perform)


def with_host(action: InProcessAction, operation: Operation, perform: Callable[[Host, Json, Run], Json]) -> Operation:
    return replace(operation, perform=lambda options, run: perform(_Connected(action, run), options, run))


class _Connected:
    def __init__(self, action: InProcessAction, run: Run) -> None:
        self.label = f"Host {action._task.delegate_to or action.host}"
        self._action = action
        self._connection = action._connection
        self._run = run
        self._ssh_args = self._connection.get_option("ssh_args") if self._connection.transport == "ssh" else None
        if self._ssh_args is not None and _KEEP_ALIVE not in (
            extra := self._connection.get_option("ssh_extra_args") or ""
        ):
            self._connection.set_option("ssh_extra_args", f"{extra} {_KEEP_ALIVE}")

    @property
    def python(self) -> str:
        named = str(
            self._action.variable("ansible_python_interpreter") or config.get_config_value("INTERPRETER_PYTHON")
        )
        return "" if named.startswith("auto") else named

    def shell(self, script: str, as_root: bool = False) -> Answer:
        self._start_afresh()
        done = self._call(lambda: self._action._low_level_execute_command(script, sudoable=as_root), _LONGEST_COMMAND)
        return Answer(done["rc"], f"{done['stdout']} {done['stderr']}".strip())

    def script(self, script: str, limit: float, private: bool = False) -> Answer:
        if environment := self._action._compute_environment_string():
            script = f"export {environment}\n{script}"
        # Not for every script, as it also hides why a connection has failed.
        context = self._connection._play_context
        context.no_log, was = private or context.no_log, context.no_log
        try:
            done = self._call(lambda: self._action._low_level_execute_command(script), limit)
        except Silent:
            self._start_afresh()
            raise
        finally:
            context.no_log = was
        return Answer(done["rc"], f"{done['stdout']}\n{done['stderr']}".strip())

    def lockdown(self, arguments: Json, check_mode: bool) -> Json:
        action, task, shell = self._action, self._action._task, self._connection._shell
        if self._ssh_args is not None:
            self._connection.set_option("ssh_args", self._ssh_args)
        task.check_mode, was = check_mode, task.check_mode
        try:
            result = self._call(
                lambda: action._execute_module("edgeops.maintenance.lockdown", arguments, task_vars=action.variables),
                arguments["timeout"] + _LONGEST_COMMAND,
            )
            # The links are about to go down, and Ansible's own tidying would then hang.
            with contextlib.suppress(MaintenanceError):
                self._call(lambda: action._remove_tmp_path(shell.tmpdir), 5)
        finally:
            task.check_mode = was
            shell.tmpdir = None
        if not check_mode:
            self._start_afresh()
        outcome: Json = plain(result)
        return outcome

    def _start_afresh(self) -> None:
        """No later command, ours or another task's, may use a connection from before the host went away."""
        if self._ssh_args is None:
            with contextlib.suppress(MaintenanceError):
                self._call(self._connection.close, 5)
        elif self._connection.get_option("ssh_args") == self._ssh_args:
            with contextlib.suppress(MaintenanceError):
                self._call(self._connection.reset, 5)
            self._connection.set_option("ssh_args", f"{_WARY_SSH} {self._ssh_args}")

    def _call(self, call: Callable[[], T], limit: float) -> T:
        try:
            return bounded(self._run, call, limit, Silent(f"{self.label} did not answer in time."))
        except (AnsibleConnectionFailure, OSError) as error:
            said = self._run.masked(str(error)).strip()[-300:].rstrip(".")
            raise Silent(f"{self.label} does not answer.\nIts connection says: {said}.") from None
        except AnsibleError as error:
            raise MaintenanceError(f"Ansible could not run a command on {self.label}.\n{error}") from None
