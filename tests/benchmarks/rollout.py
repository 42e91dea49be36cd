"""What a roll of empty nodes costs the controller: against the baseline, and as the cluster grows."""

import contextlib
import statistics
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from lab.playbooks import Ansible
from lab.site import Site

from ._peers import BASELINE, baseline, verdict
from ._processes import Measured


@contextlib.contextmanager
def empty_nodes(count: int) -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        for number in range(count):
            site.add_node(f"node-{number:03}")
        yield site


def roll(title: str, site: Site, env: dict[str, str] | None = None, **variables: object) -> tuple[float, int]:
    """Seconds of CPU, and requests."""
    change = uuid.uuid4().hex
    names = [node["metadata"]["name"] for node in site.api.list("/api/v1/nodes")]
    hosts = {name: {"maintain_kubeconfig": site.kubeconfig} for name in names}
    ansible = Ansible(site.plane.folder / change, hosts, env)
    (ansible.folder / "work.yml").write_text("- ansible.builtin.debug:\n")
    site.plane.forget_requests()
    usage = Measured.playbook(ansible, "edgeops.maintenance.maintain", maintain_id=change, **variables).finish()
    requests = len(site.plane.requests())
    assert all(change in str(site.node(name)["metadata"]["annotations"]) for name in names)
    print(f"{title}: {usage.cpu:.1f} s of CPU in {usage.seconds:.0f} s, {requests} requests", flush=True)
    return usage.cpu, requests


def against_the_baseline(count: int = 12, rounds: int = 3) -> bool:
    old, figures = baseline(), []
    works = {f"{count} nodes": {}, f"{count} nodes with a task file": {"maintain_tasks": "work.yml"}}
    with empty_nodes(count) as site:
        for title, work in works.items():
            runs = [
                (roll(f"{title}, {BASELINE}", site, old, **work)[0], roll(title, site, None, **work)[0])
                for _ in range(rounds)
            ]
            then, now = map(statistics.median, zip(*runs, strict=True))
            figures.append((f"CPU for {title}, as a share of {BASELINE}'s", now / then, 1))
    return verdict(figures)


def growth() -> bool:
    with empty_nodes(20) as site:
        few = roll("20 nodes", site)
    with empty_nodes(200) as site:
        many = roll("200 nodes", site)
    return verdict(
        [
            ("CPU for 200 nodes over CPU for 20", many[0] / few[0], 12),
            ("Requests for 200 nodes over requests for 20", many[1] / few[1], 12),
        ]
    )


PARTS = {"cpu": against_the_baseline, "growth": growth}
