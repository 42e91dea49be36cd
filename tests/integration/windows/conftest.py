import functools
import json
import os
import re
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest
import yaml

from lab.alertmanager import Alertmanager
from lab.kytos import Kytos
from lab.kytos.real import RealKytos
from lab.programs import SHARED
from support import attempt, debian_program, fail, shared, succeed

STAMPS = ("updated_at", "flow_removed_at", "last_deployed_at", "last_removed_at")


@functools.cache
def upstream(napp):
    """An OpenAPI file, corrected only where the real controller's dumps and source contradict it."""
    spec = yaml.load(shared(f"samples/kytos/{napp}.openapi.yml").read_text(), yaml.CSafeLoader)
    schemas = spec["components"]["schemas"]
    if napp == "maintenance":
        schemas["ErrorMessage"]["required"].remove("name")
        # As written, the base schema forbids the very keys that these two add to it.
        for name in ("MaintenanceWindowCreate", "MaintenanceWindowGet"):
            base = schemas["MaintenanceWindow"]
            schemas[name] = base | {"properties": base["properties"] | schemas[name]["allOf"][1]["properties"]}
    elif napp == "topology":
        schemas["Interface"]["properties"]["speed"] = {"type": "number"}
    else:
        circuit = schemas["Circuit"]["properties"]
        circuit["id"] = {"type": "string"}
        circuit["primary_path"] = circuit["backup_path"] = circuit["current_path"]
        marked = {key for key, schema in circuit.items() if schema.get("nullable")}
        for key in marked | {"owner", "end_date", "sb_priority", "queue_id", *STAMPS}:
            circuit[key]["type"] = [circuit[key]["type"], "null"]
    return spec


def conforms(napp, schema, value):
    jsonschema.Draft4Validator({"allOf": [schema], "components": upstream(napp)["components"]}).validate(value)


def check_reply(napp, path, reply):
    """The listings are maps by id, which the upstream files do not describe, so their members are checked."""
    members = []
    if napp == "topology":
        members = [
            (n, m) for n, kind in (("Switch", "switches"), ("Link", "links")) for m in reply["topology"][kind].values()
        ]
    elif path == "/v2/evc":
        members = [("Circuit", circuit) for circuit in reply.values()]
    for name, member in members:
        check_member(napp, name, json.dumps(member))


@functools.cache
def check_member(napp, name, text):
    """Most switches, links and circuits are the same from one listing to the next."""
    conforms(napp, {"$ref": f"#/components/schemas/{name}"}, json.loads(text))


@functools.lru_cache(maxsize=2000)
def check_exchange(method, url, body, status, reply):
    napp, _, path = url.removeprefix("/api/kytos/").rstrip("/").partition("/")
    routes = {re.sub(r"\{\w+\}", "[^/]+", route.rstrip("/")): item for route, item in upstream(napp)["paths"].items()}
    operation = next(item for route, item in routes.items() if re.fullmatch(route, f"/{path}"))[method.lower()]
    if json.loads(body) is not None:
        conforms(napp, operation["requestBody"]["content"]["application/json"]["schema"], json.loads(body))
    response = {int(code): answer for code, answer in operation["responses"].items()}[status]
    if status < 300 and "content" in response:
        conforms(napp, response["content"]["application/json"]["schema"], json.loads(reply))
    if (method, status) == ("GET", 200):
        check_reply(napp, f"/{path}", json.loads(reply))


class Network:
    """A square of switches with a spur, a store, and the window module pointed at both.

    a --ab-- b --bz-- z --zs-- s
    a --ac-- c --cz-- z            c's links are slow
    """

    def __init__(self, kytos, store):
        self.kytos, self.store = kytos, store
        for pair, bandwidth in {"ab": 100, "bz": 100, "ac": 10, "cz": 10, "zs": 100}.items():
            setattr(self, pair, kytos.network.link(*pair, bandwidth=bandwidth, delay=1000 / bandwidth))
        self.upper, self.lower = [self.ab, self.bz], [self.ac, self.cz]
        self.common = {"store": store, "kytos_url": kytos.url}

    def add(self, name, a="a", z="z", **more):
        if "primary" not in more:
            more["primary_constraints"] = {"spf_attribute": "delay", **more.get("primary_constraints", {})}
        return self.kytos.add_circuit(name, a, z, **more)

    def start(self, name="work", run=succeed, **options):
        return run("window", **{**self.common, "name": name, "state": "started", "duration": "1h", **options})

    def refuse(self, name="work", **options):
        return self.start(name, run=fail, **options)

    def window(self, state, name="work", run=succeed, **options):
        return run("window", store=self.store, name=name, state=state, **options)

    def end(self, name="work", **options):
        return self.window("ended", name, **options)

    def step(self, step, host, window, run=attempt, **options):
        return run("window_step", step=step, visitor=host, window={**self.common, **window}, **options)

    def held(self):
        return set(self.kytos.maintenance.held())

    def patches(self, circuit):
        return [write.body for write in self.kytos.writes() if write.path.endswith(circuit["id"])]

    def break_link(self, link):
        self.kytos.set_link(link, up=False)

    def repair_link(self, link):
        self.kytos.set_link(link, up=True)

    @staticmethod
    def setup_of(circuit):
        its_own = ("current_path", "failover_path", "execution_rounds", *STAMPS)
        return json.dumps({key: value for key, value in circuit.items() if key not in its_own}, sort_keys=True)

    @staticmethod
    def verdicts(result):
        return {row["name"]: (row["action"], row["end_action"]) for row in result["services"]}

    @staticmethod
    def later(**length):
        return (datetime.now(UTC) + timedelta(**length)).isoformat(timespec="seconds")


@pytest.fixture(scope="session")
def _kytos():
    with Kytos() as kytos:
        yield kytos


@pytest.fixture(scope="session")
def _real_kytos():
    with RealKytos(os.environ["KYTOS_URL"]) as kytos:
        yield kytos


@pytest.fixture
def kytos(request):
    real = os.environ.get("KYTOS_URL") and request.node.get_closest_marker("kytos_contract")
    kytos = request.getfixturevalue("_real_kytos" if real else "_kytos")
    kytos.reset()
    return kytos


@pytest.fixture
def unchecked_net(kytos, tmp_path):
    return Network(kytos, tmp_path / "store")


@pytest.fixture
def net(unchecked_net):
    """Every request of the test, and every reply, must fit the upstream OpenAPI files, where they are at hand."""
    yield unchecked_net
    for one in unchecked_net.kytos.exchanges if SHARED.exists() else ():
        check_exchange(one.method, one.path, json.dumps(one.body), one.status, one.reply)


@pytest.fixture
def contract():
    return check_exchange


@pytest.fixture(scope="session")
def _alertmanager(tmp_path_factory):
    program = debian_program("prometheus-alertmanager", "prometheus-alertmanager")
    with Alertmanager(program, tmp_path_factory.mktemp("alertmanager")) as alertmanager:
        yield alertmanager


@pytest.fixture
def alertmanager(_alertmanager):
    _alertmanager.reset()
    return _alertmanager
