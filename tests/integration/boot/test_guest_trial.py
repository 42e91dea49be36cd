"""New kernels through `maintain`, on a guest with a real boot loader and no BMC. Each test has a guest of its own."""

import contextlib
import functools
import itertools
import json
import os
import re
import signal
import tempfile
import time

import pytest

from lab import manifests as m
from lab.apt_repository import HOLD, PAUSE, PAUSED
from lab.boot_image import OLD_VERSION
from lab.boot_kernels import Fault
from lab.booting_guest import BootingGuest, KernelRepository
from lab.guest_image import KERNEL
from lab.guest_node import PATIENCE, GuestCluster
from lab.guest_system import NODE
from lab.kubelet import is_true
from lab.playbooks import Ansible
from lab.processes import until
from lab.web import WebServer
from support import debian_program

PATCH_DAY = {"maintain_packages": "security", "maintain_action": "reboot_if_needed"}
# For a boot that only the guest's own timer can end. It has to get as far as its fault first.
SHORT_TRIAL = {"maintain_boot_timeout": 45}
# Beside the faults of a package: one that also wrecks the old initramfs, and a good one on which the user's tests fail.
WRECKS, FAILS_TESTS = "wrecks", "fails tests"
# What the console shows of each, so that none passes for another reason.
SIGNS = {
    Fault.UNLOADABLE: "invalid magic number|Unsupported",
    Fault.PANIC: "Kernel panic",
    Fault.NO_ROOT: "Gave up waiting for root",
    Fault.NO_NETWORK: "lab: no network card",
    Fault.EMERGENCY: "lab: emergency mode",
    WRECKS: "Kernel panic",
    FAILS_TESTS: "lab: tests fail",
}
# It has no newline at its end, which must not come back with one.
USERS_MENU = "menuentry 'Halt' {\n  halt\n}\n# The end"
USERS_FILES = "/boot/grub/custom.cfg /boot/grub/grubenv /etc/default/grub /boot/efi/loader/loader.conf"
# A variable whose first byte is even is the loader's account of this boot, and is gone at the next.
TRACES = """
    find /boot /etc/systemd/system -name '*edgeops*'
    grep -rl edgeops /boot /etc/systemd/system
    systemctl list-units --no-legend --state=active,activating 'edgeops*'
    for file in $(find /sys/firmware/efi/efivars -type f -name 'Loader*' -o -name 'Boot*' 2>/dev/null); do
        if [ $(($(od -An -N1 -tu1 $file) % 2)) = 1 ] && tr -d '\\000' < $file | grep -q edgeops; then echo $file; fi
    done
"""


