import json

import pytest
import yaml

from support import fail, succeed

TOKEN = "s3cret: '{{ token }}\" #"
INSTALL = {"device": "/dev/sda", "management_interface": {"interfaces": [{"name": "eno1"}], "method": "dhcp"}}
OPTIONS = {
    "server_url": "https://192.0.2.10:443",
    "token": TOKEN,
    "hostname": "edge-3",
    "password": "hunter2",
    "os": {"ntp_servers": ["192.0.2.1"]},
    "install": INSTALL,
}


def test_the_file_is_private_and_the_secrets_are_only_there(tmp_path):
    dest = tmp_path / "witness.yaml"
    assert succeed("witness_join_config", dest=dest, check_mode=True, **OPTIONS)["changed"]
    assert not dest.exists()

    result = succeed("witness_join_config", dest=dest, diff=True, **OPTIONS)

    assert yaml.safe_load(dest.read_text()) == {
        "scheme_version": 1,
        "server_url": "https://192.0.2.10:443",
        "token": TOKEN,
        "os": {"hostname": "edge-3", "password": "hunter2", "ntp_servers": ["192.0.2.1"]},
        "install": {"mode": "join", "role": "witness", **INSTALL},
    }
    assert "s3cret" not in json.dumps(result) and "hunter2" not in json.dumps(result)
    assert not succeed("witness_join_config", dest=dest, **OPTIONS)["changed"]
    dest.chmod(0o644)
    assert succeed("witness_join_config", dest=dest, **OPTIONS)["changed"]
    assert dest.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"install": INSTALL | {"mode": "create"}}, "only ever joins"),
        ({"install": INSTALL | {"role": "default"}}, "must be witness"),
        ({"install": {}}, "device and management_interface"),
        ({"server_url": "192.0.2.10"}, "https://VIP:443"),
        ({"hostname": "Edge 3"}, "does not accept"),
        ({"token": " "}, "token"),
        ({"password": ""}, "Nobody could log in"),
        ({"os": {"password": "x"}}, "would show in logs"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, change, said):
    assert said in fail("witness_join_config", dest=tmp_path / "witness.yaml", **OPTIONS | change)["msg"]
    assert list(tmp_path.iterdir()) == []


def test_a_folder_is_not_replaced(tmp_path):
    assert "is not a file" in fail("witness_join_config", dest=tmp_path, **OPTIONS)["msg"]
