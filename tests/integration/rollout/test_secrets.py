"""No secret leaves a run, no name is garbled for one, and the commands that a failed run prints work."""

import base64
import json
import re
import subprocess
import zlib
from pathlib import Path

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from lab import tools
from lab.playbooks import BIN, Ansible
from lab.web import Reply, WebServer

MAINTAIN = "edgeops.maintenance.maintain"
CORES = ["ours", *(tool for tool in tools.TOOLS if "core" in tool)]
STATE = "edgeops.maintenance/state"


def on_the_controller(script, name="Flash"):
    shell = {"cmd": script, "executable": "bash"}
    return {"name": name, "ansible.builtin.shell": shell, "delegate_to": "localhost"}


def encrypted(text):
    return VaultLib().encrypt(text, VaultSecret(b"open sesame")).decode()


def test_the_secrets_that_the_users_roles_and_tasks_bring_are_masked(tmp_path):
    ansible = Ansible(
        tmp_path, {"edge": {"ansible_connection": "local"}}, {"ANSIBLE_ROLES_PATH": str(tmp_path / "roles")}
    )
    inline = encrypted("Zq7-inline").replace("\n", "\n      ")
    files = {
        "password": "open sesame",
        "sealed.yml": encrypted("licence: Zq7-included"),
        "roles/db/defaults/main.yml": "db_password: Zq7-default\ndb_name: the-orders",
        "roles/db/vars/main.yml": encrypted("dsn: Zq7-of-a-role"),
        "roles/db/tasks/main.yml": "- fail: {msg: '{{ licence }} {{ db_password }} {{ dsn }} {{ own }} {{ db_name }}'}",
        "work.yml": f"- include_vars: sealed.yml\n- include_role: name=db\n  vars:\n    own: !vault |\n      {inline}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    change = {
        "maintain_tasks": "work.yml",
        "maintain_action": "none",
        "maintain_become": False,
        "maintain_report_dir": "out",
    }
    outcome = ansible.run(MAINTAIN, "--vault-password-file", "password", **change)
    for text in (outcome.output, (tmp_path / "out/report.json").read_text()):
        assert "the-orders" in text and "Zq7" not in text, outcome.output


def written_to(site):
    return json.dumps([request.get("requestObject") for request in site.plane.requests()])


@pytest.mark.slow
@pytest.mark.parametrize("core", CORES)
def test_what_a_failed_task_prints_has_no_secret_anywhere(roll, core):
    heard = []
    chat = WebServer(lambda request: heard.append(request.json()) or Reply(200))
    # Each secret holds Zq7.
    hosts = {host: dict(own) for host, own in roll.hosts.items()}
    hosts["node-a"] |= {
        "maintain_kubeconfig": Path(roll.site.kubeconfig).read_text(),
        "maintain_bmc": {"address": "redfish://127.0.0.1:1", "username": "ops", "password": 'it\'s "Zq7" $bmc'},
        "maintain_notify": chat.url.replace("http", "json") + "/Zq7-hook-path",
        "ansible_become_password": "Zq7-become",
        "db_password": "{{ 'zq7-made' | capitalize }}",
        "database": "login {{ db_password }}",
    }
    hosts["witness"] |= {"maintain_bmc": {"address": "redfish://127.0.0.1:1", "password": "Zq7-of-a-peer"}}
    env = {"KYTOS_TOKEN": "Zq7-from-awx", "ANSIBLE_SHOW_CUSTOM_STATS": "1", "ANSIBLE_LOG_PATH": "ansible.log"}
    ansible = Ansible(roll.folder / "first", hosts, env)
    ansible.programs = BIN if core == "ours" else tools.environment(core)
    (ansible.folder / "password").write_text("open sesame")
    (ansible.folder / "group_vars/all").mkdir(parents=True)
    (ansible.folder / "group_vars/all/vault.yml").write_text(encrypted("licence: Zq7-in-a-vault"))
    inline = encrypted("Zq7-inline").replace("\n", "\n  ")
    (ansible.folder / "group_vars/all/plain.yml").write_text(f"community: !vault |\n  {inline}")
    values = [
        *("maintain_bmc.password", "maintain_bmc.password | urlencode", "hostvars.witness.maintain_bmc.password"),
        *("('ops:' ~ maintain_bmc.password) | b64encode", "maintain_notify", "ansible_become_password", "database"),
        *("licence", "community", "(maintain_kubeconfig | from_yaml).users[0].user.token"),
    ]
    words = " ".join(f"{{{{ ({value}) | quote }}}}" for value in values)
    roll.tasks("flash.yml", on_the_controller(f'set -x; : {words} "$KYTOS_TOKEN" the-disk-died; false'))
    tasks = roll.tasks("work.yml", {"ansible.builtin.include_tasks": "flash.yml"})

    outcome = ansible.run(MAINTAIN, "--vault-password-file", "password", maintain_tasks=tasks, maintain_id="CHG-1")
    chat.stop()

    assert outcome.code and roll.outcomes()[0] == "failed", outcome.output[-4000:]
    packed = re.search(r'"packed": "([^"]+)"', outcome.output)[1]
    texts = {
        "console": outcome.output,
        "chat": json.dumps(heard),
        "artifact": zlib.decompress(base64.b64decode(packed)).decode(),
        **{file.name: file.read_text() for file in ansible.folder.glob("maintenance-reports/*/report.*")},
        "log": (ansible.folder / "ansible.log").read_text(),
    }
    token = yaml.safe_load(hosts["node-a"]["maintain_kubeconfig"])["users"][0]["user"]["token"]
    login = base64.b64encode(f"ops:{hosts['node-a']['maintain_bmc']['password']}".encode()).decode()
    for place, text in texts.items():
        assert "the-disk-died" in text, place
        assert not [secret for secret in ("Zq7", token, login) if secret in text], place
    cluster = written_to(roll.site)
    assert "The task 'Flash' failed" in cluster and "Zq7" not in cluster
    assert "the-disk-died" not in cluster


