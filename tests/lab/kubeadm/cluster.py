"""Three servers with stacked etcd and one worker, behind a load balancer, set up by kubeadm."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import urllib3

from ..api import Api, ApiFailure, Json
from ..apt_repository import AptRepository
from ..kubelet import is_true
from ..playbooks import Ansible
from ..processes import until
from ..programs import CHECKOUT
from . import configuration
from .build import OLD, TOOLS, build, repository_of
from .cgroups import Cgroup
from .janitor import workspace
from .machine import CONTROLLER, PATIENCE, Machine
from .mirror import Mirror
from .network import MIRROR, NUMBERS, SERVERS, WORKER, site_network

# These have Kubernetes from packages, which they hold. The others have plain programs.
PACKAGED = (SERVERS[0], WORKER)
# The files that docs/first-run.md applies.
_ROLES = {"read-only": ("account", "nodes", "power", "version", "windows"), "acting": ("account", "nodes")}
_BALANCER = ("/usr/sbin/haproxy", "-db", "-f", "/etc/haproxy/haproxy.cfg")
# kubeadm's own has options that CoreDNS 1.8 lacks, and a name server to forward to.
_COREFILE = ".:53 {\n errors\n health\n ready\n kubernetes cluster.local\n}\n"


def unmet_needs() -> list[str]:
    """What this machine lacks for a cluster."""
    file_systems = Path("/proc/filesystems").read_text().split()
    namespaces = ["unshare", "--net", "--mount", "--time", "unshare", "--user", "true"]
    programs = {"ip": "iproute2", "ssh": "openssh-client", "apt-get": "apt", "unshare": "util-linux"}
    needs = {f"{name}, from Debian's package {package}": shutil.which(name) for name, package in programs.items()}
    needs |= {"root": os.geteuid() == 0, "an x86-64 processor": platform.machine() == "x86_64"}
    if all(needs.values()):
        needs["the right to make namespaces"] = not subprocess.run(namespaces, capture_output=True).returncode
        needs["cgroups that it may write"] = all(
            os.access(one.parent, os.W_OK) for one in Cgroup.below_ours("a").folders
        )
        needs["the file system overlay"] = "overlay" in file_systems
    return [need for need, is_met in needs.items() if not is_met]


class Site:
    """The machines, with systemd, sshd and containerd running, and no Kubernetes yet."""

    def __init__(self, built: Path, folder: Path, cgroup: Cgroup, mirror: Mirror) -> None:
        self.built, self.folder, self.cgroup, self.mirror = built, folder, cgroup, mirror
        self.controller = cgroup.child(CONTROLLER)
        self.machines = {name: Machine(name, built, folder, cgroup) for name in NUMBERS}


@contextlib.contextmanager
def running_site() -> Iterator[Site]:
    """The calling thread is on the site's network meanwhile, and reaches nothing else."""
    built = build()
    with workspace() as (folder, cgroup), site_network(), contextlib.ExitStack() as running:
        cgroup.share_out(processes=2 * len(NUMBERS))
        cgroup.child(CONTROLLER).create()
        mirror = running.enter_context(Mirror(built / "mirror", AptRepository(folder / "apt")).serving())
        site = Site(built, folder, cgroup, mirror)
        for machine in site.machines.values():
            machine.power_on()
            running.callback(machine.cut_power)
        for machine in site.machines.values():
            machine.wait_for_ssh()
        yield site


