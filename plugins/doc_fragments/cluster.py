# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kubeconfig:
    description:
      - A kubeconfig, as a path or as its content.
      - With no connection option, the E(K8S_AUTH_KUBECONFIG) and other C(K8S_AUTH_*) variables are used, then
        E(KUBECONFIG), C(~/.kube/config) and a pod's service account.
      - Options that name a cluster or a credential replace the C(K8S_AUTH_*) variables as a set, so one cluster's
        token never goes to another.
    type: raw
  context:
    description: The context in the kubeconfig, if not its current one.
    type: str
  host:
    description: The URL of the API server.
    type: str
  api_key:
    description: A bearer token.
    type: str
  ca_cert:
    description: The file with the CA that signed the API server's certificate.
    type: path
  client_cert:
    description: The file with a client certificate.
    type: path
  client_key:
    description: The file with the client certificate's key.
    type: path
  validate_certs:
    description: Whether to verify the API server's certificate. It is verified unless the kubeconfig says otherwise.
    type: bool
  proxy:
    description: The URL of a proxy to reach the API server through.
    type: str
requirements:
  - kubernetes
"""
