"""The audit, with the real apt, dnf 4, dnf 5 and zypper."""

import csv
import gzip
import json
import re

import pytest

from lab.package_fleet import in_a_cluster
from lab.processes import free_port

LEDGER = "/var/lib/edgeops-maintenance/ledger.json"
DAY = 86400
CHANGELOG = """app (3) lab-security; urgency=high

  * Fix an overflow (CVE-2030-0003, CVE-2030-10004).

 -- Lab <lab@example.invalid>  Tue, 05 Mar 2030 10:00:00 +0100

app (2) lab; urgency=low

  * Tidy up.

 -- Lab <lab@example.invalid>  Mon, 04 Mar 2030 10:00:00 +0100

app (1) lab-security; urgency=high

  * Fix CVE-2029-0001.

 -- Lab <lab@example.invalid>  Sun, 03 Mar 2030 10:00:00 +0100
"""


def inspected(host, packages="security", **options):
    return host.succeed("inspect", packages, **options)["inspection"]


def fixes(host, *packages, **options):
    return {fix["name"]: fix for fix in inspected(host, *packages, **options)["fixes"]}


def set_clock(host, seconds):
    host.write("/local/bin/date", f"#!/bin/sh\necho {seconds}\n")


def test_a_host_that_lacks_nothing_is_asked_once_and_gets_no_ledger(debian):
    debian.run_kernel("6.1.0-9-lab")
    found = inspected(debian)
    assert (found["fixes"], found["reboot_pending"], found["unread"], found["kernel"]) == ([], False, [], "6.1.0-9-lab")
    assert debian.trips == 1
    debian.repository.add("app", "2", security=True)
    assert list(fixes(debian)) == ["app"] and not debian.has("/var/lib/edgeops-maintenance")


def test_what_is_missing_since_when_and_why(debian):
    debian.have("plain")
    set_clock(debian, 100 * DAY)
    debian.repository.add("app", "2", security=True)
    debian.succeed("check", "security", remember=True)
    set_clock(debian, 109 * DAY)
    debian.repository.add("lib", "2", security=True)
    debian.repository.add("plain", "2")
    before = debian.run(f"cat {LEDGER}")
    found = fixes(debian, "all", exclude=["lib=2"])
    assert {name: (fix["age"], fix["state"], fix["security"]) for name, fix in found.items()} == {
        "app": (9 * DAY, "missing", True),
        "lib": (0, "withheld", True),
        "plain": (0, "missing", False),
    }
    assert "banned by lib=2" in found["lib"]["reason"] and debian.run(f"cat {LEDGER}") == before


def test_a_download_names_its_cves_and_is_open_until_its_reboot(debian):
    changelog = {"/usr/share/doc/app/changelog.Debian.gz": gzip.compress(CHANGELOG.encode())}
    # The host's /usr/share is read-only.
    debian.run("mount -t tmpfs doc /usr/share/doc")
    debian.repository.add("app", "3", security=True, reboot=True, files=changelog)
    assert fixes(debian)["app"]["advisories"] == []
    debian.succeed("stage", "security")
    told = [{"id": "app 3", "severity": "", "issued": "2030-03-05", "cves": ["CVE-2030-0003", "CVE-2030-10004"]}]
    assert fixes(debian)["app"]["advisories"] == told

    change = {"id": "CHG-1", "by": "ada", "work": "w"}
    debian.succeed("begin", **change, checks=["tests"])
    debian.succeed("install", "security", **change)
    found = inspected(debian)
    assert [(fix["name"], fix["state"], fix["advisories"]) for fix in found["fixes"]] == [("app", "needs_reboot", told)]
    assert (found["reboot_pending"], found["unproven"]["result"]) == (True, "unproven")
    debian.succeed("settle", **change, passed=True, checks=["tests"])
    debian.run("reboot")
    found = inspected(debian)
    assert (found["fixes"], found["reboot_pending"], found["unproven"]) == ([], False, None)
    assert [(work["id"], work["by"], work["result"]) for work in found["history"]] == [("CHG-1", "ada", "passed")]


def test_a_kernel_that_the_boot_passed_over_is_still_open(debian):
    debian.have("linux-image-6.1.0-2-lab", files={"/boot/vmlinuz-6.1.0-2-lab": "new"})
    debian.pin_kernel("6.1.0-1-lab")
    debian.run("reboot")
    found = inspected(debian)
    assert [(fix["name"], fix["state"]) for fix in found["fixes"]] == [("linux-image-6.1.0-2-lab", "needs_reboot")]
    assert "although 6.1.0-2-lab was installed" in found["gaps"][0]


