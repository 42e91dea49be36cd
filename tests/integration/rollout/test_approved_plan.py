"""From the preview's plan.json, or its AWX artifact, to a run that is bound to it."""

import json

import pytest

from lab import manifests as m
from lab.api import path_to
from lab.awx import Job, after, share_of, sliced, survey
from lab.kubelet import is_true
from lab.processes import until

GPU = {"gpus": [{"name": "gpu", "deviceName": "example.org/gpu"}]}


def previewed(roll, **variables):
    roll.run("preview", **variables).succeeded()
    (file,) = roll.folder.glob("first/maintenance-reports/preview-*/plan.json")
    return file


@pytest.mark.slow
def test_a_run_is_refused_for_each_difference_and_goes_through_without_them(roll):
    site = roll.site
    site.add(m.workload("Deployment", "shop"), m.vm("router"), on="node-a")
    change = {"maintain_id": "CHG-1", "maintain_action": "reboot", "maintain_force": True, "maintain_hosts": "node-*"}
    change["maintain_tasks"] = roll.tasks("work.yml", roll.logging())
    file = previewed(roll, **change)
    text = file.read_text()
    (planned,) = json.loads(text)["sites"].values()
    assert planned["owners"] == [{"owner": "default", "outages": 2, "moves": 4}]
    assert planned["hosts"]["node-a"]["asked"]["action"] == "reboot"
    assert roll.bmcs["node-a"].options["password"] not in text and site.plane.tokens["operator"] not in text
    file.write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())

    site.add(camera := m.vm("camera", devices=GPU), on="node-b")
    roll.tasks("work.yml", roll.logging("something else"))
    refused = roll.run(**change, maintain_plan=str(file))
    assert refused.code and "The file of maintain_tasks has changed" in refused.output
    assert "VirtualMachine default/camera: Draining node-b would stop it permanently" in refused.output
    assert "You cannot override a plan with maintain_force" in refused.output
    assert (site.plane.writes(), roll.log(), site.host_of("camera")) == ([], [], "node-b")

    roll.tasks("work.yml", roll.logging())
    (old,) = (pod for pod in site.pods() if pod["metadata"]["labels"].get("app") == "shop")
    for gone in (camera, old):
        site.api.delete(path_to(gone))
    until(lambda: not site.vmi("camera") and not site.api.get(path_to(old)) and all(map(is_true, site.pods())), "calm")
    roll.run(**change, maintain_plan=str(file)).succeeded()
    assert (roll.resets(), roll.log()) == ([1, 1, 0], ["node-a ran", "node-b ran"])


def test_check_tasks_that_have_changed_in_a_file_that_they_include_do_not_run(roll):
    roll.tasks("inner.yml", {"ansible.builtin.debug": {}})
    check = roll.tasks("check.yml", {"ansible.builtin.include_tasks": "inner.yml", "when": "true"})
    change = {"maintain_check_tasks": check, "maintain_hosts": "node-a"}
    file = previewed(roll, **change)
    roll.tasks("inner.yml", roll.logging())
    refused = roll.run(**change, maintain_plan=str(file))
    assert refused.code and "The file of maintain_check_tasks has changed" in refused.output
    assert (roll.log(), roll.site.plane.writes()) == ([], [])


@pytest.mark.slow
def test_drift_half_way_stops_the_next_node_and_the_same_plan_resumes(roll):
    site = roll.site
    site.add(m.workload("Deployment", "shop"), on="node-a")
    change = {"maintain_id": "CHG-2", "maintain_tasks": roll.tasks("work.yml", roll.pausing(), roll.logging())}
    change["maintain_plan"] = previewed(roll, **change).read_text()
    run = roll.start("first", **change)
    until(roll.is_paused, "the tasks of node-a", 300)
    site.add(late := m.workload("Deployment", "late"))
    roll.go()
    output = run.communicate(timeout=900)[0]
    assert "Deployment default/late: Draining node-b would cause an outage" in output
    assert roll.outcomes() == ["done", "refused", "not_started"]
    assert not site.node("node-b")["spec"].get("unschedulable")

    site.api.delete(path_to(late))
    until(lambda: len(site.pods()) == 1, "the late pod to end")
    roll.run(**change).succeeded()
    assert roll.log() == ["node-a ran", "node-b ran", "witness ran"]


@pytest.mark.slow
def test_the_artifact_of_a_preview_binds_each_slice_of_an_awx_job(roll):
    site = roll.site
    site.add(
        m.workload("Deployment", "shop", 1, {"annotations": {"edgeops.maintenance/owner": "{{ 6 * 7 }}"}}), on="node-b"
    )
    answers = survey(maintain_id="CHG-3", maintain_action="reboot", maintain_hosts="node-*")
    preview = Job(roll.folder / "preview", "preview.yml", roll.hosts, answers).run()
    assert preview.status == "successful", preview.output[-6000:]
    (planned,) = preview.artifacts["maintain_plan"]["sites"].values()
    assert "6 * 7" in planned["owners"][0]["owner"]

    def job(number, **more):
        hosts, variables = share_of(roll.hosts, number, 3), sliced(after([preview], answers | more))
        return Job(roll.folder / f"slice-{number}", "maintain.yml", hosts, variables).run()

    stranger = job(2, maintain_hosts="")
    assert stranger.status == "failed" and "It is not in the approved plan" in stranger.output
    for done in map(job, (0, 1)):
        assert done.status == "successful", done.output[-6000:]
    assert roll.resets() == [1, 1, 0]
