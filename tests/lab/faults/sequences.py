"""The module calls that the maintain, restore and witness playbooks make for one host, without Ansible's cost.

As a program, it loads the modules once, and then forks a run for each line that it reads.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import traceback
from pathlib import Path

from ansible.plugins.loader import init_plugin_loader

from support import PLUGINS, attempt

from ..api import Json
from ..programs import CHECKOUT

_MODULES = """
    impact_info node_maintenance node_progress reboot_step window_step ibu ibu_restore
    node_role node_removal quorum_info witness_plan witness_policy witness_storage witness_tolerations
"""


class TaskFailed(Exception):
    pass


class Sequence:
    """`variables` are the playbook's own. `lab_proof_timeout` shortens the wait for a reboot's proof alone."""

    def __init__(self, variables: Json) -> None:
        self._given = {name.removeprefix("maintain_"): value for name, value in variables.items()}
        self._node = self._given["node"]
        self._change = {"name": self._node, "id": self._given["id"]}
        self._recover = {"recover": self._given.get("recover")}
        self._hub = {"hub_kubeconfig": self._given.get("upgrade_hub_kubeconfig"), "managed_cluster": self._node}

    def maintain(self) -> None:
        if self._given["action"] == "upgrade":
            self._upgrade()
            return
        outcome = "failed"
        try:
            outcome = self._work() if self._plan() else "skipped"
        finally:
            self._window("close", outcome=outcome)

    def restore(self) -> None:
        self._task("ibu_restore", **self._hub, connect_timeout=0)
        self._task("node_maintenance", **self._change, state="absent", ours_only=True)
        self._window("restore")

    def witness(self) -> None:
        """On Harvester, where nothing runs on the host."""
        given = {key.removeprefix("witness_"): value for key, value in self._given.items()}
        etcd = {key: value for key, value in given.items() if key.startswith("etcd_")}
        self._task("witness_plan", name=self._node, replaces=given["replaces"], daemonsets=given["daemonsets"], **etcd)
        self._task("witness_tolerations", daemonsets=given["daemonsets"])
        self._task("node_removal", name=given["replaces"], allow_degraded=True, **etcd)
        self._task("witness_policy", witness=self._node)
        for wait in (False, True):
            self._task("node_role", name=self._node, role="witness", wait=wait, **etcd)
        self._task("witness_storage")
        if self._task("quorum_info", **etcd)["can_lose"] < 1:
            raise TaskFailed("The witness votes, but etcd can spare no member.")

    def task(self) -> None:
        """No playbook, but `lab_module` alone with `lab_options`."""
        self._task(self._given["lab_module"], **self._given["lab_options"])

    def _plan(self) -> bool:
        preview = self._task("impact_info", nodes=[self._node], id=self._given["id"], wait_turn=True, **self._recover)
        if preview["blockers"]:
            raise TaskFailed(json.dumps(preview["blockers"]))
        if self._node in preview["already_finished"]:
            return False
        if self._given["action"] == "reboot":
            self._reboot_step("check")
        if self._node in preview["begun"]:
            self._task("node_progress", **self._change)
        self._window("open")
        return True

    def _work(self) -> str:
        options = self._change | self._recover
        try:
            self._window("turn", overrun=self._given["timeout"])
            entry = self._task("node_maintenance", **options, wait_turn=True)
            if self._given["action"] == "reboot" and "action" not in entry["done"]:
                ticket = self._reboot_step("begin")["ticket"]
                patience = self._given.get("lab_proof_timeout", self._given["timeout"])
                self._reboot_step("finish", ticket=ticket, timeout=patience)
                self._task("node_progress", **self._change, done="action")
            self._task("node_maintenance", **options, state="absent", ours_only=True, finished=True, wait_recovery=True)
        except TaskFailed as failure:
            attempt("node_progress", kubeconfig=self._given["kubeconfig"], **self._change, failure=str(failure))
            raise
        return "done"

    def _upgrade(self) -> None:
        seed = {"seed_image": self._given["seed_image"], "seed_version": self._given["seed_version"]}
        options = {"state": "upgraded", "finalize": True, "check_seed": False, **seed, **self._hub}
        if self._task("ibu", **options, check_mode=True)["outcome"] != "current":
            self._task("ibu", **options)

    def _reboot_step(self, step: str, **more: object) -> Json:
        options = {"node": self._node, "bmc": self._given["bmc"], "lockdown": False, **self._recover}
        return self._task("reboot_step", step=step, **options, **more)

    def _window(self, step: str, **more: object) -> None:
        if window := self._given.get("window"):
            self._task("window_step", window=window, step=step, visitor=self._node, node=self._node, **more)

    def _task(self, module: str, **options: object) -> Json:
        common = {"kubeconfig": self._given["kubeconfig"], "timeout": self._given["timeout"]}
        result = attempt(module, **common | options)
        if result.get("failed"):
            raise TaskFailed(f"{module}: {result['msg']}")
        return result


def _run(order: Json) -> int:
    os.environ.update(order["env"])
    with Path(order["log"]).open("w", buffering=1) as sys.stdout:
        try:
            getattr(Sequence(order["variables"]), order["playbook"])()
        except TaskFailed as failure:
            print(failure)
            return 2
        except Exception:
            traceback.print_exc(file=sys.stdout)
            return 250
    return 0


def main() -> None:
    init_plugin_loader([str(CHECKOUT / ".dev")])
    for module in _MODULES.split():
        importlib.import_module(f"{PLUGINS}.modules.{module}")
    for line in sys.stdin:
        if not (child := os.fork()):
            os._exit(_run(json.loads(line)))
        print(child, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    main()
