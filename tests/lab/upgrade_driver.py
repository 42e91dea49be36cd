"""Puts a single-node cluster in any row of the transition table, and runs the product against it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any
from urllib.parse import urlencode

import urllib3

from support import attempt

from .api import Json
from .ibu_status import Status
from .processes import free_port, until
from .single_node import NEW, SingleNode
from .web import Reply, Request, WebServer

# On a port that we hold and nothing listens on.
IMAGE = f"127.0.0.1:{free_port()}/seeds/du:{NEW}"
SEED = {"seed_image": IMAGE, "seed_version": NEW, "check_seed": False}
CAUSE = "restore failure: <b>{{ 7 * 7 }}</b>\nsecond line"

# The stages to request, the step that holds or fails, and the condition that then shows.
ROWS = {
    "idle": ("", "", "Idle True Idle"),
    "aborting": ("Prep Idle", "hold cleanup", "Idle False Aborting"),
    "finalizing": ("Prep Upgrade Idle", "hold cleanup", "Idle False Finalizing"),
    "abort_failed": ("Prep Idle", "fail cleanup", "Idle False AbortFailed"),
    "finalize_failed": ("Prep Upgrade Idle", "fail cleanup", "Idle False FinalizeFailed"),
    "preparing": ("Prep", "hold prep", "PrepInProgress True InProgress"),
    "prep_failed": ("Prep", "fail prep", "PrepCompleted False Failed"),
    "prepared": ("Prep", "", "PrepCompleted True Completed"),
    "before_pivot": ("Prep Upgrade", "hold pre-pivot", "UpgradeInProgress True InProgress"),
    "after_pivot": ("Prep Upgrade", "hold post-pivot", "UpgradeInProgress True InProgress"),
    "failed_before_pivot": ("Prep Upgrade", "fail pre-pivot", "UpgradeCompleted False Failed"),
    "failed_after_pivot": ("Prep Upgrade", "fail post-pivot", "UpgradeCompleted False Failed"),
    "auto_rolled_back": ("Prep Upgrade", "fail post-pivot", "UpgradeCompleted False Failed"),
    "upgraded": ("Prep Upgrade", "", "UpgradeCompleted True Completed"),
    "rolling_back": ("Prep Upgrade Rollback", "hold rollback", "RollbackInProgress True InProgress"),
    "rollback_failed": ("Prep Upgrade Rollback", "fail rollback", "RollbackCompleted False Failed"),
    "rolled_back": ("Prep Upgrade Rollback", "", "RollbackCompleted True Completed"),
}


class Driver:
    def __init__(self, node: SingleNode) -> None:
        self.node = node
        self.lines: list[str] = []
        self._killed = threading.Event()
        self._pool = ThreadPoolExecutor(4)
        self._proxies: list[WebServer] = []

    def __enter__(self) -> Driver:
        return self

    def __exit__(self, *exception: object) -> None:
        self._killed.set()
        self._pool.shutdown()
        for proxy in self._proxies:
            proxy.stop()

    def to(self, row: str, **spec: Any) -> None:
        """As an administrator would get there."""
        stages, twist, shown = ROWS[row]
        agent, (how, _space, step) = self.node.agent, twist.partition(" ")
        if twist:
            agent.script.hold.add(step) if how == "hold" else agent.script.fail.update({step: CAUSE})
        if row == "failed_after_pivot":
            switch = {"auto-rollback-on-failure.lca.openshift.io/upgrade-completion": "Disabled"}
            self.node.api.patch(agent.path, {"metadata": {"annotations": switch}})
        previous = "Idle"
        for stage in stages.split():
            self.until_shown("Idle True Idle" if previous == "Idle" else f"{previous}Completed True Completed")
            seed = {"seedImageRef": {"image": IMAGE, "version": NEW}, **spec} if stage == "Prep" else {}
            self.node.api.patch(agent.path, {"spec": {"stage": stage, **seed}})
            previous = stage
        if how == "hold":
            self.until_in(step)
        self.until_shown(shown)
        # The agent's pass is over once we can have its lock.
        with agent.lock:
            agent.script.fail.clear()

    def until_shown(self, condition: str) -> None:
        kind, holds, reason = condition.split()

        def shown() -> bool:
            status = Status(ibu := self.node.ibu() or {"metadata": {}})
            fresh = status.fields.get("observedGeneration") == ibu["metadata"].get("generation")
            return fresh and (status.get(kind).get("status"), status.reason(kind)) == (holds, reason)

        until(shown, condition, pause=0.01)

    def until_in(self, step: str) -> None:
        until(lambda: self.node.agent.step == step, f"the agent's step {step}", timeout=180, pause=0.01)

    def until_said(self, text: str) -> None:
        until(lambda: any(text in line for line in self.lines), f"a progress line with {text!r} in {self.lines}")

    def release(self) -> None:
        self.node.agent.script.hold.clear()
        self.node.agent.wake()

    def run(self, state: str | None, module: str = "ibu", **options: Any) -> Json:
        given = {"kubeconfig": self.node.kubeconfig, "state": state, "timeout": 240, **options}
        given = {name: value for name, value in given.items() if value is not None}
        return attempt(module, say=self.lines.append, cancelled=self._killed.is_set, **given)

    def start(self, state: str | None, module: str = "ibu", **options: Any) -> Future[Json]:
        """Returns once the task has ended, or waits."""
        self.lines.clear()
        watches = self._watches()
        task = self._pool.submit(self.run, state, module, **options)
        until(lambda: task.done() or self.lines or self._watches() > watches, "the task to wait", pause=0.01)
        return task

    def kill(self, task: Future[Json]) -> None:
        self._killed.set()
        assert "cancelled" in task.result()["msg"], task.result()
        self._killed.clear()

    def requested(self) -> list[str]:
        """The stages that the product has written, by the audit log."""
        accepted = [e for e in self.node.plane.writes() if e.get("responseStatus", {}).get("code", 200) == 200]
        patches = [e["requestObject"] for e in accepted if "requestObject" in e and e["verb"] == "patch"]
        return [patch["spec"]["stage"] for patch in patches if "stage" in patch.get("spec", {})]

    def behind(self, meddle: Callable[[Request, Callable[[], Reply]], Reply | None]) -> str:
        """A kubeconfig for a proxy, where `meddle` answers each request and may forward it. It serves no watch."""
        plane = self.node.plane
        pool = urllib3.PoolManager(ca_certs=str(plane.authority.cert), retries=False)

        def answer(request: Request) -> Reply | None:
            def forward() -> Reply:
                query = urlencode(request.query, doseq=True)
                url = f"{plane.url}{request.path}?{query}"
                response = pool.urlopen(request.method, url, body=request.body or None, headers=dict(request.headers))
                return Reply(response.status, response.data)

            return Reply(405, {"message": "no watches"}) if "watch" in request.query else meddle(request, forward)

        self._proxies.append(WebServer(answer, plane.serving))
        return plane.kubeconfig_for("operator", self._proxies[-1].url)

    def _watches(self) -> int:
        return sum(event["verb"] == "watch" for event in self.node.plane.requests())