class Cluster:
    """`api` is for the tests, and has every right."""

    def __init__(self, site: Site) -> None:
        self.site, self.machines, self.mirror = site, site.machines, site.mirror
        self._first = self.machines[SERVERS[0]]
        self._set_up()
        for file in (CHECKOUT / "rbac" / kind / f"{name}.yaml" for kind, names in _ROLES.items() for name in names):
            self.kubectl("apply -f -", file.read_text())
        self.kubectl("create serviceaccount lab")
        self.kubectl("create clusterrolebinding lab --clusterrole=cluster-admin --serviceaccount=default:lab")
        authority = site.folder / "ca.crt"
        authority.write_text(self._first.run("cat /etc/kubernetes/pki/ca.crt"))
        token = self.kubectl("create token lab --duration 24h")
        self.api = Api(f"https://{configuration.ENDPOINT}", token, authority)
        self.kubeconfig = self._operators_kubeconfig()
        self.settle()

    def kubectl(self, arguments: str, text: str = "") -> str:
        return self._first.run(f"kubectl --kubeconfig /etc/kubernetes/admin.conf {arguments}", text)

    def list(self, path: str) -> list[Json]:
        """It asks again while the load balancer still leads to a server that has gone."""

        def attempt() -> list[list[Json]]:
            with contextlib.suppress(ApiFailure, urllib3.exceptions.HTTPError):
                return [self.api.list(path)]
            return []

        return until(attempt, f"an answer to {path}", PATIENCE, pause=1)[0]

    def nodes(self) -> dict[str, Json]:
        return {node["metadata"]["name"]: node for node in self.list("/api/v1/nodes")}

    def unsettled(self) -> list[str]:
        """The nodes and pods that are not Ready."""
        found = [*self.nodes().values(), *self.list("/api/v1/pods?fieldSelector=status.phase!=Succeeded")]
        return [one["metadata"]["name"] for one in found if not is_true(one) or "deletionTimestamp" in one["metadata"]]

    def settle(self) -> None:
        try:
            until(lambda: not self.unsettled(), "every node and pod to be Ready", PATIENCE, pause=2)
        except TimeoutError as error:
            raise TimeoutError(f"{error}: {self.unsettled()}") from None

    def writes(self) -> list[Json]:
        """The operator's, from the audit logs of all API servers, in order."""
        logs = [self.machines[name].var / configuration.AUDIT_LOG.removeprefix("/var/") for name in SERVERS]
        events = [json.loads(line) for log in logs for line in log.read_text().split("\n")[:-1]]
        return sorted(events, key=lambda event: event["requestReceivedTimestamp"])

    def ansible(self, folder: Path) -> Ansible:
        """With the inventory of docs/first-run.md, less its BMCs."""
        hosts = {
            name: {
                "ansible_host": machine.address,
                "ansible_user": "root",
                "ansible_ssh_private_key_file": machine.key,
                "ansible_ssh_common_args": " ".join(machine.ssh_options),
                "maintain_kubeconfig": self.kubeconfig,
            }
            for name, machine in self.machines.items()
        }
        return _SiteAnsible(folder, hosts, self.site.controller)

    def _set_up(self) -> None:
        command = self.site.controller.command("chroot", self.site.built / "tree", *_BALANCER)
        with (self.site.folder / "haproxy.log").open("w") as log:
            # It ends with the site's cgroup.
            self._balancer = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        token, certificate_key = f"{secrets.token_hex(3)}.{secrets.token_hex(8)}", secrets.token_hex(32)
        # A real host never has no package at all.
        self.mirror.apt.add("base", "1")
        for name, machine in self.machines.items():
            files = configuration.files_of(name, token, certificate_key)
            files["/etc/apt/sources.list"] = self.mirror.apt.sources(f"{MIRROR}/apt")
            for path, text in files.items():
                machine.run(f"mkdir -p {Path(path).parent}; cat > {path}", text)
            machine.run("apt-get update; apt-get install -y base")
        for name in PACKAGED:
            self.machines[name].run(f"""
                echo "deb [trusted=yes] {MIRROR}/{repository_of(OLD)}/ /" > /etc/apt/sources.list.d/kubernetes.list
                apt-get update; apt-get install -y {" ".join(TOOLS)}; apt-mark hold {" ".join(TOOLS)}
            """)
        self._first.run("kubeadm init --config /etc/kubernetes/kubeadm.yaml --upload-certs")
        self.kubectl(f"-n kube-system patch configmap coredns -p '{json.dumps({'data': {'Corefile': _COREFILE}})}'")
        self.kubectl("-n kube-system delete pods -l k8s-app=kube-dns --wait=false")
        # etcd takes one new member at a time.
        for machine in [*self.machines.values()][1:]:
            machine.run("kubeadm join --config /etc/kubernetes/kubeadm.yaml")

    def _operators_kubeconfig(self) -> Path:
        config = json.loads(self.kubectl("config view --minify --flatten -o json"))
        config["users"][0]["user"] = {
            "token": self.kubectl("-n edgeops-maintenance create token operator --duration 8h")
        }
        file = self.site.folder / "kubeconfig"
        file.write_text(json.dumps(config))
        return file


class _SiteAnsible(Ansible):
    """All that it starts is in the site's cgroup, and so ends with the site."""

    def __init__(self, folder: Path, hosts: dict[str, Any], cgroup: Cgroup) -> None:
        super().__init__(folder, hosts)
        self._cgroup = cgroup
        self.env = {name: value for name, value in self.env.items() if not name.lower().endswith("_proxy")}

    def command(self, playbook: str | list[Any], *arguments: str, **variables: Any) -> list[str]:
        return self._cgroup.command(*super().command(playbook, *arguments, **variables))
