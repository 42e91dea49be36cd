"""maintain_packages_min_age, night after night with a real apt.

No clock is moved. A trial is too young under an age of a day, and old enough under one of a second.
"""

import json
import time

import pytest

from lab.package_fleet import PATCH_DAY, in_a_cluster

LEDGER = "/var/lib/edgeops-maintenance/ledger.json"
AHEAD = "/var/lib/edgeops-maintenance/packages/ahead"


def young(fleet, **variables):
    return fleet.night(maintain_packages_min_age="1d", **variables)


def of_age(fleet, **variables):
    time.sleep(2)
    return fleet.night(maintain_packages_min_age="1s", **variables)


def messages(fleet):
    return {row["name"]: row["message"] for row in fleet.report["hosts"]}


def supersede(fleet, name, old, new, **package):
    fleet.publish(name, new, **package)
    for host in fleet.hosts.values():
        host.repository.drop(name, old)


class Offline:
    def __init__(self, host):
        self.ssh = host.folder / "ssh"

    def __enter__(self):
        self.script = self.ssh.read_text()
        self.ssh.write_text("#!/bin/sh\nexit 255\n")

    def __exit__(self, *exception):
        self.ssh.write_text(self.script)


def well(fleet):
    return {"maintain_test_tasks": fleet.tasks("well.yml", {"ansible.builtin.raw": "[ ! -e /opt/broken ]"})}


@pytest.mark.slow
def test_the_others_get_the_version_that_the_canary_has_run_though_the_mirror_has_dropped_it(fleet_of):
    fleet = fleet_of("ab")
    tested = well(fleet)
    fleet.publish("helper2", "1")
    fleet.publish("app", "2", fields={"Depends": "helper2"})
    assert young(fleet, **tested) == (0, ["done", "behind"])
    assert fleet.versions() == "21" and "it goes to site_a first" in messages(fleet)["b"]

    fleet.publish("helper3", "1")
    supersede(fleet, "app", "2", "3", fields={"Depends": "helper3"})
    for host in fleet.hosts.values():
        host.repository.drop("helper2", "1")
    fleet.forget()
    assert young(fleet, **tested) == (0, ["behind", "behind"])
    assert fleet.versions() == "21" and "this canary keeps the version before it" in messages(fleet)["a"]

    assert of_age(fleet, **tested) == (0, ["done", "behind"])
    assert fleet.versions() == "32" and "It lacks app 3" in messages(fleet)["b"]
    assert fleet.hosts["b"].run("apt-mark showauto").split() == ["helper2"]


@pytest.mark.slow
def test_a_version_that_fails_later_on_the_canary_reaches_no_other_site(fleet_of):
    fleet = fleet_of("ab")
    tested = well(fleet)
    fleet.publish("app", "2")
    assert young(fleet, **tested) == (0, ["done", "behind"])
    fleet.hosts["a"].run("touch /opt/broken")
    assert of_age(fleet, **tested) == (2, ["failed", "behind"])
    assert fleet.versions() == "21" and "it has failed on a" in messages(fleet)["b"]
    with Offline(fleet.hosts["a"]):
        fleet.forget()
        fleet.publish("app", "3")
        assert of_age(fleet, **tested) == (2, ["unreachable", "behind"])
    assert fleet.versions() == "21"


@pytest.mark.long
def test_a_late_failure_is_taken_back_and_its_fix_gets_a_trial_of_its_own(fleet_of):
    fleet = fleet_of("ab")
    test = {"ansible.builtin.raw": '[ "$(cat /opt/lab/app)" != 2 ] || [ ! -e /opt/late ]'}
    tested = {"maintain_test_tasks": fleet.tasks("late.yml", test), "maintain_rollback": True}
    fleet.publish("app", "2")
    assert young(fleet, **tested) == (0, ["done", "behind"])
    fleet.hosts["a"].run("touch /opt/late")
    assert of_age(fleet, **tested) == (2, ["rolled_back", "behind"])
    assert of_age(fleet, **tested) == (0, ["behind", "behind"]) and fleet.versions() == "11"
    fleet.publish("app", "3")
    assert of_age(fleet, **tested) == (0, ["done", "behind"]) and fleet.versions() == "31"
    assert of_age(fleet, **tested) == (0, ["current", "done"]) and fleet.versions() == "33"
    assert of_age(fleet, **tested) == (0, ["current", "current"])
    assert fleet.hosts["b"].run(f"ls {AHEAD}") == ""
    assert "trials" not in json.loads(fleet.hosts["b"].run(f"cat {LEDGER}"))


