"""Run after run into a file and into a real Pushgateway, judged by what Prometheus would read."""

import base64
import os
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.state import HostState, OpenFix
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._metrics.publisher import Publisher
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._secrets import masked

from engine import Runtime, Tasks, rollout_of
from lab.processes import free_port, until
from lab.pushgateway import Pushgateway
from lab.web import Reply
from scraped import scraped
from support import debian_program

DAY = 86400
MONDAY = time.time() - 3 * DAY
ODD = ["a/b", "a b+c", "..", "100%2F", "?x=#y", 'say "hi"\\n', "two\nlines", "Tromsø 東京", "{{ x }}", "a},b=\\"]


def answered(site="oslo", outcome="behind", ages=(), at=MONDAY):
    fixes = [OpenFix(f"app{age}", "1", "2", age > DAY, at - age) for age in ages]
    return HostState(outcome, site_name=site, open_fixes=fixes, reboot_pending=bool(ages), ended_at=at)


def silent(site="oslo"):
    return HostState("unreachable", site_name=site, ended_at=time.time())


def publish(value, states, preset="maintain", inventory="fleet"):
    given = {name: {"maintain_packages": "all"} for name in states}
    rollout = rollout_of("maintain", given, Runtime(), Tasks(), "holder")
    publisher = Publisher(inventory)
    for host in rollout.hosts:
        host.state, host.spec = states[host.name], replace(host.spec, preset=preset)
        publisher.add(host.name, value)
    return publisher.publish(rollout.hosts)


class Receiver:
    def __init__(self, value, text):
        self.value, self.text = value, text

    def after(self, states, **run):
        assert publish(self.value, states, **run) == []
        return scraped(self.text())


@pytest.fixture
def gateway(tmp_path):
    with Pushgateway(debian_program("prometheus-pushgateway", "prometheus-pushgateway"), tmp_path) as server:
        yield server


@pytest.fixture
def file(tmp_path):
    return tmp_path / "textfiles/edgeops.prom"


@pytest.fixture(params=["file", "gateway"])
def receiver(request, file):
    if request.param == "file":
        return Receiver(str(file), file.read_text)
    gateway = request.getfixturevalue("gateway")
    return Receiver(gateway.url, lambda: gateway.call("GET", "metrics"))


def test_a_host_has_its_fixes_and_then_none(receiver):
    before = round(time.time())
    first = receiver.after({"a": answered(ages=[60, 5 * DAY])})["oslo", "a"]
    assert before <= first.pop("last_run_timestamp_seconds") <= round(time.time())
    assert first == {
        "host_info": "fleet",
        "last_outcome": "behind",
        "last_check_timestamp_seconds": round(MONDAY),
        "pending_fixes": 2,
        "pending_security_fixes": 1,
        "oldest_fix_age_seconds": 5 * DAY,
        "reboot_pending": 1,
    }
    second = receiver.after({"a": answered(outcome="done", at=MONDAY + DAY)})["oslo", "a"]
    assert (second["last_outcome"], second["last_check_timestamp_seconds"]) == ("done", round(MONDAY + DAY))
    assert [value for name, value in second.items() if "pending" in name or "oldest" in name] == [0] * 4


def test_a_run_on_a_part_of_the_fleet_leaves_the_rest(receiver):
    first = receiver.after({"a": answered(ages=[60]), "b": answered(ages=[60]), "c": answered("lima")})
    second = receiver.after({"a": answered(outcome="done")})
    assert second.pop(("oslo", "a")) != first.pop(("oslo", "a"))
    assert second == first


def test_slices_that_end_together_lose_no_host(receiver):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: publish(receiver.value, {f"h{n}": answered()}), range(8))) == [[]] * 8
    assert len(scraped(receiver.text())) == 8


def test_a_host_that_does_not_answer_keeps_what_it_said_last(receiver):
    receiver.after({"a": answered(ages=[DAY])})
    found = receiver.after({"a": silent(), "new": silent()})
    known = found["oslo", "a"]
    assert (known["last_outcome"], known["pending_fixes"]) == ("unreachable", 1)
    assert known["last_check_timestamp_seconds"] == round(MONDAY)
    assert found["oslo", "new"].keys() == {"host_info", "last_outcome", "last_run_timestamp_seconds"}


def test_an_audit_says_nothing_of_the_maintenance(receiver):
    failed = receiver.after({"a": answered(outcome="failed", ages=[DAY])})["oslo", "a"]
    found = receiver.after({name: answered(outcome="current", at=MONDAY + DAY) for name in "ab"}, preset="audit")
    assert (found["oslo", "a"]["last_outcome"], found["oslo", "a"]["pending_fixes"]) == ("failed", 0)
    assert found["oslo", "a"]["last_run_timestamp_seconds"] == failed["last_run_timestamp_seconds"]
    assert [name for name in sorted(found["oslo", "b"]) if name.startswith("last_")] == [
        "last_audit_timestamp_seconds",
        "last_check_timestamp_seconds",
    ]


