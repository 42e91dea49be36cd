"""Patch day at a site whose workloads each need a permission of their own."""

import json

import pytest

from lab import longhorn as longhorn_lab
from lab import manifests as m
from lab.api import path_to
from lab.databases import TMP, add_database, evicted
from lab.demo_site import bmcs_of, inventory_of
from lab.kubelet import is_true
from lab.playbooks import Ansible
from lab.processes import until
from support import printed_entries


@pytest.fixture
def longhorn(site):
    site.two_and_a_witness()
    site.plane.namespace(longhorn_lab.NAMESPACE)
    site.plane.install_crds(longhorn_lab.definitions(upstream=False))
    controller = longhorn_lab.Longhorn(site.api).start()
    yield controller
    controller.stop()
    controller.remove_all()


@pytest.mark.long
def test_a_site_is_patched_with_entries_alone_and_its_preview_was_right(site, longhorn, new_debian, tmp_path):
    hosts = {name: new_debian(name) for name in ("node-a", "node-b", "witness")}
    for host in hosts.values():
        host.repository.add("lib", "2", security=True, reboot=True)
    add_database(site, "node-a")
    longhorn.add_volume("data", on=["node-a"])
    memory = {"name": "envoy", "emptyDir": {"medium": "Memory"}}
    site.add(
        m.workload("Deployment", "nginx", volumes=[TMP]),
        m.workload("Deployment", "meshed", 2, volumes=[memory]),
        m.workload("StatefulSet", "files", volumes=m.mounting("data")),
        on="node-a",
    )
    until(longhorn.settled, "Longhorn")
    staying = [pod for pod in site.pods() if pod["metadata"]["name"] in ("db-1", "files-0")]
    with bmcs_of(site) as bmcs:
        for name, bmc in bmcs.items():
            bmc.on_reset = lambda name=name: (hosts[name].run("reboot"), site.kubelet.reboot(name))
        inventory = {name: own | hosts[name].variables for name, own in inventory_of(site, bmcs).items()}
        ansible = Ansible(tmp_path / "ansible", inventory)

        def run(playbook, *arguments, **variables):
            variables |= {
                "maintain_packages": "security",
                "maintain_action": "reboot",
                "maintain_id": "CHG-1",
                "maintain_report_dir": tmp_path / playbook,
            }
            outcome = ansible.run(f"edgeops.maintenance.{playbook}", *arguments, **variables)
            return outcome, json.loads((tmp_path / playbook / "report.json").read_text())

        entries = printed_entries(run("preview")[0].output)
        assert {entry["name"]: entry["allow"] for entry in entries} == {
            "nginx": ["lose-emptydir"],
            "db": ["restart-in-place"],
            "files": ["restart-in-place"],
        }
        site.plane.forget_requests()
        bare = run("maintain", maintain_workloads=entries, maintain_restart="force")[0]
        assert "would not stop cleanly" in bare.output and site.plane.writes() == []

        typed = ("-e", f"maintain_workloads='{json.dumps(entries)}'")
        outcome, preview = run("preview", *typed)
        losing = outcome.succeeded().output.partition("PODS THAT LOSE DATA")[2].partition("\n\n")[0]
        assert "nginx" in losing and "meshed" not in losing
        plan = tmp_path / "preview" / "plan.json"
        (planned_site,) = json.loads(plan.read_text())["sites"].values()
        planned = {name.rpartition("/")[2]: hit for name, hit in planned_site["harm"]["workloads"].items()}
        assert {name: hit["outages"] for name, hit in planned.items() if hit["outages"]} == {
            "db": 1,
            "files": 1,
            "nginx": 1,
        }

        outcome, report = run("maintain", *typed, maintain_plan=plan)
        outcome.succeeded()
        assert [len(bmc.resets) for bmc in bmcs.values()] == [1, 1, 1]
    assert [host.run("cat /opt/lab/lib") for host in hosts.values()] == ["2"] * 3
    foreseen = {row["name"].partition("-")[0] for row in preview["workloads"] if row["action"] == "evict"}
    assert set(evicted(site)) == foreseen == {"nginx", "meshed", "instance"}
    assert all(evicted(site).count(name) == hit["moves"] for name, hit in planned.items())
    assert [
        (row["planned_outages"], row["measured_outages"]) for row in report["impact"] if row["owner"] == "default"
    ] == [(3, 3)]
    for before in staying:
        after = site.api.get(path_to(before))
        assert after["metadata"]["uid"] == before["metadata"]["uid"] and is_true(after)
        assert after["status"]["containerStatuses"][0]["restartCount"] == 1
    assert not any(node["spec"].get("unschedulable") for node in site.api.list("/api/v1/nodes"))