@pytest.mark.long
def test_a_canary_that_is_offline_or_left_out_proves_nothing_and_has_no_stand_in(fleet_of):
    fleet = fleet_of("abc")
    fleet.publish("app", "2")
    assert young(fleet) == (0, ["done", "behind", "behind"])
    with Offline(fleet.hosts["a"]):
        assert of_age(fleet) == (2, ["unreachable", "behind", "behind"])
    assert "the canary a has not answered" in messages(fleet)["b"]
    assert of_age(fleet, maintain_hosts="b,c") == (0, ["behind", "behind"])
    assert fleet.versions() == "211"
    assert of_age(fleet, maintain_hosts="a,b") == (0, ["current", "done"])
    assert of_age(fleet, maintain_hosts="a,c") == (0, ["current", "done"])


@pytest.mark.long
def test_a_kind_of_host_that_the_named_canary_does_not_cover_gets_a_canary_of_its_own(fleet_of):
    fleet = fleet_of("abcde")
    for name in "bc":
        fleet.hosts[name].have("extra")
        fleet.hosts[name].repository.add("extra", "2", security=True)
    for name in "de":
        fleet.hosts[name].run("echo VERSION_ID=99 >> /etc/os-release")
    fleet.publish("app", "2")
    assert young(fleet, maintain_canaries=["a"]) == (0, ["done", "behind", "behind", "done", "behind"])
    assert fleet.versions() == "21121"
    assert [fleet.hosts[name].run("cat /opt/lab/extra") for name in "bc"] == ["2", "1"]
    assert of_age(fleet, maintain_canaries=["a"]) == (0, ["current", "done", "done", "current", "done"])


@pytest.mark.long
def test_an_urgent_fix_goes_out_tonight_and_the_rest_keeps_its_trial(fleet_of):
    fleet = fleet_of("ab")
    fleet.publish("app", "2")
    assert young(fleet) == (0, ["done", "behind"])
    fleet.publish("lib", "2")
    urgent = {"maintain_packages_min_age": 0, "maintain_packages_exclude": ["*", "!lib"]}
    assert fleet.night(**urgent) == (0, ["done", "behind"])
    assert fleet.versions() == "21" and [host.run("cat /opt/lab/lib") for host in fleet.hosts.values()] == ["2", "2"]
    assert of_age(fleet) == (0, ["current", "done"])


@pytest.mark.long
def test_a_preview_shows_the_proved_version_and_its_plan_installs_that(fleet_of):
    fleet = fleet_of("ab")
    tested = well(fleet)
    fleet.publish("app", "2")
    assert young(fleet, **tested, maintain_hosts="a") == (0, ["done"])
    fleet.publish("app", "3")
    time.sleep(2)
    before = fleet.hosts["a"].run(f"cat {LEDGER}")
    assert fleet.play("preview", **PATCH_DAY, **tested, maintain_packages_min_age="1s")[0] == 0
    assert fleet.hosts["a"].run(f"cat {LEDGER}") == before
    (plan,) = fleet.ansible.folder.glob("maintenance-reports/preview-*/plan.json")
    fleet.publish("app", "4")
    assert of_age(fleet, **tested, maintain_plan=str(plan)) == (0, ["behind", "behind"])
    assert fleet.versions() == "32"


@pytest.mark.long
def test_a_canary_whose_window_is_closed_vouches_all_the_same(fleet_of, tmp_path):
    fleet = fleet_of("ab")
    tested = well(fleet) | {"maintain_canaries": ["a"]}
    fleet.publish("app", "2")
    assert young(fleet, **tested) == (0, ["done", "behind"])
    inventory = json.loads(fleet.ansible.inventory.read_text())
    later = {"name": "later", "start": "2090-01-01 00:00 UTC", "duration": "1h", "store": str(tmp_path / "windows")}
    inventory["all"]["children"]["site_a"]["vars"] = {"maintain_window": later}
    fleet.ansible.inventory.write_text(json.dumps(inventory))
    fleet.publish("app", "3")
    assert of_age(fleet, **tested) == (0, ["deferred", "behind"])
    assert fleet.versions() == "22"


