"""A host in namespaces of its own, so that a lockdown reaches none of this machine's links, services or devices.

Its network is the kernel's. Its ssh, systemctl and reboot are stand-ins that keep a record.
It shares this machine's file systems, which the kernel lets nobody freeze or remount from within a user namespace.
"""

from __future__ import annotations

import json
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

from .processes import Server
from .programs import CHECKOUT

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
_CAPTURED: dict[str, Any] = {"capture_output": True, "text": True, "timeout": 120}
_SETUP = """
    set -e
    cd {folder}
    mount -t tmpfs run /run
    mkdir -p /run/systemd/system
    mkdir -p disk
    mount --bind disk /var/lib
    mount -t tmpfs sys /sys
    mkdir /sys/block
    mount --bind boot_id /proc/sys/kernel/random/boot_id
    mount --bind drop_caches /proc/sys/vm/drop_caches
    ip link set lo up
    ip link add uplink type veth peer name switch
    ip link set uplink up
    ip link set switch up
    ip address add 192.0.2.10/24 dev uplink
    ip route add default via 192.0.2.1
    touch ready
    exec sleep infinity
"""
_PROGRAMS = {
    "ssh": """
        case " $* " in *" -O "*) exit 0 ;; esac
        for command; do :; done
        if ! {folder}/enter ip -o address show dev uplink up 2>/dev/null | grep -q 192.0.2.10; then
            echo "ssh: connect to host: No route to host" >&2; exit 255
        fi
        exec {folder}/enter sh -c "$command"
    """,
    "enter": """
        PATH={folder}/bin:$PATH:/usr/sbin:/sbin
        exec nsenter --preserve-credentials -U -n -m -p -t "$(cat {folder}/pid)" "$@"
    """,
    "bin/systemctl": """
        verb=$1
        while [ "$1" != -- ]; do shift; done; shift
        [ "$verb" = show ] || echo "$verb $*" >> {folder}/record
        [ "$verb" = stop ] && [ -e {folder}/stuck ] && echo "Job canceled." >&2 && exit 1
        # As ostree's unit does, whose stop action writes the boot entry.
        [ "$verb $1" = "stop ostree-finalize-staged.service" ] && [ ! -e {folder}/boot-is-full ] &&
            mv /run/ostree/staged-deployment {folder}/finalized
        [ "$verb" = show ] && for name; do case $name in
            ostree-finalize-staged.service)
                state=inactive
                [ -e /run/ostree/staged-deployment ] && state=active
                [ -e {folder}/boot-is-full ] && grep -q "stop $name" {folder}/record && state=failed
                printf 'LoadState=loaded\\nActiveState=%s\\n\\n' $state ;;
            kubelet|agent) printf 'LoadState=loaded\\nActiveState=active\\n\\n' ;;
            idle) printf 'LoadState=loaded\\nActiveState=inactive\\n\\n' ;;
            *) printf 'LoadState=not-found\\nActiveState=inactive\\n\\n' ;;
        esac; done
        exit 0
    """,
    "bin/reboot": """
        # As systemd 257 does, which keeps the kernel running then.
        [ -d /run/nextroot ] && [ "$SYSTEMCTL_SKIP_AUTO_SOFT_REBOOT" != 1 ] && exec echo soft-reboot >> {folder}/record
        echo "reboot $*" >> {folder}/record
        [ -e {folder}/stuck ] && echo "Operation inhibited." >&2 && exit 1
        cat /proc/sys/kernel/random/uuid > {folder}/boot_id
    """,
}


class Host:
    """With the file `stuck` in its folder, it can neither stop a service nor reboot in-band."""

    def __init__(self, folder: Path) -> None:
        (folder / "bin").mkdir(parents=True)
        self.folder = folder
        for name, script in _PROGRAMS.items():
            (folder / name).write_text("#!/bin/sh\n" + script.format(folder=folder))
            (folder / name).chmod(0o755)
        (folder / "record").touch()
        self.variables = {
            "ansible_ssh_executable": str(folder / "ssh"),
            "ansible_host": "127.0.0.1",
            "ansible_user": "root",
            "ansible_pipelining": True,
            "ansible_python_interpreter": sys.executable,
        }
        self._boot()

    @property
    def boot_id(self) -> str:
        return (self.folder / "boot_id").read_text().strip()

    @property
    def record(self) -> list[str]:
        return [line.strip() for line in (self.folder / "record").read_text().splitlines()]

    def run(self, script: str) -> str:
        """As at its console, so it works without the network."""
        return subprocess.run([self.folder / "enter", "sh", "-ec", script], **_CAPTURED, check=True).stdout

    def answers(self) -> bool:
        return subprocess.run([self.folder / "ssh", "true"], **_CAPTURED).returncode == 0

    def module(self, name: str, **arguments: Any) -> dict[str, Any]:
        """The result of one of the collection's real modules. Its Python finds a `sitecustomize.py` in the folder."""
        module = f"ansible_collections.edgeops.maintenance.plugins.modules.{name}"
        path = f"PYTHONPATH={CHECKOUT / '.dev'}:{self.folder}"
        command = [self.folder / "enter", "env", path, sys.executable, "-m", module]
        done = subprocess.run(command, input=json.dumps({"ANSIBLE_MODULE_ARGS": arguments}), **_CAPTURED)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def reset(self) -> None:
        self.stop()
        self._boot()

    def stop(self) -> None:
        self._server.stop()

    def _boot(self) -> None:
        (self.folder / "pid").write_text("none")
        (self.folder / "ready").unlink(missing_ok=True)
        (self.folder / "boot_id").write_text(f"{uuid.uuid4()}\n")
        (self.folder / "drop_caches").write_text("")
        script = "PATH=$PATH:/usr/sbin:/sbin" + _SETUP.format(folder=self.folder)
        self._server = Server([*UNSHARE, "sh", "-c", script], self.folder / "log").start()
        self._server.wait_until((self.folder / "ready").exists)
        assert self._server.process
        parent = self._server.process.pid
        (self.folder / "pid").write_text(Path(f"/proc/{parent}/task/{parent}/children").read_text().strip())
