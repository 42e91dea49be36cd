"""The preview playbook for one node of a large cluster, against kubectl get -o json of the same objects."""

import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import kubevirt
from lab import manifests as m
from lab.api import Json, path_to
from lab.control_plane import ControlPlane
from lab.playbooks import Ansible
from lab.programs import program

from ._peers import verdict
from ._processes import Measured

ROUNDS = 3
PODS_A_NODE, VMS_A_NODE = 30, 4
RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def fill_node(plane: ControlPlane, number: int) -> None:
    node = f"node-{number}"
    plane.api.create(m.node(node))

    def add_pod(name: str, labels: Json, kind: str, owner: str, uid: str, **spec: Json) -> None:
        owners = [{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": uid, "controller": True}]
        pod = m.pod(
            name,
            node,
            {"labels": labels, "ownerReferences": owners},
            requests={"cpu": "100m", "memory": "256Mi"},
            **spec,
        )
        plane.api.patch(path_to(plane.api.create(pod)) + "/status", {"status": RUNNING})

    for index in range(VMS_A_NODE):
        vm = plane.api.create(m.vm(name := f"vm-{number}-{index}"))
        owner = {
            "apiVersion": kubevirt.VERSION,
            "kind": vm["kind"],
            "name": name,
            "uid": vm["metadata"]["uid"],
            "controller": True,
        }
        body = {
            "metadata": {"ownerReferences": [owner]},
            "spec": vm["spec"]["template"]["spec"],
            "status": RUNNING | {"nodeName": node},
        }
        uid = plane.api.create(m.manifest(kubevirt.VERSION, "VirtualMachineInstance", name, **body))["metadata"]["uid"]
        add_pod(
            f"virt-launcher-{name}",
            {"kubevirt.io": "virt-launcher", "kubevirt.io/created-by": uid},
            "VirtualMachineInstance",
            name,
            uid,
        )
    for index in range(PODS_A_NODE - VMS_A_NODE):
        app = f"app-{number // 5}-{index}"
        add_pod(
            f"{app}-{number}", {"app": app}, "ReplicaSet", app, app, affinity=m.apart(app) if index % 5 == 0 else {}
        )


def timed(command: list[str], **options: object) -> tuple[float, float]:
    """Seconds and megabytes."""
    usage = Measured(command, **options).finish()
    return usage.seconds, usage.megabytes


def measure(plane: ControlPlane, nodes: int) -> tuple[float, float, float]:
    ansible = Ansible(plane.folder / "ansible", {"node-0": {"maintain_kubeconfig": plane.kubeconfig_for("viewer")}})
    ours = ansible.command("edgeops.maintenance.preview", preview_fail_on_blockers=True)
    access = [f"--kubeconfig={plane.kubeconfig_for('peer')}", f"--cache-dir={plane.folder / 'cache'}"]
    peer = [
        program("kubectl"),
        *access,
        "get",
        "-A",
        "-o",
        "json",
        "nodes,pods,virtualmachines,virtualmachineinstances",
    ]
    runs = [(*timed(ours, env=ansible.env, cwd=ansible.folder), *timed(peer, keep_output=False)) for _ in range(ROUNDS)]
    seconds, megabytes, peer_seconds, peer_megabytes = map(statistics.median, zip(*runs, strict=True))
    size = f"{nodes} nodes, {nodes * PODS_A_NODE} pods, {nodes * VMS_A_NODE} VMs"
    print(
        f"{size}: ours {seconds:.2f} s, {megabytes:.0f} MB; kubectl {peer_seconds:.2f} s, {peer_megabytes:.0f} MB",
        flush=True,
    )
    return seconds, megabytes, peer_seconds


def main(nodes: int = 500) -> bool:
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder), workloads=False) as plane:
        plane.install_crds(kubevirt.definitions(upstream=False))
        sizes = []
        for first, last in ((0, nodes // 10), (nodes // 10, nodes)):
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda number: fill_node(plane, number), range(first, last)))
            sizes.append(measure(plane, last))
    (small, _, _), (large, megabytes, peer) = sizes
    return verdict(
        [
            ("Our time as a share of kubectl's", large / peer, 0.5),
            ("MB", megabytes, 500),
            (f"Time for {nodes} nodes over time for {nodes // 10}", large / small, 12),
        ]
    )
