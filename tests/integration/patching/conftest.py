import contextlib
import subprocess
from dataclasses import replace

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._ansible import validated, without_blanks
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.operation import execute
from ansible_collections.edgeops.maintenance.plugins.module_utils._operations.host_updates import OPERATION
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.host_steps import take_step
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.host_access import Answer, Silent

from lab.apt_repository import AptRepository
from lab.dnf5_system import dnf5_usr
from lab.package_fleet import Fleet
from lab.package_host import MIRROR, PackageHost
from lab.package_tools import make_transactional
from lab.rpm_repository import RpmRepository
from support import debian_program

RPM_SYSTEMS = {"dnf": "fedora", "dnf5": "fedora", "zypper": "opensuse-leap", "transactional-update": "sl-micro"}


class Patient(PackageHost):
    """With the connection that the action plugin would lend to host_updates."""

    label = "Host edge"
    trips = 0
    session = None

    def script(self, script, limit, private=False):
        self.trips += 1
        self.session = session = self.start(script)
        try:
            output = session.communicate(timeout=limit)[0]
        except subprocess.TimeoutExpired:
            raise Silent("Host edge did not answer in time.") from None
        if session.returncode < 0:
            raise Silent("Host edge does not answer.")
        return Answer(session.returncode, output.replace("\n", "\r\n"))

    def attempt(self, step, packages="all", *, context=None, **arguments):
        spec = OPERATION.argument_spec
        options = validated(spec, without_blanks(spec, {"step": step, "packages": packages, **arguments}))
        operation = replace(OPERATION, perform=lambda options, run: take_step(self, options, run))
        return execute(operation, options, **{"say": print, **(context or {})})

    def succeed(self, *step, **arguments):
        result = self.attempt(*step, **arguments)
        assert not result.get("failed"), result["msg"]
        return result

    def fail(self, *step, **arguments):
        result = self.attempt(*step, **arguments)
        assert result.get("failed"), result
        return result

    def pending(self, packages="all", **arguments):
        return self.succeed("check", packages, **arguments)["pending"]

    def offered(self, packages="all", **arguments):
        return {row["name"]: row["new"] for row in self.pending(packages, **arguments)["packages"]}

    def behind(self, packages="security", **arguments):
        """The reason for each NAME=VERSION, or for each name that has no version."""
        rows = self.pending(packages, **arguments)["behind"]
        return {f"{row['name']}={row['version']}".rstrip("="): row["reason"] for row in rows}


@pytest.fixture
def new_host(tmp_path):
    for program, package in {"apt-get": "apt", "ip": "iproute2", "/usr/bin/python3": "python3"}.items():
        debian_program(program, package)
    with contextlib.ExitStack() as hosts:
        yield lambda system, name="edge", **more: hosts.enter_context(Patient(tmp_path / name, system, **more))


@pytest.fixture
def new_debian(new_host):
    """Each has version 1 of app and lib."""

    def make(name="edge"):
        host = new_host("debian", name)
        host.repository = AptRepository(host.root / "srv/apt")
        host.write("/etc/apt/sources.list", host.repository.sources(f"{MIRROR}/apt"))

        def have(*names, **package):
            debs = [host.repository.add(name, "1", **package).name for name in names]
            host.run(f"cd /srv/apt/pool; dpkg -i {' '.join(debs)}")

        host.have = have
        have("app", "lib")
        return host

    return make


@pytest.fixture
def debian(new_debian):
    return new_debian()


@pytest.fixture
def fleet_of(new_debian, tmp_path):
    return lambda names: Fleet(tmp_path, {name: new_debian(name) for name in names})


@pytest.fixture(scope="session")
def with_dnf5():
    debian_program("apt-get", "apt")
    try:
        return dnf5_usr()
    except RuntimeError as error:
        pytest.skip(f"needs dnf5, from Debian unstable: {error}")


@pytest.fixture
def new_rpm_host(new_host, request):
    """It has version 1 of the `installed`, and the package manager itself holds the package `pinned`."""

    def make(manager, repository, installed, name="edge"):
        program = "dnf" if manager.startswith("dnf") else "zypper"
        if manager == "dnf5":
            host = new_host(RPM_SYSTEMS[manager], name, usr=request.getfixturevalue("with_dnf5"))
        else:
            debian_program(program, program)
            host = new_host(RPM_SYSTEMS[manager], name)
        host.write("/etc/os-release", f"ID={RPM_SYSTEMS[manager]}\n" + "ID_LIKE='suse'\n" * (program == "zypper"))
        # Debian's rpm 6 has a plugin that hides /tmp from the scripts of packages, which our tests use.
        host.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n%__transaction_unshare %{nil}\n")
        host.write("/etc/dnf/vars/releasever", "1\n")
        host.write("/etc/dnf/dnf.conf", "[main]\nexcludepkgs=pinned\nskip_if_unavailable=True\nbest=True\n")

        def subscribe(alias, source):
            host.copy(source.folder, f"/srv/{alias}")
            for folder in ("yum.repos.d", "zypp/repos.d"):
                settings = f"[{alias}]\nname=Lab\nbaseurl={MIRROR}/{alias}\ngpgcheck=0\nenabled=1\n"
                host.write(f"/etc/{folder}/{alias}.repo", settings)

        host.subscribe = subscribe
        subscribe("lab", repository)
        host.run(f"cd /srv/lab/noarch; rpm -i {' '.join(f'{name}-1-1.noarch.rpm' for name in installed)}")
        if program == "zypper":
            host.run("zypper addlock pinned")
        if manager == "transactional-update":
            make_transactional(host)
        return host

    return make


@pytest.fixture(scope="session")
def new_rpm_repository(tmp_path_factory):
    for program, package in {"rpmbuild": "rpm", "createrepo_c": "createrepo-c"}.items():
        debian_program(program, package)
    return lambda: RpmRepository(tmp_path_factory.mktemp("rpm"))
