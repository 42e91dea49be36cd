"""A store that someone has edited, or damaged."""

import copy
import json
import shutil
import ssl

import pytest

from lab.kytos import Kytos
from lab.pki import Authority
from lab.playbooks import Ansible
from lab.programs import CHECKOUT
from lab.web import Reply, WebServer
from support import attempt, codes, fail, succeed

RELEASED = CHECKOUT / "tests/unit/compatibility/stored/format-1/store"
LOGIN = {"kytos_username": "ops", "kytos_password": "hunter2-secret"}


def edit(store, change):
    (file,) = store.glob("window-*.json")
    record = json.loads(file.read_text())
    change(record["settings"])
    file.write_text(json.dumps(record))


@pytest.fixture
def elsewhere():
    """Another server, and the Authorization of each request that it gets."""
    heard = []
    server = WebServer(lambda request: heard.append(request.headers.get("Authorization")) or Reply(401, {}))
    yield server.url, heard
    server.stop()


@pytest.fixture
def guarded(tmp_path):
    with Kytos(login=tuple(LOGIN.values())) as kytos:
        window = {"name": "w", "store": tmp_path}
        links = [kytos.network.link("a", "z")]
        succeed("window", **window, state="started", duration="1h", links=links, kytos_url=kytos.url, **LOGIN)
        yield kytos, window


def test_the_login_that_came_with_an_address_needs_only_the_name_later(guarded):
    kytos, window = guarded
    succeed("window", **window, state="ended", **LOGIN)
    assert kytos.maintenance.windows == {}


@pytest.mark.parametrize("from_environment", [False, True])
def test_no_login_goes_to_an_address_that_was_changed_in_the_store(guarded, elsewhere, monkeypatch, from_environment):
    (kytos, window), (url, heard) = guarded, elsewhere
    edit(window["store"], lambda settings: settings.update(kytos_url=url, alertmanager_url=url))
    logins = LOGIN | {"alertmanager_token": "alerts-secret"}
    for name, value in logins.items() if from_environment else ():
        monkeypatch.setenv(name.upper(), value)
    given = {} if from_environment else logins
    preview = fail("impact_info", window="w", store=window["store"], **({} if from_environment else LOGIN))["msg"]
    ending = fail("window", **window, state="ended", **given)["msg"]
    assert "give kytos_url" in preview and "give kytos_url" in ending and "give alertmanager_url" in ending
    assert set(heard) == {None}
    edit(window["store"], lambda settings: settings.pop("alertmanager_url"))
    succeed("window", **window, state="ended", kytos_url=kytos.url, **given)
    assert kytos.maintenance.windows == {}


def test_a_window_of_the_first_release_ends_once_the_task_names_its_controller(guarded):
    kytos, window = guarded
    edit(window["store"], lambda settings: settings.pop("seals"))
    assert "give kytos_url" in fail("window", **window, state="ended", **LOGIN)["msg"]
    assert succeed("window", **window, state="ended", kytos_url=kytos.url, **LOGIN)["window"]["state"] == "ended"
    assert kytos.maintenance.windows == {}


def test_a_window_of_the_first_release_ends_by_its_name_where_no_login_is_needed(kytos, tmp_path, monkeypatch):
    shutil.copytree(RELEASED, store := tmp_path / "store")
    edit(store, lambda settings: settings.update(kytos_url=kytos.url))
    monkeypatch.setenv("KYTOS_TOKEN", "for-another-controller")
    assert succeed("window", name="edge-uplink", store=store, state="ended")["window"]["ended_at"]


def test_the_store_cannot_turn_verification_off_for_a_login(tmp_path):
    authority = Authority(tmp_path / "pki")
    with Kytos(tls=authority.issue("kytos")) as kytos:
        window = {"name": "w", "store": tmp_path, "kytos_url": kytos.url}
        links = [kytos.network.link("a", "z")]
        succeed("window", **window, duration="1h", links=links, kytos_validate_certs=False)
        assert "Give its CA" in fail("window", **window, state="started", kytos_token="secret")["msg"]
        assert "Give its CA" in fail("window", **window, state="started", kytos_token="secret")["msg"]


