"""Only the first line of a failure reaches the Node's record, so the package manager's own error is in it."""

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._operations.node_progress import LONGEST_FAILURE

CHATTER = "seq -f 'migrating table %g of the database' 30; echo no database; exit 1"


def recorded(result):
    return result["msg"].partition("\n")[0][:LONGEST_FAILURE]


@pytest.mark.parametrize(
    ("package", "error"),
    [
        ({"postinst": CHATTER}, "app package post-installation script subprocess returned error exit status 1"),
        ({"files": {"/opt/lab/lib": "taken"}}, "trying to overwrite '/opt/lab/lib', which is also in package lib"),
    ],
    ids=["script", "clash"],
)
def test_the_error_of_apt_comes_first(debian, package, error):
    debian.repository.add("app", "2", **package)
    # Its output pushes the error out of the end of the log.
    debian.have("verbose")
    debian.repository.add("verbose", "2", postinst="seq 100")
    debian.pending()
    failed = debian.fail("install")
    assert error in recorded(failed), failed["msg"]
    # Whoever may read Nodes sees the record, and a script may print anything.
    assert "database" not in recorded(failed)
    assert ("no database" in failed["msg"]) == ("postinst" in package)


@pytest.fixture(scope="module")
def repository(new_rpm_repository):
    repository = new_rpm_repository()
    repository.add("shell", "1", fields="Provides: /bin/sh")
    for name in ("script", "clash", "rival"):
        repository.add(name, "1")
    repository.add("script", "2", scripts=f"%pre\n{CHATTER.replace('%', '%%')}")
    repository.add("clash", "2")
    repository.add("rival", "2", file="shell-1")
    repository.publish()
    return repository


@pytest.mark.parametrize(
    ("manager", "package", "error"),
    [
        ("dnf", "script", "%prein(script-2-1.noarch) scriptlet failed"),
        ("dnf", "clash", "Error unpacking rpm package clash-2-1.noarch"),
        pytest.param("dnf5", "script", "%prein(script-2-1.noarch) scriptlet failed", marks=pytest.mark.long),
        pytest.param("dnf5", "clash", "unpacking of archive failed on file /opt/lab/clash-2", marks=pytest.mark.long),
        pytest.param("dnf5", "rival", "file /opt/lab/shell-1 from install of rival", marks=pytest.mark.long),
        ("zypper", "script", "%prein(script-2-1.noarch) scriptlet failed"),
        ("zypper", "clash", "File from package already exists as a directory"),
    ],
    ids=["dnf-script", "dnf-clash", "dnf5-script", "dnf5-clash", "dnf5-rival", "zypper-script", "zypper-clash"],
)
def test_the_error_of_dnf_and_zypper_comes_first(repository, new_rpm_host, manager, package, error):
    host = new_rpm_host(manager, repository, ["shell", package])
    host.write("/opt/lab/clash-2/in-the-way", "")
    host.pending()
    failed = host.fail("install")
    assert error in recorded(failed), failed["msg"]
    assert "database" not in recorded(failed)
    assert ("no database" in failed["msg"]) == (package == "script")
