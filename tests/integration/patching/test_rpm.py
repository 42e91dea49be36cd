"""host_updates with the real dnf 4, dnf 5 and zypper, and with a stand-in for transactional-update."""

import pytest

from lab.processes import until
from support import codes

LONG = "a-package-with-a-name-so-long-that-no-table-of-eighty-columns-has-room-for-it"
FIRST = ("app", "lib", "glibc", "runc", "podman", "old", "pinned", LONG)
MANAGERS = ("dnf", "dnf5", "zypper", "transactional-update")


def row(name, old, new):
    return {"name": name, "old": old, "new": new}


@pytest.fixture(scope="module")
def repository(new_rpm_repository):
    repository = new_rpm_repository()
    for name in (*FIRST, "helper"):
        repository.add(name, "1")
    repository.add("app", "2")
    repository.add("pinned", "2", security=True)
    repository.add("lib", "2", security=True, fields="Requires: helper")
    repository.add("glibc", "2", security=True, first=True, fields="Provides: installhint(reboot-needed)")
    repository.add("runc", "2", security=True)
    repository.add("podman", "2", fields="Requires: runc >= 2")
    repository.add("successor", "2", fields="Obsoletes: old < 2")
    repository.add(LONG, "2", fields="Epoch: 3")
    repository.publish()
    return repository


@pytest.fixture
def host(manager, repository, new_rpm_host):
    host = new_rpm_host(manager, repository, FIRST)
    host.run("reboot; sleep 2")
    return host


@pytest.mark.parametrize("manager", MANAGERS)
def test_security_updates_and_then_all(host, manager):
    settings = host.run("cat /etc/dnf/dnf.conf /etc/zypp/locks || true")
    fixes = [row("glibc", "1-1", "2-1"), row("helper", None, "1-1"), row("lib", "1-1", "2-1")]
    checked = host.succeed("check", "security", reboot=True)
    assert checked["pending"]["packages"] == fixes
    assert (checked["pending"]["reboot"], checked["pending"]["reboot_expected"]) == (False, True)
    assert [one["name"] for one in checked["pending"]["behind"]] == ["pinned", "runc"]

    host.succeed("stage", "security")
    assert host.run("rpm -q --qf '%{VERSION}' lib").endswith("1")
    host.run("mv /srv/lab/noarch /srv/away")
    assert host.succeed("install", "security", approved_packages=fixes)["packages"] == fixes
    host.run("mv /srv/away /srv/lab/noarch")
    assert ("glibc" if manager.startswith("dnf") else "/run/reboot-needed") in host.succeed("reboot_check")["reason"]
    assert host.offered("security") == {}

    rest = host.succeed("install", "all")
    assert rest["packages"] == [
        row(LONG, "1-1", "3:2-1"),
        row("app", "1-1", "2-1"),
        row("old", "1-1", None),
        row("successor", None, "2-1"),
    ]
    behind = host.behind("all", reboot=True)
    assert list(behind) == ["pinned=2-1", "podman=2-1", "runc=2-1"]
    assert behind["podman=2-1"] == "it needs runc 2-1, which is held"
    assert host.offered(exclude=["!runc"]) == {"podman": "2-1", "runc": "2-1"}
    assert host.run("cat /etc/dnf/dnf.conf /etc/zypp/locks || true") == settings
    host.run("reboot")
    assert not host.succeed("reboot_check")["reboot"]


@pytest.mark.parametrize("manager", ["dnf", pytest.param("dnf5", marks=pytest.mark.long), "zypper"])
def test_bad_mirrors_and_full_disks(host, manager):
    only_app = {"exclude": ["*", "!app"]}
    assert host.offered(**only_app) == {"app": "2-1"}
    package = host.root / "srv/lab/noarch/app-2-1.noarch.rpm"
    good = package.read_bytes()
    package.write_bytes(good[:-8] + bytes(byte ^ 1 for byte in good[-8:]))
    assert codes(host.fail("stage", **only_app)["blockers"]) == ["wrong_checksum"]
    package.write_bytes(good)

    cache = "/var/cache/zypp/packages" if manager == "zypper" else "/var/cache/*dnf*/lab-*/packages"
    host.run(f"mount -t tmpfs -o size=4k small {cache}")
    assert codes(host.fail("stage", **only_app)["blockers"]) == ["disk_full"]
    host.run(f"umount {cache}")

    host.run("sed -i s/8080/8081/ /etc/yum.repos.d/lab.repo /etc/zypp/repos.d/lab.repo")
    assert codes(host.fail("check")["blockers"]) == ["mirror_failed"]


