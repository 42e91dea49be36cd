"""The user's variables, as far as they are known before any of their tasks has run."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ansible import template
from ansible.errors import AnsibleError

from ...module_utils._core.data import Json
from .._in_process import plain
from .._vaults import is_vaulted
from .expressions import LOOKUPS, is_template, uses_of

# In a name, for each part that only the run will know.
GAP = "\0"
_OF_THE_RUN = frozenset([*LOOKUPS, "now", "hostvars", "vars", "groups", "omit", "play_hosts", "environment"])
_EXPRESSION = re.compile(r"(\{\{.*?\}\})", re.DOTALL)
# Up to ansible-core 2.18, every text is trusted.
_trusted = getattr(template, "trust_as_template", str)


class NotKnown(Exception):
    """The value is vaulted, or only the run will know it."""


def definition_of(value: Any) -> Any:
    """A variable as it is written, with its templates left alone. It is never decrypted."""
    if is_vaulted(value):
        raise NotKnown
    if isinstance(value, Mapping):
        return {str(key): definition_of(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [definition_of(item) for item in value]
    return plain(value)


def as_glob(name: str) -> str:
    return glob.escape(name).replace(GAP, "*")


def is_of_the_run(name: str, host: Json) -> bool:
    """Whether Ansible sets it, as it does a fact, so that a preview and a run may differ in it."""
    return name in _OF_THE_RUN or name.startswith("ansible_") or name in host.get("ansible_facts", ())


@dataclass(frozen=True)
class Scope:
    """What a task sees: its role's `defaults`, under the `host`'s variables, under its `own`, under `extra` ones."""

    templar: Any
    host: Json
    extra: Json
    defaults: Json = field(default_factory=dict)
    own: Json = field(default_factory=dict)
    # All scopes of a host share these two: the names that its tasks have set so far, and those that were looked up.
    assigned: set[str] = field(default_factory=set)
    consulted: set[str] = field(default_factory=set)

    def extended(self, own: Json, defaults: Json | None = None) -> Scope:
        return replace(self, own=self.own | own, defaults=self.defaults | (defaults or {})) if own or defaults else self

    def value(self, value: Any) -> Any:
        """Runs no lookup, as one may have an effect, or need a login."""
        if not (names := uses_of(value).variables) and not is_template(value):
            return definition_of(value)
        templar = self.templar.copy_with_new_env(available_variables=self._variables(names))
        try:
            return plain(templar.template(_as_trusted(definition_of(value))))
        except AnsibleError:
            raise NotKnown from None

    def name(self, text: Any) -> str:
        """A file's name, with a GAP for each template in it that cannot be evaluated."""
        try:
            return str(self.value(text))
        except NotKnown:
            if not isinstance(text, str) or "{%" in text or len(parts := _EXPRESSION.findall(text)) == 0:
                return GAP
        return GAP if parts == [text] else "".join(map(self.name, filter(None, _EXPRESSION.split(text))))

    def _variables(self, names: Iterable[str]) -> Json:
        found: Json = {}
        wanted = list(names)
        for name in wanted:
            self.consulted.add(name)
            if name in self.assigned or is_of_the_run(name, self.host):
                raise NotKnown
            for layer in (self.extra, self.own, self.host, self.defaults):
                if name in layer:
                    found[name] = _as_trusted(definition := definition_of(layer[name]))
                    wanted += uses_of(definition).variables.difference(wanted)
                    break
        return found


def _as_trusted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_trusted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_trusted(item) for item in value]
    return _trusted(value) if is_template(value) else value