def test_what_cannot_be_read_is_said_and_hides_nothing_else(debian):
    debian.repository.add("app", "2", security=True)
    debian.pending()
    debian.write(LEDGER, "{")
    found = inspected(debian, reboot_check="exit 7")
    assert ([fix["name"] for fix in found["fixes"]], found["reboot_pending"]) == (["app"], None)
    assert "was found damaged" in found["unread"][0] and "exited with 7" in found["unread"][1]
    assert debian.run(f"cat {LEDGER}; rm {LEDGER}") == "{"

    debian.write("/etc/apt/sources.list.d/dead.list", "deb [trusted=yes] http://127.0.0.1:9/apt lab main\n")
    found = inspected(debian)
    assert ([fix["name"] for fix in found["fixes"]], found["is_stale"]) == (["app"], True)
    assert "mirror does not answer" in found["unread"][0]


def test_a_host_without_a_security_source_is_not_called_well(debian):
    debian.write("/etc/apt/sources.list", "")
    found = inspected(debian)
    assert found["fixes"] is None and "security" in found["unread"][0]


def test_a_busy_host_is_not_waited_for(debian):
    folder = "/var/lib/edgeops-maintenance/packages"
    debian.run(f"mkdir -p {folder}; exec 9>{folder}/lock; flock 9; setsid sleep 600 >/dev/null 2>&1 &")
    found = inspected(debian)
    assert (found["fixes"], found["reboot_pending"], found["kernel"]) == (None, None, debian.kernel)
    assert "It is busy" in found["unread"][0]


def test_an_image_based_host_tells_the_rest(debian):
    debian.run("touch /run/ostree-booted /run/reboot-required")
    found = inspected(debian)
    assert (found["fixes"], found["reboot_pending"], found["unread"]) == (None, True, [])
    assert "whole image" in found["not_asked"]


def test_a_disk_that_has_turned_read_only_is_not_taken_for_an_image(debian):
    debian.run("mount --rbind /usr /usr; mount -o remount,bind,ro /usr")
    debian.run("mount --bind /var/lib /var/lib; mount -o remount,bind,ro /var/lib")
    found = inspected(debian)
    assert not found["not_asked"] and "could not be listed" in found["unread"][0]


@pytest.fixture(scope="module")
def advised(new_rpm_repository):
    repository = new_rpm_repository()
    for name in ("app", "plain", "pinned"):
        repository.add(name, "1")
    repository.add("app", "2", security=True, cves=("CVE-2030-0002", "CVE-2030-0001"))
    repository.add("pinned", "2", security=True, cves=("CVE-2030-0009",))
    repository.add("plain", "2")
    repository.publish()
    return repository


@pytest.mark.parametrize(
    ("manager", "packages"),
    [("dnf", "security"), ("dnf5", "security"), ("zypper", "all")]
    + [
        pytest.param(*case, marks=pytest.mark.long)
        for case in (("dnf", "all"), ("dnf5", "all"), ("zypper", "security"))
    ],
)
def test_the_advisories_of_an_rpm_host(new_rpm_host, advised, manager, packages):
    host = new_rpm_host(manager, advised, ["app", "plain", "pinned"])
    found = fixes(host, packages)
    of_a_maintenance = host.succeed("check", packages, remember=True)["open_fixes"]
    assert {fix["name"]: fix["security"] for fix in of_a_maintenance} == {
        name: fix["security"] for name, fix in found.items()
    }
    assert found["app"]["advisories"] == [
        {"id": "LAB-app-2", "severity": "important", "issued": "2023-11-14", "cves": ["CVE-2030-0001", "CVE-2030-0002"]}
    ]
    assert (found["pinned"]["state"], found["pinned"]["advisories"][0]["cves"]) == ("withheld", ["CVE-2030-0009"])
    assert [name for name, fix in found.items() if not fix["security"]] == ["plain"] * (packages == "all")


def audit(fleet, *arguments, **variables):
    outcome = fleet.ansible.run("edgeops.maintenance.audit", *arguments, **variables)
    print(outcome.output)
    newest = max(fleet.ansible.folder.glob("maintenance-reports/*/audit.json"), key=lambda file: file.stat().st_mtime)
    fleet.output, fleet.folder = outcome.output, newest.parent
    return outcome.code, {row["name"]: row for row in json.loads(newest.read_text())["hosts"]}


