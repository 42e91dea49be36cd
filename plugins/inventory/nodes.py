# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: nodes
short_description: The nodes of one or many clusters, ready for maintenance
version_added: 0.1.0
author: The edgeops.maintenance maintainers (!UNKNOWN)
description:
  - Reads a file whose name ends in C(nodes.yml) or C(nodes.yaml).
  - Puts each node in the groups C(cluster_NAME), C(role_ROLE), C(zone_ZONE) and C(maintenance_STATE).
  - Sets the variables by which this collection's playbooks find its cluster and its BMC.
  - Gives each node's C(kubelet_version), C(kernel_version) and C(os_image) in the variable C(edgeops_node).
  - It reads no Secret, and puts no credential in the inventory.
extends_documentation_fragment:
  - ansible.builtin.constructed
requirements:
  - kubernetes
options:
  plugin:
    description: The name of this plugin.
    type: str
    required: true
    choices: [edgeops.maintenance.nodes]
  kubeconfig:
    description:
      - The path of a kubeconfig, relative to this file.
      - Left out, the C(K8S_AUTH_*) variables are used, then E(KUBECONFIG), C(~/.kube/config) and a pod's account.
    type: raw
  context:
    description: The context in the kubeconfig, if not its current one.
    type: str
  clusters:
    description:
      - Up to 10,000 clusters, each a dict of C(name), and optionally C(kubeconfig), C(context) and C(prefix).
      - C(kubeconfig) defaults to O(kubeconfig). A cluster with no C(kubeconfig) of its own has its name as C(context).
      - A host is named by the prefix and the node's name. The prefix defaults to the cluster's name and C(_).
      - Left out, there is one cluster, whose hosts are named as its nodes are.
    type: list
    elements: raw
  label_selector:
    description: Only the nodes that match this selector.
    type: str
  metal3:
    description: Whether to set C(maintain_bmc) from the node's BareMetalHost, where the cluster has one.
    type: bool
    default: true
  metal3_namespace:
    description: The only namespace whose BareMetalHosts are believed. Left out, all.
    type: str
  bmc_ca_cert:
    description: The file with the CA of those BMCs, where the tasks run.
    type: str
  skip_unreachable:
    description: Whether a cluster that does not answer is left out with a warning, instead of failing the inventory.
    type: bool
    default: false
  timeout:
    description: Seconds that reading one cluster may take.
    type: int
    default: 60
"""

EXAMPLES = r"""
# fleet.nodes.yml
plugin: edgeops.maintenance.nodes
kubeconfig: ~/.kube/fleet
clusters:
  - name: north
  - name: harbour
    kubeconfig: harbour.kubeconfig
keyed_groups:
  - key: edgeops_node.labels['example.org/rack'] | default('none')
    prefix: rack
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ansible.template
from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin, Constructable
from ansible.utils.display import Display

from ..module_utils._core.data import Json, dig
from ..module_utils._core.errors import MaintenanceError
from ..plugin_utils import _fleet
from ..plugin_utils._in_process import plain


class InventoryModule(BaseInventoryPlugin, Constructable):
    NAME = "edgeops.maintenance.nodes"

    def verify_file(self, path: str) -> bool:
        return path.endswith(("nodes.yml", "nodes.yaml")) and os.access(path, os.R_OK)

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        given = self._read_config_data(path)
        options = plain(self.get_options())
        try:
            _fleet.refuse_unknown(given, options, "The file")
            hosts = _fleet.hosts_of(options, Path(path).absolute().parent, Display().warning)
            for name in hosts:
                if name in inventory.hosts and "edgeops_node" in inventory.hosts[name].vars:
                    raise _fleet.same_name(name)
            _refuse_shared_groups([*hosts.values(), *(host.vars for host in inventory.hosts.values())])
        except MaintenanceError as error:
            raise AnsibleParserError(str(error)) from None
        # Only now, as Ansible goes on with whatever a source added before it failed.
        with _all_or_nothing(inventory):
            for name, variables in hosts.items():
                self._add(inventory, name, _as_text(variables))

    def _add(self, inventory: Any, name: str, variables: Json) -> None:
        inventory.add_host(name)
        # What an earlier source says of the host, such as its address for SSH, is the user's own word.
        variables |= inventory.hosts[name].vars
        for key, value in variables.items():
            inventory.set_variable(name, key, value)
        node = variables["edgeops_node"]
        keys = {"cluster": node["cluster"], "role": node["role"], "zone": node["zone"], "maintenance": node["state"]}
        for kind, value in keys.items():
            if value:
                inventory.add_child(inventory.add_group(_group(kind, value)), name)
        strict = self.get_option("strict")
        self._set_composite_vars(self.get_option("compose"), variables, name, strict)
        self._add_host_to_composed_groups(self.get_option("groups"), {}, name, strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), {}, name, strict)


def _group(kind: str, value: str) -> str:
    return re.sub(r"\W", "_", f"{kind}_{value}", flags=re.ASCII)


def _refuse_shared_groups(hosts: list[Json]) -> None:
    """A run on one cluster's group would take the other cluster along."""
    owners: dict[str, str] = {}
    for cluster in filter(None, (dig(variables, "edgeops_node", "cluster") for variables in hosts)):
        if (other := owners.setdefault(group := _group("cluster", cluster), cluster)) != cluster:
            raise MaintenanceError(
                f"The clusters {other} and {cluster} would both be the group {group}. "
                "Give one a name that differs in an ASCII letter or a digit, and set its context."
            )


@contextlib.contextmanager
def _all_or_nothing(inventory: Any) -> Iterator[None]:
    """The user's expressions can fail at any host."""
    hosts, groups = set(inventory.hosts), set(inventory.groups)
    try:
        yield
    except Exception:
        for name in inventory.hosts.keys() - hosts:
            inventory.remove_host(inventory.hosts[name])
        for name in inventory.groups.keys() - groups:
            inventory.remove_group(inventory.groups[name])
        raise


def _as_text(variables: Json) -> Json:
    """Before ansible-core 2.19, whatever is not marked unsafe is a template."""
    if hasattr(ansible.template, "trust_as_template"):
        return variables
    from ansible.utils.unsafe_proxy import wrap_var

    return dict(wrap_var(variables))
