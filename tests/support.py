"""What tests share: running a module, and skipping where something is not installed."""

import importlib
import json
import os
import re
import shutil
from datetime import date

import pytest
import yaml

from lab.programs import SHARED

PLUGINS = "ansible_collections.edgeops.maintenance.plugins"
# For a date that has to lie ahead. Any other date in a test lies in the past, where it cannot expire.
NEXT_YEAR = date.today().year + 1


def attempt(module, /, *, check_mode=False, diff=False, say=print, warn=print, cancelled=lambda: False, **arguments):
    """The result of a module or an operation, run in this process, as its action plugin runs it."""
    adapter = importlib.import_module(f"{PLUGINS}.module_utils._ansible")
    core = importlib.import_module(f"{PLUGINS}.module_utils._core.operation")
    operations = importlib.import_module(f"{PLUGINS}.module_utils._operations.registry").OPERATIONS
    operation = operations.get(module) or importlib.import_module(f"{PLUGINS}.modules.{module}").OPERATION
    arguments = adapter.without_blanks(operation.argument_spec, json.loads(json.dumps(arguments, default=str)))
    try:
        options = adapter.validated(operation.argument_spec, arguments, **operation.rules)
    except core.MaintenanceError as error:
        return {"failed": True, "changed": False, "msg": str(error)}
    return core.execute(operation, options, check_mode=check_mode, diff=diff, say=say, warn=warn, cancelled=cancelled)


def succeed(module, /, **arguments):
    result = attempt(module, **arguments)
    assert not result.get("failed"), result["msg"]
    return result


def fail(module, /, **arguments):
    result = attempt(module, **arguments)
    assert result.get("failed"), result
    return result


def codes(findings):
    return sorted(finding["code"] for finding in findings)


def printed_entries(text):
    """The entries for the option `workloads` that stand in it, each on one line."""
    return [yaml.safe_load(entry) for entry in dict.fromkeys(re.findall(r"\{namespace: [^}\n]*\}", text))]


def shared(relative):
    """A path in the upstream data beside the checkout."""
    if not (SHARED / relative).exists():
        pytest.skip(f"needs the upstream data ../shared/{relative}")
    return SHARED / relative


def debian_program(name, package):
    if not (path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")):
        pytest.skip(f"needs {name}, from Debian's package {package}")
    return path
