"""Patch day and a Kubernetes upgrade through `maintain`, with real apt and a real kubelet. One guest, one reboot."""

import base64
import contextlib
import itertools
import json
import os
import shlex
import signal
import tempfile

import pytest

from lab import manifests as m
from lab.api import path_to
from lab.apt_repository import HOLD, PAUSE, PAUSED, AptRepository
from lab.guest import REPOSITORY
from lab.guest_node import PATIENCE, GuestCluster, talking_pod
from lab.guest_system import KUBELET, NEW_KUBELET, NODE, OLD_KUBELET
from lab.kubelet import is_true
from lab.playbooks import Ansible
from lab.processes import until
from lab.web import WebServer

pytestmark = pytest.mark.guest
MAINTAIN = "edgeops.maintenance.maintain"
PATCH_DAY = {"maintain_packages": "security", "maintain_action": "reboot_if_needed"}
LEDGER = "/var/lib/edgeops-maintenance/ledger.json"
PEER = "/api/v1/nodes/peer"
PACKAGES = ("lab-core", "lab-library", "lab-slow", "lab-feature")
UNIT = {
    "/lib/systemd/system/lab-slow.service": (
        "[Unit]\nDefaultDependencies=no\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true\n"
    )
}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return AptRepository(tmp_path_factory.mktemp("repository"))


@pytest.fixture(scope="module")
def cluster(guest_programs, repository, tmp_path_factory):
    for name in PACKAGES:
        repository.add(name, "1.0", files=UNIT if name == "lab-slow" else None)
    with contextlib.ExitStack() as running:
        running.callback((server := WebServer(repository.answer)).stop)
        cluster = running.enter_context(GuestCluster(tmp_path_factory.mktemp("guest"), OLD_KUBELET, server.server_port))
        cluster.guest.run(f"""
            set -e
            # The image has only unpacked mawk, whose script makes this link on a real system.
            ln -sf mawk /usr/bin/awk
            echo {shlex.quote(repository.sources(f"http://{REPOSITORY}"))} > /etc/apt/sources.list
            apt-get update
            apt-get install --yes {" ".join(PACKAGES)}
            sync
        """)
        # It is no security update, so no test may install it.
        repository.add("lab-feature", "2.0")
        # A cluster's only node would not be cordoned.
        cluster.api.create(m.node("peer"))
        yield cluster


class Runs:
    """The runs of one test, and what the cluster, the console and the BMC have seen of them."""

    def __init__(self, cluster, bmc, folder, sockets):
        self._cluster, self.bmc, self._folder = cluster, bmc, folder
        variables = {**cluster.guest.variables, "maintain_kubeconfig": cluster.plane.kubeconfig}
        variables["maintain_bmc"] = bmc.options
        self._ansible = Ansible(folder, {NODE: variables}, env={"ANSIBLE_SSH_CONTROL_PATH_DIR": sockets})
        self._told, self._numbers = len(cluster.guest.told), itertools.count()
        cluster.plane.forget_requests()

    def start(self, **change):
        return self._ansible.start(MAINTAIN, **change)

    def run(self, **change):
        self._report = self._folder / f"report-{next(self._numbers)}"
        outcome = self._ansible.run(MAINTAIN, maintain_report_dir=self._report, **change)
        self._report.with_suffix(".log").write_text(outcome.output)
        return outcome

    def tasks(self, name, *tasks):
        (self._folder / name).write_text(json.dumps(tasks))
        return self._folder / name

    @property
    def reported(self):
        report = json.loads((self._report / "report.json").read_text())
        [host] = report["hosts"]
        return host | next(iter(report["installed"]), {}) | next(iter(report["behind"]), {})

    @property
    def behind(self):
        return [(row["name"], row["version"]) for row in self.reported["lacks"]]

    @property
    def writes(self):
        return [event for event in self._cluster.plane.writes() if event["user"]["username"].endswith("operator")]

    @property
    def cordons(self):
        """A run that takes a cordoned node over writes the cordon again, which is still the same one."""
        specs = [event["requestObject"].get("spec", {}) for event in self._accepted("nodes", None)]
        states = [bool(spec["unschedulable"]) for spec in specs if "unschedulable" in spec]
        return sum(cordoned for cordoned, _ in itertools.groupby(states))

    @property
    def evictions(self):
        return len(self._accepted("pods", "eviction"))

    @property
    def boots(self):
        return sum(line.startswith("boot ") for line in self._cluster.guest.told[self._told :])

    def _accepted(self, *resource):
        return [
            event
            for event in self.writes
            if (event["objectRef"]["resource"], event["objectRef"].get("subresource")) == resource
            and event.get("responseStatus", {}).get("code", 500) < 300
        ]


