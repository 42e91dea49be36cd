import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from ansible_collections.edgeops.maintenance.plugins.module_utils._health import objects

from lab import manifests
from lab.api import path_to
from lab.control_plane import ControlPlane
from lab.crds import short_crd
from lab.processes import until
from lab.programs import CHECKOUT
from support import attempt, codes, fail, succeed

WEB = {"api_version": "apps/v1", "kind": "Deployment", "name": "web", "condition": "Available"}
PODS = {"api_version": "v1", "kind": "Pod", "label_selectors": ["app=web"], "condition": "Ready"}
DEPLOYMENT = "/apis/apps/v1/namespaces/default/deployments/web"


@pytest.fixture
def check(site):
    site.add_node("a")
    site.add_node("b")
    site.add(manifests.workload("Deployment", "web", 2))
    viewer = site.plane.kubeconfig_for("viewer")
    return lambda run, *checks, **options: run("health_info", kubeconfig=viewer, checks=checks, **options)


def in_the_soak(action):
    return lambda line: "stay healthy" in line and action()


@pytest.fixture
def live_peer(site, check):
    """Another run, which has node b in maintenance."""
    held, ended = {"kubeconfig": site.kubeconfig, "name": "b", "id": "CHG-1", "holder": "another"}, threading.Event()
    succeed("node_maintenance", **held)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(attempt, "node_progress", **held, keep=True, cancelled=ended.is_set)
        yield held
        ended.set()


def set_condition(site, node, **condition):
    site.api.patch(
        f"/api/v1/nodes/{node}/status", {"status": {"conditions": [{"type": "Ready", "status": "True"}, condition]}}
    )


def test_conditions_by_name_and_by_labels(site, check):
    evicted = site.api.create(manifests.pod("old", "gone", {"labels": {"app": "web"}}))
    site.api.patch(f"{path_to(evicted)}/status", {"status": {"phase": "Failed"}})
    set_condition(site, "a", type="DiskPressure", status="False")
    pressure = {"api_version": "v1", "kind": "node", "name": "a", "condition": "diskpressure=false"}
    assert check(succeed, WEB, PODS, pressure, node="a", soak=1)["checked"] == 4

    set_condition(site, "a", type="DiskPressure", status="True", message="The disk is full.")
    nothing = PODS | {"label_selectors": {"app": "wbe"}}
    result = check(
        fail, WEB, pressure, nothing, WEB | {"name": "a,b"}, WEB | {"condition": "Ready"}, node="c", timeout=1
    )
    assert [(blocker["object"], blocker["message"]) for blocker in result["blockers"]] == [
        ("Node a", "Its condition DiskPressure is True: The disk is full."),
        ("Pod [app=wbe]", "No object matches."),
        ("Deployment default/a,b", "It does not exist."),
        ("Deployment default/web", "It has no condition Ready."),
        ("Node c", "It is not in the cluster."),
    ]
    assert site.plane.writes() == []


def test_a_status_that_is_behind_the_object_is_not_health(site, check):
    with site.plane.controllers_paused():
        site.api.patch(DEPLOYMENT, {"spec": {"revisionHistoryLimit": 3}})
        assert codes(check(fail, WEB, timeout=1)["blockers"]) == ["stale_status"]
    change = in_the_soak(lambda: site.api.patch(DEPLOYMENT, {"spec": {"revisionHistoryLimit": 4}}))
    check(succeed, WEB, soak=3, say=change)
    assert site.api.get(DEPLOYMENT)["status"]["observedGeneration"] == 3


