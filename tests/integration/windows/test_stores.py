import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import NEXT_YEAR, codes, fail, succeed

NIGHT = {"start": f"{NEXT_YEAR}-03-01 22:00", "end": "02:00", "timezone": "Europe/Berlin"}
CONFIG_MAPS = "/api/v1/namespaces/edgeops-maintenance/configmaps"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/edgeops-maintenance/leases"


@pytest.fixture
def cluster(site):
    yield {"kubeconfig": site.plane.kubeconfig}
    for item in site.api.get(CONFIG_MAPS)["items"]:
        site.api.delete(f"{CONFIG_MAPS}/{item['metadata']['name']}")


@pytest.fixture(params=["folder", "cluster"])
def store(request, tmp_path):
    return {"store": tmp_path / "store"} if request.param == "folder" else request.getfixturevalue("cluster")


def test_a_window_is_scheduled_listed_and_deleted(store):
    name = "../CHG 7: <b>{{ ü }}"
    assert [succeed("window", name=name, nodes="a\r\nb", **NIGHT, **store)["changed"] for _ in range(2)] == [
        True,
        False,
    ]
    (window,) = succeed("window_info", **store)["windows"]
    assert (window["name"], window["state"], window["nodes"]) == (name, "scheduled", ["a", "b"])
    assert (window["start"], window["end"]) == (
        f"{NEXT_YEAR}-03-01T22:00:00+01:00",
        f"{NEXT_YEAR}-03-02T02:00:00+01:00",
    )
    assert [succeed("window", name=name, state="absent", **store)["changed"] for _ in range(2)] == [True, False]
    assert succeed("window_info", **store)["windows"] == []


def test_runs_that_start_a_window_at_once_start_it_once(store, kytos):
    links = [kytos.network.link("a", "z") for _ in range(2)]
    circuit = kytos.add_circuit("static", "a", "z", primary=links[:1])
    window = {"name": "w", "duration": "1h", "links": links[:1], "kytos_url": kytos.url}
    hosts = [f"host-{number}" for number in range(4)]

    def step(which):
        return lambda host: succeed(
            "window_step", step=which, visitor=host, window=window | _only(store, "store"), **_only(store, "kubeconfig")
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(step("open"), hosts))
        assert [write.method for write in kytos.writes()] == ["PATCH", "POST"]
        assert sorted(succeed("window_info", **store)["windows"][0]["hosts"]) == hosts
        list(pool.map(step("close"), hosts))
    assert (len(kytos.writes()), circuit["current_path"]) == (5, links[:1])


def _only(options, key):
    return {key: options[key]} if key in options else {}


def test_a_hub_holds_the_windows_and_a_viewer_can_read_them(site, cluster):
    succeed("window", name="w", store_kubeconfig=cluster["kubeconfig"], **NIGHT)
    site.plane.forget_requests()
    assert not succeed("window", name="w", **NIGHT, **cluster)["changed"]
    assert succeed("window_info", kubeconfig=site.plane.kubeconfig_for("viewer"), at=f"{NEXT_YEAR}-03-01 23:00")["open"]
    assert site.plane.writes() == []
    assert "403" in fail("window_info", kubeconfig=site.plane.kubeconfig_for("nobody"))["msg"]


def test_a_run_with_nothing_to_do_removes_the_lock_of_a_killed_one(site, cluster):
    succeed("window", name="w", **NIGHT, **cluster)
    spec = {"holderIdentity": "killed", "leaseDurationSeconds": 1}
    site.api.call("POST", LEASES, {"metadata": {"name": "edgeops-maintenance-windows"}, "spec": spec})
    succeed("window", name="w", check_mode=True, **cluster)
    succeed("window", name="w", kubeconfig=site.plane.kubeconfig_for("viewer"))
    assert len(site.api.get(LEASES)["items"]) == 1
    assert not succeed("window_step", step="close", visitor="one", window={"name": "w"}, **cluster)["changed"]
    assert site.api.get(LEASES)["items"] == []


def test_a_window_too_large_for_a_config_map_is_packed(site, cluster):
    nodes = sorted(f"{secrets.token_hex(8)}.{'x' * 250}" for _ in range(5000))
    for listed in (["one"], nodes, ["one"]):
        succeed("window", name="w", nodes=listed, **NIGHT, **cluster)
        assert succeed("window_info", **cluster)["windows"][0]["nodes"] == listed


def test_a_missing_namespace_is_created_by_an_account_that_may(site):
    options = {"kubeconfig": site.plane.kubeconfig_for("peer"), "store_namespace": f"windows-{secrets.token_hex(4)}"}
    succeed("window", name="w", **NIGHT, **options)
    assert len(succeed("window_info", **options)["windows"]) == 1


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda record: json.dumps(record | {"format": 3}), "Upgrade"),
        (lambda record: json.dumps(record)[:-9], "not JSON"),
        (lambda record: json.dumps(record | {"phase": "odd"}), "missing or wrong"),
        (lambda record: json.dumps(record | {"schedule": None}), "missing or wrong"),
    ],
)
def test_a_record_that_cannot_be_read_is_reported_and_left(tmp_path, spoil, words):
    succeed("window", name="w", store=tmp_path, **NIGHT)
    (file,) = tmp_path.glob("window-*.json")
    file.write_text(spoiled := spoil(json.loads(file.read_text())))
    for state in ("scheduled", "absent"):
        assert words in fail("window", name="w", state=state, store=tmp_path, **NIGHT)["msg"]
    assert codes(succeed("window_info", store=tmp_path)["cautions"]) == ["unreadable_record"]
    assert file.read_text() == spoiled


def test_a_store_that_cannot_be_written_stops_the_start_before_any_circuit_moves(net):
    net.add("static", primary=net.upper)
    (net.store / ".lock").mkdir(parents=True)
    assert "Cannot write" in net.refuse(links=[net.ab])["msg"]
    assert net.kytos.writes() == []


def test_with_no_store_and_no_cluster_the_remedy_is_named():
    assert "Set store" in fail("window", name="w", **NIGHT)["msg"]
