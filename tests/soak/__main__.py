"""`make test-soak`, `make test-soak SEEDS=7 NIGHTS=15`, or `make test-soak ARGS="--again FOLDER"`."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from . import clock
from .oracle import Oracle
from .run import judge, play, recorded
from .scenario import seeded


def soak(seed: int, nights: int, sites: int, keep: bool) -> bool:
    scenario, folder = seeded(seed, nights, sites), Path(tempfile.mkdtemp(prefix=f"soak-{seed}-"))
    print(f"Seed {seed}: {scenario.policy}, in {folder}", flush=True)
    passed = False
    try:
        passed = not judge(Oracle(scenario), play(folder, scenario))
    finally:
        print(f"Seed {seed} has passed." if passed else f"Seed {seed} has FAILED.")
        if passed and not keep:
            shutil.rmtree(folder)
        else:
            print(f"Its logs, reports and hosts are kept in {folder}")
    return passed


def at_least(least: int):
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"it must be {least} or more")
        return int(text)

    return number


def main() -> int | str:
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--nights", type=at_least(1), default=90)
    parser.add_argument("--sites", type=at_least(3), default=12)
    parser.add_argument("--keep", action="store_true", help="keep the folder of a soak that has passed, too")
    parser.add_argument("--again", type=Path, metavar="FOLDER", help="judge the nights of a kept soak again")
    asked = parser.parse_args()
    if asked.again:
        scenario, nights = recorded(asked.again)
        return int(bool(judge(Oracle(scenario), nights)))
    if not clock.LIBRARY:
        return f"The soak {clock.MISSING}."
    failed = [seed for seed in asked.seeds if not soak(seed, asked.nights, asked.sites, asked.keep)]
    return f"Seeds that have failed: {', '.join(map(str, failed))}" if failed else 0


sys.exit(main())