@pytest.mark.parametrize("manager", ["dnf", "zypper"])
def test_a_lock_in_a_pid_file_is_waited_for(manager, repository, new_rpm_host):
    host = new_rpm_host(manager, repository, ["app"])
    host.run("mkdir -p /var/cache/dnf /var/lib/dnf")
    lock = {"dnf": "/var/cache/dnf/metadata_lock.pid", "zypper": "/run/zypp.pid"}[manager]
    other = host.start(f"printf $$ > {lock}; exec sleep 600")
    until(lambda: host.has(lock), "the lock")
    assert "waiting for:\n- the package manager" in host.fail("check", timeout=1)["msg"]
    installing = {"dnf": "/var/lib/dnf/rpmdb_lock.pid", "zypper": "/run/transactional-update.pid"}[manager]
    host.run(f"mv {lock} {installing}")
    assert f"{installing} is held" in host.fail("reboot_check", timeout=1)["msg"]
    host.run(f"kill $(cat {installing})")
    other.communicate()


@pytest.mark.parametrize(
    "manager",
    [
        "dnf",
        pytest.param("dnf5", marks=pytest.mark.long),
        "zypper",
        pytest.param("transactional-update", marks=pytest.mark.long),
    ],
)
def test_exact_versions_come_from_the_mirror_or_from_what_was_downloaded_ahead(
    manager, new_rpm_repository, new_rpm_host
):
    repository = new_rpm_repository()
    for name, version in (("app", "1"), ("lib", "1"), ("lib", "2"), ("helper", "1")):
        repository.add(name, version)
    repository.add("app", "2", fields="Requires: helper")
    repository.publish()
    host = new_rpm_host(manager, repository, ("app", "lib"))
    tried = [row("app", "1-1", "2-1"), row("helper", None, "1-1"), row("lib", "1-1", "2-1")]
    assert host.pending()["packages"] == tried
    on_trial = [{"name": one["name"], "version": one["new"], "host": "a", "since": 1, "proved": 0} for one in tried]
    assert not host.succeed("learn_of_trials", trials=on_trial, versions=tried)["cautions"]

    for name, version in (("app", "3"), ("lib", "3"), ("helper", "2")):
        repository.add(name, version)
    if manager != "transactional-update":
        (repository.folder / "noarch/app-2-1.noarch.rpm").unlink()
    repository.publish()
    host.run("rm -r /srv/lab")
    host.subscribe("lab", repository)
    assert host.behind("all", versions=tried) == dict.fromkeys(("app=3-1", "lib=3-1"), "no canary has proved it")
    host.succeed("stage", versions=tried)
    assert host.succeed("install", versions=tried)["packages"] == tried


@pytest.fixture(scope="module")
def heavy(new_rpm_repository):
    """The update of app takes 700 kB."""
    repository = new_rpm_repository()
    repository.add("app", "1")
    repository.add("app", "2", scripts="head -c 700000 /dev/urandom > %{buildroot}/opt/lab/app-2")
    repository.add("user", "1")
    repository.add("user", "2", fields="Requires: app >= 2")
    repository.publish()
    return repository


@pytest.mark.parametrize("manager", ["zypper", *(pytest.param(one, marks=pytest.mark.long) for one in ("dnf", "dnf5"))])
def test_a_download_that_fits_is_not_blamed_on_the_room_that_it_took(manager, heavy, new_rpm_host):
    host = new_rpm_host(manager, heavy, ["app", "user"])
    host.pending()
    cache = "/var/cache/zypp/packages" if manager == "zypper" else "$(echo /var/cache/*dnf*/lab-*/)packages"
    host.run(f"mkdir -p {cache}; mount -t tmpfs -o size=1m small {cache}; rm /srv/lab/noarch/user-2*")
    assert codes(host.fail("stage")["blockers"]) == ["mirror_failed"]


