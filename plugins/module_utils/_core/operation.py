"""What a module is, apart from Ansible, and how its outcome becomes a task result."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .data import Json
from .errors import MaintenanceError
from .run import Run

LONGEST_TIMEOUT = 30 * 24 * 3600


@dataclass(frozen=True)
class Operation:
    argument_spec: Json
    perform: Callable[[Json, Run], Json]
    # Ansible's rules across options, such as required_if.
    rules: Json = field(default_factory=dict)
    # False for the _info modules, which return no `actions`.
    acts: bool = True


def execute(operation: Operation, options: Json, *, diff: bool = False, **context: Any) -> Json:
    """Perform the operation. `context` goes to `Run`. Every way of running a module ends up here."""
    timeout = options.get("timeout")
    run = Run(600 if timeout is None else timeout, holder=options.get("holder") or "", **context)
    run.hide(*_secrets(operation.argument_spec, options))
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
    masked: Json = run.masked(json.loads(json.dumps(result)))
    return masked


def _secrets(spec: Json, options: Json) -> Iterator[object]:
    for name, option in spec.items():
        value = options.get(name)
        for item in value if isinstance(value, list) else [value]:
            if option.get("no_log"):
                yield from item.values() if isinstance(item, dict) else [item]
            elif "options" in option and isinstance(item, dict):
                yield from _secrets(option["options"], item)
