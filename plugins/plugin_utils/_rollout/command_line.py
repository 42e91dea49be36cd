"""The commands that carry a run on, or undo it: the user's own, without any value that may be a secret."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from ansible import context
from ansible.parsing.splitter import parse_kv

from ...module_utils._core.data import Json
from ...module_utils._rollout.change import KNOWN
from ...module_utils._rollout.outline import Outline

_RESTORE = "edgeops.maintenance.restore"
_HIDDEN = "..."


def commands(in_awx: bool, hosts: list[str], change: Outline) -> Json:
    if in_awx:
        return {"carry_on": "Relaunch this job.", "undo": f"Launch the template of {_RESTORE} with the same answers."}
    # Whatever narrowed this run may mean nothing to restore, which would then undo other changes on other hosts.
    repeated = any("maintain_id" in given for given in context.CLIARGS.get("extra_vars", ()))
    narrowed = [
        "--limit",
        ",".join(hosts),
        *["-e", f"maintain_id={shlex.quote(change.id)}"] * (change.named and not repeated),
    ]
    return of(sys.argv, context.CLIARGS.get("args", ()), context.CLIARGS.get("extra_vars", ()), narrowed)


def of(argv: Sequence[str], playbooks: Sequence[str], extra_vars: Sequence[str], narrowed: Sequence[str]) -> Json:
    words = [Path(argv[0]).name]
    for word in argv[1:]:
        given = max((value for value in extra_vars if value and word.endswith(value)), key=len, default="")
        words.append(word.removesuffix(given) + _shown(given) if given else word)
    undo = shlex.join(
        [*(_RESTORE if word == playbooks[0] else word for word in words if word not in playbooks[1:]), *narrowed]
    )
    if not all(playbook.startswith("edgeops.maintenance.") for playbook in playbooks):
        undo += "  # and, with -e, any variables that your playbook sets, such as maintain_kubeconfig"
    return {"carry_on": shlex.join(words), "undo": undo}


def _shown(given: str) -> str:
    if given.startswith("@"):
        return given
    if given.startswith(("{", "[")):
        return json.dumps({name: _safe(name, value) for name, value in yaml.safe_load(given).items()}, default=str)
    return " ".join(f"{name}={shlex.quote(str(_safe(name, value)))}" for name, value in parse_kv(given).items())


def _safe(name: str, value: Any) -> Any:
    """Of our variables, only a dict, a list, a URL or a whole document can hold a login."""
    ours = name in KNOWN or name.startswith(("preview_", "restore_"))
    plain = not isinstance(value, (dict, list)) and not any(sign in str(value) for sign in ("{", "=", "\n", "://"))
    return value if isinstance(value, bool) or (ours and plain) else _HIDDEN
