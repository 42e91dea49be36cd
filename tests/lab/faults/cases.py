"""From a list of writes to the cases of a test, of which `make test` runs a few."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import pytest
import yaml

from .cutter import AFTER, BEFORE, Cut

# How often each label is written.
Writes = Mapping[str, int]
Case = tuple[object, ...]


def read_writes(file: Path) -> dict[str, Writes]:
    return yaml.safe_load(file.read_text())


def cuts(writes: Writes) -> list[Cut]:
    return [
        Cut(moment, label, number)
        for label, count in writes.items()
        for number in range(1, count + 1)
        for moment in (BEFORE, AFTER)
    ]


def sampled(cases: Iterable[Case], sample: Collection[Case] = ()) -> list[object]:
    """All the cases as parameters. Those outside the sample are marked as exhaustive."""
    cases = list(cases)
    assert set(sample) <= set(cases), f"not among the cases: {set(sample) - set(cases)}"
    return [
        pytest.param(
            *case, id="-".join(map(str, case)).replace(" ", "-"), marks=[] if case in sample else pytest.mark.exhaustive
        )
        for case in cases
    ]
