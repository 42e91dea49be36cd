"""The steps of a reboot that need the host's own connection, each for a task of its own."""

from __future__ import annotations

from dataclasses import asdict

from .._clients.kube.cluster import Cluster
from .._core.data import Json
from .._core.run import Run
from . import host as hosts
from . import last_look
from .host_access import Host
from .host_life import await_answer, life_of
from .rescue_rules import Life
from .ticket import ticket_from


def take_step(host: Host, options: Json, run: Run) -> Json:
    if options["step"] == "ask":
        if options["patience"] and not await_answer(host, options["patience"], run):
            return {"life": Life.SILENT}
        return {"life": life_of(host, options["boot_id"] or "")}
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
        return hosts.await_boot(host, ticket, hosts.Before(**options["before"]), run, lambda: None, options["patience"])
    return {}
