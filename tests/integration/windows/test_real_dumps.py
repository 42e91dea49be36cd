import json

import jsonschema
import pytest

from lab.web import Reply, WebServer
from support import fail, shared, succeed

DIRECT = "4b7b34ca81ef25f18b453f6ea2f4ed328d9db4beba0e6b2eeab3dd2441f3b36b"
THREE_ONE = "2547e1a4e514b06cc9e346e20d0dbd199da83340e78031d632ce398edc5c0453"
ONE_TWO = "4cc24894f8996177a380169523ebdb3f19cdd5527d4a2e8f1bcba668f3f98e22"


def dump(name):
    return json.loads(shared(f"samples/kytos/{name}.json").read_text())


@pytest.fixture
def replies():
    circuit = dump("kytos-sdx.test_evc")
    return {"topology": dump("kytos-sdx.test_topo"), "mef_eline": {circuit["id"]: circuit}, "maintenance": []}


@pytest.fixture
def preview(replies, tmp_path):
    server = WebServer(lambda request: Reply(200, replies[request.path.split("/")[3]]))
    yield lambda run=succeed, **items: run("impact_info", kytos_url=server.url, store=tmp_path, **items)
    server.stop()


@pytest.mark.parametrize(
    ("items", "action", "path"),
    [
        ({"links": [DIRECT]}, "move", [THREE_ONE, ONE_TWO]),
        ({"switches": ["TestSw1"]}, "warn", [DIRECT]),
        ({"links": [DIRECT, ONE_TWO]}, "disable", []),
        ({"interfaces": ["aa:00:00:00:00:00:00:03:50"]}, "disable", []),
    ],
)
def test_the_sdx_circuit_is_judged_on_its_topology(preview, items, action, path):
    (row,) = preview(**items)["services"]
    assert (row["id"], row["name"], row["action"], row["path"]) == (
        "88c326c7e70d49",
        "AMPATH_vlan_1312_4090",
        action,
        path,
    )


def test_the_local_port_hits_nobody(preview):
    assert preview(interfaces=["aa:00:00:00:00:00:00:03:4294967294"])["services"] == []


def test_circuits_from_2023_are_read(preview, replies):
    replies["mef_eline"] = circuits = dump("telemetry_int.evcs_data")
    links = circuits["16a76ae61b2f46"]["current_path"]
    switches = {link[end]["switch"]: {} for link in links for end in ("endpoint_a", "endpoint_b")}
    replies["topology"] = {"topology": {"switches": switches, "links": {link["id"]: link for link in links}}}
    assert [row["id"] for row in preview(links=["4d42dc085"])["services"]] == ["16a76ae61b2f46"]
    assert [row["action"] for row in preview(switches=["00:00:00:00:00:00:00:01"])["services"]] == ["disable"] * 2


@pytest.mark.parametrize("napp", ["topology", "mef_eline", "maintenance"])
def test_a_server_that_is_not_kytos_is_named(preview, replies, napp):
    replies[napp] = {"hello": "world"}
    assert "does not answer like Kytos" in preview(run=fail, links=[DIRECT])["msg"]


def test_the_contract_takes_the_real_dumps_and_rejects_a_path_that_was_read(contract, replies):
    contract("GET", "/api/kytos/topology/v3/", "null", 200, json.dumps(replies["topology"]))
    for circuits in (replies["mef_eline"], dump("telemetry_int.evcs_data")):
        contract("GET", "/api/kytos/mef_eline/v2/evc/", "null", 200, json.dumps(circuits))
    echoed = json.dumps({"primary_path": dump("kytos-sdx.test_evc")["current_path"]})
    with pytest.raises(jsonschema.ValidationError):
        contract("PATCH", "/api/kytos/mef_eline/v2/evc/88c326c7e70d49", echoed, 200, "{}")
