"""The workflow of each playbook. Those that change no host are short enough to stand here."""

from __future__ import annotations

from collections.abc import Callable

from ..._operations.site_status import SiteStatus
from .. import status as table
from ..host import Host, StepFailed
from ..notices import Notifier
from ..replies import Reply
from ..rollout import Rollout
from ..runtime import Request, Stage
from ..state import FAILED, UNREACHABLE
from ..steps import site
from ..steps.common import cluster_of
from . import bans, look, rings
from .audit import audit
from .maintain import maintain
from .restore import restore


def maintain_and_tell(rollout: Rollout, notifier: Notifier) -> None:
    """Also the playbook rollback, whose hosts' specs say that the work goes back."""
    maintain(rollout, notifier)
    bans.spread(rollout)
    rings.spread_failures(rollout)


def preview(rollout: Rollout, notifier: Notifier) -> None:
    look.find_sites(rollout)
    look.plan_sites(rollout)
    rollout.judge_sites()
    rollout.enter(Stage.CLOSE)


def pause(rollout: Rollout, notifier: Notifier) -> None:
    """And unpause."""
    _at_each_site(rollout, site.set_pause)


def status(rollout: Rollout, notifier: Notifier) -> None:
    answers: dict[str, SiteStatus] = {}

    def ask(host: Host) -> None:
        options = cluster_of(host) | {"window": host.change.window, "hosts": [peer.name for peer in host.site.hosts]}
        result = host.perform(Request("status", "status_info", options))
        answers[host.site.name] = result.get("status") or SiteStatus(error=result["msg"])
        if result.get("failed"):
            host.conclude(UNREACHABLE if result.get("no_answer") else FAILED, result["msg"])
        else:
            _fail_for(table.troubles(result["status"]), host)

    _at_each_site(rollout, ask)
    for one in rollout.sites:
        if cause := next((host.state.message for host in one.hosts if host.state.message), ""):
            answers.setdefault(one.name, {"error": cause})
    plain_hosts = [host.name for host in rollout.hosts if host.site.name not in answers]
    rollout.run.runtime.say(table.table(answers, plain_hosts))


def _fail_for(troubles: dict[str, str], surveyor: Host) -> None:
    """The host that has asked also fails for a node that is not in the run."""
    hosts = {host.spec.node: host for host in surveyor.site.hosts}
    for node, cause in troubles.items():
        hosts.get(node, surveyor).fail(StepFailed("status", Reply(msg=cause)))


def _at_each_site(rollout: Rollout, errand: Callable[[Host], None]) -> None:
    look.find_sites(rollout)
    look.choose_surveyors(rollout)
    rollout.each(errand, filter(look.surveys, rollout.hosts))
    rollout.judge_sites()
    rollout.enter(Stage.CLOSE)


WORKFLOWS: dict[str, Callable[[Rollout, Notifier], None]] = {
    "maintain": maintain_and_tell,
    "upgrade": maintain,
    "preview": preview,
    "restore": restore,
    "audit": audit,
    "status": status,
    "pause": pause,
    "unpause": pause,
}
