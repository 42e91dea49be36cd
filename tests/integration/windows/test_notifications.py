from datetime import datetime

import pytest

from lab.kytos import Kytos
from lab.pki import Authority
from lab.provider import Provider
from lab.web import Reply, WebServer
from support import codes, fail, succeed


def test_silences_cover_the_items_and_nothing_else(net, alertmanager):
    network = net.kytos.network
    alerts = {
        "NodeDown": {"node": "edge.1"},
        "Exporter": {"instance": "edge.1:9100"},
        "SwitchDown": {"switch": network.dpids["b"]},
        "LinkOfSwitch": {"link": net.bz},
        "PortOfSwitch": {"interface": network.ends[net.ab][1]},
    }
    others = {"Lookalike": {"node": "edgex1"}, "Longer": {"node": "edge.10"}, "OtherLink": {"link": net.ac}}
    for name, labels in (alerts | others).items():
        alertmanager.fire(name, **labels)
    net.start(nodes=["edge.1", "a (b|.*) \\"], switches=["b"], alertmanager_url=alertmanager.url)
    assert alertmanager.silenced() == set(alerts)


def test_silences_are_made_once_extended_in_place_and_expired(net, alertmanager):
    foreign = {"matchers": [{"name": "node", "value": "x", "isRegex": False}], "createdBy": "Ada", "comment": "mine"}
    foreign = alertmanager.call("POST", "silences", {**foreign, "startsAt": net.later(), "endsAt": net.later(hours=1)})
    net.start(nodes=["edge-1"], alertmanager_url=alertmanager.url)
    made = {silence["id"] for silence in alertmanager.silences()}
    assert len(made) == 3
    assert not net.window("started")["changed"]

    end = net.later(hours=4)
    net.window("started", end=end)
    assert {silence["id"] for silence in alertmanager.silences()} == made
    ours = [silence for silence in alertmanager.silences() if silence["createdBy"] != "Ada"]
    assert {datetime.fromisoformat(silence["endsAt"]) for silence in ours} == {datetime.fromisoformat(end)}

    net.end()
    assert [silence["id"] for silence in alertmanager.silences()] == [foreign["silenceID"]]


def test_case_10_the_end_reports_what_is_still_firing(net, alertmanager):
    net.start("one", nodes=["edge-1", "edge-2"], alertmanager_url=alertmanager.url)
    net.start("two", nodes=["edge-2"], alertmanager_url=alertmanager.url)
    for name, node in {"StillDown": "edge-1", "InOtherWindow": "edge-2", "Elsewhere": "edge-3"}.items():
        alertmanager.fire(name, node=node)
    ended = net.end("one")
    assert [(row["name"], row["in_window"]) for row in ended["firing"]] == [("StillDown", True), ("Elsewhere", False)]
    assert ended["firing"][0]["labels"]["node"] == "edge-1"
    assert codes(ended["cautions"]) == ["still_firing"]


def test_the_labels_can_be_chosen(net, alertmanager):
    alertmanager.fire("Custom", host="edge-1")
    net.start(nodes=["edge-1"], silence_labels={"nodes": "host"}, alertmanager_url=alertmanager.url)
    assert (alertmanager.silenced(), len(alertmanager.silences())) == ({"Custom"}, 1)


@pytest.fixture
def gateway(alertmanager, tmp_path):
    """A TLS proxy with basic authentication in front of Alertmanager, which can fail in the ways that it lists."""
    authority, faults = Authority(tmp_path / "pki"), set()

    def answer(request):
        if "down" in faults:
            return Reply(500, b"down")
        if request.headers.get("Authorization") != "Basic b3BzOmh1bnRlcjItc2VjcmV0":
            return Reply(401, b"no")
        query = "".join(f"?{key}={values[0]}" for key, values in request.query.items())
        reply = alertmanager.call(
            request.method, request.path.removeprefix("/api/v2/") + query, (request.body and request.json()) or None
        )
        return None if request.method in faults else Reply(200, reply)

    server = WebServer(answer, authority.issue("gateway"))
    login = {"alertmanager_username": "ops", "alertmanager_password": "hunter2-secret"}
    yield {"alertmanager_url": server.url, "alertmanager_ca_cert": authority.cert, **login}, faults
    server.stop()


def test_a_lost_reply_makes_no_second_silence(net, alertmanager, gateway):
    options, faults = gateway
    faults.add("POST")
    net.refuse(nodes=["edge-1"], **options)
    faults.clear()
    net.start(nodes=["edge-1"], **options)
    assert len(alertmanager.silences()) == 2


