"""One reboot of a host, from its intent to its proof."""

from __future__ import annotations

from ..host import Host, StepFailed
from ..steps import power, tasks


def reboot(host: Host) -> None:
    ticket = power.intend(host)
    try:
        before = power.prepare_host(host, ticket) if ticket.uses_host else None
        # On a host without a Node, only this shows that an earlier run has ended that boot.
        has_rebooted = before is not None and before.rebooted
        if ticket.reset and "switch_tasks" in host.spec.files and not has_rebooted:
            tasks.switch_network(host)
    except StepFailed as failure:
        power.withdraw(host, ticket, failure)
        raise
    if not has_rebooted:
        power.reset(host, ticket, before)
    if not host.state.has_cluster:
        power.prove_on_host(host, ticket, before)
