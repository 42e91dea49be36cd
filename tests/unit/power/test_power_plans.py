import ast
import sys

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.bmc.base import Declined, Reading
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.bmc.media import Slot
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run
from ansible_collections.edgeops.maintenance.plugins.module_utils._power import servicing_plan
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.connection import connect
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.lockdown.network import Link, plan_cut
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.plan import evidence, plan_power
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.policy import describes
from hypothesis import given
from hypothesis import strategies as st

from lab.processes import free_port
from lab.programs import CHECKOUT

CUTS_POWER = ["ForceOff", "GracefulShutdown", "PowerCycle", "FullPowerCycle", "PushPowerButton", "Suspend", "Off"]
TYPES = [*CUTS_POWER, "On", "ForceOn", "ForceRestart", "GracefulRestart", "Nmi"]
offers = st.none() | st.lists(st.sampled_from(TYPES), unique=True)
powers = st.sampled_from(["on", "off", "powering_on", "powering_off", "paused", "unknown"])
restarts = st.sampled_from(["force", "graceful"])


@given(st.sampled_from(["on", "off", "rebooted"]), powers, offers, restarts, st.booleans())
def test_a_power_plan_keeps_its_promises(wanted, power, offered, restart, disabled):
    plan = plan_power("BMC", wanted, power, offered, restart, disabled)
    assert not (plan.blockers and plan.requests)
    assert offered is None or set(plan.requests) <= set(offered)
    if disabled:
        assert len(plan.requests) <= 1 and set(plan.requests).isdisjoint(CUTS_POWER)
    if restart == "graceful":
        assert set(plan.requests).isdisjoint({"ForceOff", "ForceRestart"})
    if wanted == "rebooted" and not plan.blockers:
        assert plan.requests[-1] in ("On", "ForceOn", "ForceRestart", "GracefulRestart")


@pytest.mark.parametrize("scheme", ["https", "ipmi"])
@pytest.mark.parametrize("reset_type", [*CUTS_POWER, "SomethingNew"])
def test_the_gate_itself_lets_no_power_cut_leave(scheme, reset_type):
    options = {
        "username": "u",
        "password": "p",
        "validate_certs": True,
        "ca_cert": None,
        "ciphers": None,
        "cipher_suite": None,
    }
    bmc = connect({**options, "address": f"{scheme}://127.0.0.1:{free_port()}"}, Run(5))
    with pytest.raises(Declined, match="disable_power_off is set"):
        bmc.send(reset_type)


@given(st.lists(st.sampled_from(["reboot", "power_on", "power_off", "insert_media", "tear_down"]), min_size=1), offers)
def test_a_sequence_never_cuts_power_and_tears_down_with_empty_slots(actions, offered):
    blank = dict.fromkeys(servicing_plan.STEP_OPTIONS)
    steps = [{**blank, "action": action, "image": "https://images/a.iso"} for action in actions]
    machine = servicing_plan.Machine("on", offered, [], [Slot("cd", ("cdrom",), None)])
    sequence = servicing_plan.plan_sequence(steps, machine, "force", True)
    assert [b.code for b in sequence.blockers].count("power_off_disabled") == actions.count("power_off")
    inserted = False
    for move in sequence.moves:
        inserted = {"insert": True, "eject": False}.get(move.verb, inserted)
        assert set(move.requests).isdisjoint(CUTS_POWER)
        assert not (inserted and move.verb == "power" and actions[move.step - 1] == "tear_down")


STATE, TIME = "BootProgress.LastState", "BootProgress.LastStateTime"


