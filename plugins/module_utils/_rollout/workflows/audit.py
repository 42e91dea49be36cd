"""The workflow of the playbook audit: each host and each cluster is asked, whatever the others answer."""

from __future__ import annotations

import time
from datetime import datetime

from ..._patching.bans import Ban, joined
from ..._patching.inspection import NEEDS_REBOOT, Inspection
from .. import audit as rules
from ..audit import Answers, HostAudit
from ..host import Host
from ..notices import Notifier
from ..rollout import Rollout
from ..runtime import Place, Request, Stage
from ..state import OpenFix
from ..steps.common import AUDIT_TIMEOUT, cluster_of
from . import look


def audit(rollout: Rollout, notifier: Notifier) -> None:
    look.find_sites(rollout)
    answers = {host: Answers(host.change.packages or "none") for host in rollout.hosts}
    for host in rollout.hosts:
        # Its variables are wrong, or its cluster does not answer.
        answers[host].unread += [" ".join(host.state.message.split())] if host.state.outcome else []
    look.choose_surveyors(rollout)
    rollout.each(lambda host: _ask_cluster(host, answers), filter(look.surveys, rollout.hosts))
    rollout.each(lambda host: _ask_host(host, answers[host]), [h for h in rollout.hosts if not h.spec.faults])
    _share_bans(answers)

    runtime = rollout.run.runtime
    earlier = runtime.earlier_audit()
    rows = {h: rules.row_of(h.name, h.state.site_name, answers[h], earlier.get(h.name)) for h in rollout.hosts}
    for host, row in rows.items():
        _conclude(host, row, answers[host].host.is_stale)
    runtime.keep_audit(rules.worst_first(rows.values()))
    rollout.enter(Stage.CLOSE)


def _ask_cluster(host: Host, answers: dict[Host, Answers]) -> None:
    options = cluster_of(host) | {"timeout": min(host.change.timeout, AUDIT_TIMEOUT)}
    result = host.perform(Request("node_histories", "node_histories", options))
    for peer in host.site.hosts:
        if result.get("failed"):
            answers[peer].unread.append(result["msg"])
        elif peer.spec.node in result["nodes"]:
            answers[peer].node = result["nodes"][peer.spec.node]
        else:
            answers[peer].unread.append(f"Its cluster has no node {peer.spec.node}. Check maintain_node.")


def _ask_host(host: Host, answers: Answers) -> None:
    change = host.change
    options = {
        "step": "inspect",
        "packages": answers.looked_for,
        "exclude": change.packages_exclude,
        "reboot_check": change.reboot_check,
        "timeout": change.timeout,
    }
    result = host.perform(Request("inspect", "host_updates", options, Place.HOST_AS_ROOT))
    answers.time = time.time()
    if result.get("silent"):
        answers.silence = " ".join(result["msg"].split())
    elif result.get("failed"):
        answers.unread.append(" ".join(result["msg"].split()))
    else:
        answers.host = Inspection(**result["inspection"])


def _share_bans(answers: dict[Host, Answers]) -> None:
    told = (Ban(**row | {"host": row["host"] or host.name}) for host, one in answers.items() for row in one.host.bans)
    taken_back = joined(told)
    for host, one in answers.items():
        if one.host.fixes and (of_others := [ban for ban in taken_back if ban.host != host.name]):
            one.host.fixes = rules.with_bans(one.host.fixes, of_others, host.change.packages_exclude or ())


def _conclude(host: Host, row: HostAudit, is_stale: bool) -> None:
    state = host.state
    state.answered, state.reboot_pending = row["answered"], row["reboot_pending"]
    if row["fixes"] is not None and not is_stale:
        # As a maintenance counts them, so that the metrics of the two agree.
        state.open_fixes = [
            OpenFix(fix["name"], fix["installed"], fix["version"], fix["security"], _seconds(fix["since"]))
            for fix in row["fixes"]
            if fix["state"] != NEEDS_REBOOT
        ]
    host.conclude(row["outcome"], row["message"])


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()
