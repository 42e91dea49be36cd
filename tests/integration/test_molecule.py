import shutil
import subprocess

import pytest

from lab.playbooks import BIN, Ansible
from lab.programs import CACHE, CHECKOUT

SCENARIOS = sorted(file.parent.name for file in CHECKOUT.glob("extensions/molecule/*/molecule.yml"))


def test_every_role_has_a_scenario():
    roles = {role.name for role in (CHECKOUT / "roles").iterdir()}
    assert roles == {"maintain" if name == "default" else name for name in SCENARIOS}


@pytest.mark.parametrize(
    "scenario",
    [pytest.param(name, marks=pytest.mark.slow if name == "default" else pytest.mark.long) for name in SCENARIOS],
)
def test_scenario(scenario, tmp_path):
    env = Ansible(tmp_path).env | {"XDG_CACHE_HOME": str(CACHE.parent)}
    command = [shutil.which("molecule", path=BIN), "test", "--scenario-name", scenario]
    done = subprocess.run(command, cwd=CHECKOUT, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    assert "idempotence" in done.stdout + done.stderr
