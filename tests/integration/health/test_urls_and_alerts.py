import base64
import json
import threading
from datetime import UTC, datetime, timedelta

import pytest

from lab.pki import Authority
from lab.processes import free_port
from lab.web import Reply, WebServer
from support import codes, fail, succeed


def objects(result):
    return [blocker["object"] for blocker in result["blockers"]]


def test_a_url_is_waited_for_and_needs_no_cluster(service):
    service.script = [503, None, 204]
    result = succeed("health_info", checks=[{"url": service.url}])
    assert (result["status"], result["changed"], len(service.requests)) == ("well", False, 3)


def test_all_that_is_wrong_is_named_together_and_without_secrets(service):
    service.script, said = [302], []
    login = service.url.replace("//", "//ops:hunter%402@")
    checks = [{"url": f"{login}/ready?key=query-secret"}, {"url": f"http://127.0.0.1:{free_port()}/?key=query-secret"}]
    result = fail("health_info", checks=[*checks, {"url": service.url, "token": "a-token"}], timeout=2, say=said.append)
    assert codes(result["blockers"]) == ["no_answer", "unhealthy", "unhealthy"]
    assert f"URL {service.url}/ready?...: It answers 302. A redirect is not followed" in result["msg"]
    assert not [secret for secret in ("hunter", "query-secret", "a-token") if secret in json.dumps([result, said])]
    assert {(r.path, str(r.query), r.headers["Authorization"]) for r in service.requests} == {
        ("/ready", "{'key': ['query-secret']}", "Basic " + base64.b64encode(b"ops:hunter@2").decode()),
        ("/", "{}", "Bearer a-token"),
    }


def test_a_certificate_is_verified(tmp_path):
    authority = Authority(tmp_path)
    server = WebServer(lambda request: Reply(200), authority.issue("server"))
    assert "Give its CA as ca_cert" in fail("health_info", checks={"url": server.url}, timeout=1)["msg"]
    trusting = [{"url": server.url, "ca_cert": authority.cert}, {"url": server.url, "validate_certs": "no"}]
    assert succeed("health_info", checks=trusting)["checked"] == 2
    server.stop()


def test_a_server_that_hangs_is_not_healthy():
    over = threading.Event()
    server = WebServer(lambda request: over.wait() and None)
    assert codes(fail("health_info", checks={"url": server.url}, timeout=1)["blockers"]) == ["no_answer"]
    over.set()
    server.stop()


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ([200, 500, 200], "unhealthy"),
        ([200, None, None, None, 200], "no_answer"),
        ([200, None, None, 200, None, 200], "no_answer"),
        ([200, None, 200, None, 200, None, 200], "no_answer"),
    ],
)
def test_one_bad_answer_or_three_lost_ones_end_a_soak(service, script, code):
    service.script = script
    result = fail("health_info", checks={"url": service.url}, soak=2)
    assert (codes(result["blockers"]), len(service.requests)) == ([code], len(script) - 1)
    assert "of 2 s" in result["msg"]


def test_a_lost_request_is_a_caution_and_a_soak_then_ends_only_on_five_answers(service):
    # What was lost while the service started is no part of the soak.
    service.script = [None, None, 200, None, 200]
    result = succeed("health_info", checks={"url": service.url}, soak=1)
    assert (codes(result["cautions"]), len(service.requests)) == (["lost_request"], 9)


def test_a_cluster_matcher_hides_nothing_where_no_alert_has_that_label(alertmanager):
    check = {"alerts": ["severity=~critical|warning", "alertname!=Watchdog", "cluster=oslo"]}
    asked = {"checks": check, "alertmanager_url": alertmanager.url, "timeout": 1}
    alertmanager.fire("Watchdog", severity="none")
    assert codes(succeed("health_info", **asked)["cautions"]) == ["label_unused"]
    alertmanager.fire("KubeNodeUnreachable", severity="warning", node="b")
    assert objects(fail("health_info", **asked)) == ["Alert KubeNodeUnreachable"]


def test_a_cluster_that_a_shared_alertmanager_does_not_hear_from_is_not_healthy(alertmanager):
    asked = {"checks": {"alerts": "severity=critical, cluster=oslo"}, "alertmanager_url": alertmanager.url}
    alertmanager.fire("Watchdog", severity="none", cluster="lima")
    alertmanager.fire("DiskFull", severity="critical", cluster="lima")
    assert codes(fail("health_info", **asked, timeout=1)["blockers"]) == ["not_monitored"]
    alertmanager.fire("Watchdog", severity="none", cluster="oslo")
    assert succeed("health_info", **asked)["cautions"] == []


