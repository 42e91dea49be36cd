import base64
import json
import re
import subprocess
import tempfile

import pytest

from lab.host import UNSHARE, Host
from lab.pki import Authority
from lab.playbooks import Ansible
from lab.redfish import RedfishBmc
from lab.redfish_updates import Images
from support import debian_program


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("bmc-pki"))


@pytest.fixture
def make_bmc(authority):
    made = []

    def make(*arguments, **details):
        made.append(RedfishBmc(authority, *arguments, **details))
        return made[-1]

    yield make
    for bmc in made:
        bmc.stop()


@pytest.fixture
def bmc(make_bmc):
    return make_bmc()


@pytest.fixture
def images():
    images = Images()
    yield images
    images.stop()


@pytest.fixture
def host(tmp_path):
    debian_program("ip", "iproute2")
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    host = Host(tmp_path / "host")
    yield host
    host.stop()


@pytest.fixture(scope="session")
def guest_programs():
    debian_program("qemu-system-x86_64", "qemu-system-x86")
    debian_program("mke2fs", "e2fsprogs")
    debian_program("ssh", "openssh-client")


@pytest.fixture
def play(tmp_path):
    """Runs one task of ours on a host, and gives its result, whether it failed or not."""

    def run(variables, module, *flags, **arguments):
        tasks = [
            {f"edgeops.maintenance.{module}": arguments, "register": "result", "ignore_errors": True},
            {"ansible.builtin.debug": {"msg": "RESULT {{ result | to_json | b64encode }}"}},
        ]
        ansible = Ansible(tmp_path, {"host": variables}, env={"ANSIBLE_SSH_CONTROL_PATH_DIR": sockets})
        output = ansible.run([{"hosts": "all", "gather_facts": False, "tasks": tasks}], *flags).succeeded().output
        return {**json.loads(base64.b64decode(re.findall(r"RESULT ([\w+/=]+)", output)[-1])), "output": output}

    # A socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="ssh-") as sockets:
        yield run
