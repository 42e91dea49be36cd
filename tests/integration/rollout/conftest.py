import json

import pytest

from lab.demo_site import bmcs_of, inventory_of
from lab.playbooks import Ansible


class Roll:
    """Two nodes and a witness, with a BMC each, and the playbooks aimed at them."""

    nodes = ("node-a", "node-b", "witness")

    def __init__(self, site, bmcs, folder):
        self.site, self.bmcs, self.folder = site, bmcs, folder
        self.hosts = inventory_of(site, bmcs)

    def ansible(self, name="first"):
        return Ansible(self.folder / name, self.hosts)

    def run(self, playbook="maintain", *arguments, **variables):
        return self.ansible().run(f"edgeops.maintenance.{playbook}", *arguments, **variables)

    def start(self, name, **variables):
        return self.ansible(name).start("edgeops.maintenance.maintain", **variables)

    def tasks(self, name, *tasks):
        (self.folder / name).write_text(json.dumps(tasks))
        return str(self.folder / name)

    def logging(self, word="ran"):
        """A task that adds the host and this word to the log."""
        line = f"echo {{{{ inventory_hostname }}}} {word} >> {self.folder}/log"
        return {"ansible.builtin.raw": line, "delegate_to": "localhost"}

    def pausing(self, host="node-a"):
        """A task that lasts on this host until `go`."""
        line = f"touch {self.folder}/paused; until [ -e {self.folder}/go ]; do sleep 0.2; done"
        return {"ansible.builtin.raw": line, "delegate_to": "localhost", "when": f"inventory_hostname == '{host}'"}

    def is_paused(self):
        return (self.folder / "paused").exists()

    def go(self):
        (self.folder / "go").touch()

    def log(self):
        return (self.folder / "log").read_text().splitlines() if (self.folder / "log").exists() else []

    def resets(self):
        return [len(bmc.resets) for bmc in self.bmcs.values()]

    def rows(self, name="first"):
        newest = max((self.folder / name).glob("maintenance-reports/*/report.json"), key=lambda f: f.stat().st_mtime)
        return {row["name"]: row for row in json.loads(newest.read_text())["hosts"]}

    def outcomes(self, name="first"):
        return [row["outcome"] for row in self.rows(name).values()]


@pytest.fixture
def roll(site, tmp_path):
    site.two_and_a_witness()
    with bmcs_of(site) as bmcs:
        roll = Roll(site, bmcs, tmp_path)
        yield roll
        roll.go()
