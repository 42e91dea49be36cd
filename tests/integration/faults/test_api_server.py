"""The API server misbehaves, and the same run still finishes."""

import json
import threading
import time
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from lab import manifests
from lab.faults.cutter import AFTER, BEFORE, Cut, Cutter, Once
from lab.faults.proxy import Answer
from lab.faults.scenes.nodes import NODE_PATCH, RESET, Reboot
from lab.processes import until
from lab.site import Site
from support import succeed

exhaustive = pytest.mark.exhaustive


def status(code, message, headers=None, **more):
    body = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message, **more}
    return Answer(code, json.dumps(body).encode(), {"Content-Type": "application/json", **(headers or {})})


@pytest.fixture
def own_scene(tmp_path):
    """Not on the shared site, as Kubernetes' controllers back off for longer after each restart."""
    with Site(tmp_path, crds="short") as site, Reboot(site) as scene:
        yield scene


def finishes(scene, runner, meddler):
    scene.play(runner, "maintain", meddler).succeeded()
    assert scene.judge(finished=True) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "cut",
    [
        Cut(BEFORE, NODE_PATCH, 7),
        pytest.param(Cut(AFTER, "cluster POST leases"), marks=exhaustive),
        pytest.param(Cut(AFTER, "cluster POST virtualmachineinstancemigrations"), marks=exhaustive),
        # The last writes of their tasks, so the next task finds no server at all.
        pytest.param(Cut(AFTER, NODE_PATCH, 2), marks=exhaustive),
        pytest.param(Cut(AFTER, NODE_PATCH, 4), marks=exhaustive),
        pytest.param(Cut(AFTER, NODE_PATCH, 5), marks=exhaustive),
        pytest.param(Cut(AFTER, RESET), marks=exhaustive),
    ],
    ids=str,
)
def test_a_restart(cut, own_scene, sequences):
    scene = own_scene
    starting = threading.Thread(target=scene.plane.start_api_server)

    def restart():
        scene.plane.api_server.stop()
        starting.start()

    def is_replaced():
        with scene.site.kubelet.attempt():
            return any(pod["metadata"]["name"] == "shop-0" for pod in scene.site.pods(on="node-b"))

    def meddle(call, forward):
        # A real boot outlasts the controllers' backing off. The lab's does not, so the pod could land on its old node.
        if call.label == NODE_PATCH and not call.spec.get("unschedulable", True):
            until(is_replaced, "the pod's replacement")
        return trigger(call, forward)

    trigger = Once(cut, restart)
    try:
        outcome = scene.play(sequences, "maintain", meddle)
    finally:
        starting.join()
    outcome.succeeded()
    assert scene.judge(finished=True) == []


def test_a_starting_server_that_does_not_list_kubevirt_yet_leaves_no_vm_off(stage, sequences):
    """What a real one does for a moment, made certain: the task that starts the VMs meets it."""
    scene, starting = stage("reboot"), []
    trigger = Once(Cut(AFTER, NODE_PATCH, 5), lambda: starting.extend(["away", "forbidden", "unready", "unready"]))

    def start_slowly(call, forward):
        if "away" in starting and not call.watches:
            # Only an outage makes a run ask again which kinds there are.
            starting.remove("away")
            return Answer(502, b"Bad Gateway")
        if starting and call.path == "/readyz":
            starting.pop()
            return Answer(500, b"[+]ping ok\n[-]autoregister-completion failed: reason withheld\nreadyz check failed")
        if "forbidden" in starting and call.path == "/apis":
            starting.remove("forbidden")
            return status(403, 'forbidden: User "operator" cannot get path "/apis"')
        answer = trigger(call, forward)
        if starting and call.path == "/apis":
            groups = [group for group in json.loads(answer.body)["groups"] if "kubevirt" not in group["name"]]
            return replace(answer, body=json.dumps({"groups": groups}).encode())
        return answer

    finishes(scene, sequences, start_slowly)
    assert trigger.has_cut and not starting


def test_every_watch_expires(stage, sequences):
    """Every other watch is sent on with a version that the server has long forgotten."""
    scene, watches, events = stage("reboot"), defaultdict(int), []

    def recorded(chunks):
        for chunk in chunks:
            events.append(chunk)
            yield chunk

    def expire(call, forward):
        watches[call.path] += call.watches
        if not (call.watches and watches[call.path] % 2):
            return forward(call)
        answer = forward(replace(call, target=call.target.replace("resourceVersion=", "resourceVersion=1&was=")))
        return replace(answer, body=recorded(answer.body))

    finishes(scene, sequences, expire)
    assert b"".join(events).count(b'"code":410') >= 4


def test_a_long_list_whose_snapshot_expires_is_read_to_its_end(stage):
    scene, refused = stage("harvester"), []
    for name in ("bare-1", "bare-2"):
        scene.site.add(manifests.pod(name, "node-a"))

    def expire(call, forward):
        if call.path.endswith("/pods") and "continue=" in call.target and not refused:
            refused.append(call.target.rpartition("continue=")[2])
            offer = {"continue": refused[0] + "-newer"}
            return status(410, "The provided continue parameter is too old", reason="Expired", metadata=offer)
        return forward(replace(call, target=call.target.replace("limit=500", "limit=1").removesuffix("-newer")))

    scene.proxies["cluster"].meddle = expire
    preview = succeed("impact_info", kubeconfig=scene.variables["maintain_kubeconfig"], nodes=["node-a"])
    assert refused
    assert sorted(row["name"] for row in preview["workloads"]) == ["bare-1", "bare-2", "camera-gpu", "shop-0"]


