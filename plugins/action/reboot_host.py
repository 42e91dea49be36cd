# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from dataclasses import asdict

from ..module_utils._clients.kube.cluster import Cluster
from ..module_utils._core.data import Json
from ..module_utils._core.run import Run
from ..module_utils._power import host as hosts
from ..module_utils._power import last_look
from ..module_utils._power.host_access import Host
from ..module_utils._power.ticket import ticket_from
from ..modules import reboot_host
from ..plugin_utils._host import HostAction


class ActionModule(HostAction):
    operation = reboot_host.OPERATION

    def perform(self, host: Host, options: Json, run: Run) -> Json:
        ticket = ticket_from(options["ticket"])
        if options["step"] == "prepare":

            def still_due() -> bool:
                if not (options["node"] and ticket.claim):
                    return True
                return last_look.still_due(Cluster(options, run, patient=True), options, ticket)

            return {"before": asdict(hosts.prepare(host, ticket, options, run, options["id"] or "", still_due))}
        if options["step"] == "check":
            hosts.check(host, ticket, options, run)
        elif not run.check_mode:
            return hosts.await_boot(host, ticket, hosts.Before(**options["before"]), run, lambda: None)
        return {}
