"""What a roll of empty nodes costs the controller: against the first release, and as the cluster grows."""

import tempfile
import time
from pathlib import Path

from lab.playbooks import Ansible
from lab.site import Site

from ._peers import RELEASE, childrens_cpu, first_release, verdict


def roll(title: str, count: int, env: dict[str, str] | None = None, **variables: object) -> tuple[float, int]:
    """Seconds of CPU, and requests."""
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        names = [f"node-{number:03}" for number in range(count)]
        for name in names:
            site.add_node(name)
        ansible = Ansible(
            Path(folder, "ansible"), {name: {"maintain_kubeconfig": site.kubeconfig} for name in names}, env
        )
        (ansible.folder / "work.yml").write_text("- ansible.builtin.debug:\n")
        site.plane.forget_requests()
        before, began = childrens_cpu(), time.monotonic()
        ansible.run("edgeops.maintenance.maintain", maintain_id="bench", **variables).succeeded()
        cpu, requests = childrens_cpu() - before, len(site.plane.requests())
        assert all("bench" in str(site.node(name)["metadata"]["annotations"]) for name in names)
    print(f"{title}: {cpu:.1f} s of CPU in {time.monotonic() - began:.0f} s, {requests} requests", flush=True)
    return cpu, requests


def against_the_release() -> bool:
    old = first_release()
    then, now = roll(f"12 nodes, {RELEASE}", 12, old), roll("12 nodes", 12)
    roll(f"12 nodes with a task file, {RELEASE}", 12, old, maintain_tasks="work.yml")
    roll("12 nodes with a task file", 12, maintain_tasks="work.yml")
    return verdict([(f"CPU for 12 nodes, as a share of {RELEASE}'s", now[0] / then[0], 0.5)])


def growth() -> bool:
    few, many = roll("20 nodes", 20), roll("200 nodes", 200)
    return verdict(
        [
            ("CPU for 200 nodes over CPU for 20", many[0] / few[0], 12),
            ("Requests for 200 nodes over requests for 20", many[1] / few[1], 12),
        ]
    )


PARTS = {"cpu": against_the_release, "growth": growth}
