"""The task files in examples/, on hosts that are namespaces. systemctl and the Kubernetes programs are stand-ins."""

import contextlib
import hashlib
import io
import json
import platform
import sqlite3
import subprocess
import sys
import tarfile

import pytest

from lab.host import UNSHARE, Host
from lab.playbooks import Ansible
from lab.programs import CHECKOUT, program
from support import debian_program

pytestmark = pytest.mark.ecosystem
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
# The real programs judge the flags, and stop there.
KUBECTL = """#!/bin/sh -e
case "$*" in
    *" exec "*)
        while [ "$1" != etcdctl ]; do shift; done; shift
        {etcdctl} "$@" --help > /dev/null
        for file; do :; done
        echo snapshot | tee "$file" >> /var/lib/record ;;
    *) {kubectl} "$@" --help > /dev/null; cat /var/lib/configuration ;;
esac
"""
KUBEADM = '#!/bin/sh -e\n{kubeadm} "$@" --help > /dev/null\necho "kubeadm $*" >> /var/lib/record\n'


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

    def run(self, *steps):
        files = [f"{CHECKOUT}/examples/tasks/{{{{ distribution }}}}_{step}.yml" for step in steps]
        tasks = [{"ansible.builtin.include_tasks": file} for file in files]
        ansible = Ansible(self._folder / "controller", self._variables, env={"no_proxy": "127.0.0.1"})
        outcome = ansible.run([{"hosts": "all", "gather_facts": False, "tasks": tasks}], "-v", "--diff")
        assert TOKEN not in outcome.output
        return outcome


@pytest.fixture
def machines(tmp_path):
    debian_program("ip", "iproute2")
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    with contextlib.ExitStack() as running:
        yield Machines(tmp_path, running)


def record(disk):
    return (disk / "record").read_text().splitlines()


def test_rke2_and_k3s_are_backed_up_by_the_old_program_and_restarted_with_the_new(machines, tmp_path):
    source = rke2_release(tmp_path / "source")
    new_k3s = pretending("k3s", VERSIONS["k3s"])
    publish(source / VERSIONS["k3s"], {"k3s-arm64": new_k3s, "k3s": new_k3s})
    files = {"server/token": TOKEN, "server/db/etcd/member/wal": ""}
    files |= {f"agent/images/{name}": "old" for name in (IMAGES, "rke2-images.tar.gz", "mine.tar")}
    files = {f"rancher/rke2/{name}": content for name, content in files.items()}
    files["kubernetes-upgrade/staged/v1.33.8+rke2r1/verified"] = ""
    rke2 = machines.add("rke2", "rke2-server.service", files, source, mirror=True, kubernetes_images=[IMAGES])
    files = {"data/agent/x": "", "data/server/token": TOKEN, "data/server/db/state.db": ""}
    k3s = machines.add("k3s", "k3s.service", files, source, kubernetes_data_dir="/var/lib/data")

    with contextlib.closing(sqlite3.connect(k3s / "data/server/db/state.db")) as live:
        live.executescript("pragma journal_mode=wal; create table kine (name); insert into kine values ('only in WAL')")
        machines.run("stage", "install").succeeded()

    restart = f"restart rke2-server.service with rke2 version {VERSIONS['rke2']}"
    assert record(rke2) == ["old etcd-snapshot save --name=before-upgrade --data-dir=/var/lib/rancher/rke2", restart]
    images = {file.name: file.read_text() for file in (rke2 / "rancher/rke2/agent/images").iterdir()}
    assert images == {IMAGES: "new", "mine.tar": "old"}
    assert [folder.name for folder in (rke2 / "kubernetes-upgrade/staged").iterdir()] == [VERSIONS["rke2"]]
    assert record(k3s) == [f"restart k3s.service with k3s version {VERSIONS['k3s']}"]
    backup = k3s / f"kubernetes-upgrade/before-{VERSIONS['k3s']}"
    assert (backup / "token").read_text() == TOKEN and backup.stat().st_mode & 0o077 == 0
    with contextlib.closing(sqlite3.connect(backup / "state.db")) as copy:
        assert copy.execute("select * from kine").fetchall() == [("only in WAL",)]

    machines.run("install").succeeded()
    assert record(rke2)[1:] == [restart, restart], "a resumed run takes no second snapshot"


