"""Hosts with a real apt, and the nights on which the playbooks run over them."""

import json

from .playbooks import Ansible

STATE = "edgeops.maintenance/state"
PATCH_DAY = {"maintain_packages": "security", "maintain_action": "reboot_if_needed"}


class Fleet:
    """Each host is in an inventory group of its own, and so is a site."""

    def __init__(self, folder, hosts):
        self.hosts = hosts
        self.ansible = Ansible(folder / "ansible")
        groups = {f"site_{name}": {"hosts": {name: host.variables}} for name, host in hosts.items()}
        self.ansible.inventory.write_text(json.dumps({"all": {"children": groups}}))
        self.bad_version = self.tasks("test.yml", {"ansible.builtin.raw": '[ "$(cat /opt/lab/app)" != 2 ]'})

    def tasks(self, name, *tasks):
        (self.ansible.folder / name).write_text(json.dumps(tasks))
        return name

    def publish(self, *package, **more):
        for host in self.hosts.values():
            host.repository.add(*package, security=True, **more)

    def night(self, **variables):
        """The exit code, and the outcomes."""
        return self.play("maintain", **PATCH_DAY | variables)

    def play(self, playbook, **variables):
        outcome = self.ansible.run(f"edgeops.maintenance.{playbook}", **variables)
        newest = max(self.ansible.folder.glob("maintenance-reports/*/report.json"), key=lambda f: f.stat().st_mtime)
        self.output, self.report = outcome.output, json.loads(newest.read_text())
        print(self.output)
        return outcome.code, [row["outcome"] for row in self.report["hosts"]]

    def forget(self):
        """As if the next night ran on another controller."""
        for report in self.ansible.folder.glob("maintenance-reports/*/report.json"):
            report.unlink()

    def versions(self):
        return "".join(host.run("cat /opt/lab/app") for host in self.hosts.values())


def in_a_cluster(fleet, site, name):
    site.add_node(name)
    inventory = json.loads(fleet.ansible.inventory.read_text())
    inventory["all"]["children"][f"site_{name}"]["vars"] = {"maintain_kubeconfig": str(site.kubeconfig)}
    fleet.ansible.inventory.write_text(json.dumps(inventory))


def boot_of(host):
    return host.run("cat /proc/sys/kernel/random/boot_id")
