"""How long the status of a fleet takes, when some of its sites take a connection and then say nothing."""

import json
import socket
import tempfile
from pathlib import Path

from lab import manifests
from lab.api import path_to
from lab.light_fleet import LightFleet
from lab.playbooks import Ansible

from ._peers import verdict
from ._processes import Measured

SITES = 100


def cost(folder: Path, count: int, silent: int) -> tuple[float, float]:
    """Seconds on the clock, and of the playbook's CPU. The sites run in this process, and a tenth have a node out."""
    with LightFleet(folder, count) as fleet, socket.create_server(("127.0.0.1", 0)) as mute:
        hosts = {name: {"maintain_kubeconfig": fleet.kubeconfig(name)} for name in fleet.clusters}
        for number, (name, cluster) in enumerate(fleet.clusters.items()):
            node = manifests.node(name, "management")
            if number % 10 == 0:
                record = {"format": 1, "id": "CHG-1", "holder": "a-run", "phase": "drained"}
                node["metadata"]["annotations"] = {"edgeops.maintenance/state": json.dumps(record)}
            cluster.objects[path_to(node)] = node
        for name in list(hosts)[count - silent :]:
            file = Path(hosts[name]["maintain_kubeconfig"])
            config = json.loads(file.read_text())
            config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{mute.getsockname()[1]}/{name}"
            file.write_text(json.dumps(config))
        run = Measured.playbook(Ansible(folder, hosts), "edgeops.maintenance.status")
        seconds, cpu, _, output = run.finish(2 if silent else 0)
    assert (f"{count} sites: {silent} not answering." if silent else f"\n{count} site{'s' * (count > 1)}.") in output, (
        output[-4000:]
    )
    assert "CHG-1" in output and "Cannot read" not in output, output[-4000:]
    print(f"{count} sites, {silent} of them silent: {seconds:.1f} s, {cpu:.1f} s of CPU")
    return seconds, cpu


def main() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        one, whole, broken = (
            cost(Path(scratch, f"{count}-{silent}"), count, silent)[0]
            for count, silent in ((1, 0), (SITES, 0), (SITES, 5))
        )
    print(f"{SITES} sites take {whole / one:.1f} times as long as one")
    return verdict([(f"Seconds for {SITES} sites", whole, 10), ("With 5 of them silent", broken, 10)])
