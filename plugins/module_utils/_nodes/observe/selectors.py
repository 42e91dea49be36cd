"""Kubernetes' rules for matching labels, nodes and taints."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from ..._core.data import Json

Labels = Mapping[str, str]
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def selects(selector: Json | None, labels: Labels) -> bool:
    """A null selector matches nothing, and an empty one everything."""
    if selector is None:
        return False
    return has_all(labels, selector.get("matchLabels") or {}) and _all_hold(selector.get("matchExpressions"), labels)


def has_all(labels: Labels, wanted: Labels) -> bool:
    return wanted.items() <= labels.items()


def any_term_matches(terms: Iterable[Json], name: str, labels: Labels) -> bool:
    """For node selector terms, of which an empty one matches no node."""
    return any(
        (term.get("matchExpressions") or term.get("matchFields"))
        and _all_hold(term.get("matchExpressions"), labels)
        and _all_hold(term.get("matchFields"), {"metadata.name": name})
        for term in terms
    )


def tolerates(tolerations: Iterable[Json], taint: Json) -> bool:
    return any(
        toleration.get("effect") in (None, "", taint["effect"])
        and toleration.get("key") in (None, "", taint["key"])
        and _tolerates_value(toleration.get("operator") or "Equal", toleration.get("value", ""), taint.get("value", ""))
        for toleration in tolerations
    )


def _tolerates_value(operator: str, own: str, of_taint: str) -> bool:
    """The API server admits Gt and Lt only where their feature gate is on."""
    if operator in ("Gt", "Lt"):
        are_int64 = all(_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 for text in (own, of_taint))
        return are_int64 and _holds(operator, of_taint, [own])
    return operator == "Exists" or (operator == "Equal" and own == of_taint)


def _all_hold(expressions: Iterable[Json] | None, labels: Labels) -> bool:
    return all(
        _holds(item["operator"], labels.get(item["key"]), item.get("values") or []) for item in expressions or ()
    )


def _holds(operator: str, value: str | None, values: list[str]) -> bool:
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        difference = int(value or "") - int(values[0])
    except (ValueError, IndexError):
        return False
    return difference > 0 if operator == "Gt" else difference < 0


def required_labels(selector: Json | None) -> list[tuple[str, str]]:
    """Labels that all have which it selects."""
    expressions = (selector or {}).get("matchExpressions") or ()
    single = [(e["key"], e["values"][0]) for e in expressions if e["operator"] == "In" and len(e["values"]) == 1]
    return [*((selector or {}).get("matchLabels") or {}).items(), *single]