@pytest.mark.parametrize(
    ("before", "after", "restarted"),
    [
        ({STATE: "OSRunning"}, {STATE: "MemoryInitializationStarted"}, True),
        ({STATE: "OEM", TIME: "1970-01-21T01:08"}, {STATE: "OEM", TIME: "1970-01-21T01:09"}, True),
        ({STATE: "OSBootStarted", TIME: "2024-01-01"}, {STATE: "OSRunning", TIME: "2024-01-02"}, False),
        ({"Oem.Hpe.PostState": "InPost"}, {"Oem.Hpe.PostState": "FinishedPost"}, False),
        ({"LastResetTime": "2024-01-01"}, {"LastResetTime": "0000-00-00T00:00:00+00:00"}, False),
        ({"LastResetTime": "2024-01-01"}, {"LastResetTime": "1970-01-01T00:00:00+00:00"}, False),
        ({"LastResetTime": "1970-01-01T00:00:00+00:00"}, {"LastResetTime": "2024-01-01"}, True),
        ({"LastResetTime": "2024-01-01"}, {}, False),
    ],
)
def test_evidence(before, after, restarted):
    assert bool(evidence(Reading("on", before), Reading("on", after))) == restarted


@given(powers, st.dictionaries(st.sampled_from([STATE, TIME, "LastResetTime"]), st.text()))
def test_a_reading_that_stands_still_is_never_evidence(power, signs):
    assert evidence(Reading(power, signs), Reading(power, dict(signs))) == []


@pytest.mark.parametrize(
    ("host", "ours"),
    [
        ({"metadata": {"name": "node1"}}, True),
        ({"status": {"hardware": {"hostname": "node1.site.example"}}}, True),
        ({"metadata": {"name": "rack7", "namespace": "metal3"}}, True),
        ({"spec": {"bmc": {"address": "ipmi://bmc1"}}}, True),
        ({"spec": {"bmc": {"address": "redfish://bmc1/redfish/v1/Systems/2"}}}, False),
        ({"spec": {"bmc": {"address": "redfish://bmc2/redfish/v1/Systems/1"}}}, False),
        ({}, False),
    ],
)
def test_which_bare_metal_host_is_the_nodes(host, ours):
    node = {"metadata": {"name": "node1"}, "spec": {"providerID": "baremetalhost:///metal3/rack7/0123"}}
    assert describes({"metadata": {"name": "other"}, **host}, node, "https://bmc1/redfish/v1/Systems/1") == ours


LINKS = [
    Link(1, "lo", loopback=True),
    Link(2, "eno1", master=5),
    Link(3, "eno2", master=5),
    Link(4, "eno3"),
    Link(5, "bond0", physical=False),
    Link(6, "bond0.7", physical=False, parent=5),
    Link(7, "cni0", physical=False),
    Link(8, "eno4", up=False),
]


@pytest.mark.parametrize(
    ("kept", "down", "stripped"),
    [
        ([], "eno1 eno2 eno3", ""),
        (["eno1"], "eno2 eno3", "eno1 bond0 bond0.7"),
        (["bond0.7"], "eno3", "eno1 eno2 bond0 bond0.7"),
    ],
)
def test_physical_links_go_down_unless_a_kept_link_needs_them(kept, down, stripped):
    cut = plan_cut(LINKS, None, kept)
    assert ([link.name for link in cut.down], [link.name for link in cut.stripped]) == (down.split(), stripped.split())


@given(st.lists(st.sampled_from([link.name for link in LINKS[1:]]), unique=True))
def test_every_live_port_is_silenced_and_no_kept_link_goes_down(kept):
    cut = plan_cut(LINKS, None, kept)
    assert {link.name for link in cut.down}.isdisjoint([*kept, "lo"])
    assert {"eno1", "eno2", "eno3"} <= {link.name for link in cut.down + cut.stripped}


def test_lockdown_keeps_to_the_standard_library_and_the_syntax_of_python_3_9():
    files = list((CHECKOUT / "plugins/module_utils/_power/lockdown").glob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text(), feature_version=(3, 9)))]
    sources = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in sources if not node.level}
    assert "socket" in names and {name.partition(".")[0] for name in names} <= sys.stdlib_module_names
    assert max(node.level for node in sources) == 1
