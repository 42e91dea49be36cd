"""A site that is only data, for the planner: objects as the API server has them, and the options of a run."""

import json
from dataclasses import dataclass, field, replace

from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.budgets import Budget
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.guests import Vm, Vmi
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.longhorn import Storage, Volume
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.model import Node, Pod
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.snapshot import Snapshot
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.waves import preview
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.settings import Settings
from ansible_collections.edgeops.maintenance.plugins.module_utils._quorum.members import members_of

from lab import manifests as m

TMP = {"name": "tmp", "emptyDir": {}}
STATE = "edgeops.maintenance/state"
OPERATOR = "postgresql.cnpg.io/v1"


@dataclass
class PaperSite:
    """It begins with the workers a and b, of which a is to be taken. The methods that add to it return it."""

    nodes: dict = field(default_factory=lambda: {name: m.node(name) for name in "ab"})
    taking: str = "a"
    options: dict = field(default_factory=dict)
    pods: dict = field(default_factory=dict)
    budgets: dict = field(default_factory=dict)
    vms: dict = field(default_factory=dict)
    vmis: dict = field(default_factory=dict)
    holds: dict = field(default_factory=dict)
    storage: Storage = field(default_factory=Storage)
    # Further fields of the snapshot.
    seen: dict = field(default_factory=dict)

    def given(self, **options):
        self.options |= options
        return self

    def allowing(self, name, allow):
        return self.given(
            workloads=[*self.options.get("workloads", ()), {"namespace": "default", "name": name, "allow": allow}]
        )

    def node(self, name, role="worker", ready=True, cordoned=False, record=None, **room):
        node = self.nodes[name] = m.node(name, role, **room)
        node["metadata"] |= {"uid": name, "creationTimestamp": "2020-01-01T00:00:00Z"}
        node["status"]["conditions"] = [
            {"type": "Ready", "status": str(ready), "lastHeartbeatTime": "2020-01-01T12:00:00Z"}
        ]
        node["spec"]["unschedulable"] = cordoned or record is not None
        if record is not None:
            node["metadata"]["annotations"] = {STATE: json.dumps({"format": 1, **record})}
        return self

    def pod(self, name, on="a", kind="StatefulSet", api="apps/v1", says=None, labels=None, unready_since=None, **spec):
        """Its app and its controller are named by the first word of its name. Without `kind`, it has no controller."""
        app = name.rpartition("-")[0] or name
        owners = [{"apiVersion": api, "kind": kind, "name": app, "uid": app, "controller": True}] if kind else []
        metadata = {"uid": name, "labels": {"app": app, **(labels or {})}, "ownerReferences": owners}
        conditions = [
            {"type": "Ready", "status": str(bool(on and not unready_since))},
            {"type": "ContainersReady", "lastTransitionTime": f"2020-01-01T{unready_since}:00Z"},
            {"type": "PodScheduled", "message": "" if on else "0/2 nodes are available"},
        ]
        status = {"phase": "Running" if on else "Pending", "conditions": conditions}
        self.pods[name] = m.pod(name, on, metadata | {"annotations": says or {}}, **spec) | {"status": status}
        return self

    def budget(self, name, app=None, **spec):
        self.budgets[name] = m.budget(name, app, **spec)
        return self

    def local_path(self, claim, on="a"):
        term = {"matchExpressions": [{"key": m.HOSTNAME, "operator": "In", "values": [on]}]}
        self.seen.setdefault("claim_terms", {})["default", claim] = [[term]]
        return self

    def database(self, *nodes):
        """As CloudNativePG makes it, with the primary on the first node."""
        for number, on in enumerate(nodes, 1):
            name, labels = f"db-{number}", {"role": "replica" if number > 1 else "primary"}
            self.local_path(name, on).pod(
                name, on, "Cluster", OPERATOR, labels=labels, volumes=[TMP, *m.mounting(name)]
            )
        return self.budget("db", minAvailable=1, selector={"matchLabels": {"role": "primary"}})

    def longhorn(self, on="a", **storage):
        """The volume of the claim `data`, with its replicas on these nodes, and the manager on node a."""
        volume = Volume("data", len(on), frozenset(on), frozenset(on), "", ("default", "data"))
        self.storage = replace(self.storage, volumes=(volume,), **storage)
        return self.pod(
            "manager",
            "a",
            "InstanceManager",
            "longhorn.io/v1beta2",
            labels={"longhorn.io/component": "instance-manager"},
        )

    def vm(self, name, strategy=None, migratable=True, has_vm=True, **spec):
        vm = m.vm(name, strategy, **spec)
        owners = [{"kind": "VirtualMachine", "name": name, "controller": True}] if has_vm else []
        metadata = vm["metadata"] | {"uid": name, "ownerReferences": owners}
        status = {
            "nodeName": "a",
            "phase": "Running",
            "conditions": [{"type": "LiveMigratable", "status": str(migratable)}],
        }
        self.vmis[name] = {"metadata": metadata, "spec": vm["spec"]["template"]["spec"], "status": status}
        if has_vm:
            self.vms[name] = vm | {"metadata": vm["metadata"] | {"uid": name}}
        return self

    @property
    def settings(self):
        return Settings.of(self.options)

    def snapshot(self):
        return Snapshot(
            nodes={name: Node.of(node, self.holds.get(name)) for name, node in self.nodes.items()},
            members=members_of(list(self.nodes.values())),
            pods=[Pod.of(pod) for pod in self.pods.values()],
            budgets=[Budget.of(budget) for budget in self.budgets.values()],
            vms={("default", name): Vm.of(vm) for name, vm in self.vms.items()},
            vmis=[Vmi.of(vmi) for vmi in self.vmis.values()],
            storage=self.storage,
            **self.seen,
        )

    def preview(self):
        return preview(self.snapshot(), list(self.taking), self.settings)

    def plan(self):
        return self.preview().plans["a"]
