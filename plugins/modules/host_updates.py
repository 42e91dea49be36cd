#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: host_updates
short_description: List, download or install a host's package updates, and tell whether it needs a reboot
description:
  - Works with apt, dnf 4 and 5, zypper and transactional-update. The host needs a shell and root, but no Python.
  - It neither drains nor reboots. The C(maintain) playbook does that around it, with C(maintain_packages).
  - A locked package manager is waited for. A download or an install goes on if the connection drops or the run is
    killed, and the next run waits for it.
  - It refuses the controller itself, and systems that are updated as a whole image.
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
      stage: Downloads the updates, and checks that they fit on the disk.
      install: Finishes an interrupted dpkg, and installs the updates. If that fails, it tries newer ones once.
      reboot_check: Says whether the host needs a reboot now, once no install is under way.
  packages:
    description: Which updates to take.
    type: str
    default: none
    choices: [none, security, all]
  exclude:
    description:
      - Names or shell patterns of packages to hold. Kubernetes and container runtime packages are always held, unless
        a pattern that begins with C(!) releases them. The last pattern that matches decides.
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
  reboot:
    description: Whether V(check) also asks if a reboot is needed.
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
packages:
  description: What was installed, with name, old and new. An added one has no old version, and a removed one no new.
  returned: from install
  type: list
  elements: dict
kernel:
  description: The kernel that ran before the install as old, and the newest that is installed as new.
  returned: from install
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
OPERATION = Operation(
    {
        "step": {"type": "str", "required": True, "choices": ["check", "stage", "install", "reboot_check"]},
        "packages": {"type": "str", "default": "none", "choices": ["none", "security", "all"]},
        "exclude": {"type": "list", "elements": "str", "default": []},
        "approved_packages": {"type": "list", "elements": "dict", "options": _PACKAGE},
        "id": {"type": "str"},
        "reboot": {"type": "bool", "default": False},
        "reboot_check": {"type": "str"},
        "timeout": {"type": "int", "default": 1800},
    },
    without_a_host,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
