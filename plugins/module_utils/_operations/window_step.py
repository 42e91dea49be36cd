"""A host's visit to its maintenance window."""

from __future__ import annotations

from functools import partial

from .._ansible import validated, without_blanks
from .._clients.kube.config import CLUSTER_OPTIONS
from .._core.data import Json
from .._core.operation import Operation
from .._core.run import Run
from .._windows.lifecycle import transact
from .._windows.options import WINDOW_OPTIONS
from .._windows.store.choice import open_store
from .._windows.times import read_length
from .._windows.unstored import goes_without_store
from .._windows.visits import STEPS, Visit, take_step, take_unstored_step
from .._windows.window import Site


def perform(options: Json, run: Run) -> Json:
    given = {name: value for name, value in options["window"].items() if name not in ("state", "timeout")}
    window = validated(WINDOW_OPTIONS, without_blanks(WINDOW_OPTIONS, given))
    visit = Visit(
        options["step"],
        options["visitor"],
        options["node"] or options["visitor"],
        Site([name for name in options["site"] if name], options if options["cluster"] else None),
        options["outcome"],
        options["gone"],
        read_length(options["estimate"], "The estimate of a node's work"),
        read_length(options["overrun"], "overrun"),
        planning=run.check_mode,
    )
    if goes_without_store({**options, **window}, options["has_test_plan"]):
        return take_unstored_step(visit, window, options["latest_start"], run)
    store = open_store({**options, **window}, run)
    if visit.step == "look":
        return take_step(visit, window, store, run)
    return transact(store, run, partial(take_step, visit, window, store))


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "window": {"type": "dict", "required": True, "context": {"logins": True}},
        "step": {"type": "str", "choices": STEPS, "required": True},
        "visitor": {"type": "str", "required": True},
        "node": {"type": "str"},
        "site": {"type": "list", "elements": "str", "default": []},
        "cluster": {"type": "bool", "default": True},
        "outcome": {"type": "str", "default": "done"},
        "gone": {"type": "list", "elements": "str", "default": []},
        "has_test_plan": {"type": "bool", "default": False},
        "latest_start": {"type": "str", "default": ""},
        "estimate": {"type": "raw", "default": 600},
        "overrun": {"type": "raw", "default": 3600},
        "timeout": {"type": "int", "default": 1800},
    },
    perform,
)
