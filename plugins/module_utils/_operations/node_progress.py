"""A run's notes on the Node that it holds: a finished step, a failure, unproven work, a parking, a heartbeat.

With `quorum`, it writes nothing, and checks that etcd can still do without the node.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from .._clients.etcd import ETCD_OPTIONS
from .._clients.kube.cluster import Cluster
from .._clients.kube.config import CLUSTER_OPTIONS
from .._core.data import Json
from .._core.operation import Operation
from .._core.run import Run
from .._nodes.act.admission import sweep_lease
from .._nodes.act.steering import stop_steering
from .._nodes.emptiness import require_quorum_without
from .._nodes.events import FAILED, narrate
from .._nodes.records.finished import extended
from .._nodes.records.hold import held_by_another_change, keep
from .._nodes.records.parked import park
from .._nodes.records.record import Record, amend, existing_node, held_record
from .._nodes.records.record_copy import drop_copy
from .._nodes.records.signature import sign
from .._nodes.records.unproven import Unproven, store_unproven
from .._nodes.settings import Settings
from .._power.intent import forget, intent_of, is_over

LONGEST_FAILURE = 500


def perform(options: Json, run: Run) -> Json:
    name, step = options["name"], options["done"]
    # The work before this step may have restarted the API server.
    patient = any(options[news] for news in ("done", "park", "unproven", "keep", "allow_reboot", "quorum"))
    cluster = Cluster(options, run, patient=patient)
    if options["quorum"]:
        require_quorum_without(cluster, name, {key: options[key] for key in ETCD_OPTIONS})
        return {}
    if options["keep"]:
        if not run.check_mode:
            keep(cluster, name)
        return {}
    if (unproven := options["unproven"]) is not None:
        store_unproven(cluster, name, _unproven(options["id"] or "", unproven))
        return {}
    if options["reopen"]:
        why = "its work has changed since it was done"
        run.do(f"Node {name}", "began its work again", why, lambda: _reopen(cluster, name))
        return {}
    if options["allow_reboot"]:
        if is_over(intent_of(node := existing_node(cluster, name)), node):
            run.do(f"Node {name}", "may reboot again", "its last reboot is over", lambda: forget(cluster, node))
        return {}
    narrate(cluster, name, FAILED if options["failure"] else "Parked" if options["park"] else "Step")
    if options["park"]:
        signature = sign(options["by"], options["park"], run)
        sweep_lease(cluster)
        park(cluster, name, Settings.of(options), signature, partial(stop_steering, cluster, name))
        return {}
    failure = " ".join(run.masked(options["failure"] or "").split())[:LONGEST_FAILURE]

    def noted(record: Record) -> Record:
        done = extended(record.done, [step] if step else [])
        # A run that has failed lets go, so that the next need not wait for its hold to lapse.
        return replace(record, failure=failure, done=done, holder="" if failure else record.holder)

    record = held_record(node := existing_node(cluster, name), run)
    if record and noted(record) != record and not held_by_another_change(name, record, Settings.of(options)):
        named = (step or "").partition("=")[0]
        what = "marked as failed" if failure else f"finished the step '{named}'" if step else "cleared of its failure"
        run.do(f"Node {name}", what, failure or "a later run goes on from here", lambda: amend(cluster, name, noted))
        if failure:
            stop_steering(cluster, name, node)
    return {}


def _unproven(change: str, given: Json) -> Unproven:
    checks, why = list(map(str, given.get("checks") or ())), str(given.get("why") or "")[:LONGEST_FAILURE]
    return Unproven(change, str(given.get("work") or ""), checks, bool(given.get("failed")), why)


def _reopen(cluster: Cluster, name: str) -> None:
    """A reset that may still be on its way keeps its intent, so that no second one is sent."""
    node = existing_node(cluster, name)
    if over := is_over(intent_of(node), node):
        drop_copy(cluster, name)

    def reopened(record: Record) -> Record:
        done = [step for step in record.done if step == "firmware"]
        return replace(record, done=done, reboot={} if over else record.reboot)

    amend(cluster, name, reopened)


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        **ETCD_OPTIONS,
        "name": {"type": "str", "required": True},
        "id": {"type": "str"},
        "holder": {"type": "str"},
        "keep": {"type": "bool", "default": False},
        "quorum": {"type": "bool", "default": False},
        "done": {"type": "str"},
        "reopen": {"type": "bool", "default": False},
        "allow_reboot": {"type": "bool", "default": False},
        "unproven": {"type": "dict"},
        "failure": {"type": "str"},
        "park": {"type": "str"},
        "by": {"type": "str"},
        "timeout": {"type": "int", "default": 120},
    },
    perform,
    rules={"mutually_exclusive": [("park", "done"), ("park", "failure")]},
)
