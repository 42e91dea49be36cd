"""Every update that was asked for is installed or named, with the real apt, dnf 4, dnf 5 and zypper."""

import pytest

from lab.apt_repository import PLAIN, SECURITY, AptRepository
from lab.package_host import MIRROR
from support import codes

DEBIAN_12 = {
    PLAIN: {"Origin": "Debian", "Label": "Debian", "Suite": "oldstable", "Codename": "bookworm"},
    SECURITY: {
        "Origin": "Debian",
        "Label": "Debian-Security",
        "Suite": "oldstable-security",
        "Codename": "bookworm-security",
    },
}
BLOCKED = ("needy", "pinned", "moved", "rival", "victim")


def refusal(host, packages="security"):
    return codes(host.fail("check", packages)["blockers"])


def test_apt_names_what_it_holds_back_in_one_round_trip(debian):
    debian.have("marked", "pinned", "needy", "follower", "phased", "plain", "runc")
    debian.write("/etc/apt/preferences.d/pin", "Package: pinned\nPin: version 1\nPin-Priority: 1001\n")
    debian.write("/etc/machine-id", "a" * 32 + "\n")
    debian.run("apt-mark hold marked plain")
    for name in ("marked", "pinned", "runc"):
        debian.repository.add(name, "2", security=True)
    debian.repository.add("needy", "2", security=True, fields={"Depends": "absent (>= 3)"})
    debian.repository.add("follower", "2", security=True, fields={"Depends": "marked (>= 2)"})
    debian.repository.add("phased", "2", fields={"Phased-Update-Percentage": "0"})
    debian.repository.add("plain", "2")
    fixes = {
        "follower=2": "it needs marked (>= 2), which cannot be installed",
        "marked=2": "it is held by apt-mark",
        "needy=2": "it needs absent (>= 3), which no repository has",
        "pinned=2": "it is held by a pin or by the default release of apt",
        "runc=2": "it is held by default, until maintain_packages_exclude has !runc",
    }
    assert debian.behind("all") == fixes | {"plain=2": "it is held by apt-mark"}
    debian.repository.add("app", "2")
    assert debian.behind("security") == fixes
    assert debian.trips == 2


def test_a_default_release_that_outranks_the_security_suite_hides_no_fix(debian):
    debian.write("/etc/apt/apt.conf.d/release", f'APT::Default-Release "{PLAIN}";\n')
    debian.repository.add("lib", "2", security=True)
    assert list(debian.behind()) == ["lib=2"]


def test_backports_are_not_asked_for(debian):
    backports = AptRepository(debian.root / "srv/backports", {PLAIN: {"NotAutomatic": "yes"}})
    backports.add("app", "9")
    debian.write("/etc/apt/sources.list.d/backports.list", backports.sources(f"{MIRROR}/backports"))
    assert debian.behind("all") == debian.behind("security") == {}


def test_a_banned_version_stays_out_and_the_next_one_goes_in(debian):
    ban = {"exclude": ["lib=2"]}
    debian.repository.add("lib", "2", security=True)
    debian.repository.add("app", "2", security=True, fields={"Depends": "lib (>= 2)"})
    assert debian.behind(**ban) == {
        "app=2": "it needs lib 2, which is held",
        "lib=2": "it is banned by lib=2 in maintain_packages_exclude",
    }
    assert debian.succeed("install", "security", **ban)["packages"] == []
    debian.repository.add("lib", "2.1", security=True)
    assert debian.behind(**ban) == {}
    debian.succeed("install", "security", **ban)
    assert debian.run("cat /opt/lab/app /opt/lab/lib") == "22.1"


def test_apt_without_a_security_suite_is_refused_though_nothing_is_offered(debian):
    assert debian.behind() == {}
    debian.write("/etc/apt/apt.conf.d/keep", 'APT::Get::List-Cleanup "false";\n')
    debian.write("/etc/apt/sources.list", f"deb [trusted=yes arch=all] {MIRROR}/apt lab main\n")
    assert refusal(debian) == ["no_security_source"]
    assert debian.behind("all") == {}
    debian.write("/etc/apt/sources.list", "")
    assert refusal(debian) == refusal(debian, "all") == ["no_security_source"]


def test_a_vendors_apt_repository_does_not_say_what_is_a_fix(debian):
    vendor = AptRepository(debian.root / "srv/vendor", {PLAIN: {"Origin": "Vendor"}})
    debian.write("/etc/apt/sources.list.d/vendor.list", f"deb [trusted=yes arch=all] {MIRROR}/vendor lab main\n")
    assert debian.behind() == {}
    vendor.add("app", "2")
    assert "updates of app" in debian.behind()["Vendor"]
    assert debian.behind("all") == {}


