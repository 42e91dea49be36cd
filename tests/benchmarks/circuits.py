"""A preview of a large network, against fetching and parsing the same replies."""

import gc
import json
import multiprocessing
import random
import tempfile
import time
import urllib.request
from contextlib import contextmanager

from ansible.plugins.loader import init_plugin_loader

from lab.kytos import Kytos
from lab.programs import CHECKOUT
from lab.web import Reply, WebServer
from support import succeed

SWITCHES, LINKS, ROUNDS = 300, 1000, 3
# The stand-in is slow to deploy, so further circuits are copies of these, with undesired links of their own.
DEPLOYED = 1000
PATHS = ("topology/v3/", "mef_eline/v2/evc/", "maintenance/v1")


def build(kytos, circuits):
    """A ring with chords. A third of the circuits are static, and a third have requirements."""
    rng, names = random.Random(7), [f"s{number}" for number in range(SWITCHES)]
    pairs = [(names[n - 1], names[n]) for n in range(SWITCHES)] + [
        rng.sample(names, 2) for _ in range(LINKS - SWITCHES)
    ]
    links = [kytos.network.link(*p, bandwidth=rng.choice([10, 100, 100, 400]), delay=rng.randint(1, 40)) for p in pairs]
    for number in range(DEPLOYED):
        (a, z), options = rng.sample(names, 2), {"owner": f"owner-{number % 200}"}
        if number % 3 == 1:
            options["primary"] = kytos.network.find_path(kytos.network.dpids[a], kytos.network.dpids[z], {})
        elif number % 3 == 2:
            options["primary_constraints"] = {
                "mandatory_metrics": {"bandwidth": rng.choice([10, 100])},
                "spf_attribute": rng.choice(["hop", "delay"]),
                "undesired_links": rng.sample(links, 2),
            }
        kytos.add_circuit(f"circuit-{number}", a, z, **options)
    deployed = kytos.eline.live()
    for number in range(DEPLOYED, circuits):
        copy = deployed[number % DEPLOYED] | {"id": f"{number:014x}", "name": f"circuit-{number}"}
        if copy["primary_constraints"]:
            undesired = [link for link in rng.sample(links, 2) if link not in copy["current_path"]]
            copy["primary_constraints"] = copy["primary_constraints"] | {"undesired_links": undesired}
        kytos.eline.circuits[copy["id"]] = copy
    return {"switches": names[:5], "links": links[500:520]}


def serve(circuits, pipe):
    """Replies are encoded beforehand, so that a slow server cannot flatter the ratio."""
    with Kytos() as kytos:
        items = build(kytos, circuits)
        replies = {f"/api/kytos/{path}": fetch(kytos.url, path) for path in PATHS}
    pipe.send((WebServer(lambda request: Reply(200, replies[request.path])).url, items))
    pipe.recv()


def fetch(url, path):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/api/kytos/{path}") as reply:
        return reply.read()


@contextmanager
def controller(circuits):
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(circuits, theirs), daemon=True)
    server.start()
    try:
        yield ours.recv()
    finally:
        server.kill()


def seconds(work):
    """Of this process's CPU, so that neither the server nor a busy machine pads the floor."""
    gc.collect()
    began = time.process_time()
    work()
    return time.process_time() - began


def measure(circuits):
    with controller(circuits) as (url, items), tempfile.TemporaryDirectory() as store:

        def preview():
            return succeed("impact_info", kytos_url=url, store=store, confirm_outage=True, **items)

        hit = len(preview()["services"])
        rounds = [
            (seconds(lambda: [json.loads(fetch(url, p)) for p in PATHS]), seconds(preview)) for _ in range(ROUNDS)
        ]
    floor, ours = map(min, zip(*rounds, strict=True))
    print(f"{circuits} circuits, {hit} hit: fetch and parse {floor:.2f} s, preview {ours:.2f} s ({ours / floor:.1f}x)")
    return floor, ours


def main():
    init_plugin_loader([str(CHECKOUT / ".dev")])
    (_, small), (floor, large) = measure(1_000), measure(10_000)
    print(
        f"Against fetching: {large / floor:.1f}x (target 5). Ten times the circuits: {large / small:.1f}x (target 12)."
    )
    return large <= 5 * floor and large <= 12 * small
