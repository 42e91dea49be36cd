"""A user's copy of examples/, with the lab's addresses and logins in place of theirs."""

from __future__ import annotations

import contextlib
import json
import shutil
import subprocess
from pathlib import Path

from .api import Json
from .demo_site import bmcs_of
from .playbooks import Ansible
from .programs import CHECKOUT
from .redfish import RedfishBmc
from .site import Site

EXAMPLES = CHECKOUT / "examples"
BMCS = {"node-a": "bmc-a", "node-b": "bmc-b", "witness": "bmc-w"}


class Example:
    """`addresses` maps each address in the example to the lab's. `running` stops what this starts."""

    def __init__(self, examples: Path, name: str, home: Path, running: contextlib.ExitStack) -> None:
        self.home, self.folder, self._running = home, home / "examples" / name, running
        self.env = Ansible(home, env={"no_proxy": "127.0.0.1"}).env
        self.addresses: dict[str, str] = {}
        self.played: set[str] = set()
        self.transcript: list[str] = []
        shutil.copytree(examples, home / "examples")

    def give(self, path: str, file: Path | str) -> None:
        """Puts a kubeconfig or a certificate into the user's home."""
        (self.home / path).parent.mkdir(exist_ok=True)
        shutil.copy(file, self.home / path)

    def log_in(self, host: str, variables: Json) -> None:
        (self.folder / "host_vars").mkdir(exist_ok=True)
        (self.folder / "host_vars" / f"{host}.json").write_text(json.dumps(variables))

    def aim_at(self, site: Site) -> dict[str, RedfishBmc]:
        """Makes it the site oslo, and gives each of its nodes a BMC."""
        bmcs = self._running.enter_context(bmcs_of(site))
        self.addresses |= {f"https://{BMCS[node]}.example.org": bmc.url for node, bmc in bmcs.items()}
        self.env["BMC_PASSWORD"] = bmcs["node-a"].options["password"]
        self.give("pki/bmc-ca.pem", site.plane.authority.cert)
        self.give(".kube/oslo", site.kubeconfig)
        site.plane.forget_requests()
        return bmcs

    def play(self, playbook: str = "playbook.yml", *arguments: str, code: int = 0) -> str:
        for file in self.folder.rglob("*.yml"):
            text = file.read_text()
            for theirs, ours in self.addresses.items():
                text = text.replace(theirs, ours)
            assert "example.org" not in text, f"{file} has an address that is not the lab's"
            file.write_text(text)
        command = ["ansible-playbook", "-i", "inventory.yml", playbook, *arguments]
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        self.played.add(playbook)
        self.transcript.append(f"$ {' '.join(command)}\n{done.stdout}")
        assert done.returncode == code, done.stdout[-6000:]
        return done.stdout
