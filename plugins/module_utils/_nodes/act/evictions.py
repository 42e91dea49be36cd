"""Evicting pods concurrently. A refusal by a budget is retried when that budget changes, not on a timer."""

from __future__ import annotations

import functools
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import POD, is_ready
from ..._clients.kube.transport import ApiError
from ..._clients.kube.watch import Watch
from ..._core.data import Json, dig
from ..._core.errors import MaintenanceError
from ..observe.budgets import BUDGET, Budget, covering
from ..observe.model import Pod, has_ended
from ..plan.steps import Step

CONCURRENCY = 12
_LONGEST_PAUSE = 5.0
# Most refusals pass sooner, and then cost no look at the budget's pods.
_EXPLAINED_AFTER = 2.0
# How the API server words the denial of a webhook or a policy, whatever code that chose. Either may relent.
_ADMISSION = ("admission webhook", "failed calling webhook", "ValidatingAdmissionPolicy")


@dataclass(slots=True)
class _Eviction:
    pod: Pod
    reason: str
    turn: int
    # The version that `pod` was read from.
    seen: str = ""
    request: Future[ApiError | None] | None = None
    accepted: bool = False
    refusal: str = ""
    refusals: int = 0
    # After a webhook's refusal there is nothing to watch, so a pause has to do.
    not_before: float = 0.0
    # The pod's version and its budget when it was last asked for.
    version: str = ""
    budget: Budget | None = None


