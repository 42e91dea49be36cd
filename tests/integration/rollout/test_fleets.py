"""Which site goes first, and what stops the others."""

import json
import socket
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from lab.playbooks import Ansible

LOCAL = {"ansible_connection": "local"}


def plain_sites(roll, **own):
    roll.hosts = {name: LOCAL | {"maintain_site": name} | variables for name, variables in own.items()}


def window_in(roll, hours):
    start = (datetime.now(UTC) + timedelta(hours=hours)).isoformat(timespec="seconds")
    return {"name": f"in-{hours}", "store": str(roll.folder / "windows"), "start": start, "duration": "3h"}


def test_a_canary_by_number_is_a_site_that_may_work_now(roll):
    plain_sites(roll, a={"maintain_window": window_in(roll, 5)}, b={"maintain_window": window_in(roll, -1)}, c={})
    roll.run(maintain_canaries=1, maintain_tasks=roll.tasks("work.yml", roll.logging())).succeeded()
    assert (roll.log(), roll.outcomes()) == (["b ran", "c ran"], ["deferred", "done", "done"])


def test_another_site_goes_alone_if_the_named_canary_needs_nothing(roll):
    plain_sites(roll, a={}, b={}, c={}, d={})
    outcome = roll.run(
        maintain_canaries="a",
        maintain_batches="100%",
        maintain_max_failures="100%",
        maintain_check_tasks=roll.tasks("check.yml", {"set_fact": {"maintain_needed": "{{ maintain_site != 'a' }}"}}),
        maintain_tasks=roll.tasks("work.yml", roll.logging(), {"fail": {}}),
    )
    assert (outcome.code, roll.log()) == (2, ["b ran"])
    assert roll.outcomes() == ["current", "failed", "not_started", "not_started"]


def test_an_offline_site_is_one_site_with_its_name_and_stops_nobody(roll):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        kubeconfig = yaml.safe_load(Path(roll.site.kubeconfig).read_text())
        kubeconfig["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{unused.getsockname()[1]}"
        (roll.folder / "offline").write_text(yaml.safe_dump(kubeconfig))
        groups = {
            "lima": {"hosts": dict.fromkeys("xyz"), "vars": {"maintain_kubeconfig": str(roll.folder / "offline")}},
            "oslo": {"hosts": roll.hosts},
        }
        ansible = roll.ansible()
        ansible.inventory.write_text(json.dumps({"all": {"children": groups}}, default=str))
        outcome = ansible.run("edgeops.maintenance.maintain", maintain_action="reboot", maintain_max_failures=0)
    assert (outcome.code, roll.resets()) == (2, [1, 1, 1])
    rows = [(row["site"], row["outcome"]) for row in roll.rows().values()]
    assert rows == [("lima", "unreachable")] * 3 + [("oslo", "done")] * 3


def test_a_paused_site_is_no_canary_and_its_window_stays_shut(roll):
    roll.run("pause").succeeded()
    roll.hosts = {name: own | {"maintain_window": window_in(roll, -1)} for name, own in roll.hosts.items()}
    roll.hosts["zagreb"] = LOCAL
    work = roll.tasks("work.yml", roll.logging())
    roll.run(maintain_canaries=1, maintain_tasks=work, maintain_turn_timeout=1).succeeded()
    assert roll.log() == ["zagreb ran"] and roll.rows()["node-a"]["outcome"] == "deferred"
    assert not list((roll.folder / "windows").glob("window-*.json"))


def test_pause_finds_the_cluster_of_an_inventory_for_upgrades(site, tmp_path):
    site.two_and_a_witness()
    ansible = Ansible(tmp_path, {"sno": {"upgrade_kubeconfig": site.kubeconfig}})
    ansible.run("edgeops.maintenance.pause").succeeded()
    leases = site.api.list("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases")
    assert "edgeops-maintenance-pause" in [lease["metadata"]["name"] for lease in leases]


def test_a_silent_host_is_not_taken_for_one_without_a_kubelet(roll):
    roll.hosts = {"node-a": {"maintain_bmc": roll.bmcs["node-a"].options, "maintain_restart": "graceful"}}
    assert roll.run(maintain_action="reboot", maintain_timeout=20).code == 2
    assert (roll.outcomes(), roll.resets()) == (["unreachable"], [0, 0, 0])


def test_the_role_keeps_the_order_of_sites_that_is_not_the_inventorys(roll):
    plain_sites(roll, a={}, b={}, c={})
    play = [{"hosts": "all", "gather_facts": False, "roles": ["edgeops.maintenance.maintain"]}]
    work = roll.tasks("work.yml", roll.logging())
    roll.ansible().run(play, "--forks=1", maintain_canaries="c", maintain_tasks=work).succeeded()
    assert roll.log() == ["c ran", "a ran", "b ran"]
