"""From the preview's plan.json, or its AWX artifact, to a run that is bound to it."""

import json
import re
import shutil
from pathlib import Path

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from lab import manifests as m
from lab.api import path_to
from lab.awx import Job, after, share_of, sliced, survey
from lab.kubelet import is_true
from lab.playbooks import Ansible
from lab.processes import until
from lab.programs import CHECKOUT
from users_files import CORES, MAINTAIN, OFFLINE, on, write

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
    assert planned["owners"] == [{"owner": "default", "outages": 1, "moves": 2}]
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
    site.api.delete(path_to(camera))
    until(lambda: not site.vmi("camera"), "the camera to go")
    # On node-b, which goes first, its new pod would have a second outage, and that is not approved.
    with site.placing_on("node-a"):
        site.api.delete(path_to(old))
        until(lambda: not site.api.get(path_to(old)) and all(map(is_true, site.pods())), "calm")
    roll.run(**change, maintain_plan=str(file)).succeeded()
    assert (roll.resets(), roll.log()) == ([1, 1, 0], ["node-b ran", "node-a ran"])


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
    site.add(m.workload("Deployment", "shop"), on="node-b")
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


def blockers_of(folder):
    told = {}
    for blocker in json.loads((folder / "report.json").read_text())["blockers"]:
        told.setdefault(blocker["object"].removeprefix("Node "), []).append(blocker["message"])
    return {host: " ".join(messages) for host, messages in told.items()}


def test_the_plan_of_one_change_runs_no_other_and_no_other_kind_of_restart(roll):
    change = {"maintain_id": "CHG-1", "maintain_action": "reboot", "maintain_hosts": "node-a"}
    other = {
        "maintain_id": "CHG-2",
        "maintain_platform_namespaces": ["default"],
        "maintain_disable_power_off": False,
        "maintain_lockdown": False,
        "maintain_restart": "force",
        "maintain_max_failures": 3,
    }
    file = previewed(roll, **change, maintain_lockdown=True, maintain_restart="graceful")
    refused = roll.run(**change | other, maintain_plan=str(file), maintain_timeout=99, maintain_reason="any")
    assert "Refused" in refused.output, refused.output
    told = blockers_of(roll.folder / "first/maintenance-reports/CHG-2")["node-a"]
    assert sorted(re.findall(r"maintain_\w+", told)) == sorted(other)
    assert (refused.code, roll.site.plane.writes(), roll.resets()) == (2, [], [0, 0, 0])


def using(name):
    return [{"debug": {"msg": f"{{{{ {name} }}}}"}}]


ROLE = [{"include_role": {"name": "{{ folder }}/outer"}}]
IN_A_ROLE = {"outer/meta/main.yml": {"dependencies": ["inner"]}, "inner/tasks/main.yml": []}
# Each host's work.yml, the file that is then edited, and its other files.
EDITS = {
    **{
        part: (ROLE, f"inner/{part}/main.yml", IN_A_ROLE)
        for part in ("tasks", "handlers", "defaults", "vars", "templates", "files")
    },
    "templated": ([{"include_tasks": "{{ inventory_hostname }}.yml"}], "templated.yml", {}),
    "by_facts": ([{"include_tasks": "os/{{ ansible_os_family }}.yml"}], "os/Debian.yml", {}),
    "template": (
        [{"template": {"src": "a.j2", "dest": "/a"}}],
        "templates/b.j2",
        {"templates/a.j2": "{% include 'b.j2' %}"},
    ),
    "script": ([{"script": "run.sh --now"}], "run.sh", {}),
    "copy": ([{"copy": {"src": "{{ item }}", "dest": "/"}, "loop": ["etc/"]}], "files/etc/deep/a.conf", {}),
    "delegated": ([{"copy": {"src": "a.conf", "dest": "/etc/a.conf"}, "delegate_to": "proxy"}], "files/a.conf", {}),
    "lookup": (using("lookup('ansible.builtin.file', 'motd')"), "files/motd", {}),
    "include_vars": ([{"include_vars": "more.yml"}], "vars/more.yml", {}),
}


