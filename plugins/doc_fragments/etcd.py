# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  etcd_endpoints:
    description:
      - Client URLs of etcd, such as V(https://10.0.0.11:2379). At most 32.
      - With them etcd itself is asked too, which knows members that have no Node. It is only read.
      - A member that answers neither here nor at the URL that it advertises counts as unavailable.
      - Needs the Python library C(grpcio).
    type: list
    elements: str
  etcd_ca_cert:
    description: The file with the CA that signed etcd's certificates.
    type: path
  etcd_client_cert:
    description: The file with a client certificate that etcd accepts.
    type: path
  etcd_client_key:
    description: The file with that certificate's key.
    type: path
"""
