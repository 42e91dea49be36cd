#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: node_progress
short_description: Record on a node in maintenance how its work is going
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - A step recorded as done is skipped by a run that resumes. A failure makes the nodes that wait for their turn
    fail at once.
  - Does nothing to a node that is not in a maintenance of ours, or is in that of another change.
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.holder
  - edgeops.maintenance.attributes
options:
  name:
    description: The node.
    type: str
    required: true
  id:
    description: The change's name.
    type: str
  done:
    description: The name of a step that is done.
    type: str
  reopen:
    description: Instead, make all steps but the firmware due again, because the work has changed since they were done.
    type: bool
    default: false
    version_added: 0.3.0
  unproven:
    description:
      - Instead, remember on the node that its work has checks still to pass. That outlasts its maintenance.
      - The keys are C(work), C(checks), C(failed) and C(why). With no checks, that kind of work is forgotten.
    type: dict
    version_added: 0.3.0
  failure:
    description: Why the work has stopped. Left out, an earlier failure is cleared.
    type: str
  park:
    description:
      - Instead, leave the drained node in maintenance for this reason. Nodes that need it back then fail at once.
      - It must have an O(id), because that id is needed to uncordon it later.
    type: str
  by:
    description: Who parks it. Left out, the login and host name where the task runs.
    type: str
  keep:
    description: Instead, send O(holder)'s heartbeat while it holds the node, until O(timeout) or the end of the job.
    type: bool
    default: false
  timeout:
    description: The seconds that the whole task may take.
    type: int
    default: 120
"""

EXAMPLES = r"""
- name: Note that the firmware is flashed
  edgeops.maintenance.node_progress:
    name: node-a
    done: firmware
  delegate_to: localhost
"""

RETURN = r"""
actions:
  description: What was done, with C(time), C(object), C(what), C(why) and C(outcome).
  returned: always
  type: list
  elements: dict
"""

from dataclasses import replace

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.cluster import Cluster
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._nodes.act.admission import sweep_lease
from ..module_utils._nodes.events import FAILED, narrate
from ..module_utils._nodes.records.finished import extended
from ..module_utils._nodes.records.hold import held_by_another_change, keep
from ..module_utils._nodes.records.parked import park
from ..module_utils._nodes.records.record import Record, amend, existing_node, held_record
from ..module_utils._nodes.records.record_copy import drop_copy
from ..module_utils._nodes.records.signature import sign
from ..module_utils._nodes.records.unproven import Unproven, store_unproven
from ..module_utils._nodes.settings import Settings
from ..module_utils._power.intent import has_rebooted, intent_of

LONGEST_FAILURE = 500


def perform(options: Json, run: Run) -> Json:
    name, step = options["name"], options["done"]
    # The work before this step may have restarted the API server.
    cluster = Cluster(options, run, patient=bool(step or options["park"] or options["unproven"]) or options["keep"])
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
    narrate(cluster, name, FAILED if options["failure"] else "Parked" if options["park"] else "Step")
    if options["park"]:
        signature = sign(options["by"], options["park"], run)
        sweep_lease(cluster)
        park(cluster, name, Settings.of(options), signature)
        return {}
    failure = " ".join(run.masked(options["failure"] or "").split())[:LONGEST_FAILURE]

    def noted(record: Record) -> Record:
        done = extended(record.done, [step] if step else [])
        # A run that has failed lets go, so that the next need not wait for its hold to lapse.
        return replace(record, failure=failure, done=done, holder="" if failure else record.holder)

    record = held_record(existing_node(cluster, name), run)
    if record and noted(record) != record and not held_by_another_change(name, record, Settings.of(options)):
        named = (step or "").partition("=")[0]
        what = "marked as failed" if failure else f"finished the step '{named}'" if step else "cleared of its failure"
        run.do(f"Node {name}", what, failure or "a later run goes on from here", lambda: amend(cluster, name, noted))
    return {}


def _unproven(change: str, given: Json) -> Unproven:
    checks, why = list(map(str, given.get("checks") or ())), str(given.get("why") or "")[:LONGEST_FAILURE]
    return Unproven(change, str(given.get("work") or ""), checks, bool(given.get("failed")), why)


def _reopen(cluster: Cluster, name: str) -> None:
    """A reset that may still be on its way keeps its intent, so that no second one is sent."""
    node = existing_node(cluster, name)
    intent = intent_of(node)
    over = bool(intent.proved) or has_rebooted(intent, node)
    if over:
        drop_copy(cluster, name)

    def reopened(record: Record) -> Record:
        done = [step for step in record.done if step == "firmware"]
        return replace(record, done=done, reboot={} if over else record.reboot)

    amend(cluster, name, reopened)


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "name": {"type": "str", "required": True},
        "id": {"type": "str"},
        "holder": {"type": "str"},
        "keep": {"type": "bool", "default": False},
        "done": {"type": "str"},
        "reopen": {"type": "bool", "default": False},
        "unproven": {"type": "dict"},
        "failure": {"type": "str"},
        "park": {"type": "str"},
        "by": {"type": "str"},
        "timeout": {"type": "int", "default": 120},
    },
    perform,
    rules={"mutually_exclusive": [("park", "done"), ("park", "failure")]},
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
