"""The maintain playbook with a new kernel, on hosts with a real apt and a stand-in for systemd-boot."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import manifests as m
from lab.efi_host import GOOD, NEW, NEWER, NO_NETWORK, NO_ROOT, OLD, PANICS, VARIABLES, EfiHost
from lab.faults.runners import Playbooks
from lab.faults.scenes.trial import TrialBoot
from lab.playbooks import Ansible
from lab.processes import until
from support import debian_program

PATCH_DAY = {"maintain_packages": "all", "maintain_action": "reboot_if_needed", "maintain_timeout": 60}
ALWAYS_FAILS = {"ansible.builtin.fail": {"msg": "The camera is gone."}}


class Fleet:
    """Each host is a site."""

    def __init__(self, folder, hosts):
        self.hosts, self.ansible = hosts, Ansible(folder / "ansible")
        groups = {f"site_{name}": {"hosts": {name: host.variables}} for name, host in hosts.items()}
        self.ansible.inventory.write_text(json.dumps({"all": {"children": groups}}))

    def tasks(self, *tasks, name="tests.yml"):
        (self.ansible.folder / name).write_text(json.dumps(tasks))
        return name

    def kill_after_the_trial_boot(self, host, playbook):
        """At the first write that follows that boot."""
        host.await_next_second()
        host.cut_before(len(host.writes) + 13)
        runner = Playbooks(self.ansible.folder / "killed")
        with ThreadPoolExecutor() as pool:
            ran = pool.submit(runner.run, playbook, PATCH_DAY | host.variables | {"maintain_node": "a"}, {})
            until(lambda: host.is_cut or ran.done(), "the cut", 300)
            runner.kill()
        host.end_cut()
        assert host.has_pin and NEW in host.boots

    def run(self, playbook="maintain", *arguments, **variables):
        """The exit code, and the outcomes."""
        for host in self.hosts.values():
            host.await_next_second()
        ran = self.ansible.run(f"edgeops.maintenance.{playbook}", *arguments, **PATCH_DAY | variables)
        print(ran.output)
        self.output = " ".join(ran.output.split())
        reports = sorted(self.ansible.folder.glob("maintenance-reports/*/report.json"), key=lambda f: f.stat().st_mtime)
        self.report = json.loads(reports[-1].read_text()) if reports else {"hosts": []}
        return ran.code, *(row["outcome"] for row in self.report["hosts"])


@pytest.fixture(autouse=True)
def _programs():
    for program, package in {"apt-get": "apt", "ip": "iproute2", "/usr/bin/python3": "python3"}.items():
        debian_program(program, package)


@pytest.fixture
def fleet_of(tmp_path):
    with contextlib.ExitStack() as hosts:
        yield lambda names: Fleet(tmp_path, {name: hosts.enter_context(EfiHost(tmp_path / name)) for name in names})


@pytest.fixture
def fleet(fleet_of):
    return fleet_of("a")


@pytest.fixture
def host(fleet):
    return fleet.hosts["a"]


def after_a_power_cut(host):
    host.run("reboot")
    assert not host.is_stranded
    return host.kernel


@pytest.mark.slow
def test_a_kernel_that_panics_reaches_one_site_and_a_newer_one_reaches_both(fleet_of):
    fleet = fleet_of("ab")
    first, second = fleet.hosts.values()
    for host in (first, second):
        host.offer_kernel(NEW, PANICS)
    assert fleet.run() == (2, "rolled_back", "not_started")
    assert (first.boots, first.traces(), second.boots) == ([NEW, OLD], [], [])
    assert f"trial boot of kernel {NEW} failed" in fleet.output
    assert after_a_power_cut(first) == OLD

    assert fleet.run() == (0, "behind", "behind")
    assert (first.boots, second.boots) == ([NEW, OLD, OLD], [])

    for host in (first, second):
        host.offer_kernel(NEWER)
    assert fleet.run() == (0, "done", "done")
    assert (first.traces(), second.traces(), second.boots) == ([], [], [NEWER])
    assert (after_a_power_cut(first), after_a_power_cut(second)) == (NEWER, NEWER)


def test_a_node_whose_tests_fail_is_back_in_service_on_its_old_kernel(site, tmp_path):
    with TrialBoot(site, tmp_path, fails_tests=True) as scene:
        ran = scene.play(Playbooks(tmp_path), "maintain")
        assert (ran.code, scene.host.boots, "rolled back" in ran.output) == (2, [NEW, OLD], True), ran.output
        assert scene.judge(finished=True) == []
        assert "undo what is left" not in ran.output
        assert after_a_power_cut(scene.host) == OLD


@pytest.mark.long
@pytest.mark.parametrize(("kernel", "initramfs"), [(NO_NETWORK, GOOD), (GOOD, NO_ROOT)])
def test_the_old_kernel_comes_back_with_the_initramfs_that_worked(kernel, initramfs, fleet, host):
    host.offer_kernel(NEW, kernel, initramfs, postinst=f"echo {NO_ROOT} > /boot/initrd.img-{OLD}")
    assert fleet.run() == (2, "rolled_back")
    assert (host.boots, host.traces(), after_a_power_cut(host)) == ([NEW, OLD], [], OLD)


@pytest.mark.long
@pytest.mark.parametrize("asks_for_reboot", [True, False])
def test_an_initramfs_that_a_package_rebuilds_is_tried_too(asks_for_reboot, fleet, host):
    host.repository.add("app", "2", reboot=asks_for_reboot, postinst=f"echo {NO_ROOT} > /boot/initrd.img-{OLD}")
    assert fleet.run() == (2, "rolled_back")
    assert (host.boots, after_a_power_cut(host)) == ([OLD, OLD], OLD)
    assert fleet.run() == (2, "failed")
    assert fleet.run("rollback")[0] == 0
    assert (host.run("cat /opt/lab/app"), host.traces(), after_a_power_cut(host)) == ("1", [], OLD)


@pytest.mark.long
def test_a_kernel_that_tasks_install_stops_every_run_until_it_is_repaired(fleet, host):
    host.offer_kernel(NEW, initramfs=NO_ROOT)
    install = fleet.tasks({"ansible.builtin.raw": "apt-get update && apt-get -y dist-upgrade"}, name="install.yml")
    change = {"maintain_tasks": install, "maintain_packages": "none", "maintain_id": "CHG-1"}
    assert fleet.run(**change, maintain_action="reboot") == (2, "rolled_back")
    assert fleet.run(**change) == (2, "rolled_back")
    host.write(f"/boot/initrd.img-{NEW}", "is built anew, and as bad")
    assert fleet.run(maintain_action="none") == (2, "failed")
    assert after_a_power_cut(host) == OLD
    host.write(f"/boot/initrd.img-{NEW}", GOOD)
    assert fleet.run(**change, maintain_action="reboot") == (0, "done")
    assert (host.traces(), after_a_power_cut(host)) == ([], NEW)


@pytest.mark.long
@pytest.mark.parametrize("kernel", [GOOD, PANICS])
def test_the_playbook_rollback_ends_the_trial_of_a_run_that_was_killed(kernel, fleet, host):
    host.offer_kernel(NEW, kernel)
    fleet.kill_after_the_trial_boot(host, "maintain")
    assert fleet.run("rollback")[0] == 0
    assert (host.kernel, host.traces(), after_a_power_cut(host)) == (OLD, [], OLD)


@pytest.mark.long
def test_restore_removes_a_kernel_that_never_booted_and_does_not_ban_it(fleet, host):
    host.offer_kernel(NEW)
    assert fleet.run(maintain_tasks=fleet.tasks(ALWAYS_FAILS)) == (2, "failed")
    assert fleet.run("restore")[0] == 0
    assert (host.traces(), after_a_power_cut(host)) == ([], OLD)
    assert (fleet.run()[0], host.kernel) == (0, NEW)


@pytest.mark.long
@pytest.mark.parametrize("needs_reboot", [False, True])
def test_an_update_without_a_kernel_leaves_nothing_and_tries_nothing(needs_reboot, fleet, host):
    host.repository.add("app", "2", reboot=needs_reboot)
    assert fleet.run() == (0, "done")
    assert (len(host.boots), host.traces()) == (needs_reboot, [])
    assert "edgeops" not in host.run("cat /proc/cmdline")


@pytest.mark.long
def test_tests_that_fail_on_both_kernels_count_only_where_more_than_a_kernel_came(fleet_of):
    fleet = fleet_of("ab")
    alone, with_app = fleet.hosts.values()
    for host in (alone, with_app):
        host.offer_kernel(NEW)
    with_app.repository.add("app", "2")
    tests = {"maintain_test_tasks": fleet.tasks(ALWAYS_FAILS)}
    assert fleet.run("maintain", "--limit=a", **tests) == (2, "rolled_back")
    assert fleet.run("maintain", "--limit=b", **tests) == (2, "failed")
    assert "its tests still fail" in fleet.output
    assert [(host.boots, host.traces()) for host in (alone, with_app)] == [([NEW, OLD], [])] * 2


@pytest.mark.long
def test_maintain_rollback_takes_back_the_kernel_and_the_rest(fleet, host):
    host.offer_kernel(NEW)
    host.repository.add("app", "2")
    tests = fleet.tasks({"ansible.builtin.raw": "[ $(cat /opt/lab/app) = 1 ]"})
    assert fleet.run(maintain_test_tasks=tests, maintain_rollback=True) == (2, "rolled_back")
    assert (host.run("cat /opt/lab/app"), host.traces(), after_a_power_cut(host)) == ("1", [], OLD)


@pytest.mark.long
def test_the_playbook_rollback_returns_to_the_old_kernel(fleet, host):
    host.offer_kernel(NEW)
    assert fleet.run(maintain_id="CHG-1") == (0, "done")
    assert fleet.run("rollback", maintain_id="CHG-1") == (0, "done")
    assert (host.boots, host.traces(), after_a_power_cut(host)) == ([NEW, OLD], [], OLD)


@pytest.mark.long
def test_a_bad_kernel_that_we_did_not_install_stays_pinned_and_stops_the_rollout(fleet_of):
    fleet = fleet_of("ab")
    first, second = fleet.hosts.values()
    for host in (first, second):
        host.offer_kernel(NEW, PANICS)
        host.await_next_second()
        host.run("apt-get update; apt-get -y dist-upgrade")
    assert fleet.run() == (2, "rolled_back", "not_started")
    assert f"Remove or repair kernel {NEW}" in fleet.output
    assert after_a_power_cut(first) == OLD
    assert fleet.run() == (2, "failed", "not_started")
    assert (first.boots, second.boots) == ([NEW, OLD, OLD], [])

    for host in (first, second):
        host.run(f"dpkg --purge linux-image-amd64 linux-image-{NEW}")
    assert fleet.run()[0] == 0
    assert first.traces() == []


@pytest.mark.long
def test_a_kernel_from_an_earlier_night_is_tried_and_taken_back_by_a_plain_reboot(fleet, host):
    host.offer_kernel(NEW, PANICS)
    assert fleet.run(maintain_action="none") == (0, "behind")
    assert fleet.run(maintain_action="reboot", maintain_packages="none") == (2, "rolled_back")
    assert (host.boots, host.traces()) == ([NEW, OLD], [])
    assert fleet.run() == (0, "behind")


@pytest.mark.long
def test_the_users_own_default_is_kept(fleet, host):
    host.run("bootctl set-default 'lab-*.conf'")
    before = host.run(f"cksum {VARIABLES}/*")
    host.offer_kernel(NEW)
    assert fleet.run() == (0, "done")
    assert (host.run(f"cksum {VARIABLES}/*"), after_a_power_cut(host)) == (before, NEW)


@pytest.mark.long
def test_where_there_is_no_way_back_the_preview_says_so_and_the_loader_is_left_alone(fleet, host):
    host.offer_kernel(NEW)
    assert (fleet.run("preview"), fleet.report["cautions"]) == ((0, "safe"), [])
    host.run(f"mount --bind -o ro {VARIABLES} {VARIABLES}")
    assert fleet.run("preview")[0] == 0
    [caution] = fleet.report["cautions"]
    assert caution["message"].endswith("if its new kernel does not boot: its EFI variables cannot be written.")
    assert "There is no way back" in fleet.output
    assert fleet.run("maintain", "--check")[0] == 0 and fleet.output.count("There is no way back") == 1
    assert fleet.run() == (0, "done")
    assert host.writes == []


@pytest.mark.long
@pytest.mark.parametrize("how", [{"arguments": ["--check"]}, {"variables": {"maintain_trial_boot": False}}])
def test_the_loader_is_not_touched(how, fleet, host):
    host.offer_kernel(NEW)
    assert fleet.run("maintain", *how.get("arguments", ()), **how.get("variables", {}))[0] == 0
    assert host.writes == []


@pytest.mark.long
def test_the_timer_is_put_off_while_the_tests_run(fleet, host):
    host.offer_kernel(NEW)
    renewals = "[ $(cat /run/lab-active/* | wc -l) -ge 3 ]"
    tests = fleet.tasks({"ansible.builtin.raw": f"for n in $(seq 60); do {renewals} && exit; sleep 0.5; done; false"})
    assert fleet.run(maintain_test_tasks=tests, maintain_boot_timeout=4) == (0, "done")
    assert host.traces() == []


@pytest.mark.long
def test_an_initramfs_stays_untried_until_the_node_can_be_drained_for_its_reboot(fleet, host, site):
    for name in ("a", "b"):
        site.add_node(name)
    site.add(m.pod("bare", "a"))
    node = {"maintain_kubeconfig": site.kubeconfig}
    host.run(f"cd /srv/apt/pool; dpkg -i {host.repository.add('tool', '1').name}")
    host.repository.add("tool", "2", reboot=True, postinst=f"printf '{NO_ROOT}' > /boot/initrd.img-{OLD}")

    assert fleet.run(**node) == (2, "failed")
    assert host.has_pin and "could not be drained" in fleet.output and not site.node("a")["spec"].get("unschedulable")

    site.api.delete("/api/v1/namespaces/default/pods/bare", gracePeriodSeconds=0)
    boot = host.boot_id
    with ThreadPoolExecutor() as pool:
        second = pool.submit(fleet.run, **node)
        until(lambda: second.done() or host.boot_id not in ("", boot), "the reboot", 300)
        site.kubelet.reboot("a")
    assert second.result() == (2, "rolled_back")
    assert not host.is_stranded and not site.node("a")["spec"].get("unschedulable")
