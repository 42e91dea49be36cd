"""Which alerts a window silences, on a real Alertmanager that several sites share."""

import json
import sys
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import urlencode

import pytest

from lab.playbooks import Ansible
from lab.web import Reply, WebServer
from support import codes, fail, succeed


@pytest.fixture
def enter(net, alertmanager):
    def take(site, window=(), **options):
        window = {"name": "night", "duration": "1h", "alertmanager_url": alertmanager.url, **dict(window)}
        return net.step("open", f"{site}-0", window, succeed, node="master-0", site=[site], **options)

    return take


def test_a_run_silences_its_node_by_name_and_address_at_its_own_site_only(site, alertmanager, tmp_path):
    site.add_node("master-0")
    addresses = [{"type": "InternalIP", "address": "192.0.2.7"}, {"type": "InternalIP", "address": "2001:db8::7"}]
    site.api.patch("/api/v1/nodes/master-0/status", {"status": {"addresses": addresses}})
    ours = {
        "ByName": {"node": "master-0"},
        "V4": {"instance": "192.0.2.7:9100"},
        "V6": {"instance": "[2001:db8::7]:80"},
    }
    for name, labels in ours.items():
        alertmanager.fire(name, cluster="oslo", **labels)
        alertmanager.fire(f"Lima{name}", cluster="lima", **labels)
    alertmanager.fire("Neighbour", cluster="oslo", instance="192.0.2.70:9100")
    seen, work = tmp_path / "alerts.json", tmp_path / "work.yml"
    fetch = {"url": f"{alertmanager.url}/api/v2/alerts", "dest": str(seen), "use_proxy": False}
    work.write_text(json.dumps([{"ansible.builtin.uri": fetch}]))
    host = {"ansible_connection": "local", "maintain_kubeconfig": site.kubeconfig, "maintain_site": "oslo"}
    host["ansible_python_interpreter"] = sys.executable
    window = {"name": "night", "duration": "1h", "store": tmp_path / "store", "alertmanager_url": alertmanager.url}
    ansible = Ansible(tmp_path / "run", {"master-0": host})
    ansible.run("edgeops.maintenance.maintain", maintain_window=window, maintain_tasks=work).succeeded()
    silenced = {alert["labels"]["alertname"] for alert in json.loads(seen.read_text()) if alert["status"]["silencedBy"]}
    assert (silenced, alertmanager.silences()) == (set(ours), [])


def test_sites_that_share_a_window_and_a_node_name_each_get_their_silences(enter, alertmanager):
    enter("oslo")
    for cluster in ("oslo", "lima", "perth"):
        alertmanager.fire(cluster, cluster=cluster, node="master-0")
    alertmanager.fire("unlabelled", node="master-0")
    assert alertmanager.silenced() == {"oslo", "unlabelled"}
    enter("lima")
    assert alertmanager.silenced() == {"oslo", "lima", "unlabelled"}
    assert not enter("lima")["changed"]


@pytest.mark.parametrize(
    ("label", "sources", "silenced", "cautions"),
    [
        ("cluster", ["Site-A", "site-b"], {"Site-A"}, []),
        ("site", ["site_a", "site_b"], {"site_a"}, []),
        ("cluster", ["prod-7"], {"prod-7"}, []),
        ("cluster", ["prod-7", "prod-8"], set(), ["site_not_in_alerts"]),
    ],
)
def test_the_sites_label_is_learnt_from_the_alerts(enter, alertmanager, label, sources, silenced, cautions):
    for source in sources:
        alertmanager.fire("Watchdog", **{label: source})
        alertmanager.fire(source, node="master-0", **{label: source})
    assert (codes(enter("site_a")["cautions"]), alertmanager.silenced()) == (cautions, silenced)


def test_silences_that_alertmanager_has_lost_are_made_again_at_the_next_turn(enter, net, alertmanager):
    enter("oslo")
    alertmanager.reset()
    alertmanager.fire("Down", cluster="oslo", node="master-0")
    window = {"name": "night", "duration": "1h", "alertmanager_url": alertmanager.url}
    net.step("turn", "oslo-0", window, succeed, node="master-0", site=["oslo"])
    assert alertmanager.silenced() == {"Down"}