class Evictions:
    def __init__(self, cluster: Cluster, steps: list[Step], pods: Watch) -> None:
        self._cluster = cluster
        self._run = cluster.run
        self._pods = pods
        self._budgets = Watch(cluster, BUDGET) if steps else None
        self._open = _one_of_each_first(
            [_Eviction(step.subject, step.reason, step.turn) for step in steps if isinstance(step.subject, Pod)]
        )
        # How much of its allowance each version of a budget has given us, as the watch lags behind our writes.
        self._spent: Counter[tuple[str, str]] = Counter()
        self._refused: dict[str, tuple[str, str]] = {}
        self._began = time.monotonic()
        self._pods_in = functools.cache(lambda namespace: Watch(cluster, POD, namespace, tolerant=True))
        self._pool = ThreadPoolExecutor(CONCURRENCY)
        self._run.cleanup.callback(self._pool.shutdown, wait=True, cancel_futures=True)

    def advance(self, turn: int = 0, kept: Collection[str] = ()) -> list[str]:
        """Sends what can be sent of this turn and the earlier ones, and names those of their pods that are left."""
        for eviction in self._open:
            if eviction.request and eviction.request.done():
                self._settle(eviction, eviction.request.result())
        self._open = [eviction for eviction in self._open if eviction.request or self._holds(eviction)]
        due = [eviction for eviction in self._open if eviction.turn >= turn and eviction.pod.uid not in kept]
        waiting = [eviction for eviction in due if not eviction.accepted and not eviction.request]
        budgets = [Budget.of(obj) for obj in self._budgets.items()] if waiting and self._budgets else []
        # The server makes evictions under one budget conflict, and then sleeps, so they go one at a time.
        busy = {str(eviction.budget) for eviction in self._open if eviction.request and eviction.budget}
        for eviction in waiting:
            if (obj := self._current(eviction)) is None:
                continue
            if obj["metadata"]["resourceVersion"] != eviction.seen:
                # An operator may have relabelled it since, and so put it under another budget or none.
                eviction.pod, eviction.seen = Pod.of(obj), obj["metadata"]["resourceVersion"]
            # Under several budgets there is nothing to wait for: the server refuses for good, and says why.
            over_it = covering(budgets, eviction.pod)
            budget = over_it[0] if len(over_it) == 1 else None
            if str(budget) not in busy and self._is_due(eviction, obj, budget):
                eviction.budget, eviction.version = budget, obj["metadata"]["resourceVersion"]
                eviction.request = self._pool.submit(ask_to_evict, self._cluster, eviction.pod)
                eviction.request.add_done_callback(lambda request: self._run.wake())
                busy |= {str(budget)} if budget else set()
        causes = self._causes([eviction for eviction in waiting if eviction.refusal], budgets)
        return [self._describe(eviction, causes.get(eviction.pod.uid, "")) for eviction in due]

    def not_evicted(self) -> set[str]:
        return {eviction.pod.uid for eviction in self._open if not eviction.accepted}

    def _causes(self, refused: list[_Eviction], budgets: list[Budget]) -> dict[str, str]:
        """By the uid of a pod that waits, the pods for which its budget is shut."""
        if time.monotonic() - self._began < _EXPLAINED_AFTER:
            return {}
        unready = functools.cache(lambda space: [Pod.of(o) for o in self._pods_in(space).items() if not is_ready(o)])
        over = ((e.pod, budget) for e in refused for budget in covering(budgets, e.pod))
        return {pod.uid: b.unready_among(unready(b.namespace)) for pod, b in over if not b.lifted_by_its_operator}

    def _current(self, eviction: _Eviction) -> Json | None:
        """By uid, as a StatefulSet's next pod has the same name."""
        obj = self._pods.get(eviction.pod.name, eviction.pod.namespace)
        return obj if obj and obj["metadata"]["uid"] == eviction.pod.uid else None

    def _holds(self, eviction: _Eviction) -> bool:
        """Nothing of a finished pod runs, so it is asked for once, and a finalizer or a webhook may keep it."""
        if (obj := self._current(eviction)) is None:
            return False
        asked = eviction.accepted or eviction.refusal or "deletionTimestamp" in obj["metadata"]
        return not (asked and has_ended(obj))

    def _is_due(self, eviction: _Eviction, obj: Json, budget: Budget | None) -> bool:
        if "deletionTimestamp" in obj["metadata"] or time.monotonic() < eviction.not_before:
            return False
        if budget is None:
            return True
        refused_at, refusal = self._refused.get(str(budget), ("", ""))
        if not is_ready(obj):
            # Such a pod may go although the budget allows nothing.
            return refused_at != budget.version or eviction.version != obj["metadata"]["resourceVersion"]
        if (
            refused_at != budget.version
            and budget.observed
            and budget.allowed > self._spent[str(budget), budget.version]
        ):
            return True
        eviction.refusal = refusal or eviction.refusal
        # Once, for the server's own words.
        return not refusal

    def _settle(self, eviction: _Eviction, refusal: ApiError | None) -> None:
        eviction.request = None
        budget = eviction.budget
        denied = refusal is not None and any(words in refusal.said for words in _ADMISSION)
        if refusal is None or (refusal.code == 404 and not denied):
            eviction.accepted = True
            if refusal is None:
                self._run.did(str(eviction.pod), "evicted", eviction.reason)
            if budget:
                self._spent[str(budget), budget.version] += 1
            return
        eviction.refusal = words_of(refusal)
        causes = {cause.get("reason") for cause in dig(refusal.status, "details", "causes", default=())}
        if budget and "DisruptionBudget" in causes:
            self._refused[str(budget)] = (budget.version, eviction.refusal)
        elif denied or refusal.code in (409, 429) or "NamespaceTerminating" in causes:
            eviction.refusals += 1
            eviction.not_before = time.monotonic() + min(_LONGEST_PAUSE, 0.25 * 2 ** min(eviction.refusals, 5))
        else:
            self._run.note(str(eviction.pod), "evicted", eviction.reason, f"failed: {refusal.said}")
            raise MaintenanceError(f"{eviction.pod} cannot be evicted. {refusal}")

    @staticmethod
    def _describe(eviction: _Eviction, cause: str) -> str:
        if eviction.accepted:
            return f"{eviction.pod} to stop"
        # A refusal is an ordinary part of a drain, but the server words it as an error.
        said = f"{eviction.pod} to be allowed to leave ({eviction.refusal})" if eviction.refusal else str(eviction.pod)
        return f"{said}, as {cause}" if cause else said


def _one_of_each_first(evictions: list[_Eviction]) -> list[_Eviction]:
    """Each workload's first replacement then starts early, and its last pod need not wait for that at the end."""
    places: dict[str, Iterator[int]] = defaultdict(itertools.count)
    return sorted(evictions, key=lambda eviction: next(places[eviction.pod.workload]))


def ask_to_evict(cluster: Cluster, pod: Pod, dry_run: bool = False) -> ApiError | None:
    """The server's refusal, if it refuses."""
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    try:
        path = POD.path(pod.name, pod.namespace, "eviction")
        cluster.transport.request("POST", path, body, query={"dryRun": dry_run and "All"})
    except ApiError as refusal:
        return refusal
    return None


def words_of(refusal: ApiError) -> str:
    causes = [cause.get("message", "") for cause in dig(refusal.status, "details", "causes", default=())]
    return " ".join([refusal.said, *causes]).strip()
