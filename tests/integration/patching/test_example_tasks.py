"""The task files in examples/, on hosts that are namespaces. systemctl and the Kubernetes programs are stand-ins."""

import contextlib
import re
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.host import UNSHARE
from lab.kubeadm_hosts import add_kubeadm_node, kubeadm_release
from lab.kubernetes_hosts import (
    IMAGES,
    TOKEN,
    VERSIONS,
    Machines,
    example,
    pretending,
    publish,
    record,
    rke2_release,
)
from lab.processes import until
from support import debian_program

pytestmark = pytest.mark.long


@pytest.fixture
def machines(tmp_path):
    debian_program("ip", "iproute2")
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    with contextlib.ExitStack() as running:
        yield Machines(tmp_path, running)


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


def test_kubeadm_applies_on_the_first_server_only_and_keeps_the_patches(machines, tmp_path):
    source = kubeadm_release(tmp_path / "source")
    patches = {
        "kubeletconfiguration.json": {"maxPods": 222},
        "kube-scheduler.json": {"metadata": {"labels": {"team": "edge"}}},
    }
    nodes = {"first": {}, "second": {"cluster_version": "v1.34.3"}, "worker": {"worker": True}}
    disks = {
        name: add_kubeadm_node(machines, name, source, patches, **own, kubernetes_patches="/var/lib/my patches")
        for name, own in nodes.items()
    }

    machines.run("stage", "install").succeeded()

    pull = "kubeadm config images pull --kubernetes-version=v1.34.3 --image-repository=lab.invalid"
    restart = "restart kubelet.service with kubelet version v1.34.3"
    apply, node = (f"kubeadm upgrade {verb} --patches=/var/lib/my patches" for verb in ("apply --yes v1.34.3", "node"))
    assert record(disks["first"]) == [pull, "snapshot", apply, restart]
    assert record(disks["second"]) == [pull, node, restart]
    assert record(disks["worker"]) == [node, restart]
    assert (disks["first"] / "kubernetes-upgrade/before-v1.34.3/etcd.db").read_text() == "snapshot\n"


def test_kubeadm_stops_in_the_stage_where_a_setting_would_be_lost(machines, tmp_path):
    source, patches = kubeadm_release(tmp_path / "source"), {"kubeletconfiguration.json": {"maxPods": 222}}
    edited = add_kubeadm_node(machines, "edited", source, {})
    manifest = edited / "etc/kubernetes/manifests/kube-apiserver.yaml"
    by_hand = manifest.read_text().replace("- kube-apiserver\n", f"- kube-apiserver\n    - --audit-log-path={TOKEN}\n")
    manifest.write_text(by_hand)
    patched = add_kubeadm_node(machines, "patched", source, patches, worker=True)
    willing = add_kubeadm_node(machines, "willing", source, patches, worker=True, kubernetes_discard_changes=True)

    output = machines.run("stage", "install").output

    lost = dict(re.findall(r"fatal: \[(\w+)\].* settings of this node: (.*?)\. Put", output))
    assert lost == {
        "edited": "/etc/kubernetes/manifests/kube-apiserver.yaml: --audit-log-path",
        "patched": "/var/lib/kubelet/config.yaml: maxPods",
    }, output[-4000:]
    assert record(edited) == record(patched) == [] and manifest.read_text() == by_hand
    assert record(willing)[0] == "kubeadm upgrade node"


def test_kubernetes_1_35_is_not_staged_on_cgroup_v1(machines, tmp_path):
    new = "v1.35.0+k3s1"
    publish(tmp_path / "source" / new, dict.fromkeys(["k3s-arm64", "k3s"], pretending("k3s", new)))
    hosts = {"v1": {}, "v2": {}, "allowed": {"kubernetes_allow_cgroup_v1": True}}
    disks = [
        machines.add(name, "k3s.service", {}, tmp_path / "source", maintain_kubernetes_version=new, **own)
        for name, own in hosts.items()
    ]
    machines.hosts["v2"].run("mkdir -p /sys/fs/cgroup; touch /sys/fs/cgroup/cgroup.controllers")

    output = machines.run("stage").output

    assert re.findall(r"fatal: \[(\w+)\].*has cgroup v1", output) == ["v1"]
    assert [(disk / f"kubernetes-upgrade/staged/{new}/verified").exists() for disk in disks] == [False, True, True]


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