@pytest.mark.long
@pytest.mark.parametrize("manager", ["dnf", "dnf5", "zypper"])
@pytest.mark.parametrize("is_cached", [False, True])
def test_a_download_ahead_leaves_half_of_the_room_to_the_host(manager, is_cached, heavy, new_rpm_host):
    host, ours = new_rpm_host(manager, heavy, ["app"]), "/var/lib/edgeops-maintenance"
    tried = host.pending()["packages"]
    if is_cached:
        host.succeed("stage")
    on_trial = [{"name": "app", "version": "2-1", "host": "a", "since": 1, "proved": 0}]
    host.run(f"mkdir -p {ours}; mount -t tmpfs -o size=1m small {ours}")
    (caution,) = host.succeed("learn_of_trials", trials=on_trial, versions=tried)["cautions"]
    assert "half of the 1 MB that are free in /var/lib" in caution["message"]
    host.run(f"mount -o remount,size=2m {ours}")
    assert not host.succeed("learn_of_trials", trials=on_trial, versions=tried)["cautions"]
    assert host.run(f"ls {ours}/packages/ahead") == "app_2-1\n"


@pytest.mark.parametrize("manager", ["dnf", pytest.param("dnf5", marks=pytest.mark.long)])
def test_the_kernel_that_dnf_removes_makes_room_in_boot(manager, new_rpm_repository, new_rpm_host):
    repository = new_rpm_repository()
    for version in "123":
        repository.add("kernel-core", version, fields="Provides: installonlypkg(kernel)")
    repository.publish()
    host = new_rpm_host(manager, repository, ["kernel-core"])
    host.run("rpm -i /srv/lab/noarch/kernel-core-2-1.noarch.rpm; mount -t tmpfs -o size=3500k boot /boot")
    host.run_kernel("2-1.noarch")
    host.run(
        "cd /boot; for kernel in 1-1.noarch 2-1.noarch 2-1.noarchkdump; do fallocate -l 1M initramfs-$kernel.img; done"
    )
    assert "need 2 MB in /boot" in host.fail("stage")["msg"]
    host.run("echo installonly_limit=2 >> /etc/dnf/dnf.conf")
    host.succeed("stage")


@pytest.mark.long
@pytest.mark.parametrize("manager", ["zypper", "transactional-update"])
def test_a_licence_that_passes_the_stage_passes_the_install(manager, new_rpm_repository, new_rpm_host):
    repository = new_rpm_repository()
    for version in "12":
        repository.add("app", version)
    repository.publish()
    repository.demand_licence("app", "2")
    host = new_rpm_host(manager, repository, ["app"])
    host.pending()
    assert "required licenses" in host.run("zypper --non-interactive --no-refresh install --dry-run app || true")
    host.succeed("stage")
    assert host.succeed("install")["packages"] == [row("app", "1-1", "2-1")]


@pytest.mark.long
def test_a_versionlock_of_dnf5_is_named(repository, new_rpm_host):
    host = new_rpm_host("dnf5", repository, ["lib"])
    host.run("dnf versionlock add lib")
    assert "versionlock" in host.behind()["lib=2-1"]


def test_systems_that_are_refused(repository, new_rpm_host):
    host = new_rpm_host("zypper", repository, ["app"])
    for system in ("ID=opensuse-tumbleweed\nID_LIKE=suse", "ID=opensuse-microos\nID_LIKE='suse opensuse-tumbleweed'"):
        host.write("/etc/os-release", system)
        assert codes(host.fail("check")["blockers"]) == ["rolling_release"]
    # As bootc without ostree, which has no file that says so.
    host.write("/etc/os-release", "ID=fedora")
    host.write("/local/bin/bootc", "#!/bin/sh\n")
    host.run("mount --rbind /usr /usr; mount -o remount,bind,ro /usr")
    refused = host.fail("check")
    assert codes(refused["blockers"]) == ["image_based"]
    assert "bootc upgrade" in refused["msg"]
    assert not host.has("/var/cache/dnf") and not host.has("/var/cache/zypp/raw/lab")