@pytest.mark.parametrize(
    ("matcher", "warns"),
    [("sevrity=critical", True), ("team=~db|web", True), ('team!=""', True), ("team!=db", False), ("team=~db|", False)],
)
def test_a_label_that_no_alert_has_is_warned_of(alertmanager, matcher, warns):
    alertmanager.fire("Watchdog", severity="none")
    check, warnings = {"alerts": [matcher, "alertname!=Watchdog"]}, []
    succeed("health_info", checks=check, alertmanager_url=alertmanager.url, warn=warnings.append)
    assert ["may be unable to fail" in warning for warning in warnings] == ([True] if warns else [])


def test_an_alertmanager_that_has_lost_its_watchdog_is_not_healthy(alertmanager):
    asked = {"checks": {"alerts": "alertname=DiskFull"}, "alertmanager_url": alertmanager.url}
    assert codes(succeed("health_info", **asked)["cautions"]) == ["no_watchdog"]
    alertmanager.fire("Watchdog")
    result = fail("health_info", **asked, soak=2, say=lambda line: "stay healthy" in line and alertmanager.reset())
    assert "Watchdog alert has gone" in result["msg"]


def test_matchers_choose_the_alerts(alertmanager):
    alertmanager.fire("Watchdog", severity="none")
    alertmanager.fire("DiskFull", severity="critical", note='a "b", c\\d & e')
    alertmanager.fire("Slow", severity="warning")
    asked = {"alertmanager_url": alertmanager.url, "timeout": 1}
    succeed(
        "health_info", checks=[{"alerts": "severity=critical, alertname!=DiskFull"}, {"alerts": {"a": "b"}}], **asked
    )
    for matchers, firing in [
        ([], ["DiskFull", "Slow", "Watchdog"]),
        ('{severity=~"critical|warning", alertname!~Disk.*}', ["Slow"]),
        ({"note": 'a "b", c\\d & e'}, ["DiskFull"]),
    ]:
        assert objects(fail("health_info", checks={"alerts": matchers}, **asked)) == [f"Alert {n}" for n in firing]
    refusal = fail("health_info", checks={"alerts": "severity=~("}, alertmanager_url=alertmanager.url)
    assert (codes(refusal["blockers"]), refusal["blockers"][0]["remedy"]) == (["bad_check"], "Correct the matchers.")


def test_our_own_silences_hide_nothing_and_an_operators_does(alertmanager, tmp_path):
    asked = {"alertmanager_url": alertmanager.url}
    succeed("window", name="w", state="started", start="now", duration="1h", nodes=["a"], store=tmp_path, **asked)
    for name in ("ByUs", "ByBoth"):
        alertmanager.fire(name, node="a")
    alertmanager.fire("ByAda", node="b")
    now = datetime.now(UTC)
    silence = {"matchers": [{"name": "alertname", "value": "ByBoth|ByAda", "isRegex": True}], "createdBy": "Ada"}
    times = {"startsAt": now.isoformat(), "endsAt": (now + timedelta(hours=1)).isoformat()}
    alertmanager.call("POST", "silences", silence | times | {"comment": "known"})
    assert alertmanager.silenced() == {"ByUs", "ByBoth", "ByAda"}
    assert objects(fail("health_info", checks={"alerts": []}, timeout=1, **asked)) == ["Alert ByUs"]


def test_an_alert_that_fires_in_the_soak_ends_it(alertmanager):
    def say(line):
        if "stay healthy" in line:
            alertmanager.fire("Late")

    result = fail("health_info", checks={"alerts": [], "alertmanager_url": alertmanager.url}, soak=600, say=say)
    assert objects(result) == ["Alert Late"]


def test_an_alertmanager_that_is_missing_or_silent_is_not_health(service):
    assert "Add alertmanager_url" in fail("health_info", checks={"alerts": []})["msg"]
    service.script = [500]
    result = fail("health_info", checks={"alerts": []}, alertmanager_url=service.url, timeout=1)
    assert codes(result["blockers"]) == ["no_answer"]


def test_the_login_for_one_alertmanager_does_not_go_to_another(service, monkeypatch):
    service.script = [401]
    monkeypatch.setenv("ALERTMANAGER_TOKEN", "of-the-job")
    window = {"alertmanager_url": f"{service.url}/window", "alertmanager_token": "of-the-window"}
    other = fail("health_info", checks={"alerts": [], "alertmanager_url": f"{service.url}/other"}, **window)
    assert "give its login in the check" in other["msg"]
    assert codes(fail("health_info", checks={"alerts": []}, **window)["blockers"]) == ["bad_check"]
    assert [request.headers["Authorization"] for request in service.requests] == [None, "Bearer of-the-window"]
