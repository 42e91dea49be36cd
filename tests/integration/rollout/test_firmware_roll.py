"""maintain_firmware through the real playbook, judged by the BMCs' records and the API server's audit log."""

import contextlib
import json

import pytest

from lab.package_host import PackageHost
from lab.redfish_updates import DELL, LENOVO, Images, UpdateService
from support import debian_program


@pytest.mark.slow
def test_only_the_node_that_needs_firmware_is_drained_and_reset_and_only_once(roll):
    services = {name: UpdateService(bmc, DELL) for name, bmc in roll.bmcs.items()}
    for name in ("node-b", "witness"):
        services[name].versions |= {"BIOS": "2.0", "NIC": "2.0"}
    debian_program("ip", "iproute2")
    with contextlib.ExitStack() as running:
        # reboot_if_needed asks the host too. This one needs no reboot, and answers for all three.
        machine = running.enter_context(PackageHost(roll.folder / "host", mirror=False))
        for host in roll.hosts.values():
            host |= machine.variables | {"maintain_become": False}
        running.callback((images := Images()).stop)
        bios, nic = images.entry("BIOS"), images.entry("NIC", folder="/private", component="NIC.Embedded.*")
        nic["image"] = nic["image"].replace("//", "//fetcher:image%2Fsecret@")
        job = {"maintain_action": "reboot_if_needed", "maintain_firmware": [bios, nic]}

        roll.site.plane.forget_requests()
        refused = roll.run(**job | {"maintain_firmware": [bios | {"checksum": "0" * 64}, nic]})
        assert (refused.code, "The sha256 of" in refused.output, roll.site.plane.writes()) == (2, True, []), (
            refused.output
        )

        output = roll.run(**job).succeeded().output
        patched = {e["objectRef"]["name"] for e in roll.site.plane.writes() if e["objectRef"]["resource"] == "nodes"}
        assert (patched, roll.resets(), roll.outcomes()) == ({"node-a"}, [1, 0, 0], ["done", "current", "current"])
        assert [[flash.state for flash in service.flashes] for service in services.values()] == [
            ["applied"] * 2,
            [],
            [],
        ]
        reports = [file.read_text() for file in roll.folder.glob("*/maintenance-reports/*/*.*") if file.is_file()]
        assert any(
            "| node-a | BIOS 1.0 to 2.0, NIC.Embedded.* 1.0 to 2.0 |" in report.replace("\\", "") for report in reports
        )
        assert "Fsecret" not in json.dumps([output, refused.output, reports, roll.site.node("node-a")])

        roll.site.plane.forget_requests()
        roll.run(**job).succeeded()
        assert (roll.site.plane.writes(), roll.resets(), roll.outcomes()) == ([], [1, 0, 0], ["current"] * 3)


@pytest.mark.slow
def test_a_node_is_not_rebooted_while_a_job_flashes_its_bios(roll):
    service = UpdateService(roll.bmcs["node-a"], LENOVO)
    service.begin("BIOS", "2.0")
    service.held = True
    job = {"maintain_action": "reboot", "maintain_hosts": "node-a"}
    assert roll.run(**job, maintain_timeout=6).code != 0
    assert (roll.resets(), [flash.state for flash in service.flashes]) == ([0, 0, 0], ["running"])
    service.held = False
    roll.run(**job).succeeded()
    assert (roll.resets(), service.versions["BIOS"]) == ([1, 0, 0], "2.0")
