import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.alertmanager import Alertmanager
from lab.etcd_site import EtcdSite
from lab.faults.cutter import AFTER, BEFORE, Cut
from lab.faults.runners import Playbooks, Sequences
from lab.faults.scenes import fittings, membership, nodes, upgrade, windows
from lab.hub import Hub
from lab.single_node import SingleNode
from support import debian_program, succeed


@pytest.fixture(scope="session")
def sequences(tmp_path_factory):
    with contextlib.closing(Sequences(tmp_path_factory.mktemp("sequences"))) as runner:
        yield runner


@pytest.fixture
def playbooks(tmp_path):
    return Playbooks(tmp_path)


@pytest.fixture(scope="module")
def alertmanager(tmp_path_factory):
    program = debian_program("prometheus-alertmanager", "prometheus-alertmanager")
    with Alertmanager(program, tmp_path_factory.mktemp("alertmanager")) as server:
        yield server


@pytest.fixture(scope="module")
def sno_and_hub(tmp_path_factory):
    servers = SingleNode(tmp_path_factory.mktemp("sno"), real_pivot=False), Hub(tmp_path_factory.mktemp("hub"))
    with contextlib.ExitStack() as running:
        with ThreadPoolExecutor() as pool:
            started = list(pool.map(running.enter_context, servers))
        yield started


@pytest.fixture(scope="module")
def etcd_site(tmp_path_factory):
    with EtcdSite(tmp_path_factory.mktemp("etcd-site")) as site:
        yield site


@pytest.fixture
def stage(request, tmp_path):
    """Sets up the scene of that name, and starts only the servers that it needs."""
    given = request.getfixturevalue

    def fitting(kind, *arguments):
        return membership.Fitting(given("site"), kind(given("site"), *arguments))

    def policy_to_remove():
        scene = fitting(fittings.Policy, "absent")
        succeed("witness_policy", kubeconfig=given("site").kubeconfig)
        return scene

    def left_at(cut):
        scene = nodes.Drain(given("site"), {}, pods=0)
        scene.cut_off(given("sequences"), "maintain", cut)
        scene.shorten_locks()
        return scene

    makers = {
        "reboot": lambda: nodes.Reboot(given("site")),
        "ipmi": lambda: nodes.Ipmi(given("site"), tmp_path / "bmc"),
        "harvester": lambda: nodes.Harvester(given("site")),
        "silenced": lambda: windows.Silenced(given("site"), given("alertmanager")),
        "circuits": lambda: windows.Circuits(given("site"), given("alertmanager"), tmp_path / "store"),
        "upgrade": lambda: upgrade.Upgrade(*given("sno_and_hub")),
        "power-cycle": lambda: nodes.PowerCycle(given("site")),
        "rescue": lambda: nodes.Rescue(given("site")),
        "manual": lambda: nodes.Manual(given("site")),
        "returned": lambda: nodes.Returned(given("site")),
        "parked": lambda: nodes.Parked(given("site")),
        "kured": lambda: nodes.Kured(given("site")),
        "left-lease": lambda: left_at(Cut(AFTER, "cluster POST leases")),
        "left-hold": lambda: left_at(Cut(BEFORE, "cluster DELETE leases/edgeops-maintenance")),
        "dynamic": lambda: windows.Dynamic(given("site"), given("alertmanager"), tmp_path / "store"),
        "extended": lambda: windows.Extended(given("site"), given("alertmanager"), tmp_path / "store"),
        "content": lambda: upgrade.Content(*given("sno_and_hub"), tmp_path),
        "rollback": lambda: upgrade.Rollback(given("sno_and_hub")[0]),
        "to-witness": lambda: membership.Role(given("site"), "witness"),
        "to-management": lambda: membership.Role(given("site"), "management"),
        "removal": lambda: membership.Removal(given("site")),
        "tolerations": lambda: fitting(fittings.Tolerations),
        "policy": lambda: fitting(fittings.Policy, "present"),
        "no-policy": policy_to_remove,
        "storage": lambda: fitting(fittings.Classes),
        "replacement": lambda: membership.Replacement(given("etcd_site")),
    }
    with contextlib.ExitStack() as staged:
        yield lambda name: staged.enter_context(makers[name]())
