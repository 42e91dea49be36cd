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
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.host import UNSHARE, Host
from lab.playbooks import Ansible
from lab.processes import until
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


@pytest.fixture
def machines(tmp_path):
    debian_program("ip", "iproute2")
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    with contextlib.ExitStack() as running:
        yield Machines(tmp_path, running)


def record(disk):
    return (disk / "record").read_text().splitlines()


def test_maintain_upgrades_rke2_from_a_mirror_after_a_snapshot(machines, site, tmp_path):
    new = VERSIONS["rke2"]
    files = {"server/token": TOKEN, "server/db/etcd/member/wal": ""}
    files |= {f"agent/images/{name}": "old" for name in (IMAGES, "rke2-images.tar.gz", "mine.tar")}
    files = {f"rancher/rke2/{name}": content for name, content in files.items()}
    files["kubernetes-upgrade/staged/v1.33.8+rke2r1/verified"] = ""
    source = rke2_release(tmp_path / "source")
    disk = machines.add("node-a", "rke2-server.service", files, source, mirror=True, kubernetes_images=[IMAGES])
    restart = f"restart rke2-server.service with rke2 version {new}"

    def report(version):
        site.api.patch("/api/v1/nodes/node-a/status", {"status": {"nodeInfo": {"kubeletVersion": version}}})

    site.add_node("node-a", "management")
    report("v1.33.8+rke2r1")
    tasks = {"maintain_stage_tasks": example("stage", "rke2"), "maintain_tasks": example("install", "rke2")}
    with ThreadPoolExecutor() as pool:
        run = pool.submit(machines.play, "edgeops.maintenance.maintain", maintain_kubeconfig=site.kubeconfig, **tasks)
        until(lambda: run.done() or restart in record(disk), "the restart", timeout=900, pause=0.2)
        report(new)
    run.result().succeeded()

    assert record(disk) == ["old etcd-snapshot save --name=before-upgrade --data-dir=/var/lib/rancher/rke2", restart]
    images = {file.name: file.read_text() for file in (disk / "rancher/rke2/agent/images").iterdir()}
    assert images == {IMAGES: "new", "mine.tar": "old"}
    assert [folder.name for folder in (disk / "kubernetes-upgrade/staged").iterdir()] == [new]


def test_k3s_from_a_folder_backs_up_a_live_sqlite_database_once(machines, tmp_path):
    new = VERSIONS["k3s"]
    publish(tmp_path / "source" / new, dict.fromkeys(["k3s-arm64", "k3s"], pretending("k3s", new)))
    files = {"data/agent/x": "", "data/server/token": TOKEN, "data/server/db/state.db": ""}
    disk = machines.add("k3s", "k3s.service", files, tmp_path / "source", kubernetes_data_dir="/var/lib/data")
    assert machines.run("stage", "install", check_mode=True).succeeded().changed == 0

    with contextlib.closing(sqlite3.connect(disk / "data/server/db/state.db")) as live:
        live.executescript("pragma journal_mode=wal; create table kine (name); insert into kine values ('only in WAL')")
        machines.run("stage", "install").succeeded()
        live.executescript("insert into kine values ('after the upgrade')")
        machines.run("install").succeeded()

    assert record(disk) == [f"restart k3s.service with k3s version {new}"] * 2
    backup = disk / f"kubernetes-upgrade/before-{new}"
    assert (backup / "token").read_text() == TOKEN and backup.stat().st_mode & 0o077 == 0
    with contextlib.closing(sqlite3.connect(backup / "state.db")) as copy:
        assert copy.execute("select * from kine").fetchall() == [("only in WAL",)]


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
