"""`make bench`, or `make bench ONLY="drain preview"`."""

import importlib
import pkgutil
import sys

import benchmarks

known = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if not module.name.startswith("_")]
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"No benchmark is called {', '.join(sorted(unknown))}. There are: {', '.join(known)}.")
missed = [name for name in sys.argv[1:] or known if not importlib.import_module(f"benchmarks.{name}").main()]
sys.exit(f"Targets missed in: {', '.join(missed)}" if missed else 0)
