import pytest

from lab.sshd import Sshd
from support import debian_program


@pytest.fixture(scope="package")
def bastion(tmp_path_factory):
    debian_program("ssh", "openssh-client")
    with Sshd(tmp_path_factory.mktemp("sshd"), debian_program("sshd", "openssh-server")) as server:
        yield server
