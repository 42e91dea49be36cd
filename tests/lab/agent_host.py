"""A pretend host in a folder: its configuration files, and a `systemctl` that only keeps notes there."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path

import yaml

from .api import Json

_SYSTEMCTL = """#!/bin/sh
cd {folder} || exit 1
[ "$1" = --no-block ] && shift
unit="${{2%.service}}"
case "$1" in
  show)
    [ -e "units/$unit.service" ] && echo LoadState=loaded || echo LoadState=not-found
    [ -e "state/$unit.active" ] && echo ActiveState=active || echo ActiveState=inactive
    [ -e "units/$unit.service" ] && sed -n '/^ExecStart=/,$p' "units/$unit.service" | tr -d '\\n' && echo
    exit 0 ;;
  is-enabled) [ -e "state/$unit.enabled" ] && echo enabled || {{ echo disabled; exit 1; }}; exit ;;
  daemon-reload) exit ;;
esac
[ -e "units/$unit.service" ] || {{ echo "Unit $unit.service not found." >&2; exit 5; }}
case "$1" in
  start|restart) touch "state/$unit.active" ;;
  stop) rm -f "state/$unit.active" ;;
  enable) touch "state/$unit.enabled" ;;
  disable) rm -f "state/$unit.enabled" ;;
  *) exit 1 ;;
esac
echo "$1 $unit" >> state/log
"""
UNIT_TOKEN = "t0ken-in-the-unit"
_K3S_ARGUMENTS = "".join(f"\t'{word}' \\\n" for word in ("--node-label", "kind=agent", "--token", UNIT_TOKEN))
_K3S_AGENT = f"[Service]\nExecStart=/usr/local/bin/k3s \\\n    agent \\\n{_K3S_ARGUMENTS}"


class AgentHost:
    """Installed as an agent. RKE2 brings the server's unit along; k3s's installer writes only the one asked for."""

    def __init__(self, folder: Path, distribution: str = "rke2") -> None:
        self.folder = folder
        self.agent = f"{distribution}-agent"
        self.server = "rke2-server" if distribution == "rke2" else "k3s"
        for part in ("bin", "units", "state", "config"):
            (folder / part).mkdir(parents=True)
        self._unit(self.agent).write_text(_K3S_AGENT if distribution == "k3s" else "[Service]\n")
        if distribution == "rke2":
            self._unit(self.server).write_text("[Service]\nExecStart=/usr/local/bin/rke2 server\n")
        for name in (f"{self.agent}.active", f"{self.agent}.enabled", "log"):
            (folder / "state" / name).touch()
        (folder / "bin/systemctl").write_text(_SYSTEMCTL.format(folder=shlex.quote(str(folder))))
        # Modules run through this, so whatever the caller's PATH is, they find our systemctl first.
        path = shlex.quote(f"{folder / 'bin'}{os.pathsep}{os.defpath}")
        (folder / "bin/python").write_text(f'#!/bin/sh\nPATH={path} exec {shlex.quote(sys.executable)} "$@"\n')
        for script in (folder / "bin").iterdir():
            script.chmod(0o755)
        # Its inventory variables.
        self.variables = {
            "ansible_connection": "local",
            "ansible_become": False,
            "ansible_python_interpreter": str(folder / "bin/python"),
            "witness_config_dir": str(folder / "config"),
            "witness_unit_dir": str(folder / "units"),
        }

    def commands(self) -> list[str]:
        return (self.folder / "state/log").read_text().splitlines()

    def runs_server(self) -> bool:
        """The two cannot run together, as they want the same ports."""
        active = {path.stem for path in (self.folder / "state").glob("*.active")}
        return active == {self.server} and "server" in self._unit(self.server).read_text().split()

    def configuration(self) -> Json:
        files = [*self.folder.glob("config/config.yaml"), *sorted(self.folder.glob("config/config.yaml.d/*.yaml"))]
        return {key: value for file in files for key, value in yaml.safe_load(file.read_text()).items()}

    def _unit(self, name: str) -> Path:
        return self.folder / "units" / f"{name}.service"
