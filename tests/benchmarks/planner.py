"""How often the planner is wrong about room, either way, by the real scheduler on random small clusters."""

import tempfile
from collections import Counter
from pathlib import Path

from ansible.plugins.loader import init_plugin_loader

from lab.programs import CHECKOUT
from lab.random_sites import TARGET, all_placed, populate
from lab.site import Site
from support import succeed

CLUSTERS = 200
# Long enough for the scheduler to come back to a pod that it could not place at first.
PATIENCE = 2


def main() -> bool:
    init_plugin_loader([str(CHECKOUT / ".dev")])
    seen: Counter[tuple[bool, bool]] = Counter()
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        for seed in range(CLUSTERS):
            site.reset()
            count = populate(site, seed)
            safe = succeed("impact_info", kubeconfig=site.kubeconfig, nodes=[TARGET])["safe"]
            succeed(
                "node_maintenance", kubeconfig=site.kubeconfig, name=TARGET, allow_pending=True, say=lambda line: None
            )
            drained = all_placed(site, count, 60 if safe else PATIENCE)
            seen[safe, drained] += 1
            if safe and not drained:
                print(f"seed {seed} was called safe, and left a pod Pending")
    right, wrong, needless = seen[True, True], seen[True, False], seen[False, True]
    print(f"{CLUSTERS} clusters: {right + wrong} called safe, of which {wrong} did not drain")
    print(f"{right + needless} drains worked, of which {needless} had been refused")
    return not wrong
