"""A stand-in for every node's kubelet, and for the controller that notices when one falls silent."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from .api import Api, Json, path_to
from .controller import Controller
from .processes import until

UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_true(obj: Json, condition: str = "Ready") -> bool:
    return any(c["type"] == condition and c["status"] == "True" for c in obj.get("status", {}).get("conditions", ()))


class Kubelet(Controller):
    """A pod's annotations lab/start-seconds and lab/stop-seconds replace the times that all pods take."""

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self.start_seconds = self.stop_seconds = 0.05
        self.boot_seconds = 1.0
        # (time, node, "down" or "up")
        self.history: list[tuple[float, str, str]] = []
        self.down: set[str] = set()
        self._boots: list[threading.Timer] = []
        self._nodes = self.mirror("/api/v1/nodes")
        self._pods = self.mirror("/api/v1/pods")
        self._handled: set[tuple[str, str]] = set()
        self._writers = ThreadPoolExecutor(4, "kubelet")

    def reboot(self, name: str) -> None:
        """Takes the node down now, and brings it back with a new boot id after `boot_seconds`."""
        self.halt(name)
        self._boots.append(threading.Timer(self.boot_seconds, self.boot, [name]))
        self._boots[-1].daemon = True
        self._boots[-1].start()

    def halt(self, name: str) -> None:
        self.history.append((time.time(), name, "down"))
        self.down.add(name)
        self._report(name, ready=False)
        self.wake()

    def boot(self, name: str) -> None:
        self.down.discard(name)
        self.history.append((time.time(), name, "up"))
        self._report(name, ready=True)
        self.wake()

    def most_down_together(self) -> int:
        down: set[str] = set()
        most = 0
        for _, name, state in self.history:
            down = down | {name} if state == "down" else down - {name}
            most = max(most, len(down))
        return most

    def forget(self) -> None:
        for timer in self._boots:
            timer.cancel()
        self.history.clear()
        self.down.clear()

    def stop(self) -> None:
        self.forget()
        super().stop()
        self._writers.shutdown(cancel_futures=True)

    def reconcile(self) -> None:
        for pod in self._pods.items():
            node, metadata = pod["spec"].get("nodeName"), pod["metadata"]
            if not node or not self._nodes.get(node):
                continue
            version = metadata["uid"], metadata["resourceVersion"]
            if node in self.down:
                if is_true(pod):
                    self._once(version, self._lose, pod)
            elif "deletionTimestamp" in metadata:
                if self._took(pod, "stop", self.stop_seconds):
                    self._once((metadata["uid"], "stop"), self._remove, pod)
            elif pod["status"]["phase"] in ("Succeeded", "Failed") or is_true(pod):
                continue
            elif self._took(pod, "start", self.start_seconds):
                self._once(version, self._run, pod)

    def _took(self, pod: Json, step: str, default: float) -> bool:
        seconds = float(pod["metadata"].get("annotations", {}).get(f"lab/{step}-seconds", default))
        return self.elapsed((pod["metadata"]["uid"], step), seconds)

    def _once(self, key: tuple[str, str], write: Callable[[Json], None], pod: Json) -> None:
        def task() -> None:
            with self.attempt():
                write(pod)
                return
            self._handled.discard(key)

        if key not in self._handled:
            self._handled.add(key)
            self._writers.submit(task)

    def _remove(self, pod: Json) -> None:
        self.api.delete(path_to(pod), gracePeriodSeconds=0, preconditions={"uid": pod["metadata"]["uid"]})

    def _run(self, pod: Json) -> None:
        self._set_status(pod, "Running", "True")

    def _lose(self, pod: Json) -> None:
        self._set_status(pod, "Failed" if pod["spec"].get("restartPolicy") == "Never" else "Running", "False")

    def _set_status(self, pod: Json, phase: str, ready: str) -> None:
        conditions = [{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": ready}]
        judged = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        self.api.patch(
            path_to(pod) + "/status", {"metadata": judged, "status": {"phase": phase, "conditions": conditions}}
        )

    def _report(self, name: str, ready: bool) -> None:
        path = f"/api/v1/nodes/{name}"
        condition = {"type": "Ready", "status": "True" if ready else "Unknown", "lastTransitionTime": now()}
        status = {"conditions": [condition]} | ({"nodeInfo": {"bootID": str(uuid.uuid4())}} if ready else {})

        def reported() -> bool:
            with self.attempt():
                if node := self.api.get(path):
                    taints = [taint for taint in node["spec"].get("taints", ()) if taint["key"] != UNREACHABLE["key"]]
                    judged = {"resourceVersion": node["metadata"]["resourceVersion"]}
                    taints += [] if ready else [UNREACHABLE]
                    self.api.patch(path, {"metadata": judged, "spec": {"taints": taints or None}})
                    self.api.call(
                        "PATCH", path + "/status", {"status": status}, "application/strategic-merge-patch+json"
                    )
                return True
            return self._stopped

        until(reported, f"the status of {name}", timeout=300)
