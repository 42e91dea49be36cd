"""Hosts whose reboots do not end until the lab lets them, which shows from their side how many are down at once."""

from __future__ import annotations

from .api import Json
from .package_host import PackageHost

_DOWN = "var/lab/down"
_SSH = """#!/bin/sh
case " $* " in *" -O "*) exit 0 ;; esac
[ ! -e {down} ] || {{ echo "ssh: connect to host: Connection refused" >&2; exit 255; }}
exec {ssh} "$@"
"""


class HeldReboot:
    """Once told to reboot, the host refuses connections until `boot`."""

    def __init__(self, host: PackageHost) -> None:
        self._host = host
        self._down = host.root / _DOWN
        (host.root / "local/bin/reboot").rename(host.root / "local/bin/boot")
        host.write("/local/bin/reboot", f"#!/bin/sh\ntouch /{_DOWN}\n")
        ssh = host.folder / "ssh-unless-down"
        ssh.write_text(_SSH.format(down=self._down, ssh=host.variables["ansible_ssh_executable"]))
        ssh.chmod(0o755)
        self.variables: Json = host.variables | {"ansible_ssh_executable": str(ssh)}

    @property
    def is_down(self) -> bool:
        return self._down.exists()

    def boot(self) -> None:
        self._host.run("boot")
        self._down.unlink()
