"""What an Ansible task lends the rollout's driver."""

from __future__ import annotations

import contextlib
import functools
import importlib
import json
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NoReturn

from ansible.errors import AnsibleError

from ...module_utils._core.bounded import in_background
from ...module_utils._core.crowd import spaced
from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._core.operation import Operation
from ...module_utils._core.secret_search import secrets_in
from ...module_utils._patching import host_steps as patching
from ...module_utils._power import host_steps as power
from ...module_utils._rollout.board import Board
from ...module_utils._rollout.calls import MODULES, Call
from ...module_utils._rollout.change import Change
from ...module_utils._rollout.crews import Place
from ...module_utils._rollout.notices import Message
from ...module_utils._rollout.steps import is_with_the_upgrade
from ...module_utils._rollout.wording import reworded
from .. import _journal, _notify
from .._bastion import check_bastion, require_the_same_cluster
from .._host import with_host
from .._in_process import InProcessAction, display, plain
from .._report.folder import ReportFolder
from .._secrets import MASKER, masked
from .._tasks import guard
from .._variable_secrets import VariableSecrets, evaluated_for, secrets_of
from . import playbook_run
from .reading import Reader

# At import, so that their libraries are loaded before Ansible forks.
_OPERATIONS: dict[str, Operation] = {
    name: importlib.import_module(f"....modules.{name}", __name__).OPERATION for name in MODULES
}
_ON_THE_HOST = {"reboot_host": power.take_step, "host_updates": patching.take_step}
_NOTIFY_TIMEOUT, _QUICK_FAILURE = 4.4, 1.0
_LOGIN = ("edgeops_bmc_username", "edgeops_bmc_password")
# The options whose text a module stores in the cluster, perhaps from a bastion that knows few of the secrets.
_STORED_TEXTS = ("reason", "park", "failure", "cause")
# A node that is given back sooner than this costs no keeper a connection.
_KEEPER_DELAY = 3.0
_KEEPER_POLL = 0.25


