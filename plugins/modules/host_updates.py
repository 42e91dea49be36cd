#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: host_updates
short_description: Update a host's packages, tell whether it needs a reboot, and keep its ledger
description:
  - Works with apt, dnf 4 and 5, zypper and transactional-update. The host needs a shell and root, but no Python.
  - It neither drains nor reboots. The C(maintain) playbook does that around it, with C(maintain_packages).
  - A locked package manager is waited for. A download or an install goes on if the connection drops or the run is
    killed, and the next run waits for it.
  - It updates neither the controller itself, nor systems that are updated as a whole image.
  - The host's ledger, C(/var/lib/edgeops-maintenance/ledger.json), says what was installed and which checks are owed.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.attributes
options:
  step:
    description: The step. Run V(check) first, as the others go by the package lists that it refreshes.
    type: str
    required: true
    choices:
      check: Refreshes the package lists, in check mode too, and says what is pending.
      recall: Returns only RV(kubelet) and RV(unproven). It needs no root and no package manager, and writes nothing.
      stage: Downloads the updates, and checks that they fit on the disk.
      begin: Records that the change has begun and owes O(checks). It takes over what an earlier one still owes.
      install: Finishes an interrupted dpkg, and installs the updates. If that fails, it tries newer ones once.
      reboot_check: Says whether the host needs a reboot, once no install is under way. A yes must pass V(boot_check).
      boot_check: Waits for an install that is under way, and fails if the newest kernel has no initramfs.
      await_install: Waits for an install that a killed run has left running. A host that does not answer passes.
      prove: Asks the host again after the work. It fails on an older kernel, a rollback or a reboot that did not help.
      settle: Records how the checks ended.
  packages:
    description:
      - Which updates to take. On a stable Debian, V(security) also takes those of its point releases.
      - A host that has no source of such updates is refused.
    type: str
    default: none
    choices: [none, security, all]
  exclude:
    description:
      - Names or shell patterns of packages to hold. Kubernetes and container runtime packages are always held, unless
        a pattern that begins with C(!) releases them. The last pattern that matches decides.
      - C(NAME=VERSION) holds only that version. C(!NAME=VERSION) also lets V(check) offer a version that has failed
        on the host and was taken off.
    type: list
    elements: str
    default: []
  approved_packages:
    description: If given, V(stage) and V(install) refuse to go on when they would change any other package.
    type: list
    elements: dict
    suboptions:
      name:
        description: The package.
        type: str
        required: true
      old:
        description: Ignored, so that the list from V(check) can be given as it is.
        type: str
      new:
        description: Its new version, or nothing for its removal.
        type: str
  id:
    description: The change's name. A second V(install) with the same name also returns what the first one installed.
    type: str
  by:
    description: Who runs the change, for the ledger.
    type: str
  work:
    description: The change's work, as C(KIND:DIGEST). A failure of that kind is recalled, also after other work.
    type: str
  checks:
    description:
      - Names of your choice. For V(begin), the checks that the work owes. For V(settle), those that have passed or,
        after a failure, all that are still owed.
    type: list
    elements: str
    default: []
  passed:
    description: Whether the checks have passed. V(settle) needs it. If not, the versions are noted as failed here.
    type: bool
  why:
    description: What failed, for V(settle). Every user of the host can read it.
    type: str
  remember:
    description: Whether V(check) notes in the ledger what it has seen. In check mode it never does.
    type: bool
    default: false
  rebooted:
    description: Tells V(prove) that the change has rebooted the host.
    type: bool
    default: false
  reboot:
    description: Whether the host may be rebooted. If not, V(check) lists a reboot that it needs as behind.
    type: bool
    default: false
  reboot_check:
    description:
      - A shell command that replaces the distribution's own signs. Exit code 0 means that a reboot is needed, 1 that
        it is not, and any other fails the task.
    type: str
  timeout:
    description: Seconds for the whole task.
    type: int
    default: 1800
notes:
  - This is an action, so it cannot run with C(async).
"""

EXAMPLES = r"""
- name: List the security updates
  edgeops.maintenance.host_updates:
    step: check
    packages: security
    reboot: true
  become: true
  register: checked

- name: Install those, and no others
  edgeops.maintenance.host_updates:
    step: install
    packages: security
    approved_packages: "{{ checked.pending.packages }}"
  become: true
"""

RETURN = r"""
pending:
  description: What the host needs.
  returned: from check
  type: dict
  contains:
    packages:
      description: What would be installed, with name, old and new.
      type: list
      elements: dict
    behind:
      description: What it lacks and will not get, with name, version and reason. The name C(reboot) is a reboot.
      type: list
      elements: dict
    interrupted:
      description: Whether an earlier install was not finished.
      type: bool
    reboot:
      description: Whether it needs a reboot now.
      type: bool
    reboot_expected:
      description: Whether it needs one now, or is likely to after these packages.
      type: bool
    reboot_reason:
      description: Why.
      type: str
kubelet:
  description: Whether a kubelet runs on the host itself, also as part of k3s, RKE2, k0s, MicroK8s or MicroShift.
  returned: from check and recall
  type: bool
unproven:
  description:
    - Null, or work whose checks have failed or never ended, with id, by, time, work, checks, why, failed and packages.
    - A damaged ledger counts as work that owes the check C(tests).
  returned: from check and recall
  type: dict
behind:
  description: As in RV(pending), with the updates that are still on offer.
  returned: from prove
  type: list
  elements: dict
silent:
  description: True. Every step but V(recall) and V(boot_check) then fails.
  returned: if the host does not answer
  type: bool
packages:
  description: What was installed, with name, old and new. An added one has no old version, and a removed one no new.
  returned: from install
  type: list
  elements: dict
kernel:
  description: The kernel that ran before as old. As new, install gives the newest, and prove the one that runs.
  returned: from install and prove
  type: dict
reboot:
  description: Whether the host needs a reboot.
  returned: from reboot_check
  type: bool
reason:
  description: Why it needs one.
  returned: from reboot_check
  type: str
actions:
  description: What was done, with time, object, what, why and outcome.
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._core.operation import Operation
from ..module_utils._power.host_access import without_a_host

_PACKAGE = {"name": {"type": "str", "required": True}, "old": {"type": "str"}, "new": {"type": "str"}}
_STEPS = [
    "check",
    "recall",
    "stage",
    "begin",
    "install",
    "reboot_check",
    "boot_check",
    "await_install",
    "prove",
    "settle",
]
OPERATION = Operation(
    {
        "step": {"type": "str", "required": True, "choices": _STEPS},
        "packages": {"type": "str", "default": "none", "choices": ["none", "security", "all"]},
        "exclude": {"type": "list", "elements": "str", "default": []},
        "approved_packages": {"type": "list", "elements": "dict", "options": _PACKAGE},
        "id": {"type": "str"},
        "by": {"type": "str"},
        "work": {"type": "str"},
        "checks": {"type": "list", "elements": "str", "default": []},
        "passed": {"type": "bool"},
        "why": {"type": "str"},
        "remember": {"type": "bool", "default": False},
        "rebooted": {"type": "bool", "default": False},
        "reboot": {"type": "bool", "default": False},
        "reboot_check": {"type": "str"},
        "timeout": {"type": "int", "default": 1800},
    },
    without_a_host,
    {"required_if": [("step", "settle", ["passed"])]},
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
