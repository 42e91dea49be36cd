#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: health_info
short_description: Wait until a site is healthy, and see that it stays so
description:
  - Waits until all checks hold together, and fails with C(blockers) if they do not within O(timeout).
  - They must then hold for O(soak). A bad answer fails the task at once. A lost request is a caution, and the third
    among the last 60 fails it, as does an API server that is away for 20 seconds.
  - The cluster is used only for O(node) and for checks of objects.
author: The edgeops.maintenance maintainers (!UNKNOWN)
extends_documentation_fragment:
  - edgeops.maintenance.cluster
  - edgeops.maintenance.attributes.info
options:
  checks:
    description:
      - A list of up to 50 checks, each a dict of one of three sorts.
      - A condition on objects has C(api_version), C(kind) and C(condition), such as V(Available) or V(Degraded=False).
        C(namespace), and C(name) or C(label_selectors), choose the objects. At least one must match.
        In place of C(condition) it may have C(field), a path such as V(status.ceph.health), and C(equals), the value
        that the field must have or a list of accepted values.
      - A URL that must answer 2xx has C(url). It may have C(token), C(username), C(password), C(validate_certs),
        C(ca_cert), C(client_cert) and C(client_key).
      - Alerts that must not fire have C(alerts), a list of Alertmanager's matchers such as V(severity=critical).
        The silences of a maintenance window hide nothing from it. It may have its own C(alertmanager_) options.
    type: raw
  node:
    description: A node that must be Ready too, and must not reboot.
    type: str
  soak:
    description: Seconds for which everything must stay healthy, once it is.
    type: int
    default: 0
  wait_turn:
    description:
      - While a live run has another node of the cluster in maintenance, an unhealthy site does not fail the task.
        The task then returns the status V(waiting) after O(turn_timeout).
    type: bool
    default: false
  turn_timeout:
    description: Seconds after which O(wait_turn) returns.
    type: int
    default: 30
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
    description: Seconds to wait until all checks hold. O(soak) is not part of it.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: The shop is up, and stays up for five minutes
  edgeops.maintenance.health_info:
    checks:
      - {api_version: apps/v1, kind: Deployment, namespace: shop, name: web, condition: Available}
      - {api_version: ceph.rook.io/v1, kind: CephCluster, field: status.ceph.health, equals: HEALTH_OK}
      - url: https://shop.example.net/healthz
      - alerts: [severity=critical]
    alertmanager_url: https://alerts.example.net
    soak: 300
"""

RETURN = r"""
status:
  description: V(well), or V(waiting) with O(wait_turn).
  returned: success
  type: str
checked:
  description: How many checks hold. O(node) counts as one.
  returned: when well
  type: int
waited:
  description: Seconds until they all held.
  returned: when well
  type: int
blockers:
  description: What is not healthy, up to 20, each with C(code), C(object), C(message) and C(remedy).
  returned: when refused
  type: list
  elements: dict
cautions:
  description: Warnings, in the same form.
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible import run_module
from ..module_utils._operations.health_info import OPERATION


def main() -> None:
    run_module(OPERATION)


if __name__ == "__main__":
    main()