def test_checks_that_can_never_hold_are_refused_together_and_the_named_rule_is_enough(site, check):
    site.plane.namespace("shop")
    quota = {"api_version": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "namespace": "shop", "condition": "A"}
    listed_only = {"api_version": "batch/v1", "kind": "Job", "condition": "Complete"}
    odd = [WEB | {"kind": "Deploymnet"}, WEB | {"api_version": "app/v1"}, PODS | {"label_selectors": "a in b"}]
    blockers = check(fail, quota, listed_only, *odd)["blockers"]
    assert [blocker["code"] for blocker in blockers] == [*["forbidden"] * 2, *["unknown_kind"] * 2, "bad_check"]
    assert "nearest kinds there are: Deployment" in blockers[2]["remedy"]

    rule = yaml.safe_load(re.search(r"a Role in shop with the rule (.*)\.", blockers[0]["remedy"])[1])
    group = "rbac.authorization.k8s.io"
    site.api.apply(manifests.manifest(f"{group}/v1", "Role", "health", "shop", rules=[rule]))
    viewer = {"kind": "ServiceAccount", "name": "viewer", "namespace": "edgeops-maintenance"}
    binding = {"roleRef": {"apiGroup": group, "kind": "Role", "name": "health"}, "subjects": [viewer]}
    site.api.apply(manifests.manifest(f"{group}/v1", "RoleBinding", "health", "shop", **binding))
    until(lambda: codes(check(attempt, quota, timeout=1)["blockers"]) == ["no_match"], "the rule to be in force")


def test_the_manuals_check_of_ceph_works_with_the_manuals_role(site, check):
    section = (CHECKOUT / "docs/health.md").read_text().partition("## A field of objects")[2]
    variables, grant = re.findall(r"```yaml\n(.*?)```", section, re.DOTALL)[:2]
    (ceph,) = yaml.safe_load(variables)["maintain_health"]
    site.plane.namespace("rook-ceph")
    site.plane.install_crds([short_crd("ceph.rook.io/v1", "CephCluster")])

    def report(health):
        status = {"ceph": {"health": health}}
        site.api.apply(manifests.manifest("ceph.rook.io/v1", "CephCluster", "rook-ceph", "rook-ceph", status=status))

    report("HEALTH_OK")
    assert "resources: [cephclusters]" in check(fail, ceph)["msg"]
    for obj in yaml.safe_load_all(grant):
        site.api.apply(obj)
    until(lambda: check(attempt, ceph).get("status") == "well", "the rule to be in force")
    relapse = check(fail, ceph, soak=600, say=in_the_soak(lambda: report("HEALTH_WARN")))
    assert "CephCluster rook-ceph/rook-ceph: Its field status.ceph.health is 'HEALTH_WARN'" in relapse["msg"]
    check(succeed, ceph | {"equals": ["HEALTH_OK", "HEALTH_WARN"]})


def test_a_field_of_a_secret_is_compared_and_neither_value_is_shown(site):
    site.api.apply(manifests.manifest("v1", "Secret", "state", data={"state": "Zm91bmQtaXQ="}))
    secret, lines = {"api_version": "v1", "kind": "secret", "name": "state", "field": "data.state"}, []
    asked = {"kubeconfig": site.plane.kubeconfig_for("peer"), "timeout": 1, "say": lines.append}
    result = fail("health_info", checks=[secret | {"equals": "d2FudGVk"}], **asked)
    assert codes(result["blockers"]) == ["unhealthy"]
    assert not re.search("Zm91bmQtaXQ|d2FudGVk", f"{result} {lines}")
    succeed("health_info", checks=[secret | {"equals": "Zm91bmQtaXQ="}], **asked)


def test_a_relapse_of_an_object_or_the_node_ends_the_soak(site, check):
    set_condition(site, "a", type="Fine", status="True")
    fine = {"api_version": "v1", "kind": "Node", "name": "a", "condition": "Fine"}
    relapse = in_the_soak(lambda: set_condition(site, "a", type="Fine", status="False"))
    assert "Node a: Its condition Fine is False." in check(fail, WEB, fine, soak=600, say=relapse)["msg"]

    unnoticed = in_the_soak(lambda: site.api.patch("/api/v1/nodes/a/status", {"status": {"nodeInfo": {"bootID": "2"}}}))
    assert codes(check(fail, node="a", soak=600, say=unnoticed)["blockers"]) == ["node_rebooted"]
    halt = in_the_soak(lambda: site.kubelet.halt("b"))
    assert codes(check(fail, node="b", soak=600, say=halt)["blockers"]) == ["node_not_ready"]


