"""Waiting for a new boot id, from the Node or from the host."""

from __future__ import annotations

import time
from collections.abc import Callable

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, field_is, is_ready
from .._clients.kube.watch import Watch
from .._core.data import Json
from .._core.errors import MaintenanceError
from .._nodes.records.record_copy import with_record_back
from .intent import Intent, has_rebooted, intent_of

# Well past the minute in which a cluster notices a dead node, and the seconds in which a forced reset acts.
IGNORED_AFTER = 180.0
NO_RESEND = (
    "It was not reset again. If the reset was ignored or the machine hangs, "
    "run again with maintain_recover, which permits one further reset."
)


class Unmoved:
    """Ends the wait early when a machine keeps running its old boot long after a forced reset."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._since: float | None = None

    def judge(self, running_old_boot: bool, certain: bool = False) -> None:
        """`certain` is for a host that has come back from its lockdown, which only the undo timer does."""
        self._since = (self._since or time.monotonic()) if running_old_boot else None
        if self._since and (certain or time.monotonic() - self._since > IGNORED_AFTER):
            raise MaintenanceError(f"{self._target} did not reboot: its boot id has stayed the same. {NO_RESEND}")


def await_node(cluster: Cluster, name: str, meanwhile: Callable[[], None]) -> tuple[Json, Intent]:
    """The Node and its intent, once it has a new boot id and is Ready. The API server may be away meanwhile."""
    watch = Watch(cluster, NODE, fields=field_is("metadata.name", name), tolerant=True)
    label = NODE.label(name)
    unmoved = Unmoved(label)
    node: Json = {}
    intent = Intent()

    def pending() -> list[str]:
        nonlocal node, intent
        if trouble := watch.trouble:
            unmoved.judge(False)
            meanwhile()
            return [f"{label} to reboot, and the API server to answer ({trouble})"]
        if not (found := watch.get(name)):
            unmoved.judge(False)
            meanwhile()
            return [f"its kubelet to register again, as {label} was deleted during its reboot"]
        earlier, node = node, with_record_back(cluster, found)
        # A run that raced us may already have ended the maintenance, and removed the record.
        same = earlier and earlier["metadata"]["uid"] == node["metadata"]["uid"]
        intent = current if (current := intent_of(node)).count or not same else intent
        if not intent.count:
            raise MaintenanceError(
                f"{label} no longer has a reset on record. Another run took it back, or the Node was deleted and "
                "nothing shows that the same machine has registered it again. Look at it before you run this again."
            )
        if has_rebooted(intent, node):
            return [] if is_ready(node) else [f"{label} to be Ready after its reboot"]
        unmoved.judge(intent.forced and is_ready(node))
        meanwhile()
        return [f"a new boot id on {label} (it is still {intent.boot_id})"]

    cluster.run.wait(pending, remedy=NO_RESEND)
    watch.close()
    return node, intent
