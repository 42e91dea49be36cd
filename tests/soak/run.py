"""Plays a scenario, and has each night judged."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path

from .evidence import Night
from .fleet import Fleet
from .oracle import Oracle, Violation
from .scenario import Scenario
from .summary import figures, night_line

_RECORD = "nights.pickle"


def play(folder: Path, scenario: Scenario, collections: Path | None = None) -> Iterator[Night]:
    nights: list[Night] = []
    with Fleet(folder, scenario, collections) as fleet:
        for number in range(1, len(scenario.nights) + 1):
            nights.append(fleet.night(number))
            (folder / _RECORD).write_bytes(pickle.dumps((scenario, nights)))
            yield nights[-1]


def recorded(folder: Path) -> tuple[Scenario, list[Night]]:
    return pickle.loads((folder / _RECORD).read_bytes())


def judge(oracle: Oracle, nights: Iterable[Night]) -> list[Violation]:
    """It goes on after a violation, as the nights are dear."""
    violations = []
    for night in nights:
        violations += (found := oracle.judge(night))
        print(night_line(oracle.history), *(f"  VIOLATION {one}" for one in found), sep="\n", flush=True)
    print(figures(oracle), flush=True)
    return violations
