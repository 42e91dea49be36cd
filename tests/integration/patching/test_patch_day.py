"""The maintain playbook over hosts with a real apt."""

import json

import pytest

from lab.demo_site import bmcs_of, inventory_of
from lab.playbooks import Ansible

PATCH_DAY = {"maintain_packages": "security", "maintain_action": "reboot_if_needed", "maintain_lockdown": False}


def test_only_who_needs_it_is_drained_and_rebooted(site, new_debian, tmp_path):
    site.two_and_a_witness()
    hosts = {name: new_debian(name) for name in ("node-a", "node-b", "witness")}
    hosts["node-a"].repository.add("lib", "2", security=True, reboot=True)
    hosts["node-b"].repository.add("app", "2", security=True)
    hosts["witness"].repository.add("app", "2")
    with bmcs_of(site) as bmcs:
        for name, bmc in bmcs.items():
            bmc.on_reset = lambda name=name: (hosts[name].run("reboot"), site.kubelet.reboot(name))
        inventory = {name: own | hosts[name].variables for name, own in inventory_of(site, bmcs).items()}
        ansible = Ansible(tmp_path / "ansible", inventory)

        def run():
            """The report, and what was written to the cluster."""
            site.plane.forget_requests()
            ansible.run("edgeops.maintenance.maintain", **PATCH_DAY).succeeded()
            newest = max(ansible.folder.glob("maintenance-reports/*/report.json"), key=lambda f: f.stat().st_mtime)
            written = [write["objectRef"] for write in site.plane.writes()]
            return json.loads(newest.read_text()), written

        report, written = run()
        assert {target["name"] for target in written if target["resource"] == "nodes"} == {"node-a", "node-b"}
        assert [host.run("cat /opt/lab/app /opt/lab/lib") for host in hosts.values()] == ["12", "21", "11"]
        installed = {row["host"]: row["packages"] for row in report["installed"]}
        assert installed["node-a"] == [{"name": "lib", "old": "1", "new": "2"}]
        assert [row["outcome"] for row in report["hosts"]] == ["done", "done", "current"]

        report, written = run()
        assert ({row["outcome"] for row in report["hosts"]}, written) == ({"current"}, [])
        assert [len(bmc.resets) for bmc in bmcs.values()] == [1, 0, 0]


def nights(host, folder):
    """Runs patch day on a host without a cluster, and returns the exit code, the outcome and all that was said."""
    ansible = Ansible(folder / "ansible", {"edge": host.variables})

    def night(**variables):
        ran = ansible.run("edgeops.maintenance.maintain", **PATCH_DAY, **variables)
        newest = max(ansible.folder.glob("maintenance-reports/*/report.json"), key=lambda file: file.stat().st_mtime)
        return ran.code, json.loads(newest.read_text())["hosts"][0]["outcome"], ran.output

    return night


def test_a_host_is_current_only_when_no_fix_is_missing(debian, tmp_path):
    night = nights(debian, tmp_path)
    debian.run("apt-mark hold lib")
    for name in ("app", "lib"):
        debian.repository.add(name, "2", security=True)
    for _ in range(2):
        code, outcome, said = night()
        assert (code, outcome, debian.run("cat /opt/lab/app /opt/lab/lib")) == (0, "behind", "21"), said
        assert "held by apt-mark" in said

    debian.run("sed -i /security/d /etc/apt/sources.list")
    code, outcome, said = night()
    assert code and outcome not in ("current", "behind", "done")
    assert "Add the distribution's security repository" in said


@pytest.mark.long
def test_a_host_whose_kernel_script_failed_is_not_rebooted_until_it_has_worked(
    new_rpm_repository, new_rpm_host, tmp_path
):
    repository = new_rpm_repository()
    repository.add("shell", "1", fields="Provides: /bin/sh")
    repository.add("kernel-core", "1")
    repository.add("kernel-core", "2", security=True, scripts="%posttrans\n[ -e /tmp/corrected ] && touch /tmp/ran")
    repository.publish()
    host = new_rpm_host("dnf", repository, ["shell", "kernel-core"])
    night, boot = nights(host, tmp_path), host.run("cat /var/lab/boot_id")
    for _ in range(2):
        code, outcome, said = night()
        assert (bool(code), outcome, host.run("cat /var/lab/boot_id")) == (True, "failed", boot), said
    host.run("touch /tmp/corrected")
    code, outcome, said = night()
    assert (code, outcome, host.has("/tmp/ran")) == (0, "done", True), said
    assert host.run("cat /var/lab/boot_id") != boot


def test_each_hosts_install_gets_the_environment_of_the_users_play(new_debian, tmp_path):
    hosts = {name: new_debian(name) for name in ("one", "two")}
    for host in hosts.values():
        host.repository.add("app", "2", postinst='echo "$NEEDRESTART_MODE $NOTE" > /tmp/seen')
    environment = {"NEEDRESTART_MODE": "a", "NOTE": "it's $(text) on {{ inventory_hostname }}"}
    play = {
        "hosts": "all",
        "gather_facts": False,
        "environment": environment,
        "roles": ["edgeops.maintenance.maintain"],
    }
    ansible = Ansible(tmp_path / "ansible", {name: host.variables for name, host in hosts.items()})
    assert ansible.run([play], maintain_packages="all").succeeded().changed == 2
    assert [host.run("cat /tmp/seen") for host in hosts.values()] == [f"a it's $(text) on {name}\n" for name in hosts]
