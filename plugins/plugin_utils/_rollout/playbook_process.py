"""What runs in the process of ansible-playbook itself, which imports an action plugin before it forks the task.

Ansible runs no task for a host that it cannot reach, and none at all once it has given up. It has no hook for either
that a collection could use unasked. So two of its functions are wrapped, which only read its state.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any, NoReturn

from ansible.executor.play_iterator import IteratingStates
from ansible.plugins.strategy import StrategyBase

from ...module_utils._core.data import listing
from ...module_utils._core.errors import MaintenanceError
from .._in_process import display
from .channel import Channel, Ending
from .exchange import Exchange

_Code = str | int | None
_HOSTS_FAILED, _INTERRUPTED = 2, 99
_PLAYBOOK = os.getpid()
# No child inherits this lock, and it is freed the moment that the playbook ends, however it does.
_ALIVE = tempfile.TemporaryFile()  # noqa: SIM115
# The hosts that Ansible has dropped, by the id of their play.
_dropped: dict[str, set[str]] = {}


def is_gone(wait: bool = False) -> bool:
    """For the playbook's descendants."""
    try:
        fcntl.lockf(_ALIVE, fcntl.LOCK_SH if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def dropped_hosts() -> set[str]:
    return {host for hosts in _dropped.values() for host in hosts}


def _tell_of_dropped_hosts(strategy: Any, iterator: Any) -> None:
    play = iterator._play
    if play._uuid not in _dropped:
        _dropped[play._uuid] = set()
        _tell_all(lambda channel: channel.play not in ("", play._uuid) and channel.ask(Exchange.abandon))
    told = _dropped[play._uuid]
    # After an include that failed, Ansible counts a host as removed although its rescue runs.
    unreachable = strategy._tqm._unreachable_hosts
    if new := {
        host: host in unreachable
        for host in play._removed_hosts
        if host not in told and (host in unreachable or _has_no_more_tasks(iterator, host))
    }:
        told.update(new)
        _tell_all(lambda channel: channel.ask(Exchange.drop, new))


def _has_no_more_tasks(iterator: Any, host: str) -> bool:
    state = iterator.host_states.get(host)
    return state is not None and state.run_state == IteratingStates.COMPLETE


def _tell_all(tell: Callable[[Channel], object]) -> None:
    for channel in Channel.all():
        # The tasks of a run whose coordinator has died say so.
        with contextlib.suppress(MaintenanceError):
            tell(channel)


def _exit(leave: Callable[[_Code], NoReturn], code: _Code = None) -> NoReturn:
    """Sees each run to its end, prints what the user must do, and lets no run that was cut off pass for a success."""
    if os.getpid() != _PLAYBOOK:
        leave(code)
    endings: list[Ending] = []
    _tell_all(lambda channel: channel.ask(Exchange.abandon, cancel=code == _INTERRUPTED))
    for channel in Channel.all():
        try:
            channel.ask(Exchange.wait_for_end)
            endings.append(channel.ending())
        except MaintenanceError as error:
            endings.append(Ending({}, what_to_do=str(error)))
            code = code or _HOSTS_FAILED
        except KeyboardInterrupt:
            leave(_INTERRUPTED)
    if not code and (hosts := [host for ending in endings for host in ending.cut_off]):
        display.error(
            f"The play ended during the tasks of {listing(hosts)}, so the maintenance is not finished. Remove what "
            "ended it, such as meta: end_play or a condition, and run it again. Or run the restore playbook."
        )
        code = _HOSTS_FAILED
    # With several runs, the first failure is the one to start from, so it comes last.
    for text in dict.fromkeys(ending.what_to_do for ending in reversed(endings) if ending.what_to_do):
        display.display(text)
    leave(code)


def _watch_the_playbook() -> None:
    process_results = StrategyBase._process_pending_results

    def watched(strategy: Any, iterator: Any, *arguments: Any, **options: Any) -> Any:
        results = process_results(strategy, iterator, *arguments, **options)
        _tell_of_dropped_hosts(strategy, iterator)
        return results

    fcntl.lockf(_ALIVE, fcntl.LOCK_EX)
    StrategyBase._process_pending_results = watched  # type: ignore[method-assign]
    sys.exit = functools.partial(_exit, sys.exit)


_watch_the_playbook()
