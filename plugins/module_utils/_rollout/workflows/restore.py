"""The workflow of the playbook restore, which undoes what a failed run has left."""

from __future__ import annotations

import functools

from ..host import Host, StepFailed
from ..notices import Notifier
from ..rollout import Rollout
from ..runtime import Stage
from ..spec import PACKAGES
from ..state import PARKED, REFUSED, RESTORED, SKIPPED
from ..steps import ibu, node, power, updates, window
from . import look, trial_boot

_HELD = "A running job holds it, so it was left alone. End that job first, or set restore_force to take it away."


def restore(rollout: Rollout, notifier: Notifier) -> None:
    look.find_sites(rollout)
    rollout.judge_sites()
    notifier.start()
    rollout.stop_sites_that_cannot_start()

    rollout.enter(Stage.WORK)
    held: set[str] = set()
    rollout.each(functools.partial(_restore_host, held))

    rollout.enter(Stage.CLOSE)
    # The window of a site at which a live run has a node is left to that run.
    free = [site for site in rollout.sites if held.isdisjoint(host.name for host in site.hosts)]
    visitors = [host for site in free for host in site.hosts if host.spec.opens_window and not host.change.faults]
    rollout.each(window.restore, visitors)


def _restore_host(held: set[str], host: Host) -> None:
    reply = node.NodeReply()
    if host.state.has_cluster:
        reply = _undo(host)
    else:
        trial_boot.undo(host)
    if reply.status == "held":
        held.add(host.name)
        host.conclude(REFUSED, _HELD)
    elif reply.status == "parked":
        host.conclude(PARKED, f"It was parked {reply.parked}. Give restore maintain_id={reply.id} to uncordon it.")
    elif host.state.changed:
        host.conclude(RESTORED)
    else:
        host.conclude(SKIPPED, "There was nothing to undo on its node.")


def _undo(host: Host) -> node.NodeReply:
    host.start_work()
    if ibu.disarm(host) == "held":
        return node.NodeReply(status="held")
    if PACKAGES in host.spec.asked:
        updates.wait_for_install(host)
    with node.heartbeat(host):
        # Should that run die just now, its record must stay, as nothing else says that the machine may be off.
        if host.spec.may_power_off and power.power_on(host) == "held":
            return node.NodeReply(status="held")
        try:
            return node.undo(host) if trial_boot.undo(host) else node.NodeReply(status="held")
        except StepFailed as failure:
            host.fail(failure)
            node.record_failure(host)
            raise
