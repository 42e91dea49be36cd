"""A sliced job: three workers, each with one node of each of three real clusters."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from lab import manifests
from lab.awx import Job, share_of, sliced, survey
from lab.control_plane import ControlPlane
from lab.demo_site import bmcs_of, inventory_of
from lab.kubelet import Kubelet
from lab.web import Reply

pytestmark = pytest.mark.slow

SITES = ("north", "east", "broken")
NODES = ("n1", "n2", "n3")


@contextlib.contextmanager
def bare_site(folder):
    with ControlPlane(folder, workloads=False) as plane, contextlib.ExitStack() as running:
        site = SimpleNamespace(plane=plane, api=plane.api, kubeconfig=plane.kubeconfig, kubelet=Kubelet(plane.api))
        running.callback(site.kubelet.stop)
        site.kubelet.start()
        for name in NODES:
            plane.api.create(manifests.node(name))
        site.bmcs = running.enter_context(bmcs_of(site))
        yield site


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """After the slices have run on all sites at once. At one site, every BMC refuses the reset."""
    folder = tmp_path_factory.mktemp("fleet")
    with contextlib.ExitStack() as running, ThreadPoolExecutor() as pool:
        sites = dict(zip(SITES, pool.map(lambda s: running.enter_context(bare_site(folder / s)), SITES), strict=True))
        for bmc in sites["broken"].bmcs.values():
            bmc.misbehave("POST", lambda request, normally: Reply(403, {"error": {"message": "Not allowed."}}), 9)
        hosts = {
            host: variables | {"maintain_site": name}
            for name, site in sites.items()
            for host, variables in inventory_of(site, site.bmcs, f"{name}-").items()
        }
        all_at_once = {"maintain_canaries": 0, "maintain_batches": "100%", "maintain_max_failures": "100%"}
        answers = survey(maintain_id="CHG-3", maintain_action="reboot", maintain_timeout=300) | all_at_once
        slices = [share_of(hosts, number, 3) for number in range(3)]
        jobs = [Job(folder / f"slice-{n}", "maintain.yml", part, sliced(answers)) for n, part in enumerate(slices)]
        list(pool.map(Job.run_on_a_worker, jobs))
        yield SimpleNamespace(sites=sites, jobs=jobs, hosts=dict.fromkeys(hosts), answers=answers)


def cordons(site):
    """The nodes that are cordoned after each write that the API server took."""
    out = set()
    for write in site.plane.writes():
        patch = write.get("requestObject", {}).get("spec", {})
        if write["objectRef"]["resource"] == "nodes" and "unschedulable" in patch:
            if write["responseStatus"]["code"] == 200:
                out = (
                    out | {write["objectRef"]["name"]} if patch["unschedulable"] else out - {write["objectRef"]["name"]}
                )
            yield out


def merge(fleet, folder, jobs):
    """AWX joins the jobs' artifacts by key, and gives them to the next job as variables."""
    artifacts = {key: value for job in jobs for key, value in job.artifacts.items()}
    job = Job(folder, "merge_reports.yml", fleet.hosts, fleet.answers | artifacts).run()
    assert (folder / "project/maintenance-reports/CHG-3/report.html").exists(), job.output
    return job, json.loads((folder / "project/maintenance-reports/CHG-3/report.json").read_text())


def test_no_site_has_more_nodes_out_than_allowed(fleet):
    for site in fleet.sites.values():
        assert max(map(len, cordons(site))) == 1
        assert site.kubelet.most_down_together() <= 1


def test_a_failed_site_halts_alone(fleet):
    for name in ("north", "east"):
        assert [bmc.resets for bmc in fleet.sites[name].bmcs.values()] == [["GracefulRestart"]] * 3, fleet.jobs[
            0
        ].output
        assert list(cordons(fleet.sites[name]))[-1] == set()
    broken = fleet.sites["broken"]
    assert len(set().union(*cordons(broken))) == sum(bool(bmc.resets) for bmc in broken.bmcs.values()) == 1
    assert [job.status for job in fleet.jobs] == ["failed"] * 3
    assert [list(job.stats["failures"]) for job in fleet.jobs] == [[f"broken-{node}"] for node in NODES]


def test_the_reports_merge_from_the_artifacts_alone(fleet, tmp_path):
    job, report = merge(fleet, tmp_path / "merge", fleet.jobs)
    (tried,) = (node for node, bmc in fleet.sites["broken"].bmcs.items() if bmc.resets)
    assert {(host["site"], host["name"]): host["outcome"] for host in report["hosts"]} == {
        (site, f"{site}-{node}"): "done" if site != "broken" else "failed" if node == tried else "refused"
        for site in SITES
        for node in NODES
    }
    assert {action["host"] for action in report["actions"]} >= {f"{s}-{n}" for s in ("north", "east") for n in NODES}
    assert sorted(job.stats["failures"]) == [f"broken-{node}" for node in NODES]


def test_a_slice_that_left_no_artifacts_is_missed(fleet, tmp_path):
    job, report = merge(fleet, tmp_path / "merge", fleet.jobs[:2])
    lost = {host["name"] for host in report["hosts"] if host["outcome"] == "unreported"}
    assert lost == {f"{site}-n3" for site in SITES} <= job.stats["failures"].keys()