def set_variables(fleet, name, **variables):
    inventory = json.loads(fleet.ansible.inventory.read_text())
    inventory["all"]["children"][f"site_{name}"]["hosts"][name] |= variables
    fleet.ansible.inventory.write_text(json.dumps(inventory, default=str))


def test_one_host_or_cluster_that_is_silent_hides_no_other(fleet_of, site):
    fleet = fleet_of(["well", "late", "gone", "cut", "image"])
    for name in ("late", "gone", "cut"):
        fleet.hosts[name].repository.add("app", "1.10", security=True)
    set_variables(fleet, "image", maintain_packages="none")
    in_a_cluster(fleet, site, "well")
    set_variables(fleet, "well", maintain_kubeconfig=site.plane.kubeconfig_for("viewer"))
    site.plane.forget_requests()
    code, first = audit(fleet, maintain_id="first")
    assert (code, [row["outcome"] for row in first.values()]) == (0, ["behind"] * 3 + ["skipped", "current"])
    assert site.plane.writes() == [] and not fleet.hosts["late"].has("/var/lib/edgeops-maintenance")

    (fleet.hosts["gone"].folder / "ssh").write_text("#!/bin/sh\necho No route to host >&2; exit 255\n")
    nowhere = site.plane.kubeconfig_for("viewer", f"https://127.0.0.1:{free_port()}")
    set_variables(fleet, "cut", maintain_kubeconfig=nowhere)
    code, second = audit(fleet, maintain_metrics=fleet.ansible.folder / "fleet.prom")
    outcomes = {"gone": "unreachable", "cut": "uncertain", "late": "behind", "image": "skipped", "well": "current"}
    assert (code, [(name, row["outcome"]) for name, row in second.items()]) == (2, list(outcomes.items()))
    assert second["late"]["fixes"] == first["late"]["fixes"] and second["cut"]["fixes"] == first["cut"]["fixes"]
    assert (second["gone"]["fixes"], second["gone"]["last_known"]["fixes"]) == (None, first["gone"]["fixes"])
    with (fleet.folder / "audit.csv").open(newline="") as file:
        assert {line["host"]: line["version"] for line in csv.DictReader(file)}["late"] == "'1.10"
    assert (fleet.folder.parent / "index.html").read_text().count("/audit.html") == 2
    metrics = (fleet.ansible.folder / "fleet.prom").read_text()
    pending = dict(re.findall(r'^edgeops_maintenance_pending_fixes{host="(\w+)".*} (\d+)', metrics, re.M))
    assert pending == {"cut": "1", "late": "1", "well": "0"}


@pytest.mark.long
def test_who_did_what_and_what_has_failed(fleet_of, site):
    fleet = fleet_of(["node", "plain"])
    in_a_cluster(fleet, site, "node")
    fleet.ansible.env |= {"SUDO_USER": "ada", "LOGNAME": "root"}
    work = fleet.tasks("work.yml", {"ansible.builtin.debug": {"msg": "work"}})
    assert fleet.play("maintain", maintain_id="CHG-1", maintain_tasks=work) == (0, ["done", "done"])
    assert "Run by ada (as root)." in (fleet.ansible.folder / "maintenance-reports/CHG-1/report.html").read_text()
    status = fleet.ansible.run("edgeops.maintenance.status").succeeded().output
    assert "want of a cluster: plain." in status and "not answering" not in status

    fleet.publish("app", "2")
    under_awx = {"awx_job_id": 7, "awx_schedule_name": "Nightly", "maintain_canaries": "node"}
    assert fleet.night(maintain_id="CHG-2", maintain_test_tasks=fleet.bad_version, **under_awx)[0] == 2
    status = fleet.ansible.run("edgeops.maintenance.status")
    assert status.code == 2 and "Run by AWX schedule Nightly." in status.output, status.output
    code, rows = audit(fleet, edgeops_in_process=False)
    assert (code, rows["node"]["outcome"], rows["plain"]["outcome"]) == (2, "failed", "behind")
    assert [(work["id"], work["by"], work["result"]) for work in rows["node"]["history"]] == [
        ("CHG-1", "ada (as root)", "passed"),
        ("CHG-2", "AWX schedule Nightly", "failed"),
    ]
    assert all(work["time"] for work in rows["node"]["history"]) and len(rows["node"]["unproven"]) == 1