def test_a_site_that_another_run_has_made_unwell_is_waited_for(site, check, request):
    turn, unwell = {"wait_turn": True, "turn_timeout": 1}, WEB | {"name": "none"}
    assert codes(check(fail, unwell, timeout=2, **turn)["blockers"]) == ["no_match"]
    held = request.getfixturevalue("live_peer")
    assert check(succeed, unwell, **turn)["status"] == "waiting"
    assert check(succeed, WEB, **turn | {"turn_timeout": 60})["status"] == "well"
    succeed("node_progress", **held, failure="It broke.")
    assert codes(check(fail, unwell, timeout=1, **turn)["blockers"]) == ["no_match"]


@pytest.mark.slow
def test_a_soak_begins_again_once_for_a_peer_that_is_out(site, check, service, live_peer):
    def soak(run, *script, seconds):
        service.script, service.requests = script, []
        return check(run, {"url": service.url}, node="a", soak=seconds)

    assert codes(soak(succeed, 200, 503, 200, seconds=1)["cautions"]) == ["checks_repeated"]
    twice = soak(fail, 200, 503, 200, 503, 200, seconds=600)
    assert (codes(twice["blockers"]), len(service.requests)) == (["unhealthy"], 4)
    succeed("node_maintenance", **live_peer, state="absent", keep_place=True)
    back = soak(fail, 200, 503, seconds=600)
    assert (codes(back["blockers"]), len(service.requests)) == (["unhealthy"], 2)


def test_a_run_that_has_died_is_no_reason_to_wait(site, check):
    succeed("node_maintenance", kubeconfig=site.kubeconfig, name="b", id="CHG-1", holder="dead")
    beat = {"edgeops.maintenance/beat": '{"format": 1, "term": 2}'}
    site.api.patch("/api/v1/nodes/b", {"metadata": {"annotations": beat}})
    result = check(fail, WEB | {"name": "none"}, wait_turn=True, turn_timeout=1, timeout=1)
    assert codes(result["blockers"]) == ["no_match"]


@pytest.mark.parametrize("soak", [3, 600])
def test_a_soak_sees_a_relapse_that_its_watch_does_not_tell_of(site, link_to, soak):
    site.add_node("a")
    link = link_to(site.plane, "viewer")
    relapse = in_the_soak(lambda: (link.stall(only_watches=True), site.kubelet.halt("a")))
    result = fail("health_info", kubeconfig=link.kubeconfig, node="a", soak=soak, say=relapse)
    assert codes(result["blockers"]) == ["node_not_ready"]
    assert int(re.search(r"only (\d+) of", result["msg"])[1]) < 60


def test_a_soak_fails_over_a_link_that_has_stalled(site, link_to, monkeypatch):
    site.add_node("a")
    link = link_to(site.plane, "viewer")
    monkeypatch.setattr(objects, "LONGEST_DOUBT", 1)
    result = fail("health_info", kubeconfig=link.kubeconfig, node="a", soak=12, say=in_the_soak(link.stall))
    assert codes(result["blockers"]) == ["no_answer"]


def test_a_soak_outlasts_a_restart_of_the_api_server_but_not_its_loss(tmp_path, monkeypatch):
    with ControlPlane(tmp_path, workloads=False) as plane, ThreadPoolExecutor() as pool:
        plane.api.create(manifests.node("a"))
        asked, restarts = {"kubeconfig": plane.kubeconfig, "node": "a"}, []

        def restart():
            if not restarts:
                plane.api_server.stop()
                restarts.append(pool.submit(plane.start_api_server))

        monkeypatch.setattr(objects, "LONGEST_DOUBT", 110)
        assert set(codes(succeed("health_info", soak=2, say=in_the_soak(restart), **asked)["cautions"])) == {
            "lost_request"
        }
        restarts[0].result()
        monkeypatch.setattr(objects, "LONGEST_DOUBT", 1)
        assert codes(fail("health_info", soak=600, say=in_the_soak(plane.api_server.stop), **asked)["blockers"]) == [
            "no_answer"
        ]
