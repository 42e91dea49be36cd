"""The proof on a transactional host, with the real zypper and rpm under the stand-in for transactional-update."""

import pytest

from lab.package_host import MIRROR
from lab.package_tools import make_transactional
from lab.rpm_repository import RpmRepository
from support import codes, debian_program


@pytest.fixture
def host(new_host, tmp_path):
    for program, package in {"rpmbuild": "rpm", "createrepo_c": "createrepo-c", "zypper": "zypper"}.items():
        debian_program(program, package)
    repository = RpmRepository(tmp_path / "rpm")
    repository.add("app", "1")
    repository.add("app", "2")
    repository.publish()
    host = new_host("sl-micro")
    host.write("/etc/os-release", "ID=sl-micro\nID_LIKE=suse\n")
    host.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n")
    host.write("/etc/zypp/repos.d/lab.repo", f"[lab]\nname=Lab\nbaseurl={MIRROR}/rpm\ngpgcheck=0\nenabled=1\n")
    host.copy(repository.folder, "/srv/rpm")
    host.run("rpm -i /srv/rpm/noarch/app-1-1.noarch.rpm")
    make_transactional(host)
    return host


def test_a_host_that_boots_its_old_snapshot_fails(host):
    host.pending()
    host.succeed("begin", id="CHG-1", checks=["proof"])
    host.succeed("install", id="CHG-1")
    host.run("echo 1 > /var/lab/pinned-snapshot; reboot")
    assert codes(host.fail("prove", id="CHG-1", rebooted=True)["blockers"]) == ["update_rolled_back"]
    host.succeed("settle", id="CHG-1", passed=False, checks=["proof"])
    assert not host.succeed("reboot_check")["reboot"]
    assert codes(host.fail("prove", "none", id="CHG-2")["blockers"]) == ["reboot_did_not_help"]

    # As health-checker does it.
    host.run("echo 1 > /var/lab/default")
    assert codes(host.fail("prove", id="CHG-1")["blockers"]) == ["update_rolled_back"]
    assert host.offered(remember=True) == {} and "taken back" in host.behind("all")["app=2-1"]

    host.run("echo 2 > /var/lab/default; rm /var/lab/pinned-snapshot; reboot")
    assert host.succeed("prove", id="CHG-1", rebooted=True)["behind"] == []
