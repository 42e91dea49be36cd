#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: ibu_info
short_description: Show where an image based upgrade stands, and what would stop it
version_added: 0.1.0
description:
  - Finds in seconds what the Lifecycle Agent's Prep stage finds in half an hour, or never.
  - Checks health, certificate requests, version order, OADP, extra manifests, the pull secret, the containers mount,
    the CPUs, and the seed image's labels, which it reads from the registry without pulling.
  - Blockers do not fail the task.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.upgrade
  - edgeops.maintenance.attributes.info
options:
  timeout:
    description: Seconds for the whole task.
    type: int
    default: 120
"""

EXAMPLES = r"""
- name: Check a seed against this cluster
  edgeops.maintenance.ibu_info:
    kubeconfig: sno1.kubeconfig
    seed_image: registry.example.com/seeds/du:4.16.3
    seed_version: 4.16.3
    seed_cpus: 64
    seed_reserved_cpus: 0-1,32-33
  register: readiness
  failed_when: readiness.blockers | length > 0
"""

RETURN = r"""
stage:
  description: The stage in the spec.
  returned: success
  type: str
phase:
  description:
    - One of V(idle), V(preparing), V(prep_failed), V(prepared), V(before_pivot), V(failed_before_pivot),
      V(after_pivot), V(failed_after_pivot), V(auto_rolled_back), V(upgraded), V(rolling_back), V(rollback_failed),
      V(rolled_back), V(aborting), V(abort_failed), V(finalizing) and V(finalize_failed).
    - V(unknown) while the agent has not reported on the spec as it is now.
  returned: success
  type: str
message:
  description: The agent's last message.
  returned: success
  type: str
cause:
  description: The agent's own cause of a failure, or empty.
  returned: success
  type: str
valid_next_stages:
  description: The stages that the agent accepts now.
  returned: success
  type: list
  elements: str
version:
  description: The release that ClusterVersion shows.
  returned: success
  type: str
history:
  description: The agent's times for each stage and phase.
  returned: success
  type: list
  elements: dict
rollback_expires:
  description: When a rollback starts to need new certificates, or empty.
  returned: success
  type: str
armed:
  description: Whether an Upgrade waits before the pivot, and will reboot the node by itself.
  returned: success
  type: bool
blockers:
  description: What would stop an upgrade now, each with C(code), C(object), C(message) and C(remedy).
  returned: success
  type: list
  elements: dict
cautions:
  description: Warnings, in the same form.
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._clients.kube.cluster import Cluster
from ..module_utils._clients.kube.config import CLUSTER_OPTIONS
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._upgrade import request, summary
from ..module_utils._upgrade.agent import Agent
from ..module_utils._upgrade.checks import preflight

SPEC: Json = {**CLUSTER_OPTIONS, **request.SEED_OPTIONS, "timeout": {"type": "int", "default": 120}}


def perform(options: Json, run: Run) -> Json:
    wanted = request.parse(options, run)
    cluster = Cluster(options, run)
    now = Agent(cluster).first_look()
    blockers = preflight.outlook(cluster, wanted, now)
    run.caution(*summary.cautions(now), *summary.rollback_expired(now, cluster.now()))
    return {**summary.described(now), "armed": now.armed, "blockers": [blocker.as_dict() for blocker in blockers]}


OPERATION = Operation(SPEC, perform, acts=False)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
