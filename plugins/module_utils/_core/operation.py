"""What a module is, apart from Ansible, and how its outcome becomes a task result."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .data import Json
from .errors import MaintenanceError
from .masking import Masker
from .run import Run
from .secret_search import secrets_in

LONGEST_TIMEOUT = 30 * 24 * 3600
# Options that are large, and that we wrote ourselves.
_NOT_SEARCHED = ("approved", "approved_packages", "trials", "per_node", "merge")


@dataclass(frozen=True)
class Operation:
    argument_spec: Json
    perform: Callable[[Json, Run], Json]
    # Ansible's rules across options, such as required_if.
    rules: Json = field(default_factory=dict)
    # False for the _info modules, which return no `actions`.
    acts: bool = True


def execute(operation: Operation, options: Json, *, diff: bool = False, **context: Any) -> Json:
    """A module's result, with its secrets masked. `context` goes to `Run`."""
    masker = Masker()
    result: Json = masker.masked(execute_unmasked(operation, options, diff=diff, masker=masker, **context))
    return result


def execute_unmasked(operation: Operation, options: Json, *, diff: bool = False, **context: Any) -> Json:
    """For a caller that works with the result, and masks what it passes on. Every way of running a module ends here."""
    timeout = options.get("timeout")
    run = Run(600 if timeout is None else timeout, holder=options.get("holder") or "", **context)
    run.hide(*secrets_of_options(operation.argument_spec, options))
    try:
        with run.cleanup:
            if not 0 < run.timeout <= LONGEST_TIMEOUT:
                raise MaintenanceError(f"timeout is {timeout}. Give it in seconds, from 1 to {LONGEST_TIMEOUT}.")
            outcome = operation.perform(options, run)
    except MaintenanceError as error:
        outcome = {**error.details, "failed": True, "msg": str(error)}
    result = {"changed": run.changed, "cautions": [c.as_dict() for c in run.cautions], **run.result, **outcome}
    if operation.acts:
        result["actions"] = run.actions
    if diff and run.changed:
        result["diff"] = {"prepared": "".join(f"{a['object']}: {a['what']} ({a['why']})\n" for a in run.actions)}
    # The round trip gives the plain types of a real module's result, and drops Ansible's trust in templates.
    plain: Json = json.loads(json.dumps(result))
    return plain


def secrets_of_options(spec: Json, options: Json) -> Iterator[object]:
    """Those that the spec declares, and those inside a kubeconfig, a window or a URL."""
    yield from _declared_secrets(spec, options)
    yield from secrets_in({name: value for name, value in options.items() if name not in _NOT_SEARCHED})


def _declared_secrets(spec: Json, options: Json) -> Iterator[object]:
    for name, option in spec.items():
        value = options.get(name)
        for item in value if isinstance(value, list) else [value]:
            if option.get("no_log"):
                yield from item.values() if isinstance(item, dict) else [item]
            elif "options" in option and isinstance(item, dict):
                yield from _declared_secrets(option["options"], item)
