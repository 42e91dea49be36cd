"""Machines that stay down: a host whose connection can be cut, and a cluster that is down with its one node."""

from __future__ import annotations

from pathlib import Path

from .api import Json
from .control_plane import ControlPlane
from .faults.proxy import Proxy

_SSH = """#!/bin/sh
case " $* " in *" -O "*) exit 0 ;; esac
[ ! -e {down} ] || {{ cat {down} >&2; exit 255; }}
exec {ssh} "$@"
"""


class Connection:
    """The way to a lab host with these `variables`."""

    def __init__(self, folder: Path, variables: Json) -> None:
        self.down_file = folder / "down"
        ssh = folder / "ssh-unless-down"
        ssh.write_text(_SSH.format(down=self.down_file, ssh=variables["ansible_ssh_executable"]))
        ssh.chmod(0o755)
        self.variables = variables | {"ansible_ssh_executable": str(ssh)}

    def cut(self, said: str = "ssh: connect to host: Connection timed out") -> None:
        self.down_file.write_text(said)

    def mend(self) -> None:
        self.down_file.unlink(missing_ok=True)


class ClusterLink(Proxy):
    """A way to a cluster that drops every connection while it is cut."""

    def __init__(self, plane: ControlPlane) -> None:
        self._is_cut = False
        super().__init__("cluster", plane.url, lambda call, go: None if self._is_cut else go(call), plane.authority)
        self.kubeconfig = plane.kubeconfig_for("operator", self.url)

    def cut(self) -> None:
        self._is_cut = True
        self.break_watches()

    def mend(self) -> None:
        self._is_cut = False
