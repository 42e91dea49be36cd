"""A night on which no host needs anything, against a ping of the same hosts and apt's own time."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.apt_repository import AptRepository
from lab.package_host import PackageHost
from lab.playbooks import Ansible
from lab.site import Site

from ._peers import verdict

ROUNDS = 3
# Ansible's default.
FORKS = 5
PING = [{"hosts": "all", "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]
# The least that tells what is pending.
APT = "apt-get -q update; apt-get -q -s dist-upgrade"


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


def main(count: int = 100, rounds: int = ROUNDS) -> bool:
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
        patch_day = {"maintain_packages": "security", "maintain_action": "reboot_if_needed"}
        works: list[Callable[[], object]] = [
            lambda: ansible.run("edgeops.maintenance.maintain", **patch_day).succeeded(),
            lambda: ansible.run(PING).succeeded(),
            lambda: list(pool.map(lambda host: host.run(APT), hosts.values())),
        ]
        site.plane.forget_requests()
        times = [[seconds(work) for work in works] for _ in range(rounds)]
        ours, ping, apt = map(statistics.median, zip(*times, strict=True))
        writes = len(site.plane.writes())
    print(f"{count} hosts that need nothing: ours {ours:.1f} s; ping {ping:.1f} s; apt alone {apt:.1f} s", flush=True)
    return verdict([("Our time less apt's, over ping's", (ours - apt) / ping, 3), ("Writes to the cluster", writes, 0)])