def test_a_providers_client_key_is_used_only_for_the_address_that_it_came_with(tmp_path):
    authority, heard = Authority(tmp_path / "pki"), []
    client = authority.issue("client")
    server = WebServer(lambda request: heard.append(request.path) or Reply(200, []), authority.issue("provider"))
    server.socket.context.verify_mode = ssl.CERT_REQUIRED
    server.socket.context.load_verify_locations(authority.cert)
    files = {"ca_cert": authority.cert, "client_cert": client.cert, "client_key": client.key}
    window = {"name": "w", "store": tmp_path}
    try:
        provider = {"name": "optical", "update_url": f"{server.url}/ours", **files}
        succeed("window", **window, duration="1h", links=["any"], providers=[provider])
        succeed("window", **window, state="started")
        edit(tmp_path, lambda settings: settings["providers"][0].update(update_url=f"{server.url}/theirs"))
        assert "give providers" in fail("window", **window, state="ended")["msg"]
    finally:
        server.stop()
    assert heard == ["/ours"]


def places(value, path=()):
    """Every field, and the first item of every list."""
    inner = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, item in inner:
        yield (*path, key)
        yield from places(item, (*path, key))


def test_whichever_field_is_wrong_the_file_is_listed_or_named(tmp_path):
    (sample,) = RELEASED.glob("window-*.json")
    whole, file, warned = json.loads(sample.read_text()), tmp_path / sample.name, set()
    whole |= {"log": whole["log"][-1:], "workers": {"one": {"node": "one", "state": "working"}}}
    whole["settings"] |= {"description": "text", "providers": [{"name": "optical"}]}
    whole["schedule"] |= {"repeat": "FREQ=WEEKLY;COUNT=2", "exception": whole["span"], "freeze": [["2025-01-01"] * 2]}
    for *parents, key in places(whole):
        for wrong in (None, 7, "text", "2025-01-01", [7], {"a": 7}):
            part = record = copy.deepcopy(whole)
            for parent in parents:
                part = part[parent]
            part[key] = wrong
            file.write_text(json.dumps(record))
            warnings = []
            result = succeed("window_info", store=tmp_path, warn=warnings.append)
            assert [str(file) in line for line in warnings] == [True] * (not result["windows"]), (parents, key, wrong)
            warned |= {(*parents, key)} if warnings else set()
    assert {("name",), ("workers", "one", "state"), ("settings", "kytos_url"), ("schedule", "timezone")} <= warned


def test_a_broken_file_is_named_when_a_window_is_looked_for_in_vain(tmp_path):
    (tmp_path / "window-broken.json").write_text("{")
    for module, options in (("window_info", {}), ("window", {"state": "ended"})):
        warnings = []
        result = attempt(module, name="w", store=tmp_path, warn=warnings.append, **options)
        assert ["window-broken.json" in line for line in warnings] == [True]
        assert "unreadable_record" in codes(result["cautions"])


def test_each_broken_file_is_an_ansible_warning_in_process_and_as_a_real_module(tmp_path):
    (sample,) = RELEASED.glob("window-*.json")
    broken, tasks = [], []
    for in_process in (True, False):
        shutil.copytree(RELEASED, store := tmp_path / f"store-{in_process}")
        broken += [store / "window-nameless.json", store / "window-cut.json"]
        broken[-2].write_text(json.dumps(json.loads(sample.read_text()) | {"name": None}))
        broken[-1].write_text(sample.read_text()[:99])
        task = {"edgeops.maintenance.window_info": {"store": store}, "vars": {"edgeops_in_process": in_process}}
        tasks.append(task | {"register": "seen", "failed_when": "seen.windows | length != 1"})
    output = Ansible(tmp_path).run([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]).succeeded().output
    assert [output.count(f"[WARNING]: Cannot read {file}:") for file in broken] == [1] * 4, output