@pytest.mark.parametrize("name", ["reboot", *(pytest.param(n, marks=exhaustive) for n in ("harvester", "silenced"))])
def test_someone_else_writes_just_before_each_of_our_patches(name, stage, sequences):
    scene, tries, conflicts = stage(name), defaultdict(int), []

    def interfere(call, forward):
        if call.method == "PATCH" and call.system == "cluster" and "/leases/" not in call.path:
            tries[call.path] += 1
            if tries[call.path] % 3:
                scene.plane.api.patch(call.path, {"metadata": {"labels": {"theirs": str(tries[call.path])}}})
        answer = forward(call)
        conflicts.append(answer.status == 409)
        return answer

    finishes(scene, sequences, interfere)
    assert sum(conflicts) >= len(tries) * 2
    assert "theirs" in scene.site.node("node-a")["metadata"]["labels"]


@pytest.mark.parametrize("name", ["reboot", *(pytest.param(n, marks=exhaustive) for n in ("circuits", "upgrade"))])
def test_throttling_is_waited_out_for_as_long_as_the_server_asks(name, stage, sequences):
    """The first request of each kind to each system gets 429."""
    scene, arrivals, passing = stage(name), defaultdict(list), Cutter()

    def throttle(call, forward):
        if call.system in ("store", "bmc"):
            return passing(call, forward)
        kind = call.system, "eviction" if call.path.endswith("eviction") else call.method
        # A watch may be closed before it is tried again.
        arrivals["watch" if call.watches else kind].append(time.monotonic())
        if len(arrivals["watch" if call.watches else kind]) == 1:
            return status(429, "Too many requests, please try again later.", {"Retry-After": "1"})
        return passing(call, forward)

    finishes(scene, sequences, throttle)
    pauses = {kind: next(b - a for a, b in pairwise(times)) for kind, times in arrivals.items() if kind != "watch"}
    assert len(pauses) >= 4
    assert {kind: pause for kind, pause in pauses.items() if pause < 1} == {}


def test_a_webhook_that_is_not_back_yet_after_the_reboot(stage, sequences):
    scene, refused = stage("reboot"), []
    message = 'Internal error occurred: failed calling webhook "virtualmachine-validator.kubevirt.io": no endpoints'

    def away(call, forward):
        if scene.bmc.resets and call.writes and "/virtualmachines/" in call.path and len(refused) < 3:
            refused.append(call)
            return status(500, message, reason="InternalError")
        return forward(call)

    finishes(scene, sequences, away)
    assert len(refused) == 3


class ExpiringToken:
    """The run holds tokens that only the proxy knows. The real server gets a valid one, or one to reject."""

    def __init__(self, scene, in_file):
        self.rejections = 0
        self._real = scene.plane.tokens["operator"]
        self._valid = "token-1"
        self._kubeconfig = Path(scene.variables["maintain_kubeconfig"])
        self._config = yaml.safe_load(self._kubeconfig.read_text())
        self._file = self._kubeconfig.with_suffix(".token") if in_file else None
        self._break_watches = scene.proxies["cluster"].break_watches
        self.renew()

    def expire(self):
        self._valid = "token-2"
        self._break_watches()

    def half_write(self):
        (self._file or self._kubeconfig).write_text("" if self._file else "users: [")

    def renew(self):
        if self._file:
            self._file.write_text(self._valid)
        self._config["users"][0]["user"] = {"tokenFile": str(self._file)} if self._file else {"token": self._valid}
        self._kubeconfig.write_text(yaml.safe_dump(self._config))

    def forward(self, call, forward):
        if call.system != "cluster":
            return forward(call)
        token = self._real if call.headers.get("Authorization") == f"Bearer {self._valid}" else "expired"
        answer = forward(replace(call, headers=call.headers | {"Authorization": f"Bearer {token}"}))
        self.rejections += answer.status == 401
        return answer


@pytest.mark.parametrize(
    ("name", "cut", "in_file"),
    [
        ("reboot", Cut(BEFORE, NODE_PATCH, 2), False),
        pytest.param("reboot", Cut(BEFORE, NODE_PATCH, 2), True, marks=exhaustive),
        pytest.param("reboot", Cut(BEFORE, RESET), False, marks=exhaustive),
        pytest.param("reboot", Cut(BEFORE, "cluster POST pods/shop-0/eviction"), True, marks=exhaustive),
        pytest.param("upgrade", Cut(BEFORE, "cluster PATCH imagebasedupgrades/upgrade", 2), False, marks=exhaustive),
    ],
    ids=str,
)
def test_a_token_expires_and_is_renewed_a_little_later(name, cut, in_file, stage, sequences):
    scene = stage(name)
    token = ExpiringToken(scene, in_file)
    trigger = Once(cut, token.expire)

    def meddle(call, forward):
        seen = token.rejections
        answer = trigger(call, lambda call: token.forward(call, forward))
        if seen < 2 <= token.rejections:
            token.half_write()
        if seen < 6 <= token.rejections:
            token.renew()
        return answer

    finishes(scene, sequences, meddle)
    assert token.rejections >= 6


@exhaustive
def test_a_token_that_is_never_renewed_fails_the_run_and_the_next_one_finishes(stage, sequences):
    scene = stage("reboot")
    token = ExpiringToken(scene, in_file=False)
    trigger = Once(Cut(BEFORE, NODE_PATCH, 2), token.expire)
    outcome = scene.play(
        sequences, "maintain", lambda call, forward: trigger(call, lambda c: token.forward(c, forward))
    )
    assert (outcome.code, "it may have expired" in outcome.output, "token-1" in outcome.output) == (2, True, False)
    token.renew()
    finishes(scene, sequences, token.forward)