def test_fixed_matchers_and_more_silences_can_be_given(enter, alertmanager):
    for cluster in ("prod.7", "prodx7"):
        alertmanager.fire(f"Node {cluster}", cluster=cluster, node="master-0")
        alertmanager.fire(f"Target {cluster}", cluster=cluster, job="kubelet")
    window = {"silence_matchers": {"cluster": "prod.7"}, "silence_also": [{"job": ["kubelet", "coredns"]}]}
    assert enter("oslo", window)["cautions"] == []
    assert alertmanager.silenced() == {"Node prod.7", "Target prod.7"}
    assert not enter("oslo", window)["changed"]


def test_a_silence_lasts_as_long_on_an_alertmanager_whose_clock_is_ahead(net, alertmanager):
    def answer(request):
        body = request.json() if request.body else None
        reply = alertmanager.call(request.method, request.path.removeprefix("/api/v2/"), body)
        return Reply(200, reply, {"Date": format_datetime(datetime.now(UTC) + timedelta(hours=2), usegmt=True)})

    ahead = WebServer(answer)
    try:
        net.start(nodes=["one"], alertmanager_url=ahead.url)
        assert not net.window("started")["changed"]
    finally:
        ahead.stop()
    left = [datetime.fromisoformat(silence["endsAt"]) - datetime.now(UTC) for silence in alertmanager.silences()]
    assert [round(length / timedelta(hours=1)) for length in left] == [3, 3]


@pytest.fixture
def mimir(alertmanager):
    """The real Alertmanager is the tenant oslo. Any other tenant has no alerts, and only counts its silences."""

    def answer(request):
        if not (tenant := request.headers["X-Scope-OrgID"]):
            return Reply(401, b"no org id\n")
        if request.method == "POST":
            server.silenced.add(tenant)
        if tenant != "oslo":
            return Reply(200, [])
        path = f"{request.path.removeprefix('/alertmanager/api/v2/')}?{urlencode(request.query, doseq=True)}"
        return Reply(200, alertmanager.call(request.method, path, request.json() if request.body else None))

    server = WebServer(answer)
    server.silenced, server.options = set(), {"alertmanager_url": f"{server.url}/alertmanager"}
    yield server
    server.stop()


def test_the_tenant_is_sent_and_remembered_and_its_lack_is_named(net, alertmanager, mimir):
    alertmanager.fire("Down", node="one")
    assert "alertmanager_tenant" in net.refuse(nodes=["one"], **mimir.options)["msg"]
    assert "alertmanager_tenant" in net.refuse(nodes=["one"], alertmanager_tenant="a\nb", **mimir.options)["msg"]
    net.start(nodes=["one"], alertmanager_tenant="oslo", **mimir.options)
    assert alertmanager.silenced() == {"Down"}
    net.end()
    assert alertmanager.silences() == []
    check = {"alerts": [], "alertmanager_tenant": "oslo"}
    assert codes(fail("health_info", checks=check, timeout=1, **mimir.options)["blockers"]) == ["alert_firing"]


def test_sites_that_differ_only_in_their_tenant_each_end_their_own_silences(enter, net, alertmanager, mimir):
    for tenant in ("oslo", "lima"):
        enter(tenant, mimir.options | {"alertmanager_tenant": tenant})
    assert (mimir.silenced, len(alertmanager.silences())) == ({"oslo", "lima"}, 2)
    net.end("night")
    assert alertmanager.silences() == []


def test_a_window_that_knows_no_site_says_whom_else_it_silences(net, alertmanager):
    for cluster in ("oslo", "lima"):
        alertmanager.fire("Watchdog", cluster=cluster)
    assert codes(net.start(nodes=["master-0"], alertmanager_url=alertmanager.url)["cautions"]) == [
        "silence_not_limited"
    ]


@pytest.mark.parametrize(
    "options", [{"silence_also": [{}]}, {"silence_also": [{"job": ""}]}, {"silence_matchers": {"a b": "c"}}]
)
def test_a_silence_that_would_mute_everything_or_nothing_is_refused(net, alertmanager, options):
    assert next(iter(options)) in net.refuse(nodes=["one"], alertmanager_url=alertmanager.url, **options)["msg"]
    assert (alertmanager.silences(), net.store.exists()) == ([], False)
