import json

import pytest

from lab import manifests
from lab.processes import until


@pytest.mark.slow
def test_the_report_follows_the_roll_and_sets_the_planned_outages_beside_the_measured(roll):
    for name, replicas in {"till": 1, "shop": 2}.items():
        roll.site.add(manifests.workload("Deployment", name, replicas), on="node-a")
    roll.site.add(manifests.workload("Deployment", "kiosk"), on="node-b")
    work = roll.tasks("work.yml", roll.pausing("node-b"))
    folder = roll.folder / "first/maintenance-reports/CHG-1"

    def report():
        return json.loads((folder / "report.json").read_text())

    def states():
        return [row.get("progress", row["outcome"]) for row in report()["hosts"]]

    with roll.start("first", maintain_id="CHG-1", maintain_action="reboot", maintain_tasks=work) as running:
        try:
            until(roll.is_paused, "the tasks of the second node", 300)
            until(lambda: states() == ["done", "working", "waiting"], "the report of the first node", 120)
            assert "The run is not over: 1 of 3 hosts finished." in (folder / "report.html").read_text()
        finally:
            roll.go()
            output = running.communicate()[0]
    assert (running.returncode, states()) == (0, ["done"] * 3), output

    phases = [row["phase"] for row in report()["phases"] if row["host"] == "node-a"]
    assert {"drain", "tasks", "reboot"} <= set(phases)
    assert [row["asked"]["action"] for row in report()["asked"]] == ["reboot"] * 3
    [owner] = report()["impact"]
    # The first node's lone pod goes down with each of the two nodes that can hold it.
    assert 3 <= owner["measured_outages"] <= owner["planned_outages"]
    assert 7 <= owner["measured_moves"] <= owner["planned_moves"]
    assert "| Planned outages | Measured outages |" in (folder / "report.md").read_text()
