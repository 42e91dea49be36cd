"""Budgets and pods that others go on changing while a node is drained."""

import contextlib

import pytest

from lab import manifests as m
from lab.api import ApiFailure, path_to
from lab.processes import until
from lab.webhooks import Denial, Webhook
from support import codes

DATABASE = {"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "name": "db", "uid": "db", "controller": True}


def test_a_budget_that_its_operator_reopens_is_waited_for(trio, tasks):
    pods = [
        m.pod(f"db-{number}", node, {"labels": {"role": role}, "ownerReferences": [DATABASE]})
        for number, (node, role) in enumerate([("node-a", "primary"), ("node-b", "replica"), ("node-b", "replica")])
    ]
    trio.add(*pods)
    trio.add(m.budget("primary", minAvailable=1, selector={"matchLabels": {"role": "primary"}}))

    def switch_over(line):
        if "Cannot evict" in line:
            # The new primary is not there yet, so the budget stays shut; the old one has only left it.
            trio.api.patch(path_to(pods[0]), {"metadata": {"labels": {"role": "replica"}}})

    assert codes(tasks.enter(say=switch_over)["cautions"]) == ["budget_awaits_operator"]
    assert trio.pods("node-a") == []


def test_a_deployment_under_a_budget_of_all_its_pods_stays_a_blocker(trio, tasks):
    trio.add(m.workload("Deployment", "web", 2), m.budget("web", minAvailable="100%"), on="node-a")
    assert codes(tasks.refused()["blockers"]) == ["budget"]


@contextlib.contextmanager
def denying(site, pod, code):
    webhook = Webhook(site.plane, "mover.example.org", "", "pods/eviction", lambda request: Denial(code, "I move it"))
    eviction = m.manifest("policy/v1", "Eviction", pod["metadata"]["name"])

    def denied():
        try:
            site.api.call("POST", path_to(pod) + "/eviction?dryRun=All", eviction)
        except ApiFailure:
            return True
        return False

    try:
        until(denied, "the webhook")
        yield
    finally:
        webhook.remove()
        until(lambda: not site.api.get(path_to(pod)) or not denied(), "the webhook to go")
        webhook.stop()


@pytest.mark.parametrize("code", [500, 403])
def test_a_webhooks_denial_is_waited_out_and_quoted(trio, tasks, code):
    trio.add(m.workload("Deployment", "web"), on="node-a")
    (pod,) = trio.pods()
    with denying(trio, pod, code):
        message = tasks.refused(timeout=4)["msg"]
        assert "Timed out" in message and "denied the request: I move it" in message
        tasks.enter(say=lambda line: "I move it" in line and trio.api.delete(path_to(pod)))
    assert trio.pods("node-a") == []


def test_a_second_budget_that_comes_during_the_drain_fails_it_at_once(trio, tasks):
    trio.add(m.workload("Deployment", "web", 2), m.budget("web", maxUnavailable=1), on="node-a")
    trio.kubelet.start_seconds = 600

    def add_budget(line):
        if "Cannot evict" in line:
            trio.api.apply(m.budget("again", "web", maxUnavailable=1))

    message = tasks.refused(say=add_budget)["msg"]
    assert "more than one PodDisruptionBudget" in message and "Timed out" not in message


def test_a_job_with_no_retry_is_said_to_fail(trio, tasks):
    ignoring = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    with contextlib.ExitStack() as cleanup:
        for name, more in {"once": {}, "patient": {"podFailurePolicy": ignoring}}.items():
            spec = {"backoffLimit": 0, "template": {"spec": m.pod_spec(restartPolicy="Never")}, **more}
            job = trio.api.create(m.manifest("batch/v1", "Job", name, spec=spec))
            cleanup.callback(trio.api.delete, path_to(job), propagationPolicy="Background")
            owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job["metadata"]["uid"]}
            trio.add(m.pod(name, "node-a", {"ownerReferences": [owner | {"controller": True}]}, restartPolicy="Never"))
        preview = tasks.preview()
        assert [(c["code"], c["object"]) for c in preview["cautions"]] == [("job_fails", "Pod default/once")]
        once, patient = preview["workloads"]
        assert "Job will fail" in once["reason"] and once["outage"] and "recreates it" in patient["reason"]
        tasks.enter()
        assert tasks.leave(wait_recovery=True)["cautions"] == []


def test_a_pod_that_only_a_finalizer_keeps_holds_no_drain(trio, tasks):
    pods = [m.pod(name, "node-a", {"finalizers": ["example.org/keep"]}) for name in ("deleted", "finished", "running")]
    trio.add(*pods)
    try:
        for pod in pods[:2]:
            trio.api.patch(path_to(pod) + "/status", {"status": {"phase": "Succeeded"}})
        trio.api.delete(path_to(pods[0]))
        assert tasks.enter(delete_unmanaged=True)["status"] == "drained"
        assert all(trio.api.get(path_to(pod))["metadata"]["deletionGracePeriodSeconds"] == 0 for pod in pods)
        assert not tasks.enter()["changed"]
    finally:
        for pod in pods:
            trio.api.patch(path_to(pod), {"metadata": {"finalizers": None}})


@pytest.mark.parametrize(
    ("limit", "driver"),
    [({"maxUnavailable": 0}, "direct"), ({"minAvailable": 1}, "direct"), ({"maxUnavailable": 0}, "harvester")],
)
def test_a_job_that_a_budget_guards_is_left_to_finish(trio, harvester, tasks, limit, driver):
    spec = {"backoffLimit": 0, "template": {"spec": m.pod_spec(restartPolicy="Never")}}
    job = trio.api.create(m.manifest("batch/v1", "Job", "import", spec=spec))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "import", "uid": job["metadata"]["uid"]}
    metadata = {"labels": {"app": "import"}, "ownerReferences": [owner | {"controller": True}]}
    pod = m.pod("import", "node-a", metadata, restartPolicy="Never", volumes=[{"name": "work", "emptyDir": {}}])

    evictions_while_running = []

    def finish(line):
        if "Pod default/import to finish" in line:
            evictions_while_running.append([w for w in trio.plane.writes() if "/eviction" in w["requestURI"]])
            trio.api.patch(path_to(pod) + "/status", {"status": {"phase": "Succeeded", "conditions": []}})

    try:
        trio.add(pod)
        budget = trio.api.create(m.budget("import", **limit))
        until(lambda: trio.api.get(path_to(budget))["status"].get("conditions"), "the budget's controller")
        preview = tasks.preview()
        assert (preview["blockers"], codes(preview["cautions"])) == ([], ["job_awaited"])
        assert [(row["action"], row["outage"]) for row in preview["workloads"]] == [("await", False)]
        assert tasks.enter(driver=driver, say=finish)["status"] == "drained"
        assert evictions_while_running == [[]]
        assert tasks.leave(wait_recovery=True, timeout=10)["cautions"] == []
    finally:
        trio.api.delete(path_to(job), propagationPolicy="Background")
