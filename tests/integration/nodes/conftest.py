import pytest

from lab import harvester as harvester_lab
from lab import longhorn as longhorn_lab
from lab.processes import until
from support import attempt, fail, succeed


class Tasks:
    """The node modules, aimed at one site."""

    def __init__(self, site):
        self.common = {"kubeconfig": site.kubeconfig, "timeout": 90}

    def enter(self, name="node-a", **options):
        return succeed("node_maintenance", name=name, **self.common | options)

    def leave(self, name="node-a", **options):
        return self.enter(name, state="absent", **options)

    def refused(self, name="node-a", **options):
        return fail("node_maintenance", name=name, **self.common | options)

    def attempt(self, name="node-a", **options):
        return attempt("node_maintenance", name=name, **self.common | options)

    def preview(self, *nodes, **options):
        return succeed("impact_info", nodes=nodes or ["node-a"], **self.common | options)

    @staticmethod
    def actions(result):
        return {row["name"]: row["action"] for row in result["workloads"]}


@pytest.fixture
def trio(site):
    """Two nodes and a witness."""
    site.two_and_a_witness()
    return site


@pytest.fixture
def tasks(site):
    return Tasks(site)


@pytest.fixture
def longhorn(trio):
    trio.plane.namespace(longhorn_lab.NAMESPACE)
    trio.plane.install_crds(longhorn_lab.definitions(upstream=False))
    controller = longhorn_lab.Longhorn(trio.api).start()
    until(controller.settled, "Longhorn")
    yield controller
    controller.stop()
    controller.remove_all()


@pytest.fixture
def harvester(trio):
    trio.plane.install_crds([harvester_lab.DEFINITION])
    controller = harvester_lab.HarvesterDrain(trio.api).start()
    yield controller
    controller.stop()