class TaskTools:
    def __init__(self, action: InProcessAction, board: Board, reader: Reader) -> None:
        self._action, self._board, self._reader = action, board, reader
        self.place = Place(str(action._task.delegate_to or action.host), bool(action._task.become))
        self.check_mode = bool(action._task.check_mode)
        self._changes: dict[str, Change] = {}
        self._logins: dict[str, Json] = {}
        self._located: dict[str, Future[Json]] = {}
        self._is_local = action.is_local()
        self._variable_secrets = VariableSecrets(action._loader)
        self._learn_own_secrets()

    def change(self, host: str) -> Change:
        if host not in self._changes:
            self._changes[host] = change = self._reader.change(host)
            self._logins[host] = {name: self._reader.variable(host, name) for name in _LOGIN if change.bmc}
            MASKER.add(*self._variable_secrets.written_in(self._reader.raw(host)))
            MASKER.add(*secrets_in([vars(change), vars(change.upgrade), self._logins[host]]))
        return self._changes[host]

    def call(self, host: str, call: Call, say: Callable[[str], None], on_action: Callable[[Json], None]) -> Json:
        if call.module != "site_info":
            return self._call(host, call, say, on_action)
        # Hosts that name their cluster alike ask it once.
        own: Future[Json] = Future()
        if (first := self._located.setdefault(json.dumps(call.arguments, sort_keys=True), own)) is own:
            try:
                own.set_result(self._call(host, call, say, on_action))
            except Exception as error:
                own.set_exception(error)
        return first.result()

    def keep(self, host: str, call: Call, is_over: Callable[[Board], bool]) -> None:
        """In a process of its own where this task may end before the host's work does."""
        if self._board.get("crews").get(host) != [host]:
            in_background(lambda: self._keep(host, call, lambda: is_over(self._board)))
            return
        playbook = os.getppid()
        if not os.fork():
            self._keep_apart(host, call, is_over, playbook)

    def journal(self, host: str, site: str, result: Json | None = None, **entry: Any) -> None:
        if not self.check_mode and (report := self._board.rollout.report):
            _journal.Journal(report | {"site": site}, host).record(result, **entry)

    def task_files(self, host: str) -> dict[str, str]:
        return self._reader.digests(self.change(host))

    def update_report(self) -> None:
        if not self.check_mode and (report := self._board.rollout.report):
            ReportFolder(report["dir"], report["id"]).update(report["title"])

    def notify(self, message: Message) -> None:
        """A receiver that is slow to fail gets only the last message, so that it costs two timeouts at most."""
        board, first = self._board, self._board.rollout.hosts[0]
        dead = [] if message.is_last else board.get("dead receivers") or []
        try:
            receivers = self._reader.receivers(first)
        except MaintenanceError as error:
            display.warning(f"No notification was sent. {error}")
            return
        MASKER.add(*secrets_of("maintain_notify", receivers))
        urls = [None if index in dead else url for index, url in enumerate(receivers)]
        began = time.monotonic()
        if failed := dict(_notify.notify(urls, message.title, message.body, message.kind, _NOTIFY_TIMEOUT)):
            if time.monotonic() - began > _QUICK_FAILURE or board.get("dead receivers") is not None:
                dead = [*dead, *failed]
            board.put("dead receivers", dead)
            self.journal(first, board.seen(first).site_name, cautions=[row.as_dict() for row in failed.values()])

    def say(self, text: str) -> None:
        display.display(text)

    def cancelled(self) -> bool:
        return self._action.is_cancelled()

    def stalled(self, waiting: bool) -> bool:
        return playbook_run.is_idle(waiting)

    def _learn_own_secrets(self) -> None:
        """Before and after the user's tasks, as they may set facts. `change` learns those of the other hosts."""
        host, variables = self._action.host, self._action.variables
        typed = self._action._play_context
        MASKER.add(typed.password, typed.become_pass, *self._variable_secrets.written_in(variables))
        snapshots = guard.snapshots_of(host, str(self._action._task.args.get("play"))).values()
        if files := {file for snapshot in snapshots for file in snapshot.loaded_at_once | snapshot.read_later}:
            MASKER.add(*evaluated_for(files, variables, functools.partial(self._reader.variable, host)))

    def _call(
        self,
        host: str,
        call: Call,
        say: Callable[[str], None] = lambda line: None,
        on_action: Callable[[Json], None] = lambda action: None,
        cancelled: Callable[[], bool] | None = None,
    ) -> Json:
        action, outline, operation = self._action, self._board.outline(host), _OPERATIONS[call.module]
        bastion = outline.upgrade_bastion if is_with_the_upgrade(call.step, outline) else outline.bastion
        here = not bastion or self._is_local
        if take_step := _ON_THE_HOST.get(call.module):
            operation, here = with_host(action, operation, take_step), True
        if not here:
            check_bastion(bastion, action.variables)
        arguments = plain(call.arguments)
        arguments |= masked({name: arguments[name] for name in _STORED_TEXTS if name in arguments})
        try:
            result = action.invoke(
                operation,
                arguments,
                module=None if here else f"edgeops.maintenance.{call.module}",
                variable=self._logins[host].get,
                check_mode=self.check_mode or call.rehearsal,
                say=say,
                on_action=on_action,
                cancelled=cancelled,
            )
        except AnsibleError as error:
            raise MaintenanceError(f"The bastion {bastion} cannot be used: {str(error).strip()[-300:]}") from None
        if result.get("failed") and result.get("module_stderr"):
            result["msg"] = f"On {bastion}: {result.get('msg')}\n{masked(result['module_stderr'])[-1000:]}"
        if result.get("failed"):
            # The board keeps it in a file, and it may be cut short before it leaves.
            result["msg"] = masked(str(result.get("msg")))
        if call.module == "site_info" and not here:
            require_the_same_cluster(result, call.arguments)
        return reworded(result if here else plain(result), call)

    def _keep(self, host: str, call: Call, is_over: Callable[[], bool]) -> None:
        def ended() -> bool:
            return self.cancelled() or is_over()

        began = time.monotonic()
        while not ended():
            if time.monotonic() - began > _KEEPER_DELAY:
                # It returns early only if its connection breaks.
                with contextlib.suppress(Exception):
                    self._call(host, call, cancelled=ended)
                began = time.monotonic()
            time.sleep(spaced(_KEEPER_POLL))

    def _keep_apart(self, host: str, call: Call, is_over: Callable[[Board], bool], playbook: int) -> NoReturn:
        try:
            os.setsid()
            # Whoever reads the playbook's output must see its end, and the temporary folder on a bastion is the task's.
            silence = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(silence, stream)
            self._action._connection._shell.tmpdir = None
            self._board, self._action.outlives_its_task = Board(self._board.path), True
            in_background(lambda: self._keep(host, call, lambda: False))
            while not playbook_run.has_ended(playbook) and not is_over(self._board):
                time.sleep(_KEEPER_POLL)
                self._board.refresh()
                self.update_report()
        finally:
            # With the ssh that it may have started.
            if os.getpgrp() == os.getpid():
                os.killpg(os.getpid(), signal.SIGKILL)
            os._exit(0)
