"""The rollout engine in this process, for hosts that need nothing of Ansible."""

import importlib
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

from support import PLUGINS, attempt

# The upgrade's variables follow these, by the role's defaults.
_FOLLOWED = ("kubeconfig", "context", "seed_image", "seed_version", "timeout", "window")
_DOCUMENTS = {"upgrade_oadp_files": "oadp_yaml", "upgrade_extra_manifest_files": "extra_manifests_yaml"}


def part(name):
    return importlib.import_module(f"{PLUGINS}.module_utils._rollout.{name}")


class Tools:
    """What the rollout action lends the driver. `overrides` has other options for the module calls of some steps."""

    check_mode = False

    def __init__(self, preset, hosts, board, overrides):
        self.place = part("crews").Place("localhost")
        self._preset, self._hosts, self._board, self._overrides = preset, hosts, board, overrides

    def change(self, host):
        given = self._hosts[host]
        followed = {f"upgrade_{name}": given.get(f"maintain_{name}") for name in _FOLLOWED}
        files = {option: given[name] for name, option in _DOCUMENTS.items() if name in given}
        documents = {option: [Path(file).read_text() for file in paths] for option, paths in files.items()}
        if file := given.get("upgrade_pull_secret_file"):
            documents["pull_secret_json"] = Path(file).read_text()
        return replace(part("change").read_change(self._preset, host, (followed | given).get), documents=documents)

    def call(self, host, call, say, on_action):
        arguments = call.arguments | self._overrides.get(call.step, {})
        return part("wording").reworded(attempt(call.module, check_mode=call.rehearsal, say=say, **arguments), call)

    def keep(self, host, call, is_over):
        options = call.arguments | {"cancelled": lambda: is_over(self._board)}
        threading.Thread(target=attempt, args=(call.module,), kwargs=options, daemon=True).start()

    def journal(self, host, site, result=None, **entry):
        """No report is written."""

    def update_report(self):
        """There is none."""

    def task_files(self, host):
        return {}

    def say(self, text):
        print(text)

    def cancelled(self):
        return False

    def stalled(self, waiting):
        return False


def run_engine(preset, hosts, overrides=None):
    """`hosts` has each one's variables. The answer is why those that failed did."""
    engines, stage = part("engine"), part("steps").Stage
    with tempfile.TemporaryDirectory() as folder:
        board = part("board").Board(Path(folder, "board"))
        tools, began = Tools(preset, hosts, board, overrides or {}), engines.began_now()
        engine = engines.Engine(board, tools)
        outlines = {h: part("outline").outline_of(tools.change(h), preset, began, {}, True, False) for h in hosts}
        fleet = part("sites").read_fleet(preset, "none", next(iter(hosts.values())).get)
        engine.begin(outlines, {}, fleet, {"groups": {}, "earlier": {}})
        for step in (stage.LOCATE, stage.ASK, "ask", stage.CHECK, "plan", stage.DOWNLOAD, "open", stage.OPEN):
            if isinstance(step, str):
                engine.end_play(step)
            else:
                assert not any(engine.drive(host, step) for host in hosts)
        assert not any(engine.drive(host, stage.WORK) for host in board.get("crews"))
        assert not any(engine.drive(host, stage.CLOSE) for host in hosts)
        engine.close()
        failures = {host: part("console").failure_of(board, host, strict=True) for host in hosts}
    return {host: failure for host, failure in failures.items() if failure}
