#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: window_step
short_description: Take one host of a maintain run into or out of a window
description:
  - The C(maintain) and C(restore) roles call this for each host. Use M(edgeops.maintenance.window) in your own tasks.
  - The first host in starts the window and the last one out ends it, whichever jobs they belong to.
  - Hosts share a window if they give it the same name, times, items and systems. Each is judged by its own.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.attributes
options:
  window:
    description: The options of M(edgeops.maintenance.window), whose C(state) and C(timeout) are ignored.
    type: dict
    required: true
  step:
    description:
      - V(look) only reads. It tells whether the host's work could start now.
      - V(open) counts the host in, and starts the window if a node's work still fits into it.
      - V(turn) extends Kytos's window and the silences to cover the host's work.
      - V(test) and V(close) count the host out. For the last one, they begin the tests and end the window.
      - V(restore) ends the window whoever is in it, and any that the host entered under an earlier definition.
    type: str
    choices: [look, open, turn, test, close, restore]
    required: true
  visitor:
    description: The host's name in the inventory.
    type: str
    required: true
  node:
    description: Its name in the cluster, if that differs.
    type: str
  site:
    description: The names of the host's site, by which its silences are kept from other sites' alerts.
    type: list
    elements: str
    default: []
  cluster:
    description: Whether the host is a node of the cluster, from which its addresses are then read for the silences.
    type: bool
    default: true
  outcome:
    description: How the host's work ended. After V(failed), the circuits are not moved back.
    type: str
    default: done
  gone:
    description: Hosts of this run that have dropped out of the play, and so cannot leave. They count as failed.
    type: list
    elements: str
    default: []
  estimate:
    description: How long the work on one node takes, in seconds or as V(20m).
    type: raw
    default: 600
  overrun:
    description: How long a node that began at the last moment may take.
    type: raw
    default: 3600
  timeout:
    description: Seconds for the whole task.
    type: int
    default: 1800
"""

EXAMPLES = r"""
- name: Enter the window
  edgeops.maintenance.window_step:
    window: {name: CHG-1042}
    step: open
    visitor: "{{ inventory_hostname }}"
"""

RETURN = r"""
deferred:
  description: Whether the host has to wait for another occurrence.
  returned: for look, open and turn
  type: bool
reason:
  description: Why it has to.
  returned: for look, open and turn
  type: str
latest_start:
  description: The end of the occurrence less the estimate, in RFC 3339. It is past when the window is not open.
  returned: for look, open and turn
  type: str
testing:
  description: Whether this host is the one to run the test plan now.
  returned: success
  type: bool
window:
  description: As M(edgeops.maintenance.window) returns it.
  returned: when it exists
  type: dict
actions:
  description: What this task did, each with C(time), C(object), C(what), C(why) and C(outcome).
  returned: always
  type: list
  elements: dict
blockers:
  description: Why it refused or failed, each with C(code), C(object), C(message) and C(remedy).
  returned: when it refuses, or cannot put something back
  type: list
  elements: dict
services:
  description: As M(edgeops.maintenance.window) returns it.
  returned: when services were looked at
  type: list
  elements: dict
topology:
  description: As M(edgeops.maintenance.window) returns it.
  returned: when Kytos was read
  type: dict
firing:
  description: As M(edgeops.maintenance.window) returns it.
  returned: at the end, with an Alertmanager
  type: list
  elements: dict
log:
  description: As M(edgeops.maintenance.window) returns it.
  returned: at the end
  type: list
  elements: dict
cautions:
  description: Warnings, each with C(code), C(object), C(message) and C(remedy).
  returned: always
  type: list
  elements: dict
"""

from functools import partial

from ..module_utils._ansible import run_module, validated, without_blanks
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._windows.lifecycle import transact
from ..module_utils._windows.options import WINDOW_OPTIONS
from ..module_utils._windows.store.choice import open_store
from ..module_utils._windows.times import read_length
from ..module_utils._windows.visits import STEPS, Visit, take_step
from ..module_utils._windows.window import Site


def perform(options: Json, run: Run) -> Json:
    given = {name: value for name, value in options["window"].items() if name not in ("state", "timeout")}
    window = validated(WINDOW_OPTIONS, without_blanks(WINDOW_OPTIONS, given))
    visit = Visit(
        options["step"],
        options["visitor"],
        options["node"] or options["visitor"],
        Site([name for name in options["site"] if name], options if options["cluster"] else None),
        options["outcome"],
        options["gone"],
        read_length(options["estimate"], "The estimate of a node's work"),
        read_length(options["overrun"], "overrun"),
        planning=run.check_mode,
    )
    store = open_store({**options, **window}, run)
    if visit.step == "look":
        return take_step(visit, window, store, run)
    return transact(store, run, partial(take_step, visit, window, store))


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "window": {"type": "dict", "required": True, "context": {"logins": True}},
        "step": {"type": "str", "choices": STEPS, "required": True},
        "visitor": {"type": "str", "required": True},
        "node": {"type": "str"},
        "site": {"type": "list", "elements": "str", "default": []},
        "cluster": {"type": "bool", "default": True},
        "outcome": {"type": "str", "default": "done"},
        "gone": {"type": "list", "elements": "str", "default": []},
        "estimate": {"type": "raw", "default": 600},
        "overrun": {"type": "raw", "default": 3600},
        "timeout": {"type": "int", "default": 1800},
    },
    perform,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
