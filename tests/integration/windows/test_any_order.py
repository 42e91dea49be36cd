"""Random networks, circuits and windows, started and ended in any order."""

import itertools
import tempfile

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from lab.kytos.network import dpid_of
from support import succeed

SWITCHES = "abcdef"


def build(kytos, random):
    ring = list(itertools.pairwise(SWITCHES + "a"))
    for pair in ring + [random.sample(SWITCHES, 2) for _ in range(random.randint(1, 5))]:
        kytos.network.link(*pair, bandwidth=random.choice([10, 100, 100]), delay=random.randint(1, 50))
    for number in range(8):
        a, z = random.sample(SWITCHES, 2)
        ends, options = [kytos.network.dpids[end] for end in (a, z)], {}
        kind = random.choice(["dynamic", "constrained", "static", "protected", "mixed"])
        if kind == "constrained":
            options["primary_constraints"] = {"mandatory_metrics": {"bandwidth": 100}, "spf_attribute": "delay"}
        elif kind != "dynamic":
            options |= {"primary": kytos.network.find_path(*ends, {}), "dynamic_backup_path": kind == "mixed"}
            if kind == "protected":
                options["backup"] = kytos.network.find_path(*ends, {}, avoid=options["primary"])
        flags = {"metadata": {"flexible_backup_path": random.random() < 0.7}, "enabled": random.random() < 0.9}
        kytos.add_circuit(f"{kind}-{number}", a, z, **options, **flags)


def some_items(kytos, random):
    unis = [circuit["uni_a"]["interface_id"] for circuit in kytos.eline.live()]
    return {
        "links": random.sample(list(kytos.network.ends), random.randint(1, 2)),
        "switches": random.sample(list(kytos.network.ports), random.random() < 0.3),
        "interfaces": random.sample(unis, random.random() < 0.3),
    }


def touches(kytos, path, items):
    ports = [port for link in path for port in kytos.network.ends[link]]
    return bool({*path, *ports, *map(dpid_of, ports)} & items)


@pytest.mark.slow
@settings(max_examples=20, phases=[Phase.generate])
@given(seed=st.randoms(use_true_random=True), order=st.permutations("112233"))
def test_no_service_crosses_an_item_and_all_ends_as_its_end_action_says(_kytos, seed, order):
    kytos = _kytos
    kytos.reset()
    build(kytos, seed)
    before = {circuit["id"]: dict(circuit) for circuit in kytos.eline.live()}
    windows, running, last_rows, adrift = {name: some_items(kytos, seed) for name in "123"}, set(), {}, set()
    never_up = {circuit_id for circuit_id, was in before.items() if not was["active"]}
    with tempfile.TemporaryDirectory() as store:
        for name in order:
            common, deployed = {"name": name, "store": store, "kytos_url": kytos.url}, len(kytos.eline.deployments)
            running ^= {name}
            if name in running:
                result = succeed(
                    "window", state="started", duration="1h", confirm_outage=True, **windows[name], **common
                )
                for row in (row for row in result["services"] if row["action"] != "warn"):
                    circuit, last_rows[row["id"]] = kytos.eline.circuits[row["id"]], row
                    assert (circuit["enabled"], circuit["current_path"]) == (row["action"] == "move", row["path"])
            else:
                result = succeed("window", state="ended", **common)
            assert not [c for c in result["cautions"] if c["object"].split()[-1].strip("()") not in never_up]
            items = {item for other in running for listed in windows[other].values() for item in listed}
            assert set(kytos.maintenance.held()) == items
            assert not [c["name"] for c in kytos.eline.live() if touches(kytos, c["current_path"], items)]
            assert not [path for _, path in kytos.eline.deployments[deployed:] if touches(kytos, path, items)]
            adrift |= {
                c["id"] for c in kytos.eline.live() if c["enabled"] and not c["active"] and before[c["id"]]["active"]
            }
    assert (kytos.caught, adrift, kytos.maintenance.windows) == ([], set(), {})
    for circuit_id, was in before.items():
        now, route = kytos.eline.circuits[circuit_id], ("current_path", "failover_path")
        assert {k: v for k, v in now.items() if k not in route} == {k: v for k, v in was.items() if k not in route}
        if was["primary_path"] or circuit_id not in last_rows:
            assert now["current_path"] == was["current_path"]
        elif was["primary_constraints"]:
            assert all(kytos.network.metadata[link]["bandwidth"] == 100 for link in now["current_path"])
