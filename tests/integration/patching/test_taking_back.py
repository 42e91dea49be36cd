"""Keeping old packages and putting them back, with the real apt, step by step."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.apt_repository import HOLD, PAUSED
from lab.processes import until
from support import codes

FOLDER = "/var/lib/edgeops-maintenance"
KEPT = f"{FOLDER}/packages/kept"
CHANGE = {"id": "CHG-1", "work": "w1"}
OLD, NEW = "6.1.0-1-lab", "6.1.0-2-lab"


def stored(host):
    return json.loads(host.run(f"cat {FOLDER}/ledger.json"))


def versions(host):
    return dict(
        line.split()
        for line in host.run(
            "dpkg-query -W -f '${Status} ${Package} ${Version}\n' | sed -n 's/^[a-z]* ok installed //p'"
        ).splitlines()
    )


def update(host, stage=True, **change):
    """Returns the cautions from before the install, or from the install if there is no stage."""
    change = CHANGE | change
    host.pending()
    staged = host.succeed("stage", **change) if stage else None
    host.succeed("begin", **change, checks=["tests"])
    installed = host.succeed("install", **change)
    return [row["message"] for row in (staged or installed).get("cautions", ())]


def take_back(host, **options):
    return host.succeed("take_back", **CHANGE, why="its tests failed", **options)


def replace(host, name, version="2", **package):
    host.repository.add(name, version, **package)
    host.repository.drop(name, str(int(version) - 1))


def with_kernels(host):
    """It runs OLD, and is offered NEW through a meta package that the mirror has in no other version."""
    for number, release in enumerate((OLD, NEW), 1):
        image = f"linux-image-{release}"
        host.repository.add(image, str(number), files={f"/boot/vmlinuz-{release}": "image"})
        host.repository.add("linux-image-lab", str(number), fields={"Depends": image})
        if release == OLD:
            host.run("apt-get -q update; apt-get -qy install linux-image-lab; apt-get clean")
    host.repository.drop("linux-image-lab", "1")
    host.run_kernel(OLD)


def test_a_bad_package_goes_back_without_any_mirror_and_is_then_left_alone(debian):
    debian.run("apt-mark auto lib")
    debian.repository.add("extra", "1")
    replace(debian, "lib")
    replace(debian, "app", fields={"Depends": "extra, lib (= 2)"})
    assert update(debian) == []
    debian.succeed("settle", **CHANGE, passed=False, checks=["tests"])
    debian.run("mv /srv/apt /srv/away")
    assert take_back(debian, context={"check_mode": True})["changed"] and versions(debian)["app"] == "2"

    result = take_back(debian)
    assert [tuple(row.values()) for row in result["packages"]] == [
        ("app", "2", "1"),
        ("extra", "1", None),
        ("lib", "2", "1"),
    ]
    assert (result["left"], result["why_left"]) == ([], "")
    assert (
        versions(debian) == {"app": "1", "lib": "1"} and debian.run("cat /opt/lab/app; apt-mark showauto") == "1lib\n"
    )
    again = take_back(debian)
    assert (again["changed"], again["packages"]) == (False, result["packages"])

    debian.run("mv /srv/away /srv/apt")
    assert debian.succeed("check", remember=True)["going_back"]["why"] == "its tests failed"
    debian.succeed("settle_back", **CHANGE, checks=["tests"])
    night = debian.succeed("check", remember=True, work="w1")
    assert (night["unproven"], night["going_back"], night["pending"]["packages"]) == (None, None, [])
    assert all("taken back on this host" in why and "!app=2" in why for why in debian.behind("all").values())
    assert debian.offered(exclude=["!app=2"]) == {"app": "2", "extra": "1", "lib": "2"}
    assert debian.offered(exclude=["app=2"]) == {"lib": "2"}

    debian.repository.add("app", "3", fields={"Depends": "lib (>= 2)"})
    assert debian.behind("all")["app=3"] == "it needs lib 2, which was taken back on this host"
    debian.repository.add("lib", "3")
    assert debian.offered() == {"app": "3", "lib": "3"}


def test_only_the_kernel_goes_and_its_meta_package_stays_manual(debian):
    with_kernels(debian)
    replace(debian, "app")
    assert update(debian, stage=False) == []
    debian.succeed("settle", **CHANGE, passed=False, checks=["tests"])
    result = take_back(debian, kernel_only=True)
    assert (result["left"], result["why_left"]) == (["app"], "")
    assert versions(debian) == {"app": "2", "lib": "1", "linux-image-lab": "1", f"linux-image-{OLD}": "1"}
    assert debian.run("apt-mark showauto").split() == [f"linux-image-{OLD}"]
    debian.run("reboot")
    debian.succeed("prove", **CHANGE, rebooted=True)
    debian.succeed("settle_back", **CHANGE, checks=["tests"])
    gone = [[f"linux-image-{NEW}", "2"], ["linux-image-lab", "2"]]
    assert [[row[:2] for row in stored(debian)[key]] for key in ("failed_versions", "taken_back")] == [gone, gone]
    assert list(debian.behind("all")) == ["linux-image-lab=2"]


def test_the_running_kernel_is_never_removed(debian):
    with_kernels(debian)
    update(debian)
    debian.run("reboot")
    asked = {"by_request": True, "reboot": True}
    assert debian.succeed("find_way_back", **asked)["kernel_to_return_to"] == OLD
    result = take_back(debian)
    assert result["left"] == [f"linux-image-{NEW}"] and "the kernel which runs" in result["why_left"]
    assert debian.succeed("find_way_back", **asked)["kernel_to_return_to"] == OLD
    debian.run_kernel(OLD)
    assert debian.succeed("find_way_back", **asked)["kernel_to_return_to"] == ""
    assert take_back(debian, kernel_only=True)["left"] == [] and not debian.has(f"/boot/vmlinuz-{NEW}")


@pytest.mark.long
def test_a_running_kernel_that_was_replaced_in_place_is_downgraded(debian):
    image = f"linux-image-{OLD}"
    debian.have(image, files={f"/boot/vmlinuz-{OLD}": "good"})
    debian.run_kernel(OLD)
    replace(debian, image, files={f"/boot/vmlinuz-{OLD}": "bad"})
    update(debian)
    assert take_back(debian, kernel_only=True)["left"] == []
    assert debian.run(f"cat /boot/vmlinuz-{OLD}") == "good"


@pytest.mark.long
def test_a_kernel_that_an_earlier_night_has_installed_goes_after_its_trial(debian):
    with_kernels(debian)
    update(debian, id="CHG-0")
    debian.succeed("settle", id="CHG-0", passed=True, checks=["tests"])
    debian.succeed("begin", **CHANGE, checks=["tests"])
    take_back(debian, kernel_only=True)
    assert not debian.has(f"/boot/vmlinuz-{NEW}") and debian.offered() == {}


def test_a_rebuilt_package_leaves_the_users_settings_theirs(debian):
    def settings(text):
        return {f"/etc/web/{name}": text for name in ("edited", "deleted", "plain one")}

    debian.have("web", files=settings("1") | {"/opt/web/moved": "1"}, postinst="echo $1 >> /opt/ran")
    debian.run("echo -n mine > /etc/web/edited; rm /etc/web/deleted /opt/ran")
    # As base-files has it: an empty folder of several packages, which is a link on the disk.
    debian.run("for name in web lib; do echo /sbin >> /var/lib/dpkg/info/$name.list; done")
    debian.run("dpkg-divert --rename --divert /opt/web/aside /opt/web/moved; echo -n mine > /opt/web/moved")
    replace(debian, "web", files=settings("2") | {"/opt/web/moved": "2"})
    assert update(debian) == []
    take_back(debian)
    shown = "cd /etc/web; cat edited 'plain one' /opt/web/moved /opt/web/aside; [ ! -e deleted ]"
    assert debian.run("readlink /sbin") == "usr/sbin\n"
    assert debian.run(shown) == "mine1mine1" and debian.run("cat /opt/ran") == "configure\n"
    debian.repository.add("web", "3", files=settings("3") | {"/opt/web/moved": "3"})
    update(debian, id="CHG-2")
    assert debian.run(shown) == "mine3mine3"


def test_what_cannot_be_had_is_said_before_and_stays_with_what_it_needs(debian):
    debian.have("cached", "mirrored", "tool")
    debian.run("cp /srv/apt/pool/cached_1_all.deb /var/cache/apt/archives")
    debian.run("for name in app cached mirrored; do echo patched > /opt/lab/$name; done")
    debian.repository.add("mirrored", "2")
    for name in ("cached", "lib", "tool"):
        replace(debian, name)
    replace(debian, "app", fields={"Depends": "lib (>= 2)"})
    [foreseen] = debian.succeed("check", foresee=True)["cautions"]
    assert foreseen["code"] == "no_way_back" and "For app, the old package is not" in foreseen["message"]
    assert not debian.has(FOLDER)
    assert update(debian) == [foreseen["message"]]
    assert debian.run("grep -o 'pool/[a-z]*_1' /var/lab/mirror").split() == ["pool/mirrored_1"]
    result = take_back(debian)
    assert result["left"] == ["app", "lib"]
    assert result["why_left"] == "For app, the old package was not kept. For lib, it is needed as it is by app."
    assert debian.run("cd /opt/lab; cat app lib cached mirrored tool") == "22111"


@pytest.mark.long
def test_a_package_whose_script_has_failed_goes_back(debian):
    replace(debian, "app", postinst="exit 1")
    debian.pending()
    debian.succeed("begin", **CHANGE, checks=["tests"])
    debian.fail("install", **CHANGE)
    take_back(debian)
    assert versions(debian) == {"app": "1", "lib": "1"} and not debian.pending()["interrupted"]


@pytest.mark.parametrize("victim", [pytest.param("run", marks=pytest.mark.long), "dpkg"])
def test_a_kill_in_the_middle_is_finished_by_the_next_call(debian, victim):
    debian.have("slow", pause=True)
    for name in ("app", "slow"):
        replace(debian, name)
    update(debian)
    debian.run(f"touch {HOLD}")
    killed = []
    with ThreadPoolExecutor() as pool:
        first = pool.submit(debian.fail, "take_back", **CHANGE, why="bad", context={"cancelled": lambda: bool(killed)})
        until(lambda: debian.has(PAUSED), "the package's script")
        killed.append(True)
        os.killpg(debian.session.pid, signal.SIGKILL)
        first.result()
    if victim == "dpkg":
        # In the host's own namespace of processes.
        debian.run("kill -9 $(grep -lxE 'dpkg|apt-get|slow.postinst' /proc/[0-9]*/comm | cut -d/ -f3)")
    debian.run(f"rm {HOLD}")
    assert debian.succeed("check", remember=True)["going_back"]["why"] == "bad"
    assert [row["name"] for row in take_back(debian)["packages"]] == ["app", "slow"]
    assert versions(debian) == {"app": "1", "lib": "1", "slow": "1"}


def test_kept_packages_give_way_to_an_install(debian):
    debian.run(f"mkdir -p {KEPT} /var/disk; mount -t tmpfs -o size=3m small /var/disk; mkdir -p /var/disk/kept/old_1")
    debian.run("mkdir -p /var/disk/cache/partial; mount --bind /var/disk/cache /var/cache/apt/archives")
    debian.run(f"mount --bind /var/disk {FOLDER}/packages; head -c 2500000 /dev/zero > {KEPT}/old_1/cached.deb")
    replace(debian, "app", files={"/opt/large": os.urandom(1_000_000).hex()})
    assert "deleted to make room" in update(debian)[0]
    assert versions(debian)["app"] == "2"


@pytest.mark.long
def test_a_stage_does_not_fail_for_what_it_cannot_keep(debian):
    replace(debian, "app")
    debian.write(KEPT, "in the way")
    assert "keeping the old package has failed" in update(debian)[0]
    assert codes(debian.fail("find_way_back", by_request=True)["blockers"]) == ["no_way_back"]


@pytest.mark.long
def test_only_the_latest_installs_are_kept(debian):
    for version in "23456":
        replace(debian, "app", version)
        update(debian, id=f"CHG-{version}")
        debian.succeed("settle", id=f"CHG-{version}", passed=True, checks=["tests"])
    assert debian.run(f"ls -A {KEPT}").split() == ["app_2", "app_3", "app_4", "app_5"]
    assert "a later update has installed 6" in debian.fail("find_way_back", by_request=True, change="CHG-5")["msg"]
    for version in "654":
        take_back(debian, by_request=True, change=f"CHG-{version}")
        debian.succeed("settle_back", id=f"CHG-{version}", by_request=True, checks=["tests"])
    assert versions(debian)["app"] == "3"


def test_a_host_without_a_ledger_is_left_as_it_is(debian):
    result = take_back(debian)
    assert (result["changed"], result["packages"], result["left"], debian.has(FOLDER)) == (False, [], [], False)


@pytest.mark.long
def test_under_an_id_that_is_used_again_only_the_latest_install_goes(debian):
    replace(debian, "app")
    replace(debian, "lib")
    update(debian)
    debian.succeed("settle", **CHANGE, passed=True, checks=["tests"])
    for version in "34":
        debian.repository.add("app", version)
        update(debian)
        assert [row["new"] for row in debian.succeed("find_way_back", by_request=True)["pending"]["packages"]] == ["2"]
        take_back(debian)
        debian.succeed("settle_back", **CHANGE, checks=["tests"])
        assert versions(debian) == {"app": "2", "lib": "2"}
    # A word on the first failure is none on the second.
    assert debian.offered(exclude=["app=3"]) == {}


@pytest.mark.long
def test_no_old_kernel_is_booted_for_a_new_one_that_cannot_go(debian):
    with_kernels(debian)
    update(debian)
    debian.run(f"reboot; rm -r {KEPT}")
    refused = debian.fail("find_way_back", by_request=True, reboot=True)
    assert f"For linux-image-{NEW}, it is needed as it is by linux-image-lab" in refused["msg"]


@pytest.mark.long
def test_a_kernel_that_is_only_withdrawn_may_come_again(debian):
    with_kernels(debian)
    update(debian)
    debian.succeed("remove_untried_kernel", **CHANGE)
    night = debian.succeed("check", remember=True)
    assert (night["going_back"], night["bans"], len(night["pending"]["packages"])) == (None, [], 2)
