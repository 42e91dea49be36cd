"""Ansible's connection to any host or bastion, outside a task, so that a host that waits holds no fork."""

from __future__ import annotations

import sys
import threading
from typing import Any

from ansible.executor.task_executor import TaskExecutor
from ansible.playbook.play_context import PlayContext
from ansible.playbook.task import Task
from ansible.plugins import loader as plugin_loaders
from ansible.template import Templar

from ...module_utils._core.data import Json
from ...module_utils._core.secret_search import secrets_in
from .._in_process import InProcessAction
from .._secrets import MASKER
from .._variable_secrets import VariableSecrets

_CARRIER = "edgeops.maintenance.operation"
# In place of a bastion's name: a process of its own on the controller.
OWN_PROCESS = ""


class Connected(InProcessAction):
    """Stands for a task of one host. Any operation that it runs as a module goes through the one carrier."""

    def on_host(self, module: str, arguments: Json, check_mode: bool) -> Json:
        return super().on_host(_CARRIER, {"name": module, "options": arguments}, check_mode)

    def is_cancelled(self) -> bool:
        """The coordinator ends its children by itself."""
        return False

    @property
    def environment(self) -> Json:
        return self._environment


class _Opener(TaskExecutor):
    """Only the part of Ansible's executor that sets up a connection, with its shell and become."""

    _task: Any = None

    def __init__(self, task: Any, play_context: Any) -> None:
        self._task, self._play_context = task, play_context
        self._shared_loader_obj, self._new_stdin = plugin_loaders, None

    def open(self, variables: Json, templar: Any) -> Any:
        name = templar.template(variables.get("ansible_connection") or self._task.connection)
        self._connection = self._get_connection(variables, templar, name)
        self._set_connection_options(variables, templar)
        return self._connection


class Connections:
    """Each has the keywords and variables that a task beside `action`'s would have."""

    def __init__(self, action: InProcessAction) -> None:
        self._action = action
        self._manager = action._task.get_variable_manager()
        self._secrets = VariableSecrets(action._loader)
        self._known: dict[str, dict[tuple[str | None, bool, str], Connected]] = {}
        self._facts: dict[str, dict[str, object]] = {}
        # Ansible's variables and plugin loaders are not made for threads.
        self._lock = threading.Lock()

    def to(self, host: str, bastion: str | None = None, become: bool = False, use: str = "") -> Connected:
        """Threads that work for one host at the same time each name their `use`."""
        with self._lock:
            if facts := self._facts.pop(host, None):
                self._manager.set_nonpersistent_facts(host, facts)
                self._known.pop(host, None)
            known = self._known.setdefault(host, {})
            if (key := (bastion, become, use)) not in known:
                known[key] = self._connect(host, bastion, become)
            return known[key]

    def learn(self, host: str, facts: dict[str, object]) -> None:
        """The user's tasks may have given the host another address or login."""
        self._facts[host] = facts

    def _connect(self, host: str, bastion: str | None, become: bool) -> Connected:
        action, manager = self._action, self._manager
        keywords: Json = {_CARRIER: {}, "become": become}
        if bastion is not None:
            keywords["delegate_to"] = bastion or "localhost"
        task = Task.load(keywords, action._task._parent, action._task._role, None, manager, action._loader)
        task.squash()
        inventory_host = manager._inventory.get_host(host)
        variables = manager.get_vars(play=task.get_play(), host=inventory_host, task=task)
        templar = Templar(loader=action._loader, variables=variables)
        # From ansible-core 2.19 on, its executor takes the engine that is behind a templar.
        engine = getattr(templar, "_engine", templar)
        own = variables
        if bastion is not None:
            delegated, task.delegate_to = manager.get_delegated_vars_and_hostname(engine, task, variables)
            variables.update(delegated)
            own = variables["ansible_delegated_vars"][task.delegate_to]
        if bastion == OWN_PROCESS:
            own.update(ansible_connection="local", ansible_become=False, ansible_python_interpreter=sys.executable)
        MASKER.add(*self._secrets.written_in(variables))

        typed = {"conn_pass": action._play_context.password, "become_pass": action._play_context.become_pass}
        context = PlayContext(task.get_play(), typed).set_task_and_variable_override(task, variables, engine)
        context.post_validate(engine)
        context.remote_addr = context.remote_addr or inventory_host.address
        task.post_validate(engine)
        engine.available_variables = own
        connection = _Opener(task, context).open(own, engine)
        engine.available_variables = variables

        connected = Connected(task, connection, context, action._loader, templar, plugin_loaders)
        connected.variables, connected.host, connected._environment = variables, host, {}
        connected._compute_environment_string(connected._environment)
        MASKER.add(*secrets_in(connected._environment))
        return connected