@pytest.mark.parametrize("core", CORES)
def test_each_file_and_variable_that_the_tasks_use_is_bound_and_no_secret_or_path_is(tmp_path, core):
    def checkout(name, version, password):
        folder = tmp_path / name
        files = {
            "same/work.yml": [*using("db_password ~ sealed ~ keytab ~ mirror ~ login_of"), {"script": "run.sh"}],
            "same/run.sh": "one\ntwo",
            "variable/work.yml": using("url"),
            "unknown/work.yml": [{"name": "Choose", "include_tasks": "{{ ansible_os_family }}.yml"}],
            "host_vars/same.yml": f"sealed: {password}",
            "key": "any",
        }
        files["same/work.yml"] += [{"user": {"name": "a", "password": "{{ phrase }}"}}]
        for host, (tasks, edited, others) in EDITS.items():
            files |= {f"{host}/{file}": text for file, text in {"work.yml": tasks, **others, edited: ""}.items()}
        write(folder, files)
        hosts = {host: dict(OFFLINE) for host in (*EDITS, "same", "variable", "unknown")}
        for host, variables in hosts.items():
            variables |= {"maintain_tasks": f"{host}/work.yml", "folder": "{{ inventory_dir }}/" + host}
        hosts["variable"] |= {"url": "https://example.org/{{ version }}", "version": version}
        hosts["same"] |= {"db_password": password, "phrase": password, "mirror": f"{folder}/mirror"}
        hosts["same"] |= {"keytab": f"https://me:{password}@example.org", "login_of": {"token": password}}
        ansible = on(core, Ansible(folder, hosts, env={"ANSIBLE_VAULT_PASSWORD_FILE": str(folder / "key")}))
        sealed = VaultLib().encrypt((folder / "host_vars/same.yml").read_text(), VaultSecret(b"any"))
        (folder / "host_vars/same.yml").write_bytes(sealed)
        return ansible

    preview = checkout("one", "1.0", "hunter2").run("edgeops.maintenance.preview", maintain_report_dir="out")
    assert "To bind a run" not in preview.output and "'Choose'" in preview.output, preview.output
    assert "hunter2" not in (tmp_path / "one/out/plan.json").read_text()

    other = checkout("two", "1.1", "hunter3")
    write(other.folder, {f"{host}/{edited}": "# edited" for host, (_, edited, _) in EDITS.items()})
    (other.folder / "same/run.sh").write_bytes("\ufeffone\r\ntwo\r\n".encode())
    with (other.folder / "same/work.yml").open("a") as file:
        file.write("\n")
    outcome = other.run(MAINTAIN, maintain_plan=str(tmp_path / "one/out/plan.json"), maintain_report_dir="out")
    told = blockers_of(other.folder / "out")
    assert "has the task 'Choose'" in told.pop("unknown"), outcome.output
    assert told == {
        **dict.fromkeys(EDITS, "The file of maintain_tasks has changed since the plan was made."),
        "variable": "The variable version, which your tasks use, has changed since the plan was made.",
    }


def test_a_plan_of_the_first_release_binds_what_it_has(tmp_path):
    shutil.copytree(CHECKOUT / "tests/unit/compatibility/stored/format-1/plan-with-tasks", tmp_path, dirs_exist_ok=True)
    ansible = Ansible(tmp_path, {"a": OFFLINE, "stranger": OFFLINE})

    def told(**variables):
        change = {
            "maintain_tasks": "work.yml",
            "maintain_id": "CHG-1",
            "maintain_soak": 1,
            "maintain_plan": "plan.json",
        }
        ansible.run(MAINTAIN, **change | variables, maintain_report_dir="out")
        return blockers_of(tmp_path / "out")

    assert told() == {"stranger": "It is not in the approved plan."}
    (tmp_path / "inner.yml").write_text("[]")
    assert told(maintain_id="CHG-2")["a"] == (
        "maintain_id is CHG-2, and the plan has CHG-1. The file of maintain_tasks has changed since the plan was made."
    )


def test_no_preview_loses_a_plan_and_one_with_blockers_offers_none(roll):
    def preview(**variables):
        change = {
            "maintain_action": "reboot",
            "maintain_hosts": "node-a",
            "maintain_report_dir": str(roll.folder / "out"),
        }
        return re.findall(r"-e maintain_plan=(\S+)", roll.run("preview", **change | variables).output)

    (first,) = map(Path, preview(maintain_id="CHG-1"))
    approved = first.read_text()
    (second,) = map(Path, preview(maintain_id="CHG-2"))
    assert (first.read_text(), json.loads(second.read_text())["id"]) == (approved, "CHG-2")

    roll.site.add(m.pod("bare", "node-a"))
    assert preview(maintain_id="CHG-1") == []
    assert approved in [file.read_text() for file in (roll.folder / "out").rglob("plan*.json")]
