"""The process that owns a run. The task that has read the variables forks it, and it ends with the run."""

from __future__ import annotations

import contextlib
import gc
import os
import resource
import signal
import socket
import threading
import time
from typing import NoReturn

from ...module_utils._clients.kube.sharing import shared_clusters
from ...module_utils._core.bounded import in_background
from ...module_utils._core.errors import Cancelled
from ...module_utils._rollout.host import message_of
from ...module_utils._rollout.notices import Notifier
from ...module_utils._rollout.runtime import Stage
from ...module_utils._rollout.state import NOT_STARTED, REFUSED, UNFINISHED
from ...module_utils._rollout.workflows.presets import WORKFLOWS
from .._in_process import display
from .._secrets import masked
from . import playbook_process
from .channel import Channel
from .ending import Closing, end_run
from .exchange import Exchange
from .runtime import AnsibleRuntime

_OPEN_FILES = 2**16


def start(channel: Channel, exchange: Exchange, runtime: AnsibleRuntime, closing: Closing) -> None:
    with channel.listen() as listener:
        if not os.fork():
            _run(channel, listener, exchange, runtime, closing)


def _run(
    channel: Channel, listener: socket.socket, exchange: Exchange, runtime: AnsibleRuntime, closing: Closing
) -> NoReturn:
    try:
        _detach(exchange)
        channel.note_process()
        in_background(lambda: exchange.answer_tasks(listener))
        in_background(lambda: playbook_process.is_gone(wait=True) and exchange.abandon(cancel=True))
        in_background(lambda: _end_children_when(exchange.cancelled))
        notifier = Notifier(runtime.rollout)
        with shared_clusters():
            stopped_by = _follow_workflow(runtime, notifier)
            exchange.stop_answering()
            ending = end_run(runtime, notifier, closing, exchange.cut_off, stopped_by)
            channel.end(ending, exchange.take_lines())
    finally:
        # With any ssh that it has started.
        if os.getpgrp() == os.getpid():
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)


def _follow_workflow(runtime: AnsibleRuntime, notifier: Notifier) -> str:
    """Every host has an outcome afterwards. Returns why the workflow did not come to its end, if no host says so."""
    rollout = runtime.rollout
    try:
        rollout.enter(Stage.LOOK)
        WORKFLOWS[rollout.preset](rollout, notifier)
    except Exception as error:
        left = [host for host in rollout.hosts if not host.state.outcome]
        for host in left:
            not_begun = NOT_STARTED if isinstance(error, Cancelled) else REFUSED
            host.give_up(UNFINISHED if host.state.started_at else not_begun, message_of(error))
        is_told = left and rollout.preset not in ("status", "audit") and not isinstance(error, Cancelled)
        return "" if is_told else message_of(error)
    return ""


def _end_children_when(cancelled: threading.Event) -> None:
    """An operation on a host or a bastion does not see the cancellation, and one may be just about to start."""
    cancelled.wait()
    while True:
        os.killpg(os.getpid(), signal.SIGTERM)
        time.sleep(0.1)


def _detach(exchange: Exchange) -> None:
    def cancel() -> None:
        # The thread that a signal interrupts may hold the exchange's lock.
        if not exchange.cancelled.is_set():
            in_background(lambda: exchange.abandon(cancel=True))

    os.setsid()
    # Whoever reads the playbook's output must see its end.
    silence = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(silence, stream)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: cancel())
    display.set_queue(exchange)  # type: ignore[arg-type]
    # ansible-runner up to 2.4.0 would take a lock that it shares with the playbook, and we may be killed at any time.
    display.display = lambda msg, *more, **options: exchange.send_display("display", masked(msg), *more, **options)  # type: ignore[method-assign]
    # Ansible would keep a warning for the result of the task that has forked us.
    display.warning = lambda msg, *more, **options: exchange.send_display("warning", masked(str(msg)))  # type: ignore[method-assign]

    # Reading a large cluster makes millions of objects, and by default every 700 of them start a collection.
    gc.set_threshold(50_000)
    # It may hold a few connections for each of hundreds of clusters.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)):
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
