"""The commands that carry a run on, or undo it: the user's own, without any value that may be a secret."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from ansible import context
from ansible.parsing.splitter import parse_kv

from ...module_utils._core.data import Json
from ...module_utils._core.secret_search import is_secret_name
from ...module_utils._rollout.change import KNOWN
from ...module_utils._rollout.console import Commands
from ...module_utils._rollout.spec import HostSpec
from .._secrets import masked
from .._variable_secrets import secrets_of

_RESTORE = "edgeops.maintenance.restore"
_HIDDEN = "..."
# Those of our other playbooks, and of users' own task files for Kubernetes.
_OUR_PREFIXES = ("preview_", "restore_", "kubernetes_")
# These choose hosts or tasks, and would leave out a part of restore. Ansible also takes the start of a long option.
_NARROWING = ("--limit", "--tags", "--skip-tags", "--start-at-task")
_SHORT_NARROWING = re.compile(r"-([vbkKCDJ]*)[lt](.*)", re.DOTALL)
# What Ansible's name=value takes as it is. Its quoting is not the shell's, so any other value is given in JSON.
_NEEDS_NO_QUOTES = re.compile(r"[\w@%+:,./~*-]*")


def commands(in_awx: bool, hosts: list[str], spec: HostSpec) -> Commands:
    if in_awx:
        # AWX lets few users relaunch a job that got variables from outside its survey, as the plan is.
        again = "Relaunch the workflow, and have its new plan approved." if spec.plan else "Relaunch this job."
        return Commands(again, f"Launch the template of {_RESTORE} with the same answers.")
    extra_vars = context.CLIARGS.get("extra_vars", ())
    # Whatever narrowed this run may mean nothing to restore, which would then undo other changes on other hosts.
    narrowed = ["--limit", ",".join(hosts)]
    if spec.named and not any(_variables_in(given).get("maintain_id") == spec.id for given in extra_vars):
        narrowed = ["-e", _as_extra_vars({"maintain_id": spec.id}), *narrowed]
    return of(sys.argv, context.CLIARGS.get("args", ()), extra_vars, narrowed)


def of(argv: Sequence[str], playbooks: Sequence[str], extra_vars: Sequence[str], narrowed: Sequence[str]) -> Commands:
    words = [Path(argv[0]).name]
    for word in argv[1:]:
        given = max((value for value in extra_vars if value and word.endswith(value)), key=len, default="")
        words.append(word.removesuffix(given) + _shown(given) if given else word)
    kept = [word for word in _without_narrowing(words) if word == playbooks[0] or word not in playbooks]
    undo = shlex.join([*(_RESTORE if word == playbooks[0] else word for word in kept), *narrowed])
    if not all(playbook.startswith("edgeops.maintenance.") for playbook in playbooks):
        undo += "  # and, with -e, any variables that your playbook sets, such as maintain_kubeconfig"
    return Commands(shlex.join(words), undo)


def _without_narrowing(words: Sequence[str]) -> Iterator[str]:
    rest = iter(words)
    for word in rest:
        option, has_value, _ = word.partition("=")
        if len(option) > 3 and any(name.startswith(option) for name in _NARROWING):
            if not has_value:
                next(rest, None)
        elif short := _SHORT_NARROWING.fullmatch(word):
            flags, value = short.groups()
            if flags:
                yield f"-{flags}"
            if not value:
                next(rest, None)
        else:
            yield word


def _variables_in(given: str) -> Json:
    if given.startswith("@"):
        return {}
    return dict(yaml.safe_load(given) if given.startswith(("{", "[")) else parse_kv(given))


def _shown(given: str) -> str:
    variables = _variables_in(given)
    hidden = {name: _HIDDEN for name, value in variables.items() if not _may_be_shown(str(name), value)}
    # A line break would not survive the console.
    return given if given.isprintable() and not hidden else _as_extra_vars(variables | hidden)


def _as_extra_vars(variables: Json) -> str:
    if all(isinstance(value, str) and _NEEDS_NO_QUOTES.fullmatch(value) for value in variables.values()):
        return " ".join(f"{name}={value}" for name, value in variables.items())
    return json.dumps(variables, default=str)


def _may_be_shown(name: str, value: Any) -> bool:
    """Of a variable that is not ours, we know that only of a switch and of a path."""
    if isinstance(value, bool) or str(value).lower() in ("", "true", "false", "yes", "no"):
        return True
    if is_secret_name(name) or any(secrets_of(name, value)) or masked(str(value)) != str(value):
        return False
    is_ours = name in KNOWN or name.startswith(_OUR_PREFIXES)
    return (is_ours and not name.endswith("kubeconfig")) or _is_a_path(value)


def _is_a_path(value: Any) -> bool:
    """One that exists here, or whose first folder does."""
    if not isinstance(value, str):
        return False
    path = os.path.expanduser(value)
    first_folder = re.match(r"/?[^/]+/", path)
    return os.path.exists(path) or bool(first_folder and os.path.isdir(first_folder[0]))
