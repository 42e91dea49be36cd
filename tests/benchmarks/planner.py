"""The planner, by the real scheduler on random small clusters: how often it is wrong, and how often things move."""

import tempfile
from collections import Counter
from pathlib import Path

from ansible.plugins.loader import init_plugin_loader

from lab.programs import CHECKOUT
from lab.random_sites import TARGET, all_placed, populate
from lab.site import Site
from seeded_rolls import roll_of
from support import attempt, succeed

from ._peers import verdict

CLUSTERS = 200
MOST_REFUSED = 0.08
# Long enough for the scheduler to come back to a pod that it could not place at first.
PATIENCE = 2
# No test and no other benchmark has these.
ROLLS = range(1000, 1030)


def room() -> bool:
    init_plugin_loader([str(CHECKOUT / ".dev")])
    seen: Counter[tuple[str, bool]] = Counter()
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        for seed in range(CLUSTERS):
            site.reset()
            count = populate(site, seed)
            preview = succeed("impact_info", kubeconfig=site.kubeconfig, nodes=[TARGET])
            safe = preview["safe"]
            said = "safe" if safe else "blocked" if preview["blockers"] else "caution"
            result = attempt(
                "node_maintenance",
                kubeconfig=site.kubeconfig,
                name=TARGET,
                allow_pending=not safe,
                say=lambda line: None,
            )
            assert safe or not result.get("failed"), result["msg"]
            drained = not result.get("failed") and all_placed(site, count, 60 if safe else PATIENCE)
            seen[said, drained] += 1
            if safe != drained:
                print(f"seed {seed}: {said}, and it {'drained' if drained else 'left a pod Pending'}", flush=True)
    for said in ("safe", "caution", "blocked"):
        print(f"{said}: {seen[said, True]} drains worked, and {seen[said, False]} left a pod Pending")
    worked = sum(count for (_, drained), count in seen.items() if drained)
    refused, doubted = seen["blocked", True] / worked, 1 - seen["safe", True] / worked
    print(f"Of {worked} drains that worked, {refused:.1%} had been refused, and {doubted:.1%} not called safe")
    return not seen["safe", False] and refused < MOST_REFUSED


def moves(seeds: range = ROLLS) -> bool:
    """Whole rolls, with and without the choice of the first node and of the destinations."""
    init_plugin_loader([str(CHECKOUT / ".dev")])
    totals: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder), crds="short") as site:
        for seed in seeds:
            rolls = {tuned: roll_of(site, seed, tuned, max_unavailable=1, return_vms=False) for tuned in totals}
            for tuned, rolled in rolls.items():
                totals[tuned].update(stopped=bool(rolled.stopped), beyond=bool(rolled.beyond_the_plan()))
            if any(rolled.stopped for rolled in rolls.values()):
                print(f"seed {seed} is left out: {rolls}", flush=True)
                continue
            for tuned, rolled in rolls.items():
                totals[tuned].update(rolls=1, pods=rolled.pods)
                for name, (outages, moved) in rolled.measured.items():
                    kind = "VM" if name.startswith("vm-") else "pod"
                    totals[tuned].update(
                        {"outages": outages, f"{kind} moves": moved, "VMs": kind == "VM" and moved > 0}
                    )
    for tuned, total in totals.items():
        print(
            f"{'Tuned' if tuned else 'Plain'}: {total['rolls']} rolls, and {total['stopped']} that stopped; "
            f"{total['pod moves'] / total['pods']:.2f} moves for each of {total['pods']} pods; "
            f"{total['VM moves'] / total['VMs']:.2f} for each of {total['VMs']} VMs that move; "
            f"{total['outages']} outages"
        )
    ours, plain = totals[True], totals[False]
    shares = [(f"Share of the plain {what}", ours[what] / plain[what], 1.0) for what in ("pod moves", "VM moves")]
    return verdict([*shares, ("Rolls that did more than their plan", ours["beyond"], 0)])


PARTS = {"room": room, "moves": moves}
