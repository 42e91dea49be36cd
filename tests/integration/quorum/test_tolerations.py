import pytest

from lab import manifests
from lab.api import path_to
from lab.processes import until
from support import codes, fail, succeed

TOLERATION = {"operator": "Exists", "effect": "NoExecute"}
TEMPLATE = {"template": {"spec": manifests.pod_spec(restartPolicy="Never")}}


@pytest.fixture(autouse=True)
def _nodes(site):
    site.two_and_a_witness()
    yield
    for plural in ("jobs", "cronjobs"):
        site.api.delete(f"/apis/batch/v1/namespaces/default/{plural}", propagationPolicy="Background")


def test_a_named_daemonset_reaches_the_witness_and_no_other_does(site):
    own = {"key": "gpu", "operator": "Exists"}
    site.add(manifests.workload("DaemonSet", "ntp", tolerations=[own]), manifests.workload("DaemonSet", "other"))
    options = {"kubeconfig": site.kubeconfig, "daemonsets": ["default/ntp"]}
    assert succeed("witness_tolerations", check_mode=True, **options)["changed"]
    assert site.plane.writes() == []

    succeed("witness_tolerations", **options)

    [pod] = until(lambda: site.pods(on="witness"), "a pod on the witness")
    assert pod["metadata"]["labels"]["app"] == "ntp"
    assert pod["spec"]["tolerations"][:2] == [TOLERATION, own]
    assert not succeed("witness_tolerations", **options)["changed"]


def test_cronjobs_and_suspended_jobs_are_changed(site):
    cron = manifests.manifest(
        "batch/v1", "CronJob", "ca", spec={"schedule": "@daily", "jobTemplate": {"spec": TEMPLATE}}
    )
    job = manifests.manifest("batch/v1", "Job", "ca", spec={"suspend": True, **TEMPLATE})
    site.add(cron, job)
    succeed("witness_tolerations", kubeconfig=site.kubeconfig, cronjobs=["default/ca"], jobs=["default/ca"])
    for spec in (site.api.get(path_to(cron))["spec"]["jobTemplate"]["spec"], site.api.get(path_to(job))["spec"]):
        assert spec["template"]["spec"]["tolerations"] == [TOLERATION]


def test_all_blockers_come_before_any_write(site):
    site.add(manifests.workload("DaemonSet", "ntp"), manifests.manifest("batch/v1", "Job", "ca", spec=TEMPLATE))
    named = {"daemonsets": ["default/ntp", "default/typo"], "jobs": ["default/ca"]}
    result = fail("witness_tolerations", kubeconfig=site.kubeconfig, **named)
    assert codes(result["blockers"]) == ["job_started", "unknown_workload"]
    assert site.plane.writes() == []


@pytest.mark.parametrize(("names", "said"), [(["ntp"], "NAMESPACE/NAME"), (["a/b"] * 501, "at most 500")])
def test_bad_names_are_refused(site, names, said):
    assert said in fail("witness_tolerations", kubeconfig=site.kubeconfig, daemonsets=names)["msg"]
