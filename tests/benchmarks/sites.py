"""How many sites patch and reboot at once with five forks and no task files, as the hosts themselves show it.

Each site is one host with a real apt, in namespaces of its own. It stays down until all have been told to reboot.
"""

import contextlib
import tempfile
import time
from functools import partial
from pathlib import Path

from lab.apt_repository import AptRepository
from lab.held_reboots import HeldReboot
from lab.package_host import PackageHost
from lab.playbooks import Ansible

from ._peers import verdict
from ._processes import Measured

FORKS = 5
# With no further host going down for this long, those that are down are all that the run can have at once.
PATIENCE = 120
CHANGE = {
    "maintain_packages": "security",
    "maintain_action": "reboot_if_needed",
    "maintain_canaries": 0,
    "maintain_batches": "100%",
    # The first host stays down until the last is patched.
    "maintain_timeout": 7200,
}


def at_once(count: int, patience: float = PATIENCE) -> bool:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        repository = AptRepository(folder / "repository")
        installed = repository.add("app", "1")
        repository.add("app", "2", security=True, reboot=True)
        names = [f"edge-{number:03}" for number in range(count)]
        hosts = {name: stack.enter_context(PackageHost(folder / name, mirror=False)) for name in names}
        for host in hosts.values():
            host.copy(repository.folder, "/srv/apt")
            host.write("/etc/apt/sources.list", repository.sources("copy:/srv/apt"))
            host.run(f"dpkg -i /srv/apt/pool/{installed.name}")
        reboots = {name: HeldReboot(host) for name, host in hosts.items()}
        inventory = {name: reboot.variables | {"maintain_site": name} for name, reboot in reboots.items()}
        ansible = Ansible(folder / "ansible", inventory)
        run = Measured.playbook(ansible, "edgeops.maintenance.maintain", f"--forks={FORKS}", **CHANGE)
        together, megabytes = hold_and_boot(run, list(reboots.values()), patience)
        usage = run.finish()
        for host in hosts.values():
            assert (host.root / "opt/lab/app").read_text() == "2" and not host.has("/run/reboot-required")
    print(
        f"{count} sites with {FORKS} forks: {together} down at once, {usage.seconds:.0f} s, "
        f"{usage.cpu:.0f} s of CPU with the hosts' commands, {megabytes:.0f} MB",
        flush=True,
    )
    return verdict([("Sites that were not down with the others", count - together, 0), ("MB in all", megabytes, 1024)])


def hold_and_boot(run: Measured, hosts: list[HeldReboot], patience: float) -> tuple[int, float]:
    """The most hosts that were down together, and the most megabytes that the run had."""
    together, megabytes = 0, 0.0
    is_holding, last_went_down = True, time.monotonic()
    while run.is_running:
        megabytes = max(megabytes, run.megabytes())
        down = [host for host in hosts if host.is_down]
        if len(down) > together:
            together, last_went_down = len(down), time.monotonic()
        if together == len(hosts) or (down and time.monotonic() > last_went_down + patience):
            is_holding = False
        if not is_holding:
            for host in down:
                host.boot()
        time.sleep(1)
    return together, megabytes


PARTS = {"forty": partial(at_once, 40), "fleet": partial(at_once, 500)}
