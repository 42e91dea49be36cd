"""A stand-in for every node's kubelet, and for the controller that notices when one falls silent."""

from __future__ import annotations

import hashlib
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from .api import Api, Json, path_to
from .controller import Controller
from .processes import until

UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
MIRROR = "kubernetes.io/config.mirror"
UNMOUNT = "lab/unmount-seconds"
_ENDED = ("Succeeded", "Failed")
_STRATEGIC = "application/strategic-merge-patch+json"


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_true(obj: Json, condition: str = "Ready") -> bool:
    return any(c["type"] == condition and c["status"] == "True" for c in obj.get("status", {}).get("conditions", ()))


class Kubelet(Controller):
    """A pod's annotations lab/start-seconds and lab/stop-seconds replace the times that all pods take.
    With lab/needs, a pod starts only once a pod with that label `app` is Ready on its node.
    It leaves `real_node` and its pods alone.

    It goes through the states that the guest's real kubelet shows, in far less time:

    - A node that was reset, and its pods, read Ready until its silence is noticed. A quick reboot is never noticed.
    - The new boot id may come before Ready, and the taint goes after it.
    - Pods keep their old status for a while after the boot, and then get new containers.
    - A deleted pod is killed when its grace period is over, and has ended before it goes.
    - A deleted mirror pod is made again, and its container runs on.

    A CSI volume with the label lab/unmount-seconds is one that attaches. It is in its Node's `volumesInUse` while a
    pod there has its claim, and for that long after the pod has gone.
    """

    def __init__(self, api: Api, real_node: str = "") -> None:
        super().__init__(api)
        # (time, node, "down" or "up")
        self.history: list[tuple[float, str, str]] = []
        self.down: set[str] = set()
        self._noticed: set[str] = set()
        self._boots: Counter[str] = Counter()
        # For each pod, the boot of its node in which its containers were started.
        self._started_in: dict[str, int] = {}
        self._forgotten = threading.Event()
        self._nodes = self.mirror(f"/api/v1/nodes?fieldSelector=metadata.name!%3D{real_node}")
        self._pods = self.mirror("/api/v1/pods")
        self._volumes = self.mirror(f"/api/v1/persistentvolumes?labelSelector={UNMOUNT}")
        self._handled: set[tuple[str, str]] = set()
        self._writers = ThreadPoolExecutor(4, "kubelet")
        self.forget()

    def reboot(self, name: str) -> None:
        """Takes the node down now, and brings it back with a new boot id after `boot_seconds`."""
        self._fall(name)
        times = self.notice_seconds, self.boot_seconds, self._forgotten
        threading.Thread(target=self._come_back, args=(name, *times), daemon=True).start()

    def halt(self, name: str) -> None:
        """Leaves the node down, as it is once that has been noticed."""
        self._fall(name)
        self._notice(name)

    def boot(self, name: str) -> None:
        self.history.append((time.time(), name, "up"))
        self._report(name, "False", {"nodeInfo": {"bootID": str(uuid.uuid4())}})
        with self.lock:
            self._boots[name] += 1
            self.down.discard(name)
            self._noticed.discard(name)
        self._report(name, "True")
        self.wake()

    def most_down_together(self) -> int:
        down: set[str] = set()
        most = 0
        for _, name, state in self.history:
            down = down | {name} if state == "down" else down - {name}
            most = max(most, len(down))
        return most

    def forget(self) -> None:
        self._forgotten.set()
        self._forgotten = threading.Event()
        self.history.clear()
        self.down.clear()
        self._noticed.clear()
        self.start_seconds = self.stop_seconds = 0.05
        self.boot_seconds = 1.0
        # From a reset until the node reads NotReady, and from a boot until the first news of its pods.
        self.notice_seconds = self.stale_seconds = 0.3

    def stop(self) -> None:
        self.forget()
        super().stop()
        self._writers.shutdown(cancel_futures=True)

    def reconcile(self) -> None:
        for each in self._nodes.items() if self._volumes.items() else ():
            if each["metadata"]["name"] not in self.down:
                with self.attempt():
                    self._report_volumes(each)
        for pod in self._pods.items():
            node, metadata = pod["spec"].get("nodeName"), pod["metadata"]
            if not node or not self._nodes.get(node):
                continue
            uid, boot = metadata["uid"], self._boots[node]
            version = uid, metadata["resourceVersion"]
            outlived = self._started_in.get(uid, boot) != boot
            if node in self.down:
                if node in self._noticed and is_true(pod):
                    self._once(version, self._lose, pod)
            elif "deletionTimestamp" in metadata:
                # Deleting by force is how the lab takes a static pod away.
                if MIRROR in metadata.get("annotations", ()) and metadata["deletionGracePeriodSeconds"]:
                    self._once((uid, "stop"), self._mirror_again, pod)
                elif outlived or self._has_stopped(pod):
                    self._once((uid, "stop"), self._remove, pod)
            elif pod["status"]["phase"] in _ENDED:
                continue
            elif outlived and (is_true(pod) or pod["spec"]["restartPolicy"] == "Never"):
                if self.elapsed((uid, boot, "stale"), self.stale_seconds):
                    self._once(version, self._find_dead, pod)
            elif not is_true(pod) and self._has_started(pod, boot):
                self._once(version, self._run, pod)

    def _has_started(self, pod: Json, boot: int) -> bool:
        if needed := pod["metadata"].get("annotations", {}).get("lab/needs"):
            serving = filter(is_true, self._pods_on(pod["spec"]["nodeName"]))
            if all(other["metadata"].get("labels", {}).get("app") != needed for other in serving):
                return False
        return self.elapsed((pod["metadata"]["uid"], boot, "start"), _seconds(pod, "start", self.start_seconds))

    def _pods_on(self, name: str) -> list[Json]:
        return [pod for pod in self._pods.items() if pod["spec"].get("nodeName") == name]

    def _report_volumes(self, node: Json) -> None:
        name, reported = node["metadata"]["name"], node["status"].get("volumesInUse", [])
        claims = {
            (pod["metadata"]["namespace"], volume["persistentVolumeClaim"]["claimName"])
            for pod in self._pods_on(name)
            for volume in pod["spec"].get("volumes", ())
            if "persistentVolumeClaim" in volume and pod["status"]["phase"] not in _ENDED
        }
        in_use = []
        for volume in self._volumes.items():
            csi, claim, metadata = volume["spec"]["csi"], volume["spec"]["claimRef"], volume["metadata"]
            unique, unmount = f"kubernetes.io/csi/{csi['driver']}^{csi['volumeHandle']}", (metadata["uid"], name)
            if (claim["namespace"], claim["name"]) in claims:
                self._first_seen.pop(unmount, None)
                in_use.append(unique)
            elif unique in reported and not self.elapsed(unmount, float(metadata["labels"][UNMOUNT])):
                in_use.append(unique)
        if sorted(in_use) != reported:
            self.api.patch(path_to(node) + "/status", {"status": {"volumesInUse": sorted(in_use) or None}})

    def _has_stopped(self, pod: Json) -> bool:
        seconds = min(_seconds(pod, "stop", self.stop_seconds), pod["metadata"]["deletionGracePeriodSeconds"])
        return self.elapsed((pod["metadata"]["uid"], "stop"), seconds)

    def _once(self, key: tuple[str, str], write: Callable[[Json], None], pod: Json) -> None:
        def task() -> None:
            with self.attempt():
                write(pod)
                return
            self._handled.discard(key)
            time.sleep(0.05)
            self.wake()

        if key not in self._handled:
            self._handled.add(key)
            self._writers.submit(task)

    def _remove(self, pod: Json) -> None:
        if pod["status"]["phase"] not in _ENDED:
            killed = _seconds(pod, "stop", self.stop_seconds) > pod["spec"]["terminationGracePeriodSeconds"]
            self._set_status(
                pod, "Failed" if killed else "Succeeded", False, {"terminated": {"exitCode": 137 * killed}}
            )
        self.api.delete(path_to(pod), gracePeriodSeconds=0, preconditions={"uid": pod["metadata"]["uid"]})

    def _mirror_again(self, pod: Json) -> None:
        metadata = pod["metadata"]
        self.api.delete(path_to(pod), gracePeriodSeconds=0, preconditions={"uid": metadata["uid"]})
        kept = {key: metadata.get(key) for key in ("name", "namespace", "labels", "annotations", "ownerReferences")}
        self.api.create(pod | {"metadata": kept, "status": {}})

    def _run(self, pod: Json) -> None:
        self._started_in[pod["metadata"]["uid"]] = self._boots[pod["spec"]["nodeName"]]
        self._set_status(pod, "Running", True, {"running": {"startedAt": now()}})

    def _lose(self, pod: Json) -> None:
        """The controller changes this one condition, and leaves the containers Ready."""
        ready = {"type": "Ready", "status": "False", "lastTransitionTime": now()}
        self._patch_status(pod, {"conditions": [ready]})

    def _find_dead(self, pod: Json) -> None:
        phase = "Failed" if pod["spec"]["restartPolicy"] == "Never" else "Running"
        self._set_status(pod, phase, False, {"terminated": {"exitCode": 255, "reason": "Unknown"}})

    def _set_status(self, pod: Json, phase: str, ready: bool, state: Json) -> None:
        metadata = pod["metadata"]
        static = MIRROR in metadata.get("annotations", ())
        boot = self._started_in.get(metadata["uid"], 0)
        known = {status["name"]: status for status in pod["status"].get("containerStatuses", ())}
        containers = []
        for name, image in ((container["name"], container["image"]) for container in pod["spec"]["containers"]):
            digest = hashlib.sha256(f"{metadata['name' if static else 'uid']} {name} {boot}".encode()).hexdigest()
            status = {"name": name, "image": image, "imageID": "", "containerID": f"containerd://{digest}"}
            old = known.get(name, status)
            restarts = old.get("restartCount", 0) + (old.get("containerID") != status["containerID"])
            containers.append(status | {"ready": ready, "restartCount": restarts, "state": state})
        conditions = [
            {"type": kind, "status": str(ready), "lastTransitionTime": now()} for kind in ("ContainersReady", "Ready")
        ]
        conditions.append({"type": "PodScheduled", "status": "True"})
        self._patch_status(pod, {"phase": phase, "conditions": conditions, "containerStatuses": containers})

    def _patch_status(self, pod: Json, status: Json) -> None:
        judged = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        self.api.call("PATCH", path_to(pod) + "/status", {"metadata": judged, "status": status}, _STRATEGIC)

    def _fall(self, name: str) -> None:
        self.history.append((time.time(), name, "down"))
        self.down.add(name)

    def _notice(self, name: str) -> None:
        self._noticed.add(name)
        self._report(name, "Unknown")
        self.wake()

    def _come_back(self, name: str, notice: float, boot: float, forgotten: threading.Event) -> None:
        due = time.monotonic() + boot
        if notice < boot and not forgotten.wait(notice) and name in self.down:
            self._notice(name)
        if not forgotten.wait(max(0, due - time.monotonic())):
            self.boot(name)

    def _report(self, name: str, ready: str, more: Json | None = None) -> None:
        path = f"/api/v1/nodes/{name}"
        status = {"conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": now()}], **(more or {})}

        def reported() -> bool:
            with self.attempt():
                if self.api.get(path):
                    node = self.api.call("PATCH", path + "/status", {"status": status}, _STRATEGIC)
                    before = node["spec"].get("taints", [])
                    taints = [taint for taint in before if taint not in (UNREACHABLE, NOT_READY)]
                    taints += {"Unknown": [UNREACHABLE], "False": [NOT_READY], "True": []}[ready]
                    if taints != before:
                        judged = {"resourceVersion": node["metadata"]["resourceVersion"]}
                        self.api.patch(path, {"metadata": judged, "spec": {"taints": taints or None}})
                return True
            return self._stopped

        until(reported, f"the status of {name}", timeout=300)


def _seconds(pod: Json, step: str, default: float) -> float:
    return float(pod["metadata"].get("annotations", {}).get(f"lab/{step}-seconds", default))