def test_an_alertmanager_that_is_down_stops_a_start_but_not_the_return_of_services(net, alertmanager, gateway):
    (options, faults), circuit = gateway, net.add("static", primary=net.upper)
    faults.add("down")
    assert "Alertmanager answered 500" in net.refuse(links=[net.ab], **options)["msg"]
    assert net.kytos.writes() == []

    faults.clear()
    net.start(links=[net.ab], **options)
    faults.add("down")
    assert codes(net.end(run=fail, **options)["blockers"]) == ["not_put_back"]
    assert circuit["current_path"] == net.upper
    faults.clear()
    assert net.end(**options)["window"]["state"] == "ended"
    assert alertmanager.silences() == []


def test_providers_are_asked_and_told_and_their_services_join_the_report(net):
    with Provider("optical", {"wave-7": [net.ab], "wave-8": [net.cz]}, token="provider-secret") as provider:
        providers = [provider.options | {"token": "provider-secret"}]
        interruption = {"type": "maintenance", "switches": [], "interfaces": [], "links": [net.ab]}
        preview = succeed("impact_info", links=["a-b"], providers=providers, **net.common)
        assert [(row["name"], row["owner"]) for row in preview["services"]] == [("wave-7", "optical")]
        assert "wave-7: may be interrupted" in preview["owners"][0]["notice"]
        assert provider.calls == [("POST", "/preview", interruption)]

        for _ in range(2):
            assert net.verdicts(net.start(links=["a-b"], providers=providers)) == {"wave-7": ("warn", "leave")}
        assert provider.interruptions == [interruption]
        for _ in range(2):
            assert net.verdicts(net.end(providers=providers)) == {"wave-7": ("warn", "leave")}
        assert [call for call in provider.calls if call[1] == "/update"] == [
            ("POST", "/update", interruption),
            ("DELETE", "/update", interruption),
        ]
    assert not any(b"provider-secret" in file.read_bytes() for file in net.store.iterdir())


def test_a_token_in_a_providers_query_is_sent_and_neither_stored_nor_shown(net):
    with Provider("optical", {}) as provider:
        providers = [provider.options | {"update_url": provider.options["update_url"] + "?key=query-secret"}]
        queries = []
        provider.server.answer = lambda request: (queries.append(request.query), provider.answer(request))[1]
        net.start(links=["a-b"], providers=providers)
        assert queries[-1] == {"key": ["query-secret"]}
        assert "Give providers again" in net.end(run=fail)["msg"]
        assert net.kytos.maintenance.windows == {}

        provider.server.answer = lambda request: Reply(500)
        failure = net.end(run=fail, providers=providers)
        assert "answered 500" in failure["msg"] and "query-secret" not in str(failure)
        provider.server.answer = provider.answer
        net.end(providers=providers)
        assert provider.interruptions == []
    assert not any(b"query-secret" in file.read_bytes() for file in net.store.iterdir())


def test_a_provider_that_answers_nonsense_stops_the_start(net):
    with Provider("odd", {}) as provider:
        provider.server.answer = lambda request: Reply(200, {"services": 3})
        assert "list of service names" in net.refuse(links=[net.ab], providers=[provider.options])["msg"]
    assert net.kytos.writes() == []


def test_kytos_takes_a_login_or_a_token_over_tls(tmp_path, monkeypatch):
    authority = Authority(tmp_path / "pki")
    with Kytos(login=("ops", "hunter2-secret"), tls=authority.issue("kytos")) as kytos:
        link = kytos.network.link("a", "z")
        window = {"name": "w", "duration": "1h", "links": [link], "store": tmp_path / "store", "kytos_url": kytos.url}
        trusted, login = (
            {"kytos_ca_cert": authority.cert},
            {"kytos_username": "ops", "kytos_password": "hunter2-secret"},
        )
        assert "kytos_ca_cert" in fail("window", **window, **login)["msg"]
        assert "kytos_token" in fail("window", **window, **trusted)["msg"]
        assert "refused the login" in fail("window", **window, **trusted, **login | {"kytos_password": "wrong"})["msg"]
        assert (
            "holds a credential" in fail("window", **window | {"kytos_url": kytos.url.replace("//", "//a:b@")})["msg"]
        )
        succeed("window", check_mode=True, kytos_validate_certs=False, **window, **login)

        def expire_tokens_at_each_write(request):
            if request.method != "GET" and kytos.exchanges[-2].status != 401:
                kytos.tokens.clear()
            return kytos.answer(request)

        kytos.intercept = expire_tokens_at_each_write
        started = succeed("window", state="started", **window, **trusted, **login)
        assert [write.status for write in kytos.writes()] == [401, 201]

        kytos.intercept, token = None, next(iter(kytos.tokens))
        monkeypatch.setenv("KYTOS_TOKEN", token)
        ending = {"name": "w", "state": "ended", "store": window["store"]}
        assert "give kytos_url" in fail("window", **ending)["msg"]
        ended = succeed("window", **ending, kytos_url=kytos.url, **trusted)
        written = str([started, ended, [file.read_text() for file in window["store"].iterdir()]])
        assert (kytos.maintenance.windows, token in written, "hunter2" in written) == ({}, False, False)
