"""The playbooks inside a window."""

import json

import pytest

from lab.kytos import metro
from lab.playbooks import Ansible
from support import succeed

MAINTAIN = "edgeops.maintenance.maintain"


@pytest.fixture
def window(kytos, tmp_path):
    return metro.build(kytos) | {"store": str(tmp_path / "store")}


@pytest.fixture
def ansible(site, tmp_path):
    for name in ("one", "two"):
        site.add_node(name)
    common = {
        "maintain_kubeconfig": site.kubeconfig,
        "maintain_id": "CHG-1",
        "maintain_report_dir": tmp_path / "report",
    }
    return Ansible(tmp_path / "run", {name: {"ansible_connection": "local", **common} for name in ("one", "two")})


def report(tmp_path, suffix):
    (file,) = (tmp_path / "report").rglob(f"report.{suffix}")
    return file.read_text()


@pytest.mark.slow
def test_a_run_is_deferred_then_works_inside_the_window_then_changes_nothing(ansible, kytos, site, window, tmp_path):
    setups = json.dumps([circuit["primary_path"] for circuit in kytos.eline.live()])
    site.plane.forget_requests()
    ansible.run(MAINTAIN, maintain_window=window, maintain_window_estimate="3h").succeeded()
    assert "deferred" in report(tmp_path, "md")
    assert (kytos.writes(), site.plane.writes()) == ([], [])

    work = tmp_path / "work.yml"
    look = {"edgeops.maintenance.window_info": {"store": window["store"]}, "register": "seen"}
    work.write_text(json.dumps([look, {"ansible.builtin.assert": {"that": "seen.windows[0].state == 'started'"}}]))
    ansible.run(MAINTAIN, maintain_window=window, maintain_tasks=work).succeeded()
    assert [write.method for write in kytos.writes()].count("POST") == 1
    assert json.dumps([circuit["primary_path"] for circuit in kytos.eline.live()]) == setups
    assert (kytos.maintenance.windows, kytos.caught) == ({}, [])
    assert all(circuit["active"] for circuit in kytos.eline.live())
    assert "Path after the move: " in report(tmp_path, "html")

    writes = len(kytos.writes())
    assert ansible.run(MAINTAIN, maintain_window=window).succeeded().changed == 0
    assert len(kytos.writes()) == writes


@pytest.mark.slow
def test_a_failed_test_plan_keeps_services_away_until_restore(ansible, kytos, window, tmp_path):
    succeed("window", **window)
    named, tests = (
        {"name": window["name"], "store": window["store"], "kytos_token": "kytos-secret"},
        tmp_path / "tests.yml",
    )
    tests.write_text(json.dumps([{"ansible.builtin.fail": {"msg": "no light on the fibre"}}]))
    outcome = ansible.run(
        MAINTAIN, "-vvvv", "--limit", "one", "-e", f"@{_vars(tmp_path, named)}", maintain_window_test_tasks=tests
    )
    assert outcome.code != 0
    assert "no light on the fibre" in report(tmp_path, "md")
    assert "kytos-secret" not in outcome.output + report(tmp_path, "json")
    assert [circuit["name"] for circuit in kytos.eline.live() if not circuit["enabled"]] == ["render-farm"]
    assert kytos.maintenance.held()

    # The node has finished, but the tests are still owed. Their file is found beside the inventory too.
    (ansible.folder / "fibre.yml").write_text(json.dumps([{"ansible.builtin.fail": {"msg": "still dark"}}]))
    again = ansible.run(MAINTAIN, "--limit", "one", maintain_window=named, maintain_window_test_tasks="fibre.yml")
    assert "circuits stay moved. A task failed.\n  still dark" in again.output
    assert kytos.maintenance.held()

    ansible.run("edgeops.maintenance.restore", maintain_window=named).succeeded()
    assert all(circuit["active"] for circuit in kytos.eline.live())
    assert kytos.maintenance.windows == {}


def _vars(folder, window):
    """In a file, as Ansible prints its command line at -vvvv."""
    (folder / "vars.json").write_text(json.dumps({"maintain_window": window}))
    return folder / "vars.json"
