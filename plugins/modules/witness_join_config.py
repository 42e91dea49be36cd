#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: witness_join_config
short_description: Write Harvester's installer configuration for a witness
description:
  - Writes the file from which Harvester installs a node that joins a cluster with C(install.role=witness).
  - Only its owner can read the file. The token and the password reach no log and no diff.
options:
  dest:
    description: The file to write.
    type: path
    required: true
  server_url:
    description: The cluster's address, as V(https://VIP:443).
    type: str
    required: true
  token:
    description: The cluster's join token.
    type: str
    required: true
  hostname:
    description: The new node's name.
    type: str
    required: true
  password:
    description: The password, or its hash, of the user C(rancher). Needed unless O(os) has C(ssh_authorized_keys).
    type: str
  os:
    description: More keys of the installer's C(os) section, such as C(ntp_servers).
    type: dict
    default: {}
  install:
    description: The installer's C(install) section, with at least C(device) and C(management_interface).
    type: dict
    default: {}
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.attributes
"""

EXAMPLES = r"""
- name: Write the configuration that the witness boots with
  edgeops.maintenance.witness_join_config:
    dest: /srv/pxe/edge-3.yaml
    server_url: https://10.0.0.10:443
    token: "{{ vault_join_token }}"
    hostname: edge-3
    password: "{{ vault_password_hash }}"
    install:
      device: /dev/sda
      iso_url: http://10.0.0.2/harvester.iso
      management_interface:
        interfaces: [{name: eno1}]
        method: dhcp
"""

RETURN = r"""
dest:
  description: The file.
  returned: success
  type: str
actions:
  description: What was done, or in check mode would be. Each has C(time), C(object), C(what), C(why) and C(outcome).
  returned: always
  type: list
  elements: dict
"""

from pathlib import Path

from ..module_utils._ansible import run_module
from ..module_utils._core.data import Json
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._membership import join


def perform(options: Json, run: Run) -> Json:
    join.write(Path(options["dest"]), join.configuration(options), run)
    return {"dest": options["dest"]}


OPERATION = Operation(
    {
        "dest": {"type": "path", "required": True},
        "server_url": {"type": "str", "required": True},
        "token": {"type": "str", "required": True, "no_log": True},
        "hostname": {"type": "str", "required": True},
        "password": {"type": "str", "no_log": True},
        "os": {"type": "dict", "default": {}},
        "install": {"type": "dict", "default": {}},
    },
    perform,
)


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
