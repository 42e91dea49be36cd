"""`make demo`: the whole workflow on a site of two nodes and a witness, and then two upgrades."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from . import demo_upgrade
from .demo_site import VMS, add_workloads, bmcs_of, inventory_of
from .kytos import Kytos, metro
from .playbooks import DISPLAY_SETTINGS, Ansible
from .programs import CHECKOUT, program
from .site import Site

REPORTS = CHECKOUT / "build" / "demo"


def play(ansible: Ansible, playbook: str, **variables: object) -> None:
    print(f"\n$ ansible-playbook edgeops.maintenance.{playbook}", flush=True)
    with ansible.start(f"edgeops.maintenance.{playbook}", **variables) as process:
        try:
            for line in process.stdout:
                print(line, end="", flush=True)
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        sys.exit(f"The playbook {playbook} failed.")


def maintain_a_site(folder: Path) -> str:
    print("Starting a real Kubernetes control plane, with stand-ins for three machines, their BMCs and Kytos.")
    print("The hosts are pretend and have no SSH, so their BMCs ask them to restart.", flush=True)
    with contextlib.ExitStack() as running:
        site = running.enter_context(Site(folder, crds="short"))
        site.two_and_a_witness()
        add_workloads(site)
        site.kubelet.start_seconds = site.kubelet.stop_seconds = site.kubevirt.migration_seconds = 0.5
        site.kubelet.boot_seconds = 3
        bmcs = running.enter_context(bmcs_of(site))
        kytos = Kytos()
        running.callback(kytos.stop)
        change = {"maintain_action": "reboot", "maintain_id": "demo", "maintain_window": metro.build(kytos)}
        ansible = Ansible(folder / "ansible", inventory_of(site, bmcs))
        print("\nFirst the preview, which only reads: who is hit if each node is rebooted and one link is taken down?")
        play(ansible, "preview", maintain_report_dir=REPORTS / "preview", **change)
        print("Nothing blocks it, so now the maintenance itself, with the same variables: one node at a time.")
        play(ansible, "maintain", maintain_report_dir=REPORTS, **change)
        return "\n".join(
            [
                "By the lab's own records:",
                *(f"  {name}: its BMC received {', '.join(bmc.resets)}" for name, bmc in bmcs.items()),
                *(f"  {vm} ({strategy}): {', '.join(site.kubevirt.events(vm)[1:])}" for vm, strategy in VMS.items()),
                f"  most members down together: {site.kubelet.most_down_together()}",
                f"  guests killed: {site.kubevirt.events().count('killed')}",
            ]
        )


def main() -> None:
    program("kube-apiserver")
    began = time.monotonic()
    shutil.rmtree(REPORTS, ignore_errors=True)
    # Only what changes something, fails or waits is worth a line here.
    os.environ.update(dict.fromkeys(DISPLAY_SETTINGS, "false"))
    # ansible-core's own import of cryptography warns at every start.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:DSA is deprecated")
    with tempfile.TemporaryDirectory(prefix="edgeops-demo-") as folder:
        records = maintain_a_site(Path(folder, "site"))
        print()
        demo_upgrade.run(Path(folder, "upgrade"), REPORTS / "upgrade")
    print(f"\n{records}\n\nDone in {time.monotonic() - began:.0f} s, and the lab is stopped. The reports:")
    for title, path in {
        "maintenance": REPORTS,
        "its preview": REPORTS / "preview",
        "upgrades": REPORTS / "upgrade",
    }.items():
        print(f"  {title:12} {path / 'report.html'}")


if __name__ == "__main__":
    main()
