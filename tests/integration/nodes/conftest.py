import os
from pathlib import Path

import pytest

from lab import harvester as harvester_lab
from lab import kubevirt
from lab import longhorn as longhorn_lab
from lab import manifests as m
from lab.api import ApiFailure, path_of, path_to
from lab.given_site import GivenPlane, GivenSite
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


def is_real(request, *systems):
    """Whether this test is to meet the real controllers of one of these systems."""
    marked = any(request.node.get_closest_marker(f"{system}_contract") for system in systems)
    return marked and "CONTRACT_KUBECONFIG" in os.environ


@pytest.fixture(scope="session")
def _given_site(tmp_path_factory):
    kubeconfig, audit_log = (Path(os.environ.get(f"CONTRACT_{name}", "")) for name in ("KUBECONFIG", "AUDIT_LOG"))
    with GivenSite(GivenPlane(tmp_path_factory.mktemp("given"), kubeconfig, audit_log)) as site:
        yield site


@pytest.fixture
def site(request):
    real = is_real(request, "kubevirt", "harvester", "longhorn")
    site = request.getfixturevalue("_given_site" if real else "_shared_site")
    site.reset()
    return site


@pytest.fixture
def trio(site):
    """Two nodes and a witness."""
    site.two_and_a_witness()
    return site


@pytest.fixture
def tasks(site):
    return Tasks(site)


@pytest.fixture
def use_up_the_quota(site):
    """Leaves room for no second launcher of a 1Gi VM. The lab runs no quota controller, so this writes the status."""

    def is_in_force():
        try:
            probe = m.pod("probe", None, requests={"memory": "1Gi"})
            site.api.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", probe)
        except ApiFailure as refusal:
            return "exceeded quota" in str(refusal)
        return False

    def use_up():
        hard = {"requests.memory": "2Gi"}
        quota = site.api.create(m.manifest("v1", "ResourceQuota", "memory", spec={"hard": hard}))
        site.api.patch(f"{path_to(quota)}/status", {"status": {"hard": hard, "used": {"requests.memory": "1294Mi"}}})
        until(is_in_force, "the quota")
        return quota

    return use_up


@pytest.fixture
def configure_kubevirt(site):
    """Changes KubeVirt's configuration for one test."""
    found = site.api.list(path_of(kubevirt.VERSION, "KubeVirt"))
    path = path_to(found[0] if found else site.api.create(m.manifest(kubevirt.VERSION, "KubeVirt", "lab", spec={})))
    changed = set()

    def configure(**settings):
        changed.update(settings)
        site.api.patch(path, {"spec": {"configuration": settings}})

    yield configure
    configure(**dict.fromkeys(changed))


@pytest.fixture
def longhorn(request, trio):
    trio.plane.namespace(longhorn_lab.NAMESPACE)
    if is_real(request, "longhorn"):
        controller = longhorn_lab.Engines(trio.api).start()
    else:
        trio.plane.install_crds(longhorn_lab.definitions(upstream=False))
        controller = longhorn_lab.Longhorn(trio.api).start()
    until(controller.settled, "Longhorn")
    yield controller
    controller.stop()
    controller.remove_all()


@pytest.fixture
def harvester(request, trio):
    trio.plane.install_crds([harvester_lab.DEFINITION])
    kind = harvester_lab.Heartbeats if is_real(request, "harvester") else harvester_lab.HarvesterDrain
    controller = kind(trio.api).start()
    yield controller
    controller.stop()
