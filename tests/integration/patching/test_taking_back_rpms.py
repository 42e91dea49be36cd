"""Keeping old packages and putting them back, with the real dnf 4, dnf 5 and zypper."""

import pytest

CHANGE = {"id": "CHG-1", "work": "w1", "why": "its tests failed"}
LONG = pytest.mark.long
MANAGERS = [
    pytest.param("dnf", marks=pytest.mark.slow),
    pytest.param("dnf5", marks=LONG),
    pytest.param("zypper", marks=LONG),
]


def installed(host):
    return sorted(host.run("rpm -qa --qf '%{NAME}-%{VERSION} '").split())


def update(host, **change):
    change = CHANGE | change
    host.pending()
    cautions = host.succeed("stage", **change).get("cautions", ())
    host.succeed("begin", **change, checks=["tests"])
    host.succeed("install", **change)
    return " ".join(row["message"] for row in cautions)


@pytest.fixture(scope="module")
def repository(new_rpm_repository):
    repository = new_rpm_repository()
    for name in ("app", "lib"):
        repository.add(name, "1")
    repository.add("lib", "2")
    repository.add("extra", "1", fields="Requires: lib >= 2")
    repository.add("loose", "1")
    repository.add("app", "2", fields="Requires: extra, loose")
    repository.publish()
    return repository


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_bad_package_goes_back_after_the_mirror_has_dropped_the_old_one(new_rpm_host, repository, manager):
    host = new_rpm_host(manager, repository, ["app", "lib"])
    assert update(host) == ""
    host.run("mv /srv/lab /srv/away")
    result = host.succeed("take_back", **CHANGE)
    assert (len(result["packages"]), result["left"], installed(host)) == (4, [], ["app-1", "lib-1"])
    host.succeed("settle_back", **CHANGE, checks=["tests"])
    host.run("mv /srv/away /srv/lab")
    pending = host.pending()
    assert (pending["packages"], pending["interrupted"]) == ([], False)
    assert [row["name"] for row in pending["behind"] if "taken back" in row["reason"]] == ["app", "lib"]


@LONG
@pytest.mark.parametrize("manager", ["dnf", "dnf5", "zypper"])
def test_what_one_night_has_downloaded_is_the_way_back_from_the_next(new_rpm_host, new_rpm_repository, manager):
    repository = new_rpm_repository()

    def publish(version):
        for file in repository.folder.glob("noarch/*"):
            file.unlink()
        repository.add("app", version)
        repository.publish()

    publish("1")
    host = new_rpm_host(manager, repository, ["app"])
    for version in "23":
        publish(version)
        host.run("rm -r /srv/lab")
        host.copy(repository.folder, "/srv/lab")
        assert ("For app, the old package is not" in update(host, id=version)) is (version == "2")
        host.succeed("settle", id=version, passed=True, checks=["tests"])
    host.succeed("take_back", by_request=True)
    assert installed(host) == ["app-2"]


@LONG
@pytest.mark.parametrize("manager", ["dnf", "dnf5", "zypper"])
def test_kernels_lie_side_by_side_and_a_replaced_package_returns(new_rpm_host, new_rpm_repository, manager):
    repository = new_rpm_repository()
    for version in "12":
        repository.add("kernel-core", version, fields="Provides: installonlypkg(kernel), multiversion(kernel)")
        repository.add("glibc", version)
    repository.add("before", "1")
    repository.add("after", "2", fields="Obsoletes: before < 2\nProvides: before = 2")
    repository.publish()
    host = new_rpm_host(manager, repository, ["kernel-core", "glibc", "before"])
    host.write("/etc/zypp/zypp.conf", "[main]\nmultiversion = provides:multiversion(kernel)\n")
    host.run_kernel("2-1.noarch")
    assert ("For glibc, its vendor does not support" in update(host)) is (manager != "zypper")
    assert installed(host) == ["after-2", "glibc-2", "kernel-core-1", "kernel-core-2"]
    assert "kernel-core-1" not in host.run("cat /var/lab/mirror")
    assert "the kernel which runs" in host.succeed("take_back", **CHANGE, kernel_only=True)["why_left"]
    host.run_kernel("1-1.noarch")
    assert host.succeed("take_back", **CHANGE, kernel_only=True)["left"] == ["after", "before", "glibc"]
    kept = "/var/lib/edgeops-maintenance/packages/kept/before_1-1"
    host.run(f"mv {kept} /tmp/aside")
    assert {"after", "before"} <= set(host.succeed("take_back", **CHANGE)["left"])
    host.run(f"mv /tmp/aside {kept}")
    host.succeed("take_back", **CHANGE)
    assert installed(host) == ["before-1", "glibc-1" if manager == "zypper" else "glibc-2", "kernel-core-1"]


@LONG
@pytest.mark.parametrize("manager", ["dnf", "dnf5", "zypper"])
def test_an_old_packages_script_runs_again_from_the_kept_file(new_rpm_host, new_rpm_repository, manager):
    repository = new_rpm_repository()
    repository.add("app", "1", fields="Provides: /bin/sh", scripts="%post\n[ ! -e /opt/broken ] && touch /opt/ran")
    repository.add("app", "2")
    repository.publish()
    host = new_rpm_host(manager, repository, ["app"])
    update(host)
    host.run("rm -r /srv/lab /opt/ran; touch /opt/broken")
    host.fail("take_back", **CHANGE)
    host.run("rm /opt/broken")
    assert host.succeed("take_back", **CHANGE)["left"] == []
    assert installed(host) == ["app-1"] and host.has("/opt/ran")


@LONG
def test_a_transactional_host_says_that_it_cannot(new_rpm_host, repository):
    host = new_rpm_host("transactional-update", repository, ["app", "lib"])
    assert "transactional-update rollback" in update(host)
    result = host.succeed("take_back", **CHANGE)
    assert result["packages"] == [] and "transactional-update rollback" in result["why_left"]