@pytest.fixture
def runs(cluster, make_bmc, tmp_path):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="ssh-") as sockets:
        yield Runs(cluster, make_bmc(cluster.guest.reset), tmp_path, sockets)


def installed(cluster, name):
    return cluster.guest.run(f"dpkg-query --show --showformat='${{Version}} ${{db:Status-Status}}' {name}")


def in_service(cluster):
    node = cluster.node
    marked = "edgeops.maintenance/state" in node["metadata"]["annotations"]
    return is_true(node) and not node["spec"].get("unschedulable") and not marked


def cordon_peer(cluster, cordoned):
    cluster.api.patch(PEER, {"spec": {"unschedulable": cordoned}})
    until(lambda: bool(cluster.api.get(PEER)["spec"].get("taints")) is cordoned, "the peer's taint to follow")


def kubelet_version(cluster):
    return cluster.node["status"]["nodeInfo"]["kubeletVersion"]


@contextlib.contextmanager
def pod_on_the_guest(cluster, name):
    cordon_peer(cluster, True)
    app = cluster.api.create(m.workload("Deployment", name, **talking_pod(name)))
    until(lambda: any(map(is_true, cluster.pods())), "the pod to run on the guest", PATIENCE, pause=0.5)
    cordon_peer(cluster, False)
    yield app
    cluster.api.delete(path_to(app))
    until(lambda: not cluster.pods(), "the pod to go", PATIENCE, pause=0.5)


def test_an_update_that_touches_nothing_running_evicts_no_pod(cluster, repository, runs):
    repository.add("lab-library", "1.1", security=True)

    with pod_on_the_guest(cluster, "stays"):
        runs.run(**PATCH_DAY).succeeded()

        assert (runs.cordons, runs.evictions, runs.bmc.resets, runs.boots) == (0, 0, [], 0)
        assert [status["restartCount"] for pod in cluster.pods() for status in pod["status"]["containerStatuses"]] == [
            0
        ]
    assert installed(cluster, "lab-library") == "1.1 installed" and in_service(cluster)
    assert installed(cluster, "lab-feature") == "1.0 installed"
    assert runs.reported["packages"] == [{"name": "lab-library", "old": "1.0", "new": "1.1"}]


@pytest.mark.long
def test_an_update_of_a_library_that_sshd_has_loaded_gives_one_drain_and_one_reboot(cluster, repository, runs):
    guest = cluster.guest
    library = guest.run("readlink -f /usr/lib/x86_64-linux-gnu/libwrap.so.0")
    files = {library: base64.b64decode(guest.run(f"base64 {library}"))}
    repository.add("lab-wrap", "1.0", files=files)
    # The signal makes sshd start anew, with the package's copy.
    listener = "$(grep -ls 'liste[n]er' /proc/[0-9]*/cmdline | cut -d/ -f3)"
    guest.run(f"apt-get update && apt-get install --yes lab-wrap && kill -HUP {listener}")
    guest.await_answer()
    assert "deleted" not in guest.run(f"grep libwrap /proc/{listener}/maps")
    repository.add("lab-wrap", "1.1", security=True, files=files)

    with pod_on_the_guest(cluster, "leaves"):
        output = runs.run(**PATCH_DAY).succeeded().output

        assert (runs.cordons, runs.evictions, runs.bmc.resets, runs.boots) == (1, 1, [], 1)
    assert f"It is drained, as sshd uses {library}." in output
    assert installed(cluster, "lab-wrap") == "1.1 installed" and in_service(cluster)


