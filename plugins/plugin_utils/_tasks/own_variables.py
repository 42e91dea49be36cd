"""Fingerprints of the user's own variables that their tasks use.

A variable is bound as it is written, together with those that it refers to. So no lookup is run, and none's answer is
hashed. A secret is not bound at all, as a weak one could be guessed from its fingerprint.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils._core.data import Json
from ...module_utils._rollout.binding import UNKNOWN, fingerprint, may_be_secret
from ...module_utils._rollout.change import KNOWN
from .._secrets import masked
from .._vaults import is_a_vault
from .expressions import Uses, uses_of
from .scope import NotKnown, definition_of, is_of_the_run

# Ansible, AWX or our role sets these, and differently in each job.
_OF_THE_JOB = re.compile(
    r"(awx|tower|role|inventory|preview|restore)_(job|user|project|workflow|schedule|inventory|execution|parent).*"
    r"|role_(name|names|path|uuid)|inventory_(dir|file)|playbook_dir|group_names|tower|awx|__.*|edgeops_journal"
)


class OwnVariables:
    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._files: set[str] = set()
        self._vaulted: set[str] = set()

    def fingerprints(self, used: set[str], secrets: set[str], variables: Json) -> dict[str, str]:
        if not (names := _reached_from(used, variables)):
            return {}
        self._learn_vaults(variables)
        ours = {name: variables[name] for name in variables.keys() & KNOWN if name != "maintain_plan"}
        secrets = secrets | _uses(ours).secrets | {name for name in names if may_be_secret(name)}
        secrets |= {secret for name in names for secret in _uses(variables[name]).secrets}
        hidden = _reached_from(secrets, variables) | self._vaulted
        return {name: UNKNOWN if name in hidden else _fingerprint(name, variables) for name in sorted(names)}

    def _learn_vaults(self, variables: Json) -> None:
        files = {*getattr(self._loader, "_FILE_CACHE", ()), *variables.get("ansible_inventory_sources", ())}
        for file in filter(is_a_vault, files - self._files):
            with contextlib.suppress(AnsibleError):
                self._vaulted.update(_keys_in(self._loader.load_from_file(str(file))))
        self._files |= files


def _reached_from(start: Iterable[str], variables: Json) -> set[str]:
    """Those of these names that are the user's own variables, and all that their definitions refer to."""
    queue, found = list(start), set[str]()
    for name in queue:
        if name not in found and _is_own(name, variables):
            found.add(name)
            queue += _uses(variables[name]).variables
    return found


def _is_own(name: str, variables: Json) -> bool:
    if name not in variables or name in KNOWN or is_of_the_run(name, variables) or _OF_THE_JOB.fullmatch(name):
        return False
    is_registered = isinstance(variables[name], Mapping) and "changed" in variables[name]
    return not is_registered and name != "maintain_needed"


def _uses(value: Any) -> Uses:
    try:
        return uses_of(value)
    except AnsibleError:
        return Uses()


def _fingerprint(name: str, variables: Json) -> str:
    roots = (variables.get("inventory_dir"), Path.cwd(), variables.get("playbook_dir"), Path.home())
    value = _public(variables[name], [f"{root}/" for root in roots if root and str(root) != "/"])
    # It may hold a secret that the run knows under another name.
    shown = fingerprint(value)
    return shown if shown == fingerprint(masked(value)) else UNKNOWN


def _public(value: Any, roots: list[str]) -> Any:
    """Without its secrets, and without the folders in which controllers differ."""
    if isinstance(value, Mapping):
        return {str(key): _public(item, roots) for key, item in value.items() if not may_be_secret(str(key))}
    if isinstance(value, (list, tuple)):
        return [_public(item, roots) for item in value]
    try:
        value = definition_of(value)
    except NotKnown:
        return UNKNOWN
    # `-e count=3` gives a text, and an inventory a number.
    text = str(value)
    return next((f".../{text.removeprefix(root)}" for root in roots if text.startswith(root)), text)


def _keys_in(data: Any) -> Iterator[str]:
    if isinstance(data, Mapping):
        for key, item in data.items():
            yield str(key)
            yield from _keys_in(item)