@pytest.mark.long
def test_a_node_that_is_not_ready_vouches_for_nothing(fleet_of, site):
    fleet = fleet_of("ab")
    in_a_cluster(fleet, site, "a")
    fleet.publish("app", "2")
    assert young(fleet) == (0, ["done", "behind"])
    site.kubelet.halt("a")
    code, outcomes = of_age(fleet, maintain_health_timeout=2, maintain_timeout=5)
    assert (code, outcomes[1], fleet.versions()) == (2, "behind", "21")


@pytest.mark.long
def test_a_proved_version_that_fails_elsewhere_goes_no_further_while_that_host_is_silent(fleet_of):
    fleet = fleet_of("abc")
    tested = well(fleet)
    fleet.publish("app", "2")
    assert young(fleet, **tested) == (0, ["done", "behind", "behind"])
    fleet.hosts["b"].run("touch /opt/broken")
    assert of_age(fleet, **tested) == (2, ["current", "failed", "not_started"])
    fleet.forget()
    with Offline(fleet.hosts["b"]):
        assert of_age(fleet, **tested) == (2, ["current", "unreachable", "behind"])
    fleet.hosts["b"].run("rm /opt/broken")
    assert of_age(fleet, **tested) == (0, ["current", "done", "behind"])
    assert of_age(fleet, **tested) == (0, ["current", "current", "done"])


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"maintain_canaries": 0}, "maintain_packages_min_age needs a canary"),
        ({"maintain_packages_min_age": "soon"}, "maintain_packages_min_age"),
    ],
)
def test_rings_that_cannot_work_are_refused(fleet_of, variables, cause):
    fleet = fleet_of("a")
    fleet.publish("app", "2")
    outcome = fleet.ansible.run(
        "edgeops.maintenance.maintain", **PATCH_DAY | {"maintain_packages_min_age": 9} | variables
    )
    assert outcome.code and cause in outcome.output and "Traceback" not in outcome.output
    assert fleet.versions() == "1"


@pytest.mark.long
def test_two_canaries_that_fail_late_both_go_back_on_that_night(fleet_of):
    fleet = fleet_of("abc")
    test = {"ansible.builtin.raw": '[ "$(cat /opt/lab/app)" != 2 ] || [ ! -e /opt/late ]'}
    tested = {"maintain_test_tasks": fleet.tasks("late.yml", test), "maintain_canaries": 2}
    fleet.publish("app", "2")
    assert young(fleet, **tested) == (0, ["done", "done", "behind"])
    for name in "ab":
        fleet.hosts[name].run("touch /opt/late")
    assert young(fleet, **tested, maintain_rollback=True) == (2, ["rolled_back", "rolled_back", "behind"])
    assert fleet.versions() == "111"


@pytest.mark.long
def test_a_canary_that_fails_its_test_is_failed_though_the_fix_is_tried_at_another(fleet_of):
    fleet = fleet_of("abc")
    tested = well(fleet) | {"maintain_canaries": 2}
    fleet.publish("app", "2")
    assert young(fleet, **tested) == (0, ["done", "done", "behind"])
    for name in "ab":
        fleet.hosts[name].run("touch /opt/broken")
    fleet.publish("app", "3")
    assert young(fleet, **tested) == (2, ["failed", "failed", "behind"])
    assert fleet.versions() == "321" and "A check failed during the trial of app 2" in messages(fleet)["b"]


@pytest.mark.long
def test_a_version_that_is_tried_again_goes_to_the_site_that_has_had_it(fleet_of):
    fleet = fleet_of("ab")
    test = {"ansible.builtin.raw": '[ "$(cat /opt/lab/app)" != 2 ]'}
    tested = {"maintain_test_tasks": fleet.tasks("bad.yml", test), "maintain_rollback": True}
    fleet.publish("app", "2")
    assert young(fleet, **tested) == (2, ["rolled_back", "behind"])
    assert young(fleet, **tested, maintain_packages_exclude=["!app=2"]) == (2, ["rolled_back", "behind"])
