# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  address:
    description:
      - The BMC, as C(https://HOST) or in any of Metal3's forms, such as C(redfish://HOST/redfish/v1/Systems/1),
        C(idrac-virtualmedia+https://HOST) or C(ipmi://HOST:623).
      - An address without a scheme means IPMI. A Redfish BMC with several systems needs the path of one.
    type: str
    required: true
  username:
    description:
      - The account on the BMC.
      - With neither this nor O(password), the variables C(edgeops_bmc_username) and C(edgeops_bmc_password) are used,
        then E(BMC_USERNAME) and E(BMC_PASSWORD) on the controller.
    type: str
    required: true
  password:
    description: Its password.
    type: str
    required: true
  validate_certs:
    description: Whether to verify a Redfish BMC's certificate.
    type: bool
    default: true
  ca_cert:
    description: The file with the CA that signed a Redfish BMC's certificate.
    type: path
  ciphers:
    description:
      - The TLS 1.2 ciphers to offer a Redfish BMC, by OpenSSL's names, such as V(AES256-GCM-SHA384) for older firmware.
      - Left out, they are Python's own.
    type: list
    elements: str
  cipher_suite:
    description: The IPMI cipher suite to log in with. Left out, V(17) is tried, and then V(3).
    type: int
    choices: [3, 17]
requirements:
  - sushy, for Redfish
  - pyghmi, for IPMI
"""

    POWER = r"""
options:
  restart:
    description:
      - How to restart, or to power off. V(graceful) asks the operating system, and never escalates.
      - V(force) falls back to a graceful request where the BMC offers no forced one.
    type: str
    choices: [force, graceful]
    default: force
  disable_power_off:
    description:
      - While this is true, nothing that can cut power is sent, and a reboot is one restart request.
      - With V(false), a reboot is a verified power-off and then a verified power-on.
    type: bool
    default: true
  settle:
    description: How many seconds to look for evidence of a restart before calling it unconfirmed.
    type: float
    default: 15
"""

    NESTED = r"""
options:
  bmc:
    description: The host's BMC, named as for M(edgeops.maintenance.bmc_power). Without it, a reboot is in-band.
    type: dict
    suboptions:
      address:
        description: The BMC, as C(https://HOST) or in any of Metal3's forms.
        type: str
        required: true
      username:
        description: The account on the BMC.
        type: str
        required: true
      password:
        description: Its password.
        type: str
        required: true
      validate_certs:
        description: Whether to verify a Redfish BMC's certificate.
        type: bool
        default: true
      ca_cert:
        description: The file with the CA that signed a Redfish BMC's certificate.
        type: path
      ciphers:
        description: The TLS 1.2 ciphers to offer a Redfish BMC, by OpenSSL's names.
        type: list
        elements: str
      cipher_suite:
        description: The IPMI cipher suite to log in with.
        type: int
        choices: [3, 17]
      restart:
        description: The kind of restart. If this or the task's own C(restart) option says V(graceful), that wins.
        type: str
        choices: [force, graceful]
      disable_power_off:
        description: One more source of O(disable_power_off).
        type: bool
"""

    REBOOT = (
        NESTED
        + r"""
  node:
    description:
      - The host's Node, which must be in maintenance. Its record then keeps the reset to one for that maintenance,
        however often the task runs, and the proof is a new C(bootID) on the Node and then Ready.
      - Left out, no cluster is used, and the proof is the host's own boot id.
    type: str
  lockdown:
    description:
      - Whether to lock the host down before its BMC resets it. An in-band reboot needs no lockdown.
      - On a two-node cluster with fencing, there is a lockdown only if this is given as V(true).
    type: bool
    default: true
  restart:
    description:
      - How the BMC restarts the machine. V(graceful) never escalates.
      - Left out, it is V(force), but V(graceful) on a two-node cluster with fencing.
    type: str
    choices: [force, graceful]
  disable_power_off:
    description:
      - Whether the machine must not be powered off. It holds unless this or O(bmc.disable_power_off) is V(false).
      - Any source that says true wins, which includes the Node's annotation
        C(edgeops.maintenance/disable-power-off) and C(spec.disablePowerOff) of its BareMetalHost.
    type: bool
  recover:
    description:
      - For a machine that hangs, or whose reset was ignored. Permits one further reset, which is recorded.
      - A NotReady node is not locked down, and a host that does not answer is reset all the same.
    type: bool
    default: false
  timeout:
    description: Seconds for the whole task.
    type: int
    default: 1800
"""
    )

    LOCKDOWN = r"""
options:
  links:
    description:
      - The network links to take down.
      - Left out, it is every physical link, which cuts off the bonds, bridges and VLANs on them too.
    type: list
    elements: str
  keep_links:
    description:
      - Links that must stay up, such as a port that the BMC shares (NC-SI).
      - They, and what is built on them, lose their addresses instead, so the host still stops answering.
    type: list
    elements: str
    default: []
  services:
    description:
      - The systemd units to stop. A name that systemd does not know is an error.
      - Left out, it is those of C(kubelet), C(rke2-server), C(rke2-agent), C(k3s), C(k3s-agent), C(microshift) and
        C(rancher-system-agent) that run, and any other unit that runs a kubelet.
    type: list
    elements: str
  undo_after:
    description: Seconds after which file systems, links, addresses, routes and services come back if no reset has come.
    type: int
    default: 300
"""
