#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: node_maintenance
short_description: Take a Kubernetes node into maintenance, or out of it
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - Entering checks the etcd quorum, the room on other nodes, budgets and storage, and refuses with all blockers
    before it writes anything. It then cordons the node, evicts its pods, and treats each VM by its strategy.
  - Leaving removes the cordon that it set, cancels its migrations, and starts the VMs that waited for the node.
  - A run that is interrupted is finished by the next one, or undone by O(state=absent).
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.etcd
  - edgeops.maintenance.drain
  - edgeops.maintenance.drain.plan
  - edgeops.maintenance.holder
  - edgeops.maintenance.attributes
options:
  name:
    description: The node.
    type: str
    required: true
  state:
    description: V(present) is in maintenance.
    type: str
    choices: [present, absent]
    default: present
  timeout:
    description: The seconds that the whole task may take.
    type: int
    default: 900
  single_node:
    description:
      - What to do on a one-node cluster, where nothing can be drained.
      - V(stop_vms) stops the VMs cleanly, and leaving starts them again. V(keep_running) only records the maintenance.
    type: str
    choices: [refuse, stop_vms, keep_running]
    default: refuse
  id:
    description: The change's name. A node that has finished this change is not taken again.
    type: str
  by:
    description: Who runs the change, for the Node's records. By default, the user who runs the module.
    type: str
  work:
    description:
      - The steps that the change consists of, as the playbooks name them.
      - A node that has finished O(id) without one of them is taken again, and RV(done) has those that it did.
    type: list
    elements: str
  outdated:
    description:
      - For the playbooks. A mark of what the node had finished when the run began.
      - What the node had finished by then is done again.
    type: str
    version_added: 0.3.0
  in_service:
    description:
      - On entering, only take the node's turn, for work that disturbs no workload. The quorum, O(max_unavailable) and a
        pause apply, and the node is neither cordoned nor drained. Enter again without this option to drain it.
    type: bool
    default: false
    version_added: 0.4.0
  wait_turn:
    description:
      - Wait while other nodes are in maintenance or the site is paused, instead of refusing.
      - A node that is parked, or whose maintenance has failed, is not waited for.
    type: bool
    default: false
  turn_timeout:
    description: Stop waiting for the turn after so many seconds, with RV(status=waiting) and no failure.
    type: int
  not_after:
    description: The latest time, with its zone, at which the drain may start. Later, RV(status=deferred).
    type: str
  ours_only:
    description: On leaving, do not end a maintenance that Harvester or its UI began.
    type: bool
    default: false
  wait_recovery:
    description:
      - On leaving, keep the cordon until the node's own agents are back, and then wait for its workloads and volumes
        to recover. No other node starts before.
    type: bool
    default: false
  finished:
    description: On leaving, record that the node has finished the change O(id).
    type: bool
    default: false
  keep_place:
    description:
      - On leaving, put the node back in service, but go on counting it against O(max_unavailable), so that you can
        check it before the next node starts. RV(status) is then V(leaving).
      - Leave again without this option to end the maintenance.
    type: bool
    default: false
  undo_drain:
    description:
      - On leaving, act only if the drain never ended, and then also start the VMs that it shut down to stay off.
    type: bool
    default: false
    version_added: 0.4.0
  require_ready:
    description: On leaving, refuse to uncordon a node that is not Ready.
    type: bool
    default: false
  return_vms:
    description:
      - On leaving, migrate the VMs that the drain moved away back to the node. One that cannot return is a caution.
      - This needs KubeVirt 1.6 or later.
    type: bool
    default: false
  later:
    description:
      - The nodes that you will drain after this one. What leaves it goes elsewhere if it can, and so moves only once.
      - For that, they have a C(PreferNoSchedule) taint until this node leaves maintenance.
    type: list
    elements: str
    version_added: 0.4.0
  approved:
    description: The C(harm) that M(edgeops.maintenance.impact_info) returned. A drain that would do more is refused.
    type: dict
"""

EXAMPLES = r"""
- name: Drain a node
  edgeops.maintenance.node_maintenance:
    name: node-a
    reason: new network card
    migration_timeout: 300
    migration_fallback: restart
  delegate_to: localhost

- name: Uncordon it
  edgeops.maintenance.node_maintenance:
    name: node-a
    state: absent
    wait_recovery: true
  delegate_to: localhost
"""

RETURN = r"""
workloads:
  description:
    - A row for each VM and pod, with C(kind), C(namespace), C(name), C(action) and C(reason).
    - On entering also C(node), C(workload) (its controller or VM), C(destinations), C(owner), C(outage), which is what
      the plan expected, and C(measured), which is what happened (V(outage), V(moved), or empty).
    - C(loses) and C(restarts_in_place) are as in M(edgeops.maintenance.impact_info).
    - A VM that is to migrate back has the same fields, and the action V(return).
  returned: once the cluster was read
  type: list
  elements: dict
status:
  description:
    - On entering, V(drained), V(serving), V(finished), V(waiting), V(deferred), V(leaving) or V(parked).
    - On leaving, V(left), V(leaving), V(untouched), V(held) if a live run has the node and O(force) is not set,
      or V(parked) if it is parked and O(id) is not its id.
  returned: success
  type: str
paused:
  description: Who paused the site, when and why. Empty unless RV(status=waiting) is due to a pause.
  returned: on entering
  type: str
parked:
  description: Who parked the node, when and why.
  returned: with RV(status=parked)
  type: str
id:
  description: The id that is needed to uncordon the node.
  returned: with RV(status=parked)
  type: str
done:
  description: The steps that a playbook has recorded as done.
  returned: on entering
  type: list
  elements: str
actions:
  description: What was done, with C(time), C(object), C(what), C(why) and C(outcome).
  returned: always
  type: list
  elements: dict
blockers:
  description: Why it refused, with C(code), C(object), C(message) and C(remedy).
  returned: on a refusal
  type: list
  elements: dict
cautions:
  description: Warnings, with the same keys as a blocker.
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._operations.node_maintenance import OPERATION


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
