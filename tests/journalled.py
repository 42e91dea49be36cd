"""Journals as the engine writes them, for tests of the report that need no cluster."""

import json
import time

from ansible_collections.edgeops.maintenance.plugins.module_utils._core.data import timestamp
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._journal import Journal
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.folder import ReportFolder


def package(name, old="1", new="2"):
    return {"name": name, "old": old, "new": new}


def pod(name, node, measured, workload=None, action="evict", owner="retail"):
    named = {"kind": "Pod", "namespace": "default", "name": name, "workload": workload or name, "owner": owner}
    return named | {"node": node, "action": action, "reason": "", "outage": True, "measured": measured}


class Change:
    def __init__(self, path, title="Maintenance", site="north"):
        self.path, self.title, self.site, self.hosts = path, title, site, {}
        self.folder = ReportFolder(str(path), "CHG-1")

    def record(self, host, result=None, **entry):
        # The journal tells entries apart by the millisecond.
        time.sleep(0.002)
        self.hosts[host] = None
        Journal({"dir": self.path, "id": "CHG-1", "site": self.site}, host).record(result, **entry)

    def plan(self, nodes, outages, moves=0, **more):
        owners = [{"owner": "retail", "outages": outages, "moves": moves, "notice": "Hello"}]
        key = "owners" if self.title == "Preview" else "planned"
        self.record(nodes[0], {key: owners, "waves": [[node] for node in nodes], **more})

    def drain(self, host, *workloads):
        cordon = {"time": timestamp(), "object": f"Node {host}", "what": "cordoned", "why": "", "outcome": "done"}
        self.record(host, {"workloads": list(workloads)}, actions=[cordon])

    def end(self, host, outcome="done", message=""):
        self.record(host, outcome={"outcome": outcome, "message": message})

    def everything(self, text="x"):
        """One entry of each kind that patch day brings, with `text` wherever a user or a host chooses the words."""
        versions = {"old": f"o{text}", "new": f"n{text}"}
        software = {"packages": [package(f"p{text}", **versions)], "firmware": [{"component": f"c{text}", **versions}]}
        for host in (f"a{text}", f"b{text}"):
            self.record(host, progress="waiting", asked={f"k{text}": f"v{text}", "task_files": {f"t{text}": "ab"}})
            self.record(host, {"pending": software | {"reboot_expected": True, "reboot_reason": f"r{text}"}})
            self.end(host, "failed", f"m{text}")
        self.plan([host], 1, estimate=60, harm={"workloads": {f"w{text}": {"owner": f"o{text}", "outages": 1}}})
        entered = {"object": f"Node {host}", "what": "entered maintenance and was cordoned", "outcome": "done"}
        self.record(host, actions=[entered | {"time": timestamp()}])
        self.drain(host, pod(f"p{text}", host, "outage", owner=f"o{text}"))
        self.record(host, software | {"kernel": versions, "phases": [{"phase": f"d{text}", "seconds": 1}]})
        return self

    def write(self):
        return self.folder.write(self.title, list(self.hosts), [])

    def stored(self):
        return json.loads((self.path / "report.json").read_text())
