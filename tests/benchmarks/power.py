"""Restarting 50 machines through their BMCs, against community.general.redfish_command at the same forks."""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from lab.pki import Authority
from lab.playbooks import Ansible
from lab.programs import CHECKOUT
from lab.redfish import RedfishBmc

from ._peers import peer_collections

BMCS, FORKS, ROUNDS, TARGET = 50, 10, 3, 3.0
TASKS: dict[str, dict[str, Any]] = {
    # Like the peer, it then does not wait for evidence. Unlike it, it verifies TLS and checks that the power is on.
    "edgeops.maintenance.bmc_power": {
        "address": "{{ bmc.address }}",
        "ca_cert": "{{ bmc.ca_cert }}",
        "state": "rebooted",
        "settle": 0,
    },
    "community.general.redfish_command": {
        "baseuri": "{{ bmc.address | urlsplit('netloc') }}",
        "category": "Systems",
        "command": "PowerForceRestart",
    },
}


def main() -> bool:
    collections = f"{CHECKOUT / '.dev'}:{peer_collections()}"
    seconds: dict[str, list[float]] = {module: [] for module in TASKS}
    with tempfile.TemporaryDirectory() as folder:
        authority = Authority(Path(folder))
        bmcs = [RedfishBmc(authority) for _ in range(BMCS)]
        local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        hosts = {f"host{number}": {**local, "bmc": bmc.options} for number, bmc in enumerate(bmcs)}
        settings = {"ANSIBLE_COLLECTIONS_PATH": collections, "ANSIBLE_PIPELINING": "1"}
        ansible = Ansible(Path(folder), hosts, settings)
        for _ in range(ROUNDS):
            for module in TASKS:
                seconds[module].append(_restart_all(ansible, module, bmcs))
        for bmc in bmcs:
            bmc.stop()
    print(f"Restarting {BMCS} machines with {FORKS} forks, whole playbook runs, median of {ROUNDS}:")
    for module, times in seconds.items():
        print(f"  {module}: {statistics.median(times):.1f} s ({min(times):.1f} to {max(times):.1f})")
    ours, peer = map(statistics.median, seconds.values())
    print(f"  {peer / ours:.1f} times as fast; the target is {TARGET:g}")
    return peer / ours >= TARGET


def _restart_all(ansible: Ansible, module: str, bmcs: list[RedfishBmc]) -> float:
    task = {module: {**TASKS[module], "username": "{{ bmc.username }}", "password": "{{ bmc.password }}"}}
    began = time.monotonic()
    ansible.run([{"hosts": "all", "gather_facts": False, "tasks": [task]}], "--forks", str(FORKS)).succeeded()
    took = time.monotonic() - began
    for bmc in bmcs:
        assert bmc.resets == ["ForceRestart"], (module, bmc.resets)
        bmc.resets.clear()
    return took
