"""An audit, and a night on which no host needs anything, against a ping of the same hosts and apt's own time."""

import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from lab.apt_repository import AptRepository
from lab.package_host import PackageHost
from lab.playbooks import Ansible
from lab.site import Site

from ._peers import verdict

ROUNDS = int(os.environ.get("ROUNDS", 3))
HOSTS = max(int(os.environ.get("HOSTS", 100)), 10)
# Ansible's default.
FORKS = 5
NIGHTLY = {"maintain_packages": "security", "maintain_action": "reboot_if_needed", "maintain_packages_min_age": "3d"}
# The least that tells what is pending.
APT = "apt-get -q update; apt-get -q -s dist-upgrade"


class Cost(NamedTuple):
    """In seconds, but for the writes."""

    night: float
    audit: float
    ping: float
    apt: float
    writes: int


def ping(ansible: Ansible) -> None:
    command = [ansible.programs / "ansible", "-i", ansible.inventory, "-m", "ping", "all"]
    subprocess.run(
        command, cwd=ansible.folder, env=ansible.env, stdin=subprocess.DEVNULL, capture_output=True, check=True
    )


def up_to_date(folder: Path, repository: AptRepository) -> PackageHost:
    host = PackageHost(folder, mirror=False)
    host.copy(repository.folder, "/srv/apt")
    host.write("/etc/apt/sources.list", repository.sources("copy:/srv/apt"))
    host.run("apt-get update; apt-get -y install app")
    return host


def seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def cost(count: int) -> Cost:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        site, pool = stack.enter_context(Site(folder)), stack.enter_context(ThreadPoolExecutor(FORKS))
        repository = AptRepository(folder / "repository")
        repository.add("app", "1", security=True)
        names = [f"node-{number:03}" for number in range(count)]
        hosts = {name: stack.enter_context(up_to_date(folder / name, repository)) for name in names}
        for name in names:
            site.add_node(name)
        inventory = {name: host.variables | {"maintain_kubeconfig": site.kubeconfig} for name, host in hosts.items()}
        ansible = Ansible(folder / "ansible", inventory)
        works: list[Callable[[], object]] = [
            lambda: ansible.run("edgeops.maintenance.maintain", **NIGHTLY).succeeded(),
            lambda: ansible.run("edgeops.maintenance.audit", **NIGHTLY).succeeded(),
            lambda: ping(ansible),
            lambda: list(pool.map(lambda host: host.run(APT), hosts.values())),
        ]
        site.plane.forget_requests()
        times = [[seconds(work) for work in works] for _ in range(ROUNDS)]
        measured = Cost(*map(statistics.median, zip(*times, strict=True)), writes=len(site.plane.writes()))
        for result in ("report.json", "audit.json"):
            # A run that looked at no host would be quick too.
            files = ansible.folder.glob(f"maintenance-reports/*/{result}")
            outcomes = [row["outcome"] for file in files for row in json.loads(file.read_text())["hosts"]]
            assert len(outcomes) >= count and set(outcomes) == {"current"}, (result, outcomes)
    print(
        f"{count} hosts that need nothing: a night {measured.night:.1f} s; audit {measured.audit:.1f} s; "
        f"ping {measured.ping:.1f} s; apt alone {measured.apt:.1f} s",
        flush=True,
    )
    return measured


def main() -> bool:
    few, many = cost(HOSTS // 10), cost(HOSTS)
    return verdict(
        [
            ("A night less apt's time, over ping's", (many.night - many.apt) / many.ping, 1.5),
            ("The audit less apt's time, over ping's", (many.audit - many.apt) / many.ping, 1.5),
            ("A night of ten times the hosts", many.night / few.night, 12),
            ("The audit of ten times the hosts", many.audit / few.audit, 12),
            ("Writes to the cluster", few.writes + many.writes, 0),
        ]
    )
