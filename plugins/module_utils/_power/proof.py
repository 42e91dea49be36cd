"""Waiting for a new boot id, from the Node or from the host."""

from __future__ import annotations

import time
from collections.abc import Callable

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, field_is, is_ready
from .._clients.kube.watch import Watch
from .._core.data import Json, dig
from .._core.errors import Cancelled, MaintenanceError, TimedOut
from .._core.run import Run
from .._nodes.records.record_copy import deleted_node, with_record_back
from .._nodes.renamed import renamed
from .intent import Intent, has_rebooted, intent_of
from .rescue_rules import NOT_BACK

# Well past the minute in which a cluster notices a dead node, and the seconds in which a forced reset acts.
IGNORED_AFTER = 180.0
NO_RESEND = (
    "It was not reset again. If the reset was ignored or the machine hangs, "
    "run again with maintain_recover, which permits one further reset."
)
_NO_MORE = (
    "It was not reset again, as maintain_recover has had its one reset. "
    "Look at its console. To reset it once more, use bmc_power, and then run this again."
)
# To find a machine under another name, all Nodes are listed.
_LOOK_FOR_NEW_NAME_EVERY = 60.0


class Unmoved:
    """Ends the wait early when a machine keeps running its old boot long after a forced reset."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._since: float | None = None

    def judge(self, running_old_boot: bool, certain: bool = False, remedy: str = NO_RESEND) -> None:
        """`certain` is for a host that has come back from its lockdown, which only the undo timer does."""
        self._since = (self._since or time.monotonic()) if running_old_boot else None
        if self._since and (certain or time.monotonic() - self._since > IGNORED_AFTER):
            message = f"{self._target} did not reboot: its boot id has stayed the same. {remedy}"
            raise MaintenanceError(message, status=NOT_BACK)


def overdue(run: Run, pending: Callable[[], list[str]], patience: float | None, remedy: str, poll: float = 1.0) -> Json:
    """Waits. The answer is empty, unless `patience` ends before the timeout: then it names what is still missing."""
    try:
        run.wait(pending, timeout=patience, poll=poll, remedy=remedy)
    except TimedOut as error:
        if patience is None or run.remaining() <= 0 or "waiting_for" not in error.details:
            raise TimedOut(str(error), **error.details | {"status": NOT_BACK}) from None
        return {"missing": error.details["waiting_for"]}
    return {}


def require_its_name(cluster: Cluster, node: Json) -> None:
    """Raises if the machine of this Node, which is not back, is up under another name."""
    if dig(node, "status", "nodeInfo", "systemUUID") and (finding := renamed(node, cluster.list(NODE))):
        raise MaintenanceError(str(finding), blockers=[finding.as_dict()], status=finding.code)


def await_node(
    cluster: Cluster, name: str, meanwhile: Callable[[], None], patience: float | None = None
) -> tuple[Json, Intent, Json]:
    """The Node and its intent, once it has a new boot id and is Ready, and the answer of `overdue`.

    The API server may be away meanwhile.
    """
    watch = Watch(cluster, NODE, fields=field_is("metadata.name", name), tolerant=True)
    label = NODE.label(name)
    unmoved = Unmoved(label)
    node: Json = {}
    intent, looked = Intent(), time.monotonic()

    def look_for_new_name(every: float) -> None:
        nonlocal looked
        if watch.trouble or time.monotonic() - looked < every or has_rebooted(intent, node):
            return
        looked = time.monotonic()
        try:
            with cluster.run.overtime(10), cluster.run.within(10):
                require_its_name(cluster, node or deleted_node(cluster, name))
        except MaintenanceError as error:
            # The API server may have gone away just now.
            if isinstance(error, Cancelled) or "blockers" in error.details:
                raise

    def pending() -> list[str]:
        nonlocal node, intent
        if trouble := watch.trouble:
            unmoved.judge(False)
            meanwhile()
            return [f"{label} to reboot, and the API server to answer ({trouble})"]
        look_for_new_name(_LOOK_FOR_NEW_NAME_EVERY)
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
        unmoved.judge(intent.forced and is_ready(node), remedy=_remedy(intent))
        meanwhile()
        return [f"a new boot id on {label} (it is still {intent.boot_id})"]

    try:
        late = overdue(cluster.run, pending, patience, NO_RESEND)
    except TimedOut as error:
        look_for_new_name(0)
        raise TimedOut(str(error).replace(NO_RESEND, _remedy(intent)), **error.details) from None
    if late:
        look_for_new_name(0)
    watch.close()
    return node, intent, late


def _remedy(intent: Intent) -> str:
    return _NO_MORE if intent.recovered and intent.forced else NO_RESEND
