"""`make bench`, `make bench ONLY="drain preview"`, or one part of a benchmark: `make bench ONLY=drain.pods`.

A benchmark is a file with `main`, or with `PARTS` that name such functions. Each says whether its targets are met.
"""

import importlib
import pkgutil
import sys
from collections.abc import Callable

import benchmarks

KNOWN = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if not module.name.startswith("_")]


def chosen(asked: str) -> dict[str, Callable[[], bool]]:
    if (name := asked.partition(".")[0]) not in KNOWN:
        sys.exit(f"No benchmark is called {name}. There are: {', '.join(KNOWN)}.")
    module = importlib.import_module(f"benchmarks.{name}")
    parts = {f"{name}.{part}": run for part, run in getattr(module, "PARTS", {}).items()} or {name: module.main}
    if asked != name and asked not in parts:
        sys.exit(f"No benchmark is called {asked}. There are: {', '.join(parts)}.")
    return {part: run for part, run in parts.items() if asked in (name, part)}


runs = {part: run for asked in sys.argv[1:] or KNOWN for part, run in chosen(asked).items()}
missed = [part for part, run in runs.items() if not run()]
sys.exit(f"Targets missed in: {', '.join(missed)}" if missed else 0)