@pytest.mark.long
def test_a_run_killed_inside_dpkg_is_finished_by_the_next(cluster, repository, runs):
    guest = cluster.guest
    postinst = f"echo $PPID $$ > /run/dpkg; {PAUSE}; touch /data/set-up"
    repository.add("lab-slow", "1.1", security=True, postinst=postinst, files=UNIT)
    # It has an active unit, with no process.
    guest.run(f"systemctl start lab-slow.service; touch {HOLD}")
    first = runs.start(**PATCH_DAY)
    try:
        until(lambda: first.poll() is not None or guest.run(f"ls {PAUSED} || true"), "dpkg", PATIENCE, pause=5)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(first.pid, signal.SIGKILL)
        output = first.communicate()[0]
    assert first.returncode == -signal.SIGKILL, output
    assert "It is drained, as lab-slow.service uses /lib/systemd/system/lab-slow.service." in output
    # The install outlives the playbook, so dpkg and its script are killed too.
    guest.run(f"kill -9 $(cat /run/dpkg); rm {HOLD}; test ! -e /data/set-up")
    assert installed(cluster, "lab-slow") == "1.1 half-configured" and cluster.node["spec"]["unschedulable"]

    runs.run(**PATCH_DAY).succeeded()

    assert installed(cluster, "lab-slow") == "1.1 installed" and in_service(cluster)
    assert guest.run("dpkg --audit; ls /var/lib/dpkg/updates; ls /data/set-up") == "/data/set-up"
    assert (runs.reported["outcome"], runs.cordons, runs.bmc.resets, runs.boots) == ("done", 1, [], 0)


@pytest.mark.long
def test_the_kubelet_goes_to_the_next_minor_once_the_task_file_installs_it(cluster, runs):
    change = {"maintain_kubernetes_version": "1.34.3", "maintain_id": "CHG-134"}
    restart = {"ansible.builtin.raw": "systemctl restart kubelet"}
    assert kubelet_version(cluster) == "v1.33.4"

    outcome = runs.run(**change, maintain_tasks=runs.tasks("install.yml", {"ansible.builtin.raw": "true"}))

    assert outcome.code and "still reports v1.33.4, not v1.34.3" in outcome.output, outcome.output
    assert runs.reported["outcome"] == "failed" and cluster.node["spec"]["unschedulable"]

    install = {"ansible.builtin.raw": f"ln -sf {NEW_KUBELET} {KUBELET} && sync"}
    runs.run(**change, maintain_tasks=runs.tasks("install.yml", install, restart)).succeeded()

    assert kubelet_version(cluster) == "v1.34.3" and in_service(cluster)
    assert runs.reported["kubernetes"] == {"old": "v1.33.4", "new": "v1.34.3"}
    assert (runs.cordons, runs.bmc.resets, runs.boots) == (1, [], 0)


def test_patch_day_gives_one_drain_and_one_clean_reboot_and_a_second_night_nothing(cluster, repository, runs):
    guest, kernel = cluster.guest, cluster.guest.run("uname -r")
    cordon_peer(cluster, True)
    app = cluster.api.create(m.workload("Deployment", "app", **talking_pod("app")))
    until(lambda: any(map(is_true, cluster.pods())), "the pod to run on the guest", PATIENCE, pause=0.5)
    cordon_peer(cluster, False)
    # QEMU loads the kernel itself, so the package replaces the running release in place, as Debian's may.
    boot_files = {f"/boot/vmlinuz-{kernel}": "a kernel", f"/boot/initrd.img-{kernel}": "its initramfs"}
    repository.add("lab-core", "1.1", security=True, reboot=True, files=boot_files)
    repository.add("lab-library", "1.2", security=True)
    guest.run("apt-mark hold lab-library")

    runs.run(**PATCH_DAY).succeeded()

    assert (runs.cordons, runs.evictions, runs.bmc.resets, runs.boots) == (1, 1, [], 1)
    assert in_service(cluster) and cluster.node["status"]["nodeInfo"]["bootID"] == guest.boot_id
    assert cluster.api.get(path_to(app))["status"]["readyReplicas"] == 1
    # No dirty page reaches the guest's disk by itself.
    assert (installed(cluster, "lab-core"), guest.run("cat /opt/lab/lab-core")) == ("1.1 installed", "1.1")
    assert runs.reported["kernel"] == {"old": kernel, "new": guest.run("uname -r")}
    assert (runs.reported["outcome"], runs.behind) == ("behind", [("lab-library", "1.2")])
    ledger = json.loads(guest.run(f"cat {LEDGER}"))
    latest = ledger["history"][-1]
    assert (ledger["unproven"], latest["passed"], latest["packages"]) == (None, True, [["lab-core", "1.0", "1.1"]])

    cluster.plane.forget_requests()
    written = guest.run(f"stat -c '%i %y' {LEDGER}")
    runs.run(**PATCH_DAY).succeeded()

    assert (runs.reported["outcome"], runs.behind) == ("behind", [("lab-library", "1.2")])
    assert (runs.writes, runs.boots, guest.run(f"stat -c '%i %y' {LEDGER}")) == ([], 1, written)
