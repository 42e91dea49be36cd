# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

_STORE = r"""
  store:
    description:
      - The folder that holds the windows. An AWX job loses its folders when it ends.
      - Left out, windows are ConfigMaps in the cluster, or in the hub that O(store_kubeconfig) names.
    type: path
  store_kubeconfig:
    description: The kubeconfig of a hub that holds the windows, as a path or as its content.
    type: raw
  store_namespace:
    description: The namespace of the ConfigMaps.
    type: str
    default: edgeops-maintenance
"""
_SCOPE = r"""
  switches:
    description: Switches, each by its DPID or its name. A switch takes its interfaces and links with it.
    type: list
    elements: raw
  links:
    description: Links, each by its id or the C(link_name) in its metadata.
    type: list
    elements: raw
  interfaces:
    description: Interfaces, each by its id or its name. An interface takes its link with it.
    type: list
    elements: raw
  start:
    description:
      - When it begins, such as V(2027-03-14 22:00), V(14 March 2027 10pm +01:00) or V(now), which is the default.
      - With O(repeat), the first occurrence, or only a time of day.
      - A time that is ambiguous, or has no zone here or in O(timezone), is refused.
    type: raw
  end:
    description: The first moment after it. A time of day that is not later than the start means the next day.
    type: raw
  duration:
    description: Its length instead of O(end), in seconds or as V(2h30m).
    type: raw
  timezone:
    description: The zone of times that name none, and whose clocks O(repeat) follows, such as V(Europe/Berlin).
    type: str
  repeat:
    description:
      - An RRULE such as V(FREQ=WEEKLY;BYDAY=SA), or V(daily), V(weekdays), V(weekends), V(weekly) or V(monthly).
      - An occurrence belongs to the day on which it starts. V(never) removes the rule.
    type: str
  freeze:
    description:
      - Days on which no occurrence starts, as a list or as text.
      - A range such as V(2027-12-20..2028-01-03) leaves out its second day.
    type: raw
  confirm_outage:
    description: V(true), or the names or ids of the services that may be disabled. Without it, none is.
    type: raw
  protected_services:
    description: The names or ids of services that are never disabled, whatever O(confirm_outage) says.
    type: list
    elements: raw
  kytos_url:
    description: The root of the Kytos controller, without C(/api).
    type: str
  kytos_token:
    description: A bearer token for Kytos. With no credential among the options, E(KYTOS_TOKEN) is used.
    type: str
  kytos_username:
    description: The user for Kytos. With no credential among the options, E(KYTOS_USERNAME) is used.
    type: str
  kytos_password:
    description: That user's password. With no credential among the options, E(KYTOS_PASSWORD) is used.
    type: str
  kytos_validate_certs:
    description: Whether to verify the certificate of Kytos. It is verified unless this is false.
    type: bool
  kytos_ca_cert:
    description: The file with the CA that signed the certificate of Kytos.
    type: path
  kytos_client_cert:
    description: The file with a client certificate for Kytos.
    type: path
  kytos_client_key:
    description: The file with that certificate's key.
    type: path
  providers:
    description: Other systems with services on the network. The services that they name join the report.
    type: list
    elements: dict
    suboptions:
      name:
        description: Its name, which is also the owner of its services.
        type: str
        required: true
      preview_url:
        description: Gets a POST with the items, and answers with a list of service names.
        type: str
      update_url:
        description: Gets the same POST when the window starts, and a DELETE when it ends.
        type: str
      token:
        description: A bearer token.
        type: str
      username:
        description: The user for basic authentication.
        type: str
      password:
        description: That user's password.
        type: str
      validate_certs:
        description: Whether to verify the certificate of the provider. It is verified unless this is false.
        type: bool
      ca_cert:
        description: The file with the CA that signed the certificate of the provider.
        type: path
      client_cert:
        description: The file with a client certificate for the provider.
        type: path
      client_key:
        description: The file with that certificate's key.
        type: path
"""


class ModuleDocFragment:
    # What a window and a preview have in common.
    OPTIONS = _SCOPE + _STORE
    DOCUMENTATION = f"options:{OPTIONS}requirements: [networkx, python-dateutil, APScheduler]\n"
    STORE = f"options:{_STORE}requirements: [python-dateutil]\n"