@pytest.mark.parametrize("in_process", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_password_that_is_part_of_a_name_garbles_nothing(site, tmp_path, in_process):
    for node in ("edge", "edge-1"):
        site.add_node(node)
    kubeconfig = yaml.safe_load(Path(site.kubeconfig).read_text())
    kubeconfig["users"][0]["user"] |= {"username": "ops", "password": "edge"}
    own = {"maintain_kubeconfig": kubeconfig, "maintain_site": "edge", "edgeops_in_process": in_process}
    ansible = Ansible(tmp_path, {"edge": own, "edge-1": own}, {"BMC_PASSWORD": "edge"})

    outcome = ansible.run(MAINTAIN, maintain_id="edge", maintain_reason="the login edge is old").succeeded()

    report = json.loads((tmp_path / "maintenance-reports/edge/report.json").read_text())
    rows = [(row["site"], row["name"], row["outcome"]) for row in report["hosts"]]
    assert sorted(rows) == [("edge", "edge", "done"), ("edge", "edge-1", "done")]
    assert "[edge-1] drained" in outcome.output and "edgeops.maintenance" in outcome.output
    assert "the login ******** is old" in written_to(site) and "login edge" not in written_to(site)


def test_a_preview_shows_no_password_of_firmware_nor_a_pasted_kubeconfig(roll):
    parameters = {"Oem": {"Maker": {"SharePassword": "Zq7-share", "Unlock": "Zq7-unlock"}}}
    firmware = [{"component": "BIOS", "version": "9", "image": "https://127.0.0.1:1/a.bin", "parameters": parameters}]
    pasted = "apiVersion: v1 users: - name: a user: token: Zq7-token clusters: - cluster: server: https://127.0.0.1:1"
    hosts = {"node-a": roll.hosts["node-a"] | {"maintain_firmware": firmware}, "other": {"maintain_kubeconfig": pasted}}
    ansible = Ansible(roll.folder / "first", hosts, {"ANSIBLE_SHOW_CUSTOM_STATS": "1"})

    outcome = ansible.run("edgeops.maintenance.preview", maintain_action="reboot")

    files = {file.name: file.read_text() for file in ansible.folder.glob("maintenance-reports/*/*.*")}
    assert "plan.json" in files and "BIOS" in files["report.json"], outcome.output[-4000:]
    assert [name for name, text in (files | {"console": outcome.output}).items() if "Zq7" in text] == []


@pytest.mark.slow
def test_the_printed_commands_work_in_a_shell(roll):
    def run_in_a_shell(command):
        done = subprocess.run(command, shell=True, cwd=ansible.folder, env=ansible.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr

    def printed_after(words):
        return failed.output.partition(words)[2].splitlines()[1]

    def record():
        return json.loads(roll.site.node("node-a")["metadata"].get("annotations", {}).get(STATE, "{}"))

    change, source = 'Bob\'s "big" change', roll.folder / "my files"
    source.mkdir()
    tasks = roll.tasks("work.yml", on_the_controller("test -e {{ my_source | quote }}/repaired"))
    hosts = {host: own | {"maintain_id": change, "maintain_tasks": tasks} for host, own in roll.hosts.items()}
    ansible = Ansible(roll.folder / "first", hosts)
    failed = ansible.run(MAINTAIN, "--limit", "node-a", "-e", f"my_source='{source}'")
    assert failed.code and record()["id"] == change

    undo = printed_after("undo what is left half done with:")
    assert undo.count("--limit") == 1
    run_in_a_shell(undo)
    assert not record() and not roll.site.node("node-a")["spec"].get("unschedulable")

    (source / "repaired").touch()
    run_in_a_shell(printed_after("and then continue with:"))
    assert roll.rows()["node-a"]["outcome"] == "done"