def test_security_takes_the_point_releases_of_the_hosts_own_debian(debian):
    archive = AptRepository(debian.root / "srv/debian", DEBIAN_12)
    archive.add("lib", "1+deb12u2")
    debian.write("/etc/os-release", "ID=debian\nVERSION_CODENAME=bookworm\n")
    debian.write("/etc/apt/sources.list", archive.sources(f"{MIRROR}/debian"))
    assert debian.offered("security") == {"lib": "1+deb12u2"}

    debian.write("/etc/os-release", "ID=debian\nVERSION_CODENAME=trixie\n")
    assert refusal(debian) == ["no_security_source"]

    debian.write("/etc/os-release", "ID=debian\nVERSION_CODENAME=bookworm\n")
    debian.write("/etc/apt/sources.list", f"deb [trusted=yes arch=all] {MIRROR}/debian lab main\n")
    assert refusal(debian) == ["no_security_source"]
    assert "security suite" in debian.behind("all")["Debian"]


def test_a_system_whose_support_has_ended_is_behind(debian):
    debian.write("/etc/os-release", "ID=debian\nPRETTY_NAME=Old\nSUPPORT_END=2001-02-03\n")
    assert "2001-02-03" in debian.behind()["Old"]
    debian.write("/etc/os-release", "ID=debian\nPRETTY_NAME=New\nSUPPORT_END=2999-02-03\n")
    assert debian.behind() == {}


@pytest.fixture(scope="module")
def blocked(new_rpm_repository):
    repository = new_rpm_repository()
    for name in BLOCKED:
        repository.add(name, "1")
    repository.add("needy", "2", security=True, fields="Requires: absent")
    repository.add("pinned", "2", security=True)
    repository.add("moved", "2", security=True, vendor="Other")
    repository.add("rival", "2", security=True, fields="Conflicts: victim")
    repository.publish()
    return repository


@pytest.fixture(scope="module")
def unmarked(new_rpm_repository):
    repository = new_rpm_repository()
    repository.add("app", "1")
    repository.add("app", "2")
    repository.publish(with_advisories=False)
    return repository


@pytest.mark.parametrize("manager", ["dnf", "dnf5", "zypper"])
def test_dnf_and_zypper_name_what_they_hold_back_in_one_round_trip(manager, blocked, new_rpm_host):
    host = new_rpm_host(manager, blocked, BLOCKED)
    # dnf allows a change of vendor by default.
    behind = host.behind(exclude=["moved"])
    assert list(behind) == ["moved=2-1", "needy=2-1", "pinned=2-1", "rival=2-1"]
    assert behind["needy=2-1"] == "it needs absent, which no repository has"
    assert behind["rival=2-1"] == "it conflicts with victim-1-1.noarch"
    assert ("addlock" if manager == "zypper" else "excludepkgs") in behind["pinned=2-1"]
    assert ("vendor" if manager == "zypper" else "maintain_packages_exclude") in behind["moved=2-1"]
    assert host.behind("all", exclude=["moved"]) == behind
    assert host.trips == 2


def test_a_locked_patch_is_named(blocked, new_rpm_host):
    host = new_rpm_host("zypper", blocked, ["rival"])
    host.run("zypper addlock -t patch LAB-rival-2")
    assert host.behind() == {"rival=2-1": "its patch LAB-rival-2 is locked in zypper"}


@pytest.mark.parametrize("manager", ["dnf", pytest.param("dnf5", marks=pytest.mark.long), "zypper"])
def test_advisories_in_one_repository_say_nothing_of_another(manager, unmarked, blocked, new_rpm_host):
    host = new_rpm_host(manager, unmarked, ["app"])
    host.subscribe("extra", blocked)
    assert "updates of app" in host.behind()["lab"]
    host.run("rm /etc/yum.repos.d/extra.repo /etc/zypp/repos.d/extra.repo")
    assert refusal(host) == ["no_security_source"]
    host.run("rm /etc/yum.repos.d/lab.repo /etc/zypp/repos.d/lab.repo")
    assert refusal(host, "all") == ["no_security_source"]


@pytest.mark.parametrize("manager", ["dnf", pytest.param("dnf5", marks=pytest.mark.long)])
def test_dnfs_cache_of_an_earlier_mirror_does_not_count(manager, unmarked, blocked, new_rpm_host):
    host = new_rpm_host(manager, blocked, ["victim"])
    assert host.behind() == {}
    host.copy(unmarked.folder, "/srv/rebuilt")
    host.run("sed -i s,8080/lab,8080/rebuilt, /etc/yum.repos.d/lab.repo")
    assert refusal(host) == ["no_security_source"]


def test_amazon_linux_is_behind_while_its_release_is_locked(blocked, new_rpm_host):
    host = new_rpm_host("dnf", blocked, ["victim"])
    host.write("/etc/os-release", "ID=amzn\nID_LIKE=fedora\n")
    assert list(host.behind("all")) == ["releasever"]
    host.write("/etc/dnf/vars/releasever", "latest\n")
    assert host.behind("all") == {}