class Machine:
    """A guest with its repository and, if it is a node, its cluster. And the runs against it."""

    def __init__(self, folder, running, loader, is_node):
        self._folder, self._numbers = folder, itertools.count()
        self.repository = KernelRepository(folder / "repository", loader)
        running.callback((server := WebServer(self.repository.answer)).stop)
        make_guest, variables, self.cluster = functools.partial(BootingGuest, loader=loader), {}, None
        if is_node:
            cluster = GuestCluster(folder, repository_port=server.server_port, make_guest=make_guest)
            self.cluster, self.guest = running.enter_context(cluster), cluster.guest
            # A cluster's only node would not be cordoned.
            cluster.api.create(m.node("peer"))
            variables["maintain_kubeconfig"] = cluster.plane.kubeconfig
        else:
            self.guest = make_guest(folder, None, server.server_port)
            running.callback(self.guest.stop)
        self.guest.use(self.repository)
        if loader.startswith("grub"):
            self.guest.run(f'printf %s "{USERS_MENU}" > /boot/grub/custom.cfg; sync')
        # The kernel's own hook writes the saved entry there.
        self._users_files = USERS_FILES.replace("/boot/grub/grubenv", "") if loader == "grub-bls" else USERS_FILES
        self._settings = self._users_settings()
        # A socket's path must be short.
        sockets = {"ANSIBLE_SSH_CONTROL_PATH_DIR": running.enter_context(tempfile.TemporaryDirectory(prefix="ssh-"))}
        self._ansible = Ansible(folder / "ansible", {NODE: self.guest.variables | variables}, env=sockets)

    def run(self, playbook="maintain", *arguments, **change):
        """Whether it exited with 0, and the host's outcome."""
        report = self._folder / f"report-{next(self._numbers)}"
        change = PATCH_DAY | change | {"maintain_report_dir": report}
        run = self._ansible.start(f"edgeops.maintenance.{playbook}", *arguments, **change)
        try:
            # An install, two boots and a removal.
            self.output = run.communicate(timeout=4 * PATIENCE)[0]
        finally:
            run.kill()
        print(self.output)
        [host] = json.loads((report / "report.json").read_text())["hosts"]
        return run.returncode == 0, host["outcome"]

    def kill_run_when(self, condition, pause, **change):
        run = self._ansible.start("edgeops.maintenance.maintain", **PATCH_DAY | change)
        try:
            until(lambda: run.poll() is not None or condition(), "the moment to kill the run", PATIENCE, pause)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
            print(run.communicate()[0])
        assert run.returncode == -signal.SIGKILL

    def task_file(self, script):
        file = self._folder / f"tasks-{next(self._numbers)}.yml"
        file.write_text(json.dumps([{"ansible.builtin.raw": script}]))
        return file

    def tell_and_wait(self):
        """A task file, and a condition that holds once it runs."""
        return self.task_file("echo lab: waiting > /dev/console; sleep 1000"), lambda: "waiting" in self.guest.told

    @contextlib.contextmanager
    def starting(self, *kernels):
        """Meanwhile the guest must start these kernels, and no others."""
        before = len(self.guest.kernels_started)
        yield
        assert self.guest.kernels_started[before:] == list(kernels)

    def assert_settled_on(self, release):
        assert (self.guest.kernel, self.guest.run(TRACES), self._users_settings()) == (release, "", self._settings)
        if self.cluster:
            node = self.cluster.node
            assert is_true(node) and not node["spec"].get("unschedulable")
            assert "edgeops.maintenance/state" not in node["metadata"]["annotations"]
            assert node["status"]["nodeInfo"]["kernelVersion"] == release

    def assert_rolled_back(self):
        old = self.guest.old
        self.assert_settled_on(old)
        listed = self.guest.run("dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Version}\\n'")
        present = {line for line in listed.splitlines() if not line.startswith(("config-files", "not-installed"))}
        assert present == {f"installed {name} {OLD_VERSION}" for name in (KERNEL, f"linux-image-{old}")}
        assert self.guest.run("ls /boot/vmlinuz-*") == f"/boot/vmlinuz-{old}"

    def assert_a_plain_reboot_starts(self, release):
        with self.starting(release):
            self.guest.reboot()
        assert "edgeops" not in self.guest.run("cat /proc/cmdline")
        if self.cluster:
            boot_id = self.guest.boot_id
            until(lambda: self._is_ready_in(boot_id), "the node to be Ready", PATIENCE, pause=0.5)

    def _is_ready_in(self, boot_id):
        node = self.cluster.node
        return is_true(node) and node["status"]["nodeInfo"]["bootID"] == boot_id

    def _users_settings(self):
        return self.guest.run(f"for file in {self._users_files}; do [ ! -e $file ] || sha256sum $file; done")


@pytest.fixture
def make_machine(tmp_path):
    debian_program("qemu-system-x86_64", "qemu-system-x86")
    debian_program("mke2fs", "e2fsprogs")
    debian_program("ssh", "openssh-client")
    with contextlib.ExitStack() as running:
        yield lambda loader="grub", is_node=False: Machine(tmp_path, running, loader, is_node)


def give_way(machine, fault):
    """A night with a bad kernel."""
    guest, change = machine.guest, SHORT_TRIAL if fault in (Fault.NO_NETWORK, Fault.EMERGENCY) else {}
    if fault == FAILS_TESTS:
        machine.repository.add_kernel()
        test = f"test $(uname -r) = {guest.old} || ! echo lab: tests fail > /dev/console"
        change = {"maintain_test_tasks": machine.task_file(test)}
    elif fault == WRECKS:
        machine.repository.add_kernel(Fault.PANIC, wrecks_old_initramfs=True)
    else:
        machine.repository.add_kernel(fault)
    seen = len(guest.console.read_bytes())

    with machine.starting(*([] if fault is Fault.UNLOADABLE else [guest.new]), guest.old):
        assert machine.run(**change) == (False, "rolled_back"), fault

    assert re.search(SIGNS[fault], guest.console.read_bytes()[seen:].decode(errors="replace")), fault
    machine.assert_rolled_back()


def take_a_good_kernel(machine):
    release = machine.repository.add_kernel()
    with machine.starting(release):
        assert machine.run() == (True, "done")
    machine.assert_settled_on(release)


@pytest.mark.boots
def test_a_kernel_that_panics_gives_way_and_a_good_one_stays(make_machine):
    machine = make_machine()
    give_way(machine, Fault.PANIC)
    take_a_good_kernel(machine)