def test_kubeadm_applies_on_the_first_server_only(machines, tmp_path):
    real = {name: program(name) for name in ("kubeadm", "kubectl", "etcdctl")}
    tools = {"kubeadm": KUBEADM.format(**real).encode(), "kubectl": KUBECTL.format(**real).encode()}
    for name, content in (tools | {"kubelet": pretending("kubelet", "v1.34.3")}).items():
        put(tmp_path / f"source/v1.34.3/bin/linux/{ARCH}/{name}", content)
        put(tmp_path / f"source/v1.34.3/bin/linux/{ARCH}/{name}.sha256", hashlib.sha256(content).hexdigest())
    cluster = {"imageRepository": "lab.invalid", "certificatesDir": "/pki", "etcd": {"local": {"dataDir": "/var/lib"}}}
    disks = {}
    for name, version in {"first": "v1.33.4", "second": "v1.34.3", "worker": None}.items():
        files = {"configuration": json.dumps(cluster | {"kubernetesVersion": version})}
        files |= {"etc/kubernetes/manifests/kube-apiserver.yaml" if version else "etc/kubernetes/kubelet.conf": ""}
        disks[name] = machines.add(name, "kubelet.service", files, tmp_path / "source", mirror=True)
        machines.hosts[name].run("cp -P /etc/passwd /etc/group /etc/hosts /var/lib/etc; mount --bind /var/lib/etc /etc")

    machines.run("stage", "install").succeeded()

    pull = "kubeadm config images pull --kubernetes-version=v1.34.3 --image-repository=lab.invalid"
    restart = "restart kubelet.service with kubelet version v1.34.3"
    assert record(disks["first"]) == [pull, "snapshot", "kubeadm upgrade apply --yes v1.34.3", restart]
    assert record(disks["second"]) == [pull, "kubeadm upgrade node", restart]
    assert record(disks["worker"]) == ["kubeadm upgrade node", restart]
    assert (disks["first"] / "kubernetes-upgrade/before-v1.34.3/etcd.db").read_text() == "snapshot\n"


def test_a_bad_source_or_host_stops_the_staging_and_nothing_can_be_installed(machines, tmp_path):
    good, damaged = rke2_release(tmp_path / "good"), rke2_release(tmp_path / "bad", damaged=True)
    package = (
        "Package: rke2\nStatus: install ok installed\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: b\n"
    )
    packaged = {"dpkg/status": package, "dpkg/info/rke2.list": "/var/lib/bin/rke2\n"}
    cases = {
        "does not match its checksum": {"source": damaged},
        "did not match": {"source": damaged, "mirror": True},
        "hold another version": {"source": rke2_release(tmp_path / "other", "v1.34.2+rke2r1")},
        "must have one checksum for typo": {"source": good, "kubernetes_images": ["typo"]},
        "belongs to a package": {"source": good, "files": packaged},
        "exactly one enabled k3s service": {"source": good, "distribution": "k3s"},
    }
    disks = [machines.add(f"h{n}", "rke2-agent.service", **{"files": {}} | c) for n, c in enumerate(cases.values())]

    staging, installing = machines.run("stage").output, machines.run("install").output

    for number, cause in enumerate(cases):
        assert [line for line in staging.splitlines() if line.startswith(f"fatal: [h{number}]") and cause in line]
    assert sum(line.startswith("fatal") and "is not staged" in line for line in installing.splitlines()) == 5
    assert [record(disk) for disk in disks] == [[]] * len(cases)
