"""Nodes that cannot take the usual lockdown and hard reset."""

import json
import subprocess
import sys

import pytest

from lab.crds import short_crd
from lab.drained_node import STATE, Node
from lab.playbooks import Ansible
from lab.processes import free_port
from lab.programs import CHECKOUT
from support import PLUGINS, codes, fail

INFRASTRUCTURES = "/apis/config.openshift.io/v1/infrastructures"
NODE_A = "/api/v1/nodes/node-a"


@pytest.fixture
def fenced(site, make_bmc):
    site.kubelet.boot_seconds = 0.2
    site.plane.install_crds([short_crd("config.openshift.io/v1", "Infrastructure", namespaced=False)])
    cluster = {"metadata": {"name": "cluster"}, "status": {"controlPlaneTopology": "DualReplica"}}
    site.api.call("POST", INFRASTRUCTURES, {"apiVersion": "config.openshift.io/v1", "kind": "Infrastructure"} | cluster)
    node = Node(site, make_bmc, "management")
    del node.options["lockdown"]
    yield node
    site.api.delete(f"{INFRASTRUCTURES}/cluster")


@pytest.mark.parametrize(
    ("asked", "lockdown", "reset", "caution"),
    [
        ({}, False, "GracefulRestart", "fencing"),
        ({"lockdown": True}, True, "GracefulRestart", "may_be_fenced"),
        ({"restart": "force"}, False, "ForceRestart", "may_be_fenced"),
    ],
)
def test_with_fencing_only_what_is_asked_for_by_name_is_harsh(fenced, asked, lockdown, reset, caution):
    begun = fenced.step("begin", **asked)
    assert (begun["ticket"]["lockdown"], codes(begun["cautions"])) == (lockdown, [caution])
    assert "peer powers it off" in begun["cautions"][0]["message"]
    fenced.step("finish", ticket=begun["ticket"], **asked)
    assert fenced.bmc.resets == [reset]


@pytest.mark.parametrize("asked", [{}, {"lockdown": True}])
def test_a_real_module_tells_the_default_from_a_given_value_too(fenced, asked):
    options = {"step": "check", **fenced.options, **asked}
    done = subprocess.run(
        [sys.executable, "-m", f"{PLUGINS}.modules.operation"],
        input=json.dumps({"ANSIBLE_MODULE_ARGS": {"name": "reboot_step", "options": options}}),
        cwd=CHECKOUT / ".dev",
        capture_output=True,
        text=True,
    )
    assert json.loads(done.stdout)["ticket"]["lockdown"] == bool(asked)


def test_with_fencing_maintain_reboots_in_band_and_keeps_the_graceful_restart_in_reserve(fenced):
    begun = fenced.step("begin", prefer_shutdown=True)
    assert (begun["ticket"]["in_band"], begun["cautions"]) == (True, [])
    fenced.step("finish", ticket=begun["ticket"], host_silent=True)
    assert fenced.bmc.resets == ["GracefulRestart"]


def test_with_fencing_what_has_no_clean_way_is_refused_with_the_reason(fenced):
    switching = {"switches_network": True, "allow_disabling_power_off": True}
    assert codes(fenced.step("check", fail, **switching)["blockers"]) == ["fencing"]
    assert fenced.step("check", lockdown=True, **switching)["ticket"]["lockdown"]
    fenced.site.kubelet.halt("node-a")
    assert codes(fenced.step("check", fail, recover=True)["blockers"]) == ["fencing"]
    assert fenced.step("check", recover=True, restart="force")["ticket"]["forced"]
    fenced.bmc.offer("On", "ForceRestart")
    assert codes(fenced.step("check", fail)["blockers"]) == ["fencing", "no_restart_type"]


def maintain(node, folder, **variables):
    """On a host whose SSH port is closed."""
    node.annotate(STATE, None)
    node.site.api.patch(NODE_A, {"spec": {"unschedulable": None}})
    host = {"ansible_host": "127.0.0.1", "ansible_port": free_port(), "maintain_bmc": node.bmc.options}
    change = {"maintain_kubeconfig": node.site.kubeconfig, "maintain_action": "reboot"}
    return Ansible(folder, {"node-a": host}).run("edgeops.maintenance.maintain", **change, **variables)


@pytest.mark.slow
@pytest.mark.parametrize(("asked", "reset"), [({}, "GracefulRestart"), ({"maintain_restart": "force"}, "ForceRestart")])
def test_the_roles_defaults_do_not_count_as_asking(fenced, tmp_path, asked, reset):
    maintain(fenced, tmp_path, **asked).succeeded()
    assert fenced.bmc.resets == [reset]


def running(site, make_bmc, os_image):
    node = Node(site, make_bmc)
    del node.options["lockdown"]
    site.api.patch(f"{NODE_A}/status", {"status": {"nodeInfo": {"osImage": os_image}}})
    return node


@pytest.mark.parametrize(
    ("os_image", "asked", "code"),
    [
        ("Talos (v1.11.2)", {}, "no_shell"),
        ("Talos (v1.11.2)", {"lockdown": True}, "no_shell"),
        ("Talos (v1.11.2)", {"bmc": None}, "no_shell"),
        ("Talos (v1.11.2)", {"prefer_shutdown": True}, "no_shell"),
        ("Harvester v1.6.1", {}, "python_too_old"),
    ],
)
def test_what_the_node_shows_is_refused_and_the_remedy_works(site, make_bmc, os_image, asked, code):
    node = running(site, make_bmc, os_image)
    result = node.step("check", fail, **asked)
    assert codes(result["blockers"]) == [code]
    assert os_image in result["msg"] and "Set maintain_lockdown to false" in result["msg"]
    assert not node.step("check", lockdown=False, restart="graceful")["ticket"]["uses_host"]


@pytest.mark.parametrize(
    ("os_image", "asked"),
    [("Harvester v1.10.0", {}), ("Harvester v1.6.1", {"lockdown": True}), ("Harvester v1.6.1", {"bmc": None})],
)
def test_otherwise_the_host_itself_is_asked(site, make_bmc, os_image, asked):
    assert running(site, make_bmc, os_image).step("check", **asked)["ticket"]["uses_host"]


@pytest.mark.slow
def test_maintain_refuses_talos_before_any_write_or_connection(site, make_bmc, tmp_path):
    outcome = maintain(running(site, make_bmc, "Talos (v1.11.2)"), tmp_path)
    assert outcome.code and "has no SSH and no shell" in outcome.output and "does not answer" not in outcome.output
    assert site.plane.writes() == []


OLD_PYTHON = """#!/bin/sh
[ "$1" = -V ] && echo "Python 3.6.15" && exit
cat > /dev/null
echo "SyntaxError: future feature annotations is not defined" >&2; exit 1
"""


@pytest.mark.parametrize(("script", "code"), [(OLD_PYTHON, "python_too_old"), (None, "no_python")], ids=["3.6", "none"])
def test_a_host_without_the_python_for_lockdown_is_told_so(host, bmc, play, script, code):
    python = host.folder / "bin/python3"
    if script:
        python.write_text(script)
        python.chmod(0o755)
    result = play(host.variables | {"ansible_python_interpreter": str(python)}, "reboot", bmc=bmc.options)
    assert codes(result["blockers"]) == [code] and "Set maintain_lockdown to false" in result["msg"]
    assert (host.record, bmc.resets) == ([], [])


@pytest.mark.slow
def test_an_in_band_reboot_needs_no_python(host, play):
    variables = host.variables | {"ansible_python_interpreter": str(host.folder / "bin/python3")}
    assert play(variables, "reboot")["boot_id"] == host.boot_id
    assert host.record == ["reboot"]