@pytest.mark.boots
@pytest.mark.parametrize(
    ("loader", "is_node", "faults"),
    [
        pytest.param("grub", True, [Fault.UNLOADABLE, Fault.NO_ROOT, WRECKS], id="grub-node-early"),
        pytest.param("grub", True, [Fault.NO_NETWORK, Fault.EMERGENCY, FAILS_TESTS], id="grub-node-late"),
        pytest.param("systemd-boot", False, [WRECKS, Fault.NO_NETWORK, Fault.UNLOADABLE], id="systemd-boot"),
        pytest.param("grub-bls", False, [Fault.UNLOADABLE, WRECKS], id="grub-bls"),
    ],
)
def test_bad_kernels_give_way_and_are_left_alone_until_a_good_one_comes(loader, is_node, faults, make_machine):
    machine = make_machine(loader, is_node)
    for fault in faults:
        give_way(machine, fault)
    machine.assert_a_plain_reboot_starts(machine.guest.old)

    with machine.starting():
        assert machine.run() == (True, "behind")
    machine.assert_rolled_back()

    take_a_good_kernel(machine)
    machine.assert_a_plain_reboot_starts(machine.guest.new)


@pytest.mark.boots
def test_the_old_kernel_comes_back_without_the_run_and_after_a_power_cut(make_machine):
    machine = make_machine()
    guest = machine.guest
    machine.repository.add_kernel(Fault.PANIC)

    with machine.starting(guest.new, guest.old):
        machine.kill_run_when(lambda: b"reboot: Restarting system" in guest.console.read_bytes(), 0.05)
        until(lambda: len(guest.kernels_started) == 3, "the old kernel", PATIENCE, pause=0.5)
        guest.await_answer()
        assert machine.run() == (False, "rolled_back")
    machine.assert_rolled_back()

    machine.repository.add_kernel()
    # The user's tasks come after the install and before the reboot.
    change = {"maintain_tasks": machine.task_file(PAUSE)}
    guest.run(f"touch {HOLD}")
    with machine.starting(guest.old):
        machine.kill_run_when(lambda: guest.run(f"ls {PAUSED} || true"), 5, **change)
        # The worst case: the new kernel and its menu entry are on the disk.
        guest.run(f"grep -q {guest.new} /boot/grub/grub.cfg && sync")
        guest.cut_power()

    with machine.starting(guest.new):
        assert machine.run(**change) == (True, "done")
    machine.assert_settled_on(guest.new)


@pytest.mark.boots
def test_after_restore_the_timer_never_fires(make_machine):
    machine, seconds = make_machine(), 150
    release = machine.repository.add_kernel()
    tests, are_running = machine.tell_and_wait()

    with machine.starting(release):
        machine.kill_run_when(are_running, 0.5, maintain_test_tasks=tests, maintain_boot_timeout=seconds)
        deadline, boot_id = time.monotonic() + seconds, machine.guest.boot_id
        assert "edgeops" in machine.guest.run("systemctl list-timers")
        assert machine.run("restore")[0]
        machine.assert_settled_on(release)
        time.sleep(max(0, deadline + 15 - time.monotonic()))
        assert machine.guest.boot_id == boot_id
    machine.assert_a_plain_reboot_starts(release)


@pytest.mark.boots
def test_the_timer_spares_a_node_that_was_uncordoned_by_hand_and_restore_tidies_up(make_machine):
    machine = make_machine(is_node=True)
    release = machine.repository.add_kernel()
    tests, are_running = machine.tell_and_wait()

    with machine.starting(release):
        machine.kill_run_when(are_running, 0.5, maintain_test_tasks=tests)
        machine.cluster.api.patch(f"/api/v1/nodes/{NODE}", {"spec": {"unschedulable": False}})
        # What the timer would start, without the wait.
        machine.guest.run("systemctl start $(basename /etc/systemd/system/edgeops*.service)")
        assert machine.run("restore") == (True, "restored")
    machine.assert_settled_on(release)


@pytest.mark.boots
def test_where_grub_cannot_write_the_preview_says_so_and_grub_is_left_alone(make_machine):
    machine = make_machine("grub-btrfs")
    release = machine.repository.add_kernel()

    assert machine.run("preview")[0]
    assert "no way back" in " ".join(machine.output.split()) and "btrfs" in machine.output

    with machine.starting(release):
        assert machine.run(maintain_test_tasks=machine.task_file("! grep -r edgeops /proc/cmdline /boot"))[1] == "done"
    machine.assert_settled_on(release)
