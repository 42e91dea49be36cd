"""The one adapter between operations and Ansible's module API."""

from __future__ import annotations

import re
import select
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.parameters import DEFAULT_TYPE_VALIDATORS
from ansible.module_utils.errors import AnsibleFallbackNotFound

from ._core.data import Json, dig
from ._core.errors import MaintenanceError
from ._core.operation import Operation, execute


class _QuietModule(AnsibleModule):
    """Never repeats its options: a kubeconfig holds secrets, and no_log on it would mask every name in it too."""

    def log(self, *args: Any, **kwargs: Any) -> None:
        return

    def add_path_info(self, kwargs: Json) -> Json:
        """Ansible would add the owner and mode of a returned `dest`, which a run in process does not."""
        return kwargs

    def fail_json(self, msg: str, **kwargs: Any) -> NoReturn:
        super().fail_json(msg, **{**kwargs, "invocation": {}})


def run_module(operation: Operation) -> None:
    """A module's `main`."""
    spec, left_out = _noting_omissions(operation.argument_spec)
    module = _QuietModule(spec, supports_check_mode=True, **operation.rules)
    _finish(module, operation, module.params | left_out)


def carry_operation(operations: Mapping[str, Operation]) -> None:
    """The `main` of the module that runs any of these by its name."""
    spec = {"name": {"type": "str", "required": True}, "options": {"type": "dict", "default": {}}}
    module = _QuietModule(spec, supports_check_mode=True)
    if (operation := operations.get(module.params["name"])) is None:
        module.fail_json(f"No operation is called {module.params['name']!r}. Use a playbook or a role instead.")
    try:
        options = validated(operation.argument_spec, module.params["options"], **operation.rules)
    except MaintenanceError as error:
        module.fail_json(str(error))
    _finish(module, operation, options)


def _finish(module: _QuietModule, operation: Operation, options: Json) -> None:
    # `execute` masks them. Ansible would also mask the password `edge` in the node's name `edge-1`.
    module.no_log_values.clear()
    result = execute(
        operation,
        options,
        check_mode=module.check_mode,
        diff=module._diff,
        warn=module.warn,
        cancelled=_nobody_listens,
    )
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result, invocation={})


def validated(spec: Json, arguments: Json, **rules: Any) -> Json:
    """Options checked and converted as a real module's are."""
    spec, left_out = _noting_omissions(spec)
    outcome = ArgumentSpecValidator(spec, **rules).validate(arguments)
    if outcome.error_messages:
        unknown = "Unsupported parameters: " if outcome.unsupported_parameters else ""
        raise MaintenanceError(unknown + str(outcome.errors.msg))
    return dict(outcome.validated_parameters) | left_out


def _noting_omissions(spec: Json) -> tuple[Json, Json]:
    """For an option whose default does not hold everywhere, so that its operation must know whether it was given.

    Validation with the spec that is returned fills the dict with None for each such option that was left out.
    """
    left_out: Json = {}

    def note(name: str) -> NoReturn:
        left_out[name] = None
        raise AnsibleFallbackNotFound

    marked = (name for name, option in spec.items() if dig(option, "context", "none_unless_given"))
    return spec | {name: spec[name] | {"fallback": (note, [name])} for name in marked}, left_out


def without_blanks(spec: Json, arguments: Json) -> Json:
    """Drop what was left empty, as a blank survey answer or an unset role variable is, so that defaults apply."""
    given = {}
    for name, value in arguments.items():
        option = spec.get(name, {})
        if isinstance(value, dict) and "options" in option:
            value = without_blanks(option["options"], value)
        elif isinstance(value, str) and value.strip() and option.get("type") == "list":
            value = [value] if dig(option, "context", "documents") else entries_of(value)
        if not option or not (value is None or (isinstance(value, str) and not value.strip())):
            given[name] = value
    return given


def converted(kind: str, value: Any, fault: str) -> Any:
    """One value, as an option of this type takes it."""
    try:
        check: Any = DEFAULT_TYPE_VALIDATORS[kind]
        return check(value)
    except (TypeError, ValueError):
        raise MaintenanceError(fault) from None


def entries_of(text: str) -> list[str]:
    """A survey's text area has one on each line. Ansible would part them at commas only, and keep the spaces."""
    return [entry.strip() for entry in re.split(r"[,\r\n]", text) if entry.strip()]


def _nobody_listens() -> bool:
    """Whether our output has lost its reader, as when a cancelled job's connection closes."""
    output = select.poll()
    output.register(sys.stdout, select.POLLERR | select.POLLHUP)
    return bool(output.poll(0))
