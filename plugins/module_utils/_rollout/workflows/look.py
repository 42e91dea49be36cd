"""How every workflow begins: it finds the sites, asks the hosts what they need, and plans. Nothing is changed."""

from __future__ import annotations

import functools
from dataclasses import replace

from .. import approval, needs, proof, sites
from ..change import ERRANDS
from ..host import Host, StepFailed
from ..replies import Reply
from ..rollout import Rollout
from ..spec import FIRMWARE
from ..state import BEHIND, CURRENT
from ..steps import boot, hung, ibu, kubernetes, power, site, tasks, updates
from ..steps.common import refusal
from . import bans, rings, trial_boot

_PERHAPS_IN_A_CLUSTER = (
    "It does not answer, and no cluster is configured for it, so it may be a node that would not be drained. "
    "Check its connection. Set maintain_kubeconfig if it is a node, or maintain_cluster to false if it is none."
)
_IN_A_CLUSTER = (
    "A kubelet runs on it, but no cluster is configured for it, so it would not be drained. "
    "Set maintain_kubeconfig, and check that Ansible reads the file that sets it. "
    "Or set maintain_cluster to false to work on it undrained."
)


def find_sites(rollout: Rollout) -> None:
    """Also fails the hosts whose variables are wrong."""
    # A cluster that is to be upgraded is its own site, and may be rebooting since an earlier run.
    locates_all = rollout.preset in ("preview", "restore")
    locate = functools.partial(hung.locate, site.Locator(), rollout.hosts)
    rollout.each(locate, (h for h in rollout.hosts if locates_all or h.spec.action != "upgrade"))
    rollout.group_into_sites()
    for host in rollout.hosts:
        if not host.state.has_cluster:
            # A run that finishes a site's unfinished change takes over its id, so that no host does that work twice.
            host.spec = replace(host.spec, id=sites.unfinished_id(host.spec, (h.state.last for h in host.site.hosts)))
        host.update(sites.with_history(host.spec, host.state))
        if rollout.preset == "restore":
            host.journal(progress="waiting")
        else:
            plan = {"plan": f"made {host.spec.plan_made}"} if host.spec.plan else {}
            host.journal(progress="waiting", asked=host.spec.asked | plan)
        if not host.state.outcome and (faults := list(needs.faults_of(host.spec, host.state))):
            host.fail(StepFailed("variables", Reply(msg="\n".join(faults))))


def plan_sites(rollout: Rollout) -> None:
    rings.close(rollout)
    rollout.each(_question_unless_down)
    bans.share(rollout)
    rings.open_up(rollout)
    for one in rollout.sites:
        _take_over_failed_change(one.hosts)
    rollout.each(_decide)
    choose_surveyors(rollout)
    rollout.each(_survey)
    rollout.each(check)


def choose_surveyors(rollout: Rollout) -> None:
    """One host of each site asks for the whole site."""
    for one in rollout.sites:
        able = (host for host in one.hosts if not host.state.outcome and _can_survey(host))
        one.surveyor = next(able, None)


def surveys(host: Host) -> bool:
    return host.site.surveyor is host


def ask(host: Host) -> None:
    """For a host by itself. It gets its outcome if it needs no work."""
    _question(host)
    _decide(host)


def needs_work(host: Host) -> bool:
    """For a host that was down when the others were asked. It gets no outcome."""
    _question(host)
    return _is_needed(host)


def _question_unless_down(host: Host) -> None:
    if not hung.find_out_if_down(host):
        _question(host)


def _question(host: Host) -> None:
    spec, state = host.spec, host.state
    # Before maintain_check_tasks run.
    if approval.has_other_files(host.approved, spec, ["check_tasks"]):
        tasks.hold_to_plan(host)
    # One that was never drained is not rebooting. And the playbook rollback is for a node that a change has left out.
    if not needs.is_out(state) or state.node.in_service or spec.takes_back:
        if needs.is_recalled(spec, state):
            updates.recall(host)
        if "check_tasks" in spec.files:
            tasks.check(host)
        # A host that is left alone must still say whether earlier work has failed on it, and then gets the fix.
        if spec.asks_host and state.wanted is False:
            updates.recall(host)
        if spec.asks_host and (state.wanted is not False or proof.owed(spec, state) or state.going_back):
            updates.find_updates(host)
        if spec.takes_back and state.pending.get("reboot"):
            # Its kernel is to go, which is promised only if the older one can be booted.
            boot.look(host)
            if not state.trial.can_try:
                updates.find_updates(host)
        if FIRMWARE in spec.asked and state.wanted is not False:
            power.find_firmware(host)


