"""How often the planner is wrong about room, either way, by the real scheduler on random small clusters."""

import tempfile
from collections import Counter
from pathlib import Path

from ansible.plugins.loader import init_plugin_loader

from lab.programs import CHECKOUT
from lab.random_sites import TARGET, all_placed, populate
from lab.site import Site
from support import attempt, succeed

CLUSTERS = 200
MOST_REFUSED = 0.08
# Long enough for the scheduler to come back to a pod that it could not place at first.
PATIENCE = 2


def main() -> bool:
    init_plugin_loader([str(CHECKOUT / ".dev")])
    seen: Counter[tuple[str, bool]] = Counter()
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        for seed in range(CLUSTERS):
            site.reset()
            count = populate(site, seed)
            preview = succeed("impact_info", kubeconfig=site.kubeconfig, nodes=[TARGET])
            safe = preview["safe"]
            verdict = "safe" if safe else "blocked" if preview["blockers"] else "caution"
            result = attempt(
                "node_maintenance",
                kubeconfig=site.kubeconfig,
                name=TARGET,
                allow_pending=not safe,
                say=lambda line: None,
            )
            assert safe or not result.get("failed"), result["msg"]
            drained = not result.get("failed") and all_placed(site, count, 60 if safe else PATIENCE)
            seen[verdict, drained] += 1
            if safe != drained:
                print(f"seed {seed}: {verdict}, and it {'drained' if drained else 'left a pod Pending'}", flush=True)
    for verdict in ("safe", "caution", "blocked"):
        print(f"{verdict}: {seen[verdict, True]} drains worked, and {seen[verdict, False]} left a pod Pending")
    worked = sum(count for (_, drained), count in seen.items() if drained)
    refused, doubted = seen["blocked", True] / worked, 1 - seen["safe", True] / worked
    print(f"Of {worked} drains that worked, {refused:.1%} had been refused, and {doubted:.1%} not called safe")
    return not seen["safe", False] and refused < MOST_REFUSED
