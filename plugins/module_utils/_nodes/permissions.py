"""What a drain may do to a workload, as the user writes it in the entries of the option `workloads`."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum

from .._core.data import Json, listing
from .._core.each import read_each
from .._core.errors import MaintenanceError
from .._core.yaml_faults import located
from .observe.selectors import Labels, selects

MOST_ENTRIES = 1000
_KEYS = ("namespace", "name", "label_selectors", "allow")
_EXAMPLE = "{namespace: shop, name: web, allow: [lose-emptydir]}"
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_LABEL = r"[A-Za-z0-9][-\w./]*"
_REQUIREMENT = re.compile(
    rf"(?P<absent>!)?\s*(?P<key>{_LABEL})"
    r"(\s*(?P<sign>==?|!=)\s*(?P<value>[-\w.]*)|\s+(?P<set>in|notin)\s*\((?P<values>[-\w.,\s]+)\))?"
)
_NO_TEXT_IN_YAML = re.compile(r"\d.*|y|n|yes|no|on|off|true|false|null")


class Allow(StrEnum):
    LOSE_EMPTYDIR = "lose-emptydir"
    LOSE_POD = "lose-pod"
    WAIT_FOR_NODE = "wait-for-node"
    RESTART_IN_PLACE = "restart-in-place"
    NOTHING = "nothing"


@dataclass(frozen=True, slots=True)
class Entry:
    """With no namespace, name or selector, which the user cannot write, it matches every pod."""

    namespace: str = ""
    name: str = ""
    label_selectors: tuple[str, ...] = ()
    allow: frozenset[Allow] = frozenset()

    def matches(self, namespace: str, names: Collection[str], labels: Labels) -> bool:
        if self.namespace not in ("", namespace) or (self.name and self.name not in names):
            return False
        return selects({"matchExpressions": [_requirement(text) for text in self.label_selectors]}, labels)

    def as_dict(self) -> Json:
        chosen = {"name": self.name} if self.name else {"label_selectors": list(self.label_selectors)}
        return {"namespace": self.namespace, **chosen, "allow": [word.value for word in Allow if word in self.allow]}

    def __str__(self) -> str:
        """As YAML on one line."""
        chosen = f"name: {_scalar(self.name)}"
        if not self.name:
            chosen = f"label_selectors: [{', '.join(map(repr, self.label_selectors))}]"
        return f"{{namespace: {_scalar(self.namespace)}, {chosen}, allow: [{', '.join(self.as_dict()['allow'])}]}}"


def read_entries(value: object, name: str) -> tuple[Entry, ...]:
    """From a list, one entry, or their YAML as text. Reports all bad entries at once."""
    if isinstance(value, str):
        value = _parsed(value, name)
    if not isinstance(value, list | tuple | dict | None):
        raise MaintenanceError(f"{name} is not a list of entries. Write it such as [{_EXAMPLE}].")
    items = [value] if value and isinstance(value, dict) else list(value or ())
    if len(items) > MOST_ENTRIES:
        raise MaintenanceError(f"{name} has {len(items)} entries. Give up to {MOST_ENTRIES}, or use label_selectors.")
    return tuple(read_each(items, _entry, f"{name}, entry"))


def words_in(text: str) -> list[str]:
    """They may be parted by commas or spaces, and be written as a list of YAML or JSON."""
    return re.findall(r"""[^\s,\[\]"']+""", text)


def allows_no_more(now: Iterable[Entry], then: Iterable[Entry]) -> bool:
    """Whether the entries `now` do no harm that those of `then` would not."""
    have, had = (
        {
            (entry.namespace, entry.name, entry.label_selectors, word)
            for entry in entries
            for word in (None, *entry.allow)
        }
        for entries in (now, then)
    )
    # These keep a pod from being evicted, so to take one away is not less.
    protections = {grant for grant in had if grant[-1] in (Allow.NOTHING, Allow.RESTART_IN_PLACE)}
    return protections <= have and all(
        Allow.NOTHING in grant or (*grant[:-1], Allow.NOTHING) in have for grant in have - had
    )


def _parsed(text: str, name: str) -> object:
    import yaml

    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if all(line.startswith("{") and line.endswith("}") for line in lines):
        # As blockers print them, pasted into a survey.
        text = f"[{', '.join(lines)}]"
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise MaintenanceError(f"{name} is not valid YAML{located(error, text)}. Correct it.") from None


def _entry(item: object) -> Entry:
    if not isinstance(item, dict):
        raise MaintenanceError(f"It is not a dict. Write it such as {_EXAMPLE}.")
    if unknown := [str(key)[:80] for key in item if key not in _KEYS]:
        raise MaintenanceError(f"It has {listing(unknown)}. Its keys are {listing(_KEYS)}.")
    given = {key: value for key, value in item.items() if value is not None and value != ""}
    if "namespace" not in given:
        raise MaintenanceError("It has no namespace. Give that of the workload.")
    selectors = _selectors(given.get("label_selectors", []))
    if ("name" in given) == bool(selectors):
        fault = "both name and" if selectors else "neither name nor"
        raise MaintenanceError(f"It has {fault} label_selectors. Give one of them.")
    name = _name(given["name"], "name") if "name" in given else ""
    return Entry(_name(given["namespace"], "namespace"), name, selectors, _allowed(given.get("allow")))


def _name(value: object, key: str) -> str:
    if isinstance(value, bool) or not _NAME.fullmatch(text := str(value).strip()):
        raise MaintenanceError(
            f"Its {key} is {str(value)[:80]!r}, which is no name in Kubernetes. Give one name, without a kind or a "
            "pattern, and quote it if YAML reads it as something else."
        )
    return text


def _allowed(value: object) -> frozenset[Allow]:
    choices = f"Give one or more of: {listing(Allow)}."
    if value is None:
        raise MaintenanceError(f"It has no allow. {choices}")
    words = [word for item in (value if isinstance(value, list) else [value]) for word in words_in(str(item))]
    if unknown := [repr(word[:80]) for word in words if word not in tuple(Allow)]:
        raise MaintenanceError(f"Its allow has {listing(unknown)}. {choices}")
    allowed = frozenset(map(Allow, words))
    if Allow.NOTHING in allowed and len(allowed) > 1:
        raise MaintenanceError("Its allow has nothing beside other words. Give either nothing or those.")
    return allowed


def _selectors(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    # A comma within brackets parts values, and any other parts requirements.
    texts = tuple(text.strip() for item in items for text in re.split(r",(?![^(]*\))", str(item)))
    for text in texts:
        _requirement(text)
    return texts


@functools.lru_cache(MOST_ENTRIES)
def _requirement(text: str) -> Json:
    """One of kubectl's --selector, as a match expression."""
    found = _REQUIREMENT.fullmatch(text)
    if not found or (found["absent"] and (found["sign"] or found["set"])):
        raise MaintenanceError(f"Its label_selectors has {text[:80]!r}. Write each as for kubectl, such as app=web.")
    if not (found["sign"] or found["set"]):
        return {"key": found["key"], "operator": "DoesNotExist" if found["absent"] else "Exists"}
    operator = "NotIn" if found["sign"] == "!=" or found["set"] == "notin" else "In"
    values = words_in(found["values"]) if found["set"] else [found["value"]]
    return {"key": found["key"], "operator": operator, "values": values}


def _scalar(name: str) -> str:
    return f"'{name}'" if _NO_TEXT_IN_YAML.fullmatch(name) else name
