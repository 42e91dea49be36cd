"""What the templates in a task, a variable or a file refer to. Nothing is evaluated."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jinja2
from jinja2 import nodes

from ...module_utils._rollout.binding import may_be_secret

LOOKUPS = frozenset(["lookup", "query", "q"])
# The lookups that read a file on the controller, each with the folder in which it looks.
FOLDER_OF_LOOKUP = {"file": "files", "unvault": "files", "fileglob": "files", "template": "templates"}
# These hold an expression without braces.
_EXPRESSIONS = ("when", "changed_when", "failed_when", "until", "break_when", "that", "var")
_BY_NAME = ("vars", "hostvars")
_IMPORTS = (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)
_PARSER = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
# A call, which no scope evaluates.
_UNKNOWN = "{{ lookup() }}"


@dataclass(frozen=True)
class Source:
    """A file on the controller, by the name that the user gave it. That name may be a template."""

    folder: str
    name: str
    is_glob: bool = False


@dataclass(frozen=True)
class Uses:
    variables: frozenset[str] = frozenset()
    # Those of the variables that become a secret.
    secrets: frozenset[str] = frozenset()
    sources: tuple[Source, ...] = ()
    # Those of the variables that a template uses, and not only a condition.
    templated: frozenset[str] = frozenset()

    def __or__(self, other: Uses) -> Uses:
        variables, secrets = self.variables | other.variables, self.secrets | other.secrets
        return Uses(variables, secrets, self.sources + other.sources, self.templated | other.templated)

    def as_secret(self) -> Uses:
        templates = tuple(source for source in self.sources if source.folder == "templates")
        return Uses(self.variables, self.variables, templates)


def is_template(value: Any) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def templates_in(value: Any) -> Iterator[str]:
    if is_template(value):
        yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from templates_in(item)


def uses_of(value: Any, key: str = "") -> Uses:
    """`key` is the one under which the value stands."""
    found = Uses()
    if isinstance(value, Mapping):
        for inner, item in value.items():
            found |= uses_of(item, str(inner))
    elif isinstance(value, (list, tuple)):
        for item in value:
            found |= uses_of(item, key)
    elif is_template(value):
        found = _uses_in(str(value))
        found = replace(found, templated=found.variables)
    elif isinstance(value, str) and key in _EXPRESSIONS:
        found = _uses_in(f"{{{{ {value} }}}}")
    return found.as_secret() if found.variables and may_be_secret(key) else found


@functools.cache
def _uses_in(text: str) -> Uses:
    try:
        tree = _PARSER.parse(text)
    except (jinja2.TemplateSyntaxError, RecursionError):
        # A template may choose its own delimiters.
        return Uses(frozenset(re.findall(r"[A-Za-z_]\w*", text)))
    names = {node.name for node in tree.find_all(nodes.Name)}
    texts = {node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str)}
    if any(name.rpartition(".")[2] in _BY_NAME for name in names | texts):
        names |= {text for text in texts if text.isidentifier()} | {node.attr for node in tree.find_all(nodes.Getattr)}
    return Uses(frozenset(names), sources=tuple(_sources_in(tree)))


def _sources_in(tree: nodes.Template) -> Iterator[Source]:
    for statement in tree.find_all(_IMPORTS):
        yield Source("templates", _as_template(next(statement.iter_child_nodes())))
    for call in tree.find_all(nodes.Call):
        if isinstance(call.node, nodes.Name) and call.node.name in LOOKUPS and call.args:
            plugin = _as_template(call.args[0]).rpartition(".")[2]
            for term in call.args[1:] if plugin in FOLDER_OF_LOOKUP else ():
                yield Source(FOLDER_OF_LOOKUP[plugin], _as_template(term), plugin == "fileglob")


def _as_template(node: nodes.Node) -> str:
    if isinstance(node, nodes.Const):
        return str(node.value)
    if isinstance(node, nodes.Name):
        return f"{{{{ {node.name} }}}}"
    if isinstance(node, (nodes.Concat, nodes.Add)):
        return "".join(map(_as_template, node.iter_child_nodes()))
    return _UNKNOWN
