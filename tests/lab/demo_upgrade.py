"""The demo's upgrades: one single-node cluster takes the new release, and another rolls back by itself."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import openshift
from .api import Json
from .playbooks import Ansible
from .processes import free_port
from .single_node import NEW, OLD, SingleNode

CAUSE = "LCA Init Monitor timeout, after 30m0s"


def seed() -> Json:
    return {
        "upgrade_seed_image": f"127.0.0.1:{free_port()}/seeds/du:{NEW}",
        "upgrade_seed_version": NEW,
        "upgrade_seed_cpus": openshift.CPUS,
        "upgrade_seed_reserved_cpus": openshift.RESERVED,
        "upgrade_check_seed": False,
    }


@contextmanager
def one_cluster(folder: Path) -> Iterator[Json]:
    """The scene of the molecule scenario."""
    with SingleNode(folder) as node:
        yield {"sno": {"upgrade_kubeconfig": node.kubeconfig, **seed()}}


def run(folder: Path, report_dir: Path) -> None:
    print(f"Upgrading two single-node clusters from {OLD} to {NEW}.")
    print("sno-bad is made to fail on purpose. It will roll back by itself, and the playbook is meant to fail for it.")
    print(
        "Each reboot really stops the API server. There is no registry here, so the seed's labels are not read.",
        flush=True,
    )
    nodes = {name: SingleNode(folder / name) for name in ("sno-good", "sno-bad")}
    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            good, bad = pool.map(stack.enter_context, nodes.values())
        bad.agent.script.fail["post-pivot"] = CAUSE
        for node in nodes.values():
            node.agent.script.step_seconds = 0.4
        process = Ansible(
            folder, {name: {"upgrade_kubeconfig": node.kubeconfig} for name, node in nodes.items()}
        ).start(
            "edgeops.maintenance.upgrade",
            **seed(),
            upgrade_canaries=0,
            upgrade_max_failures=1,
            upgrade_timeout=300,
            upgrade_id="demo-upgrade",
            upgrade_report_dir=report_dir.resolve(),
        )
        stack.callback(process.kill)
        for line in process.stdout:
            print(line, end="", flush=True)
        seen = {
            "exit code": process.wait(),
            "releases": [good.release(), bad.release()],
            "stages": [good.agent.started, bad.agent.started],
            "cause reported": f"Rollback due to {CAUSE}" in (report_dir / "report.json").read_text(),
        }
    intended = {
        "exit code": 2,
        "releases": [NEW, OLD],
        "stages": [["Prep", "Upgrade", "Finalizing"], ["Prep", "Upgrade"]],
        "cause reported": True,
    }
    if seen != intended:
        raise RuntimeError(f"The upgrade demo should have ended with {intended}, and ended with {seen}")
    print(f"As intended: sno-good runs {NEW}, and the report says why sno-bad went back to {OLD}.", flush=True)
