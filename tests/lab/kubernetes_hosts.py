"""Hosts for the task files in examples/, and releases to install. systemctl, RKE2 and k3s are stand-ins."""

import hashlib
import io
import platform
import sys
import tarfile

from .host import Host
from .playbooks import Ansible
from .programs import CHECKOUT

ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
VERSIONS = {"rke2": "v1.34.3+rke2r3", "k3s": "v1.34.3+k3s3", "kubeadm": "v1.34.3"}
TOKEN = "K10-lab-join-token"
IMAGES = f"rke2-images.linux-{ARCH}.tar.zst"
SYSTEMCTL = """#!/bin/sh
case "$*" in
    list-unit-files*) printf 'ssh.service enabled enabled\\n%s enabled enabled\\n' {unit} ;;
    *--property=ExecStart*) echo "{{ path={path} ; argv[]={path} --token {token} ; ignore_errors=no }}" ;;
    show*) printf 'LoadState=loaded\\nActiveState=active\\n' ;;
    restart*) echo "$* with $({path} --version)" >> /var/lib/record ;;
esac
"""


def example(step, distribution="{{ distribution }}"):
    return f"{CHECKOUT}/examples/tasks/{distribution}_{step}.yml"


def pretending(name, version):
    script = f'case $1 in --version) echo "{name} version {version}" ;; *) echo "{version} $*" >> /var/lib/record; esac'
    return f"#!/bin/sh\n{script}\n".encode()


def put(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    file.chmod(0o755)


def publish(folder, files, damaged=False):
    for name, content in files.items():
        put(folder / name, content + b"\n" * damaged)
    sums = [f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in files.items()]
    put(folder / f"sha256sum-{ARCH}.txt", "".join(sums))


def rke2_release(folder, version=VERSIONS["rke2"], damaged=False):
    packed, content = io.BytesIO(), pretending("rke2", version)
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("bin/rke2")
        member.size, member.mode = len(content), 0o755
        archive.addfile(member, io.BytesIO(content))
    publish(folder / VERSIONS["rke2"], {IMAGES: b"new", f"rke2.linux-{ARCH}.tar.gz": packed.getvalue()}, damaged)
    return folder


class Machines:
    def __init__(self, folder, running):
        self._folder, self._running, self.hosts, self._variables = folder, running, {}, {}

    def add(self, name, unit, files, source, mirror=False, **variables):
        """`files` are under its /var/lib, which is the folder that this returns."""
        host = self.hosts[name] = Host(self._folder / name)
        self._running.callback(host.stop)
        kind = unit.partition("-")[0].partition(".")[0]
        put(host.folder / "bin/systemctl", SYSTEMCTL.format(unit=unit, path=f"/var/lib/bin/{kind}", token=TOKEN))
        for path, content in {f"bin/{kind}": pretending(kind, "old"), "record": "", **files}.items():
            put(host.folder / "disk" / path, content)
        if mirror:
            # It ends with the host's PID namespace.
            serve = f"{sys.executable} -m http.server --bind 127.0.0.1 --directory {source} 8000"
            host.run(f"{serve} > /dev/null 2>&1 & until ss -ltn | grep -q :8000; do sleep 0.1; done")
        self._variables[name] = host.variables | {
            "ansible_ssh_transfer_method": "piped",
            "ansible_remote_tmp": "/var/lib/tmp",
            "kubernetes_source": "http://127.0.0.1:8000/" if mirror else source,
            "distribution": kind.replace("kubelet", "kubeadm"),
            "maintain_kubernetes_version": VERSIONS[kind.replace("kubelet", "kubeadm")][1:],
            **variables,
        }
        return host.folder / "disk"

    def run(self, *steps, check_mode=False):
        tasks = [{"ansible.builtin.include_tasks": example(step)} for step in steps]
        return self.play([{"hosts": "all", "gather_facts": False, "tasks": tasks}], *["--check"] * check_mode)

    def play(self, playbook, *flags, **variables):
        ansible = Ansible(self._folder / "controller", self._variables, env={"no_proxy": "127.0.0.1"})
        outcome = ansible.run(playbook, "-v", "--diff", *flags, **variables)
        assert TOKEN not in outcome.output
        return outcome


def record(disk):
    return (disk / "record").read_text().splitlines()
