"""A node's firmware: the record on the Node keeps each update to one request, whoever runs and however often."""

import json
from dataclasses import replace

import pytest

from lab.drained_node import STATE, Node
from lab.redfish import drop_request, refuse
from lab.redfish_updates import HPE, OPENBMC, STANDARD, UpdateService, image
from support import codes, fail, succeed


@pytest.fixture
def node(site, make_bmc):
    site.kubelet.boot_seconds, usual = 0.2, site.kubelet.boot_seconds
    node = Node(site, make_bmc)
    node.record(phase="drained", holder="first")
    site.plane.forget_requests()
    yield node
    site.kubelet.boot_seconds = usual


def step(node, step, *firmware, run=succeed, **more):
    options = {key: node.options[key] for key in ("kubeconfig", "node", "bmc")} | {"holder": "first", "timeout": 120}
    return run("firmware_step", step=step, firmware=list(firmware), **options | more)


def recorded(node):
    entries = json.loads(node.site.node("node-a")["metadata"]["annotations"][STATE]).get("firmware", {})
    return {entry["component"]: entry["state"] for entry in entries.values()}


def test_several_updates_share_one_reboot_and_the_bmc_goes_first(node, images):
    service, at_each_request = UpdateService(node.bmc, HPE), []
    asked = [images.entry("BIOS"), images.entry("NIC"), images.entry("BMC"), images.entry("Drive", "1.0")]
    rows = [{"component": part, "old": "1.0", "new": "2.0"} for part in ("BMC", "BIOS", "NIC")]
    pending = step(node, "check", *asked)["pending"]["firmware"]
    assert pending == [row | {"needs": need} for row, need in zip(rows, ("bmc_reset", "reboot", "reboot"), strict=True)]
    step(node, "stage", *asked)
    assert step(node, "send", *asked, check_mode=True)["reboot"]
    assert (len(images.requests), node.site.plane.writes(), service.received) == (3, [], [])

    node.bmc.misbehave("POST", lambda request, handle: (at_each_request.append(recorded(node)), handle())[1])
    # The second time, this BMC lists no NIC: it has restarted, and the host has not.
    for changed in (True, False):
        result = step(node, "send", *asked)
        assert (result["reboot"], result["changed"]) == (True, changed)
    assert at_each_request == [{"BMC": "sending"}]
    assert images.url not in json.dumps(node.site.node("node-a"))
    node.reboot(holder="first")
    assert step(node, "prove", *asked)["firmware"] == rows
    assert ([flash.part for flash in service.flashes], len(node.bmc.boots)) == (["BMC", "BIOS", "NIC"], 1)
    late = step(node, "send", images.entry("BIOS", "3.0"), run=fail)
    assert "has had its one reboot" in late["msg"]


def test_a_run_that_ends_at_its_request_is_carried_on_even_if_the_bmc_shows_no_tasks(node, images):
    service, bios = UpdateService(node.bmc, replace(STANDARD, has_tasks=False)), images.entry("BIOS")
    step(node, "send", bios, run=fail, cancelled=lambda: bool(service.flashes))
    assert step(node, "send", bios, recover=True)["reboot"]
    assert (len(service.received), recorded(node)) == (1, {"BIOS": "staged"})


def test_the_bmc_is_restarted_once_and_a_later_run_waits_for_it(node, tmp_path):
    service = UpdateService(node.bmc, OPENBMC)
    (tmp_path / "bmc.tar").write_bytes(image("BMC", "2.0"))
    own = {"component": "bmc", "version": "2.0", "image": tmp_path / "bmc.tar", "settle": 0.2}
    node.bmc.misbehave("POST", lambda request, handle: handle())
    node.bmc.misbehave("POST", drop_request)
    for _ in range(2):
        assert "did not appear" in step(node, "send", own, run=fail)["msg"]
    assert sum(path.endswith("Manager.Reset") for _, path in node.bmc.requests) == 1
    service.restart(requests=5)
    assert step(node, "check", own)["pending"] == {"firmware": []}
    assert (step(node, "send", own)["reboot"], len(service.received), recorded(node)) == (False, 1, {"bmc": "done"})


def test_a_request_without_a_trace_is_sent_again_only_with_recover(node, images):
    service, bios = UpdateService(node.bmc), images.entry("BIOS")
    node.bmc.misbehave("POST", refuse(400))
    step(node, "send", bios, run=fail)
    assert recorded(node) == {}
    node.bmc.misbehave("POST", drop_request)
    for _ in range(2):
        assert "set recover" in step(node, "send", bios, run=fail)["msg"]
    assert (service.received, recorded(node)) == ([], {"BIOS": "sending"})
    assert step(node, "send", bios, recover=True)["reboot"]
    assert len(service.received) == 1


def test_nothing_is_sent_against_the_node_or_its_record(node, images):
    service, bios = UpdateService(node.bmc), images.entry("BIOS")
    assert "no longer holds" in step(node, "send", bios, run=fail, holder="second")["msg"]
    assert codes(step(node, "check", bios, run=fail, reboots=False)["blockers"]) == ["needs_reboot"]
    step(node, "check", images.entry("CPLD"), disable_power_off=False)
    node.annotate("edgeops.maintenance/disable-power-off", "true")
    assert "the annotation" in step(node, "check", images.entry("CPLD"), run=fail, disable_power_off=False)["msg"]
    dead = images.entry("NIC", checksum=None) | {"image": f"{images.url}/none"}
    wrong = step(node, "stage", bios | {"checksum": "0" * 64}, dead, run=fail)
    assert codes(wrong["blockers"]) == ["image_unavailable", "wrong_checksum"]
    assert codes(step(node, "send", bios | {"checksum": "0" * 64}, run=fail)["blockers"]) == ["wrong_checksum"]
    node.record(holder="first", firmware={"0": {"state": "melted"}})
    assert "left untouched" in step(node, "send", bios, run=fail)["msg"]
    assert service.received == []


def test_without_a_cluster_the_proof_is_the_version_after_the_reboot(bmc, images):
    service, asked = UpdateService(bmc), [images.entry("BIOS"), images.entry("NIC", "1.0")]
    options = {"bmc": bmc.options, "firmware": asked, "timeout": 120}
    pending = succeed("firmware_step", step="check", **options)["pending"]["firmware"]
    assert [succeed("firmware_step", step="send", **options)["reboot"] for _ in range(2)] == [True, True]
    assert "is at 1.0, and not at 2.0" in fail("firmware_step", step="prove", **options)["msg"]
    succeed("bmc_power", **bmc.options, state="rebooted", settle=0)
    proved = succeed("firmware_step", step="prove", pending=pending, **options)["firmware"]
    assert (proved, len(service.received)) == ([{"component": "BIOS", "old": "1.0", "new": "2.0"}], 1)
