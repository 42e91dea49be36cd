#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: ibu
short_description: Upgrade a single-node OpenShift cluster from a seed image
version_added: 0.1.0
description:
  - Drives the Lifecycle Agent's ImageBasedUpgrade, C(v1) or C(v1alpha1), by valid transitions only.
  - Runs the checks of M(edgeops.maintenance.ibu_info) before Prep, and those that still apply before Upgrade.
  - Waits through the reboot, and ends as soon as the agent shows any end state, an automatic rollback included.
  - A run that was interrupted is finished by the next.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.upgrade
  - edgeops.maintenance.upgrade.task
  - edgeops.maintenance.attributes
options:
  state:
    description:
      - V(prepared) and V(upgraded) run each stage that is still missing. They change nothing on a cluster that is
        Idle and runs the seed's version. V(upgraded) keeps the old release, to go back to.
      - V(finalized) deletes the other release after an upgrade or a rollback. V(aborted) gives up an upgrade before
        the pivot, or after an automatic rollback. Both request Idle, so each refuses where that would mean the other.
      - V(rolled_back) reboots into the old release.
    type: str
    required: true
    choices: [prepared, upgraded, finalized, aborted, rolled_back]
  finalize:
    description: With O(state=upgraded), whether to finalize as soon as the upgrade has completed.
    type: bool
    default: false
  reason:
    description: Why, for the action log and the report.
    type: str
  retry:
    description: Whether to start over, through Idle, when an earlier attempt has failed or was rolled back.
    type: bool
    default: false
  clean_up:
    description:
      - Whether to return to Idle after a failure that left the old release running, or after a rollback.
      - That deletes the failed release, and its logs with it. A failure still fails the task.
    type: bool
    default: false
  not_after:
    description:
      - The latest time, with its zone, for the node to begin its reboot, such as the end of a window.
      - Later, O(state=upgraded) stops after Prep with RV(outcome=deferred). An upgrade that has pivoted goes on.
    type: str
  abort_on_timeout:
    description:
      - Whether to abort an Upgrade that is still waiting before the pivot when O(timeout) or O(not_after) passes.
      - Otherwise it reboots the node unattended, whenever the cluster becomes healthy.
    type: bool
    default: true
  abort_timeout:
    description: Seconds beyond O(timeout) to confirm that abort.
    type: int
    default: 300
  manual_cleanup_done:
    description: Tell an agent in AbortFailed or FinalizeFailed that you have cleaned up by hand, so that it retries.
    type: bool
    default: false
  trigger_reconcile:
    description: Make the agent look at the object again first. This always counts as a change.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Prepare, days ahead
  edgeops.maintenance.ibu:
    kubeconfig: sno1.kubeconfig
    state: prepared
    seed_image: registry.example.com/seeds/du:4.16.3
    seed_version: 4.16.3
    oadp_content: [oadp-cm]

- name: Upgrade, with the hub's automatic import held off
  edgeops.maintenance.ibu:
    kubeconfig: sno1.kubeconfig
    state: upgraded
    hub_kubeconfig: hub.kubeconfig
    managed_cluster: sno1

- name: Delete the old release
  edgeops.maintenance.ibu:
    kubeconfig: sno1.kubeconfig
    state: finalized
"""

RETURN = r"""
outcome:
  description:
    - The RV(phase) that the task ended in, or V(current) for a cluster that needed no upgrade, V(finalized),
      V(aborted), V(deferred), V(planned) in check mode, V(refused), V(timed_out) or V(failed).
  returned: once the options are accepted
  type: str
  sample: auto_rolled_back
cause:
  description: Why it failed, in the agent's own words where it has any.
  returned: once the options are accepted
  type: str
stage:
  description: The stage in the spec.
  returned: when the cluster answered
  type: str
phase:
  description: Where the cluster is, as M(edgeops.maintenance.ibu_info) names it.
  returned: when the cluster answered
  type: str
message:
  description: The agent's last message.
  returned: when the cluster answered
  type: str
valid_next_stages:
  description: The stages that the agent accepts now.
  returned: when the cluster answered
  type: list
  elements: str
version:
  description: The release that ClusterVersion shows.
  returned: when the cluster answered
  type: str
history:
  description: The agent's times for each stage and phase, as they were before Idle cleared them.
  returned: when the cluster answered
  type: list
  elements: dict
rollback_expires:
  description: When a rollback starts to need new certificates, or empty.
  returned: when the cluster answered
  type: str
upgrade:
  description: The report's row, with C(from_version), C(to_version), C(stage), C(outcome) and C(cause).
  returned: once the options are accepted
  type: dict
blockers:
  description: Why it was refused, each with C(code), C(object), C(message) and C(remedy).
  returned: on a refusal
  type: list
  elements: dict
cautions:
  description: Warnings, in the same form.
  returned: always
  type: list
  elements: dict
actions:
  description: What was done, each with C(time), C(object), C(what), C(why) and C(outcome).
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._operations.ibu import OPERATION


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
