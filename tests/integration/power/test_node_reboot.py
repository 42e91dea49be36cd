"""A node's reboot through its BMC: the record on the Node keeps it to one reset, whoever runs and however often."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab import manifests
from lab.crds import short_crd
from lab.drained_node import STATE, Node
from lab.playbooks import Ansible
from lab.processes import free_port, until
from lab.redfish import drop_reply, drop_request, refuse
from support import attempt, codes, fail, succeed

HOSTS = "/apis/metal3.io/v1alpha1/namespaces/default/baremetalhosts"


@pytest.fixture
def node(site, make_bmc):
    site.kubelet.boot_seconds, usual = 0.2, site.kubelet.boot_seconds
    yield Node(site, make_bmc)
    site.kubelet.boot_seconds = usual


def test_the_intent_is_recorded_before_the_reset_and_the_proof_after_it(node):
    seen = []
    node.bmc.misbehave("POST", lambda request, handle: (seen.append(node.intent), handle())[1])
    result = node.reboot()
    assert (seen[0]["boot_id"], seen[0]["count"], seen[0]["proved"]) == (node.first_boot, 1, "")
    assert node.first_boot != result["boot_id"] == node.boot_id == node.intent["new_boot_id"]
    assert node.bmc.resets == ["ForceRestart"]
    assert codes(result["cautions"]) == ["unflushed_data"]


def test_a_second_run_changes_nothing(node):
    node.reboot()
    node.site.plane.forget_requests()
    assert not node.reboot(recover=True)["changed"]
    assert (node.bmc.resets, node.site.plane.writes()) == (["ForceRestart"], [])


def test_another_reboot_is_allowed_only_when_the_last_is_over(node):
    def progress(**news):
        return succeed("node_progress", kubeconfig=node.site.kubeconfig, name="node-a", **news)

    ticket = node.step("begin")["ticket"]
    assert not progress(allow_reboot=True)["changed"]
    assert not node.step("begin")["ticket"]["reset"]
    node.step("finish", ticket=ticket)
    progress(done="reboot")
    assert progress(allow_reboot=True)["changed"]
    record = json.loads(node.site.api.get("/api/v1/nodes/node-a")["metadata"]["annotations"][STATE])
    assert (record["reboot"], record["done"]) == ({}, ["reboot"])
    assert node.reboot()["confirmed"]
    assert len(node.bmc.resets) == 2


def test_a_new_boot_id_is_not_enough_until_the_node_is_ready(node):
    def boot_without_becoming_ready():
        node.site.kubelet.halt("node-a")
        node.site.api.patch("/api/v1/nodes/node-a/status", {"status": {"nodeInfo": {"bootID": "another"}}})

    node.bmc.on_reset = boot_without_becoming_ready
    assert "to be Ready" in node.reboot(fail, timeout=3)["msg"]
    node.site.kubelet.boot("node-a")
    assert node.reboot()["confirmed"]
    assert node.bmc.resets == ["ForceRestart"]


def test_a_lost_reply_is_settled_by_the_boot_id(node):
    node.bmc.misbehave("POST", drop_reply, times=5)
    assert node.reboot()["confirmed"]
    assert node.bmc.resets == ["ForceRestart"]


@pytest.mark.parametrize("trouble", ["ignored", "lost"])
def test_a_reset_without_effect_fails_and_only_recover_sends_one_more(node, trouble):
    node.bmc.ignores_resets = True
    node.bmc.misbehave("POST", drop_request, times=2 * (trouble == "lost"))
    for recover, resets in ((False, 1), (False, 1), (True, 2), (True, 2)):
        assert "a new boot id" in node.reboot(fail, recover=recover, timeout=3)["msg"]
        assert len(node.bmc.resets) == node.intent["count"] == resets
    assert node.intent["recovered"]


def test_recover_resets_a_hung_node_without_lockdown_and_only_once(node):
    node.site.kubelet.halt("node-a")
    ticket = node.step("begin", lockdown=True, recover=True)["ticket"]
    assert (ticket["reset"], ticket["lockdown"], ticket["uses_host"]) == (True, False, False)
    assert not node.step("begin", recover=True)["ticket"]["reset"]
    assert node.step("finish", ticket=ticket)["confirmed"]


def test_of_racing_runs_one_sends(node):
    # Threads stand in for the runs, and the kubernetes library shares a kubeconfig's temporary files between threads.
    plane = node.site.plane
    node.options.update(kubeconfig=None, host=plane.url, api_key=plane.tokens["operator"], ca_cert=plane.authority.cert)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: node.reboot(), range(4)))
    assert {result["boot_id"] for result in results} == {node.boot_id}
    assert node.bmc.resets == ["ForceRestart"]


@pytest.mark.parametrize("status", [409, 503])
def test_a_refused_reset_is_withdrawn_so_that_the_next_run_sends_it(node, status):
    node.bmc.misbehave("POST", refuse(status))
    assert "was not reset, and stays on" in node.reboot(fail)["msg"]
    assert (node.intent, node.bmc.boots) == ({}, [])
    node.reboot()
    assert len(node.bmc.boots) == 1


def test_a_lockdown_that_has_run_out_gets_no_reset(node):
    ticket = node.step("begin", lockdown=True)["ticket"]
    assert "Raise undo_after" in node.step("finish", fail, ticket=ticket, lockdown_left=-1)["msg"]
    assert (node.intent, node.bmc.resets) == ({}, [])


def test_a_run_cut_off_between_off_and_on_is_finished_by_the_next(node):
    node.step("begin", disable_power_off=False)
    node.bmc.system["PowerState"] = "Off"
    node.site.kubelet.halt("node-a")
    assert node.reboot(disable_power_off=False)["confirmed"]
    assert node.bmc.resets == ["On"]


def test_the_api_server_may_go_down_with_the_node(node):
    node.record(phase="drained", in_place=True)
    ticket = node.step("begin", lockdown=True)["ticket"]
    assert ticket["stop_containers"]
    node.bmc.on_reset = lambda: None
    node.site.plane.api_server.stop()
    with ThreadPoolExecutor(1) as pool:
        finish = pool.submit(node.step, "finish", ticket=ticket, lockdown_left=300, timeout=300)
        try:
            until(lambda: node.bmc.resets, "the reset")
        finally:
            node.site.plane.start_api_server()
        node.site.kubelet.reboot("node-a")
        assert finish.result()["boot_id"] == node.boot_id != node.first_boot


def test_a_node_with_workloads_is_not_reset(node):
    node.site.add(manifests.pod("late", "node-a"))
    assert node.step("begin", fail)["blockers"]
    assert (node.intent, node.bmc.resets) == ({}, [])


def test_etcd_itself_is_asked_in_the_last_look_before_the_reset(node):
    result = node.step("begin", fail, etcd_endpoints=[f"https://127.0.0.1:{free_port()}"])
    assert "No voting etcd member answered" in result["msg"]
    assert (node.intent, node.bmc.resets) == ({}, [])


def test_a_bmc_that_is_set_to_graceful_is_not_forced_by_the_roles_default(node):
    node.bmc.options["restart"] = "graceful"
    assert node.reboot(restart="force")["cautions"] == []
    assert node.bmc.resets == ["GracefulRestart"]


def test_check_mode_writes_nothing(node):
    result = node.reboot(check_mode=True)
    assert [action["what"] for action in result["actions"]] == ["send ForceRestart"]
    assert (node.bmc.resets, node.site.plane.writes()) == ([], [])


def test_an_unreadable_intent_is_left_alone(node):
    node.record(reboot={"count": "one"})
    assert "left untouched" in node.step("begin", fail)["msg"]
    assert (node.bmc.resets, node.site.plane.writes()) == ([], [])


def test_the_check_reports_all_blockers_together(node):
    node.bmc.offer("On", "ForceOff")
    result = node.step("check", fail, switches_network=True)
    assert codes(result["blockers"]) == ["no_restart_type", "switching_while_on"]


@pytest.mark.parametrize("consent", [{"allow_disabling_power_off": True}, {"disable_power_off": False}])
def test_switching_the_network_needs_consent_only_where_power_off_is_disabled(node, consent):
    assert node.step("check", switches_network=True, **consent)["ticket"]["reset"]


def test_only_when_every_source_allows_it_is_the_power_cut(node):
    node.annotate("edgeops.maintenance/disable-power-off", "false")
    node.reboot(disable_power_off=False)
    assert node.bmc.resets == ["ForceOff", "On"]


@pytest.mark.parametrize("source", ["bmc", "true", "ture", "metal3 by address", "metal3 by uid"])
def test_any_source_that_disables_power_off_wins(node, source, request):
    if source == "bmc":
        node.bmc.options["disable_power_off"] = True
    elif source.startswith("metal3"):
        node.site.plane.install_crds([short_crd("metal3.io/v1alpha1", "BareMetalHost")])
        address = node.bmc.url.replace("https", "redfish") if "address" in source else "redfish://bmc.example"
        spec = {"disablePowerOff": True, "bmc": {"address": address}}
        machine = node.site.api.call(
            "POST",
            HOSTS,
            {"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": "r1"}, "spec": spec},
        )
        request.addfinalizer(lambda: node.site.api.delete(f"{HOSTS}/r1"))
        if "uid" in source:
            labels = {"metal3.io/uuid": machine["metadata"]["uid"]}
            node.site.api.patch("/api/v1/nodes/node-a", {"metadata": {"labels": labels}})
        until(lambda: attempt("reboot_step", step="check", **node.options).get("ticket"), "discovery")
    else:
        node.annotate("edgeops.maintenance/disable-power-off", source)
    node.reboot(disable_power_off=False)
    assert node.bmc.resets == ["ForceRestart"]


@pytest.mark.long
def test_the_role_needs_no_connection_to_the_host_and_works_through_real_modules(node, tmp_path):
    """`edgeops_in_process` false runs the real modules, as on a bastion."""
    host = {"ansible_host": "127.0.0.1", "ansible_port": free_port(), "maintain_bmc": node.bmc.options}
    node.annotate(STATE, None)
    node.site.api.patch("/api/v1/nodes/node-a", {"spec": {"unschedulable": None}})
    outcome = Ansible(tmp_path, {"node-a": host}).run(
        "edgeops.maintenance.maintain",
        "-vvvv",
        edgeops_in_process=False,
        maintain_kubeconfig=node.site.kubeconfig,
        maintain_action="reboot",
        maintain_lockdown="false",
    )
    outcome.succeeded()
    assert (node.bmc.resets, node.boot_id != node.first_boot) == (["GracefulRestart"], True)
    assert "SSH:" not in outcome.output and node.bmc.options["password"] not in outcome.output


@pytest.mark.slow
def test_a_failure_after_lockdown_takes_the_intent_back_and_the_next_run_finishes(node, host, tmp_path):
    switching = [{"ansible.builtin.fail": {"msg": "The switch said {{ '{{ no }}' }}."}, "when": "broken"}]
    (tmp_path / "switch.yml").write_text(json.dumps(switching))
    variables = {
        "maintain_bmc": node.bmc.options,
        "maintain_kubeconfig": node.site.kubeconfig,
        "maintain_action": "reboot",
        "maintain_id": "change-1",
        "maintain_switch_tasks": "switch.yml",
        "maintain_allow_disabling_power_off": True,
    }
    ansible = Ansible(tmp_path, {"node-a": host.variables | variables})
    outcome = ansible.run("edgeops.maintenance.maintain", broken=True)
    assert outcome.code and "A task failed. The machine was not reset" in outcome.output, outcome.output
    assert "can send one.\n  The switch said {{ no }}." in outcome.output, outcome.output
    assert (node.intent, node.bmc.resets, host.answers()) == ({}, [], False)
    # Sooner than its timer would bring it back.
    host.reset()
    ansible.run("edgeops.maintenance.maintain", broken=False).succeeded()
    assert (node.bmc.resets, host.record) == (["ForceRestart"], ["stop kubelet"] * 2)


def test_the_node_that_the_task_runs_on_is_refused_even_without_lockdown(node):
    here = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    node.site.api.patch("/api/v1/nodes/node-a/status", {"status": {"nodeInfo": {"bootID": here}}})
    assert codes(node.step("begin", fail)["blockers"]) == ["drives_itself"]
    assert (node.site.plane.writes(), node.bmc.resets) == ([], [])
