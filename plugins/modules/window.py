#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: window
short_description: Schedule, start, test and end a maintenance window
description:
  - A window holds any mix of nodes, switches, links and interfaces, once or by a rule.
  - Starting it silences their alerts, moves or disables the circuits over them, and registers them with Kytos.
    Ending it puts everything back. An item or a service is released when its last window ends.
  - An option that is left out keeps its stored value, so a later task needs only O(name). Credentials are not stored.
  - Nothing runs between tasks. A window does not start or end by itself.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.windows
  - edgeops.maintenance.attributes
options:
  name:
    description: The window's name, such as a ticket.
    type: str
    required: true
  state:
    description:
      - V(scheduled) stores it and returns its preview. A later O(end) extends one that has started.
      - V(started) is refused outside an occurrence. It also takes a window back from its tests.
      - V(testing) releases the items in Kytos and creates O(test_circuits), but moves no circuit back yet.
      - V(ended) runs O(test_circuits) and, if they pass, ends this occurrence now.
      - V(absent) deletes a window that is not started.
    type: str
    choices: [scheduled, started, testing, ended, absent]
    default: scheduled
  force:
    description: End without the tests. With O(state=absent), end a started window before deleting it.
    type: bool
    default: false
  description:
    description: What the work is, for the calendar.
    type: str
  nodes:
    description: The nodes whose alerts are silenced, by name and by the addresses that the cluster has for them.
    type: list
    elements: raw
  silence_labels:
    description:
      - For any of C(nodes), C(switches), C(links) and C(interfaces), the alert labels that name such an item.
      - The defaults are C(node) and C(instance), C(switch) and C(dpid), C(link) and C(link_id), and C(interface)
        and C(interface_id).
    type: dict
  silence_matchers:
    description:
      - Labels that an alert must also have to be silenced, each with a value or a list of values.
      - Use it to keep the silences to one site. Left out, a C(maintain) run keeps them to the site by its name.
    type: dict
  silence_also:
    description: More silences, each a dict of labels with a value or a list of values. They are kept to the site too.
    type: list
    elements: dict
  test_circuits:
    description: Circuits that must become active over the items before services return. They are removed afterwards.
    type: list
    elements: dict
    suboptions:
      name:
        description: Its name in Kytos.
        type: str
        required: true
      uni_a:
        description: The interface at one end.
        type: str
        required: true
      uni_z:
        description: The interface at the other end.
        type: str
        required: true
      vlan:
        description: The VLAN at both ends. Left out, the circuit takes the whole of both ports.
        type: int
      links:
        description: Its route from A to Z. Left out, it is the shortest route that crosses one of the items.
        type: list
        elements: str
  alertmanager_url:
    description: The root of Alertmanager.
    type: str
  alertmanager_tenant:
    description: The tenant in the Alertmanager of Mimir or Cortex. It is sent as the header C(X-Scope-OrgID).
    type: str
  alertmanager_token:
    description: A bearer token for Alertmanager. With no credential among the options, E(ALERTMANAGER_TOKEN) is used.
    type: str
  alertmanager_username:
    description: The user for Alertmanager. With no credential among the options, E(ALERTMANAGER_USERNAME) is used.
    type: str
  alertmanager_password:
    description: That user's password. With no credential among the options, E(ALERTMANAGER_PASSWORD) is used.
    type: str
  alertmanager_validate_certs:
    description: Whether to verify the certificate of Alertmanager. It is verified unless this is false.
    type: bool
  alertmanager_ca_cert:
    description: The file with the CA that signed the certificate of Alertmanager.
    type: path
  alertmanager_client_cert:
    description: The file with a client certificate for Alertmanager.
    type: path
  alertmanager_client_key:
    description: The file with that certificate's key.
    type: path
  timeout:
    description: Seconds for the whole task.
    type: int
    default: 1800
"""

EXAMPLES = r"""
- name: Schedule work on a link, and get the notices for its users
  edgeops.maintenance.window:
    name: CHG-1042
    start: 2027-03-13 22:00
    end: "05:00"
    timezone: Europe/Berlin
    links: [berlin-hamburg]
    kytos_url: https://kytos.example.net
    alertmanager_url: https://alerts.example.net
    confirm_outage: [lab-uplink]
    protected_services: [site-management]

- name: Start it
  edgeops.maintenance.window:
    name: CHG-1042
    state: started

- name: Extend it
  edgeops.maintenance.window:
    name: CHG-1042
    end: "06:30"

- name: End it
  edgeops.maintenance.window:
    name: CHG-1042
    state: ended
"""

RETURN = r"""
window:
  description:
    - Its C(name), C(variant), C(description), C(state), C(open), C(start), C(end), C(next_start), C(timezone),
      C(repeat), C(freeze), C(started_at), C(ended_at), C(hosts), C(nodes), C(switches), C(links) and C(interfaces).
    - Null once it is deleted.
  returned: success
  type: dict
owners:
  description: A row for each owner, with C(owner), C(services), C(outage) and a C(notice) that is ready to send.
  returned: when a window with network items is scheduled
  type: list
  elements: dict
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
  description:
    - The services that are hit, each with C(id), C(name), C(owner), C(action), C(end_action), C(reason),
      C(path_before) and C(path). The end adds C(outcome) and C(path_at_end).
  returned: when services were looked at
  type: list
  elements: dict
topology:
  description: The C(switches), C(links) and C(interfaces), each marked if it is under C(maintenance).
  returned: when Kytos was read
  type: dict
firing:
  description: The alerts that fire once the silences are gone, each with C(name), C(labels), C(since) and C(in_window).
  returned: at the end, with an Alertmanager
  type: list
  elements: dict
log:
  description: Every action of this occurrence, from whichever task or job.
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

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._windows.lifecycle import transact
from ..module_utils._windows.options import WINDOW_OPTIONS
from ..module_utils._windows.states import STATES, reach_state
from ..module_utils._windows.store.choice import open_store


def perform(options: Json, run: Run) -> Json:
    store = open_store(options, run)
    return transact(store, run, partial(reach_state, options, store))


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        **WINDOW_OPTIONS,
        "state": {"type": "str", "choices": STATES, "default": "scheduled"},
        "force": {"type": "bool", "default": False},
        "timeout": {"type": "int", "default": 1800},
    },
    perform,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
