"""A stand-in for virt-handler and the guests on every node, to go with KubeVirt's real controllers."""

from __future__ import annotations

import copy

from .api import Api, Json, path_to
from .kubelet import is_true, now
from .kubevirt import ENDED, FAILURE, Guests, behaviour_of, phase


class VirtHandler(Guests):
    """`api` must act as one of KubeVirt's accounts, as virt-api drops anyone else's change to a VMI's status."""

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._running: dict[str, Json] = {}
        self._cleaned_up: set[str] = set()

    def power_off(self, name: str, namespace: str = "default") -> None:
        with self.lock:
            vmi = self._write(self.api.get(path_to(self.vmis.get(name, namespace))), phase="Succeeded")
            self._running.pop(vmi["metadata"]["uid"])
            for pod in self._pods_of(vmi):
                self._end_compute(pod)

    def forget(self) -> None:
        with self.lock:
            self._running.clear()
            super().forget()

    def reconcile(self) -> None:
        under_way = sum(phase(migration) not in ("", "Pending", *ENDED) for migration in self.migrations.items())
        self.most_migrations_at_once = max(self.most_migrations_at_once, under_way)
        for vmi in list(self._running.values()):
            with self.attempt():
                self._watch_over(vmi)
        for vmi in self.vmis.items():
            with self.attempt():
                if phase(vmi) == "Scheduled" and "deletionTimestamp" not in vmi["metadata"]:
                    self._boot(vmi)
                elif phase(vmi) == "Running" and vmi["status"].get("migrationState"):
                    self._migrate(vmi, vmi["status"]["migrationState"])

    def _write(self, vmi: Json, **status: object) -> Json:
        """The whole object, with null times. The controller's patches test the status as it would write it."""
        vmi = copy.deepcopy(vmi)
        vmi["status"] |= status
        vmi["metadata"]["labels"]["kubevirt.io/nodeName"] = vmi["status"]["nodeName"]
        for condition in vmi["status"].get("conditions", ()):
            condition |= {time: condition.get(time) for time in ("lastProbeTime", "lastTransitionTime")}
        return self.api.call("PUT", path_to(vmi), vmi)

    def _boot(self, vmi: Json) -> None:
        conditions = [*vmi["status"].get("conditions", ()), self._migratable(vmi)]
        vmi = self._write(vmi, phase="Running", conditions=conditions, selinuxContext="none")
        self._running[vmi["metadata"]["uid"]] = vmi
        self._note(vmi, "started", vmi["status"]["nodeName"])

    def _watch_over(self, known: Json) -> None:
        uid, node = known["metadata"]["uid"], known["status"]["nodeName"]
        launchers = [pod for pod in self._pods_of(known) if pod["spec"].get("nodeName") == node]
        if any(is_true(pod) and "deletionTimestamp" not in pod["metadata"] for pod in launchers):
            return
        vmi = self.api.get(path_to(known))
        asked = not vmi or vmi["metadata"]["uid"] != uid or "deletionTimestamp" in vmi["metadata"]
        if not asked and phase(vmi) == "Running":
            self._write(vmi, phase="Failed")
        self._note(known, "stopped" if asked else "killed", node)
        del self._running[uid]

    def _migrate(self, vmi: Json, state: Json) -> None:
        uid = state["migrationUid"]
        if state.get("completed") or state.get("failed"):
            self._clean_up(vmi, state)
        elif "startTimestamp" not in state:
            self._write(vmi, migrationState=state | {"targetNodeAddress": "127.0.0.1", "startTimestamp": now()})
        elif state.get("abortRequested"):
            if self.elapsed((uid, "abort"), self.abort_seconds):
                self._write(vmi, migrationState=state | _over(failed=True, abortStatus="Succeeded"))
        elif self.elapsed(uid, self.migration_seconds) and behaviour_of(vmi) == "fails":
            self._write(vmi, migrationState=state | _over(failed=True, failureReason=FAILURE))
        elif self.elapsed(uid, self.migration_seconds) and behaviour_of(vmi) != "stalls":
            vmi = self._write(
                vmi, migrationState=state | _over(), nodeName=state["targetNode"], evacuationNodeName=None
            )
            self._running[vmi["metadata"]["uid"]] = vmi
            self._note(vmi, "migrated", state["targetNode"])

    def _clean_up(self, vmi: Json, state: Json) -> None:
        """The launcher that is left without a guest ends."""
        if state["migrationUid"] not in self._cleaned_up:
            spent = state["targetPod" if state.get("failed") else "sourcePod"]
            if pod := self._pods.get(spent, vmi["metadata"]["namespace"]):
                self._end_compute(pod)
            self._cleaned_up.add(state["migrationUid"])


def _over(**state: object) -> Json:
    return {"completed": True, "endTimestamp": now(), **state}
