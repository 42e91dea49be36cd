import pytest

from lab.pki import Authority
from lab.redfish import RedfishBmc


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