def test_a_renamed_site_takes_its_series_along_and_another_inventory_keeps_its_own(receiver):
    receiver.after({"a": answered(ages=[DAY])})
    receiver.after({"a": answered("lima")}, inventory="south")
    receiver.after({"a": silent("oslo-1")})
    found = until(lambda: len(now := scraped(receiver.text())) == 2 and now, "the old name to go", 30)
    assert {subject: own["pending_fixes"] for subject, own in found.items()} == {("oslo-1", "a"): 1, ("lima", "a"): 0}


def test_odd_names_stay_text(receiver):
    for _ in range(2):
        found = receiver.after({name: answered(name) for name in ODD})
    assert found.keys() == {(name, name) for name in ODD}


def test_a_retired_host_is_deleted_as_the_manual_says(gateway, file):
    for value in (gateway.url, str(file)):
        publish(value, {"node-a": answered(), "node-b": answered()})
    gateway.call("DELETE", "metrics/job/edgeops_maintenance/site/oslo/host/node-b")
    subprocess.run(["sed", "-i", '/host="node-b"/d', file], check=True)
    until(lambda: len(gateway.groups()) == 1, "the group to go", 30)
    for receiver in (
        Receiver(str(file), file.read_text),
        Receiver(gateway.url, lambda: gateway.call("GET", "metrics")),
    ):
        assert receiver.after({"node-a": answered()}).keys() == {("oslo", "node-a")}


def test_the_url_may_name_a_job(gateway):
    assert publish(f"{gateway.url}/metrics/job/shops/", {"a": answered()}) == []
    assert [group["labels"] for group in gateway.groups()] == [{"job": "shops", "site": "oslo", "host": "a"}]


def test_the_file_passes_promtool_and_any_user_can_read_it(file):
    before = os.umask(0o077)
    try:
        publish(str(file), {name: answered(name, ages=[60]) for name in ODD})
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, *file.parent.iterdir())] == [0o755, 0o644]
    promtool = debian_program("promtool", "prometheus")
    checked = subprocess.run([promtool, "check", "metrics"], input=file.read_bytes(), capture_output=True)
    assert checked.returncode == 0, checked


@pytest.mark.parametrize(("before", "kept"), [(b"# TYPE apt gauge\napt 3\n", True), (b'\xff{host="\n', False)])
def test_other_metrics_in_the_file_stay_and_damage_goes(file, before, kept):
    file.parent.mkdir()
    file.write_bytes(before)
    assert Receiver(str(file), file.read_text).after({"a": answered()}).keys() == {("oslo", "a")}
    assert ("\napt 3.0\n" in file.read_text()) == kept


def test_a_login_is_sent_and_never_shown(serve):
    asked = []
    url = serve(lambda request: asked.append(request) or Reply(401, b"no"))
    (caution,) = publish(url.replace("://", "://ops:Zq7%2Fpush-secret@"), {"a": answered(), "b": answered()})
    assert {request.headers["Authorization"] for request in asked} == {
        f"Basic {base64.b64encode(b'ops:Zq7/push-secret').decode()}"
    }
    assert "401. Check the login" in str(caution) and "Zq7" not in str(caution)
    assert "Zq7" not in masked("A task has printed Zq7/push-secret.")


def test_a_receiver_that_hangs_or_is_down_is_asked_once_for_500_hosts(serve, tmp_path):
    asked, over = [], threading.Event()
    hanging = serve(lambda request: asked.append(request) or (over.wait() and None))
    fleet = {f"h{number}": answered() for number in range(500)}
    (tmp_path / "file").touch()
    causes = {hanging: "no answer in 5 s", f"http://127.0.0.1:{free_port()}": "cannot be reached"}
    for value, cause in (causes | {f"{tmp_path}/file/edgeops.prom": "Cannot write"}).items():
        (caution,) = publish(value, fleet)
        assert cause in caution.message
    over.set()
    assert len(asked) == 1


@pytest.mark.parametrize(
    "value",
    [
        *("metrics.txt", "127.0.0.1:9091", "a\0.prom", True, 9091, ["a.prom"], {"url": "http://ops:Zq7@127.0.0.1"}),
        *("ftp://127.0.0.1", "http://", "http://127.0.0.1:port", "http://[::1", "http://127.0.0.1/?token=Zq7"),
        *("http://ops:Zq7/x@127.0.0.1", "http://ops:1/Zq7@127.0.0.1", "http://ops:Zq7#@127.0.0.1"),
        *("http://127.0.0.1/metrics/job/a/host/b", "http://127.0.0.1 http://127.0.0.2"),
    ],
)
def test_a_bad_value_is_refused_and_not_shown(value):
    with pytest.raises(MaintenanceError, match=r"^maintain_metrics is ") as refusal:
        Publisher().add("a", value)
    assert "Zq7" not in str(refusal.value)


def test_only_who_sets_it_needs_the_library(monkeypatch, file):
    for name in ("prometheus_client", "prometheus_client.parser"):
        monkeypatch.setitem(sys.modules, name, None)
    assert publish("", {"a": answered()}) == []
    with pytest.raises(MaintenanceError, match="pip install prometheus-client"):
        Publisher().add("a", str(file))
