"""A node that is ready for its reboot, and the steps of that reboot."""

import json

from support import succeed

STATE = "edgeops.maintenance/state"


class Node:
    """A drained node with a BMC."""

    def __init__(self, site, make_bmc, role="worker"):
        self.site = site
        site.add_node("node-a", role)
        site.add_node("node-b", role)
        self.bmc = make_bmc(lambda: site.kubelet.reboot("node-a"))
        site.api.patch("/api/v1/nodes/node-a", {"spec": {"unschedulable": True}})
        self.record(phase="drained")
        self.first_boot = self.boot_id
        self.options = {"kubeconfig": site.kubeconfig, "node": "node-a", "bmc": self.bmc.options, "lockdown": False}
        site.plane.forget_requests()

    def annotate(self, key, value):
        self.site.api.patch("/api/v1/nodes/node-a", {"metadata": {"annotations": {key: value}}})

    def record(self, **fields):
        self.annotate(STATE, json.dumps({"format": 1, "id": "change-1", **fields}))

    @property
    def boot_id(self):
        return self.site.node("node-a")["status"]["nodeInfo"]["bootID"]

    @property
    def intent(self):
        return json.loads(self.site.node("node-a")["metadata"]["annotations"][STATE]).get("reboot", {})

    def step(self, step, run=succeed, **options):
        return run("reboot_step", step=step, **{**self.options, "timeout": 40, **options})

    def reboot(self, run=succeed, **options):
        ticket = self.step("begin", **{**options, "timeout": 40})["ticket"]
        return self.step("finish", run, ticket=ticket, **options)
