"""maintain_metrics in the playbooks, over hosts with a real apt."""

import json

import pytest

from lab.package_fleet import PATCH_DAY
from lab.processes import free_port
from lab.pushgateway import Pushgateway
from scraped import scraped
from support import debian_program


def brief(text):
    return {host: (own.get("last_outcome"), own.get("pending_fixes")) for (_, host), own in scraped(text).items()}


def test_each_site_has_its_own_receiver_and_one_that_is_down_fails_nothing(fleet_of, tmp_path):
    fleet, file = fleet_of("ab"), tmp_path / "edgeops.prom"
    fleet.publish("app", "2")
    fleet.publish("lib", "2")
    fleet.hosts["a"].run("apt-mark hold lib")
    receivers = {"a": str(file), "b": f"http://ops:Zq7-push-secret@127.0.0.1:{free_port()}"}
    chosen = {"maintain_metrics": "{{ receivers[inventory_hostname] }}", "receivers": receivers}
    assert fleet.night(**chosen) == (0, ["behind", "done"])
    assert brief(file.read_text()) == {"a": ("behind", 1)}
    assert [row["code"] for row in fleet.report["cautions"]] == ["metrics_not_written"]
    assert "It cannot be reached" in fleet.output and "Zq7" not in fleet.output + json.dumps(fleet.report)


@pytest.mark.long
def test_nights_and_audits_into_a_pushgateway(fleet_of, tmp_path):
    def play(playbook, *arguments, code=0, **variables):
        given = PATCH_DAY | {"maintain_metrics": gateway.url} | variables
        outcome = fleet.ansible.run(f"edgeops.maintenance.{playbook}", *arguments, **given)
        assert outcome.code == code, outcome.output
        return brief(gateway.call("GET", "metrics"))

    fleet = fleet_of("ab")
    fleet.publish("app", "2")
    with Pushgateway(debian_program("prometheus-pushgateway", "prometheus-pushgateway"), tmp_path) as gateway:
        assert play("preview") == play("maintain", "--check") == {}
        assert (play("maintain", maintain_metrics="metrics.txt", code=2), fleet.versions()) == ({}, "11")
        tested = {"maintain_test_tasks": fleet.bad_version, "code": 2}
        assert play("maintain", **tested) == {"a": ("failed", 0), "b": ("not_started", 1)}
        fleet.publish("app", "3")
        assert play("audit", code=2) == {"a": ("failed", 1), "b": ("not_started", 1)}
        assert play("maintain", "--limit", "b") == {"a": ("failed", 1), "b": ("done", 0)}
        (fleet.hosts["b"].folder / "ssh").write_text("#!/bin/sh\nexit 255\n")
        assert play("maintain", "--limit", "b", code=2) == {"a": ("failed", 1), "b": ("unreachable", 0)}
