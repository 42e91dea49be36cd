"""A random site is previewed, and then rolled under that plan, on the real scheduler."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from lab.random_rolls import fill, suffering
from support import attempt, codes, succeed


@dataclass
class Rolled:
    # By app or VM: outages and moves.
    planned: dict
    measured: dict
    # The blockers' codes or the failure, if the roll did not end.
    stopped: list
    options: dict
    nodes: int
    pods: int

    def beyond_the_plan(self):
        return {
            name: (real, most)
            for name, real in self.measured.items()
            if (most := self.planned.get(name, (0, 0))) and (real[0] > most[0] or real[1] > most[1])
        }


def roll_of(site, seed, tuned=True, **given):
    """Unless it is `tuned`, the nodes go one by one in their own order, and nothing steers what leaves them."""
    nodes, options, preview = _site_without_blockers(site, random.Random(seed), tuned, given)
    pods = sum("app" in pod["metadata"]["labels"] for pod in site.pods())
    later = list(nodes) if tuned else []
    common = {"kubeconfig": site.kubeconfig, "id": "CHG-1", "timeout": 90, "say": lambda line: None, **options}
    bound = {"approved": preview["harm"], "wait_turn": True}

    def maintain(name):
        result = attempt("node_maintenance", name=name, later=later, **common, **bound)
        if result.get("failed"):
            return result
        return attempt("node_maintenance", name=name, state="absent", finished=True, wait_recovery=True, **common)

    stopped = []
    with suffering(site) as seen, ThreadPoolExecutor() as pool:
        for wave in preview["waves"]:
            # As a run does that is resumed here.
            survey = succeed("impact_info", nodes=nodes, **common, **bound)
            stopped += [code for code in codes(survey["blockers"]) if code == "not_in_plan"]
            for result in pool.map(maintain, wave):
                stopped += codes(result.get("blockers", ())) or [result["msg"]] if result.get("failed") else []
            if stopped:
                break
            later[:] = [name for name in later if name not in wave]
    hits = preview["harm"]["workloads"]
    planned = {name.rpartition("/")[2]: (hit["outages"], hit["moves"]) for name, hit in hits.items()}
    return Rolled(
        planned, {name: (n, seen.moves[name]) for name, n in seen.outages.items()}, stopped, options, len(nodes), pods
    )


def _site_without_blockers(site, chance, tuned, given):
    while True:
        site.reset()
        nodes = fill(site, chance)
        options = {"max_unavailable": chance.choice([1, 1, 1, 2]), "return_vms": chance.random() < 0.3} | given
        order = None if tuned else [[name] for name in nodes]
        for more in ({}, {"allow_pending": True}):
            preview = succeed("impact_info", kubeconfig=site.kubeconfig, nodes=nodes, order=order, **options, **more)
            if preview["safe"]:
                return nodes, options | more, preview
