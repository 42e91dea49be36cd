"""The workflow of each playbook. Those that change no host are short enough to stand here."""

from __future__ import annotations

from collections.abc import Callable

from ..._operations.site_status import SiteStatus
from .. import status as table
from ..host import Host
from ..notices import Notifier
from ..rollout import Rollout
from ..runtime import Request, Stage
from ..steps import site
from ..steps.common import cluster_of
from . import bans, look
from .maintain import maintain
from .restore import restore


def maintain_and_tell(rollout: Rollout, notifier: Notifier) -> None:
    """Also the playbook rollback, whose hosts' specs say that the work goes back."""
    maintain(rollout, notifier)
    bans.spread(rollout)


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

    _at_each_site(rollout, ask)
    for one in rollout.sites:
        cause = next((host.state.message for host in one.hosts if host.state.message), "It has no cluster to ask.")
        answers.setdefault(one.name, {"error": cause})
    rollout.run.runtime.say(table.table(answers))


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
    "status": status,
    "pause": pause,
    "unpause": pause,
}
