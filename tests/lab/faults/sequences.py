"""Playbooks without Ansible's cost: the real engine for maintain and restore, and the module calls of witness.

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

from engine import run_engine
from support import PLUGINS, attempt

from ..api import Json
from ..programs import CHECKOUT

_MODULES = """
    node_role node_removal quorum_info witness_plan witness_policy witness_storage witness_tolerations
"""


class TaskFailed(Exception):
    pass


class Sequence:
    """`variables` are the playbook's own. `lab_proof_timeout` shortens the wait for a reboot's proof alone."""

    def __init__(self, variables: Json) -> None:
        self._variables = variables
        self._given = {name.removeprefix("maintain_"): value for name, value in variables.items()}
        self._node = self._given["node"]

    def maintain(self) -> None:
        self._roll("maintain")

    def restore(self) -> None:
        self._roll("restore")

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
            raise TaskFailed("The witness votes, but etcd cannot lose a member.")

    def task(self) -> None:
        """No playbook, but `lab_module` alone with `lab_options`."""
        self._task(self._given["lab_module"], **self._given["lab_options"])

    def _roll(self, preset: str) -> None:
        patience = self._given.get("lab_proof_timeout")
        if failures := run_engine(
            preset, {self._node: self._variables}, {"reset": {"timeout": patience}} if patience else {}
        ):
            raise TaskFailed(failures[self._node])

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
    importlib.import_module(f"{PLUGINS}.module_utils._rollout.workflows.presets")
    importlib.import_module(f"{PLUGINS}.module_utils._operations.registry")
    for line in sys.stdin:
        if not (child := os.fork()):
            os._exit(_run(json.loads(line)))
        print(child, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    main()
