"""Whether a roll stays within its plan, and by how much the plan overstates, by the real scheduler on random sites."""

import tempfile
from collections import Counter
from pathlib import Path

from ansible.plugins.loader import init_plugin_loader

from lab.programs import CHECKOUT
from lab.site import Site
from seeded_rolls import roll_of

SITES = 100


def main(seeds: range = range(SITES)) -> bool:
    init_plugin_loader([str(CHECKOUT / ".dev")])
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder), crds="short") as site:
        for seed in seeds:
            rolled = roll_of(site, seed)
            total["beyond"] += bool(rolled.beyond_the_plan())
            total["refused"] += "not_in_plan" in rolled.stopped
            print(f"seed {seed}: {rolled if rolled.stopped or rolled.beyond_the_plan() else 'as planned'}", flush=True)
            if rolled.stopped:
                continue
            total.update(ended=1, nodes=rolled.nodes, workloads=len(rolled.measured))
            for side, counts in (("planned", rolled.planned), ("measured", rolled.measured)):
                for outages, moves in counts.values():
                    total.update({f"{side} outages": outages, f"{side} moves": moves, f"{side} down": int(outages > 0)})
    print(
        f"Of {len(seeds)} rolls, {total['beyond']} did more than their plan, and {total['refused']} were refused by it"
    )
    print(f"{total['ended']} ran to their end, over {total['nodes']} nodes and {total['workloads']} workloads")
    for what, label in (("down", "workloads with an outage"), ("outages", "outages"), ("moves", "moves")):
        planned, measured = total[f"planned {what}"], total[f"measured {what}"]
        print(f"{label}: {planned} planned, {measured} measured, {planned / measured:.2f} times")
    return not total["beyond"] and not total["refused"] and total["ended"] > len(seeds) * 0.8