def _take_over_failed_change(hosts: list[Host]) -> None:
    """Without maintain_id, the playbook rollback works under the id of the change that has left a node out."""
    left_out = [
        host for host in hosts if host.state.node.change and host.state.node.change == host.state.change_to_take_back
    ]
    if not left_out or left_out[0].spec.named:
        return
    change = left_out[0].state.change_to_take_back
    for host in hosts:
        host.spec = replace(host.spec, id=change)
        host.state.node = replace(host.state.node, ours=host.state.node.change == change)


def _decide(host: Host) -> None:
    state = host.state
    if state.is_down or _is_needed(host):
        return
    if state.behind:
        host.conclude(BEHIND, needs.lacking(state.behind))
    elif host.spec.takes_back:
        change = state.change_to_take_back
        host.conclude(CURRENT, f"It has taken back {change} already." if change else "Its ledger has no such install.")
    else:
        host.conclude(CURRENT, "maintain_check_tasks found nothing to do." if state.wanted is False else "")


def _is_needed(host: Host) -> bool:
    spec, state = host.spec, host.state
    if spec.asks_host:
        host.journal(behind=state.behind)
    refuse_if_ruled_out(host, "ask")

    if is_needed := needs.is_needed(spec, state):
        state.pending, state.suspect = needs.pending_of(spec, state), needs.is_suspect(spec, state)
        if needs.is_outdated(spec, state):
            state.outdated, state.finished, state.done = True, False, []
    drain = {}
    if is_needed and host.holds_node:
        drain = {"drained": bool(why := needs.why_drained(spec, state)), "drain_reason": why}
    if state.pending or drain:
        host.journal(pending=state.pending | drain)
    return is_needed


def refuse_if_ruled_out(host: Host, step: str) -> None:
    """By what the host has said of itself."""
    spec, state = host.spec, host.state
    if cause := proof.dead_end(spec, state):
        raise StepFailed(step, Reply(msg=cause))
    if state.has_cluster or spec.standalone:
        return
    if state.kubelet:
        raise refusal(step, "no_cluster", _IN_A_CLUSTER)
    if "recall" in state.taken and not state.answered and spec.reboots and not host.change.recover:
        raise StepFailed(step, Reply(msg=_PERHAPS_IN_A_CLUSTER, silent=True))


def check(host: Host) -> None:
    """Tries the seed, or the BMC and the host, before the first write."""
    spec, state, survey = host.spec, host.state, host.site.survey
    if spec.checks and spec.action == "upgrade":
        ibu.rehearse(host, "check_upgrade")
    elif spec.checks and spec.reboots:
        # A site that could not be planned will not start.
        if state.has_cluster:
            state.finished = survey is None or survey.failed or spec.node in survey.already_finished
        if not state.finished:
            power.check_reboot(host)
    if spec.action != "upgrade" and not (state.finished or state.is_down):
        trial_boot.check(host)
    # A version that is wrong for the cluster would be wrong for each host too.
    is_wrong = host.site.surveyor and host.site.surveyor.state.wrong_version
    if needs.installs_kubernetes(spec, state) and not (is_wrong or needs.is_out(state) or state.is_down):
        kubernetes.check(host)


def _can_survey(host: Host) -> bool:
    if host.spec.preset in (*ERRANDS, "audit"):
        return host.state.has_cluster
    return host.spec.preset == "preview" or (host.spec.preset == "maintain" and host.holds_node)


def _survey(host: Host) -> None:
    spec, state = host.spec, host.state
    if surveys(host):
        site.survey(host)
    # What an earlier run left half done explains a site that is unwell, and must be finished all the same.
    half_done = state.node.site_is_begun or needs.is_half_done(state) or spec.action == "upgrade"
    half_done |= any(peer.state.is_down for peer in host.site.hosts)
    if spec.checks_health and not (half_done or state.finished) and (surveys(host) or not state.has_cluster):
        site.glance_at_health(host)
