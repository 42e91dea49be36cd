"""A real sshd on loopback, with keys and a configuration of its own, to play a bastion."""

from __future__ import annotations

import getpass
import os
import subprocess
import sys
from pathlib import Path

from .processes import Server, free_port


class Sshd:
    """`variables` are those of an inventory host that is reached through it."""

    def __init__(self, folder: Path, program: str) -> None:
        (folder / "home").mkdir(parents=True)
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        port = free_port()
        settings = {
            "ListenAddress": f"127.0.0.1:{port}",
            "HostKey": folder / "host",
            "AuthorizedKeysFile": folder / "user.pub",
            "AuthenticationMethods": "publickey",
            "PidFile": "none",
            "StrictModes": "no",
            "DisableForwarding": "yes",
            "PermitUserRC": "no",
            "LogLevel": "VERBOSE",
            "SetEnv": f"HOME={folder / 'home'}",
            "Subsystem": "sftp internal-sftp",
        }
        (folder / "sshd_config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
        command = [program, "-D", "-e", "-f", folder / "sshd_config"]
        if os.geteuid() == 0:
            # As root, sshd needs the empty folder that its service would have made.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        self._server = Server(command, folder / "sshd.log")
        self.variables = {
            "ansible_host": "127.0.0.1",
            "ansible_port": port,
            "ansible_user": getpass.getuser(),
            "ansible_ssh_private_key_file": str(folder / "user"),
            # No shared connection, which would outlive the test.
            "ansible_ssh_args": f"-F /dev/null -o IdentitiesOnly=yes -o UserKnownHostsFile={folder / 'known_hosts'}"
            " -o KexAlgorithms=curve25519-sha256",
            "ansible_ssh_timeout": 120,
            "ansible_pipelining": True,
            "ansible_remote_tmp": str(folder / "tmp"),
            "ansible_async_dir": str(folder / "async"),
            "ansible_python_interpreter": sys.executable,
        }

    def __enter__(self) -> Sshd:
        self._server.start().wait_until(lambda: "Server listening" in self._server.log.read_text())
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop()

    def sessions(self) -> int:
        return self._server.log.read_text().count("Starting session")
