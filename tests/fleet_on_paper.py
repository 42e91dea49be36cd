"""The real engine over plain hosts that exist only as answers. Their sites and windows are judged for real."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from engine import Runtime, Tasks, part, rollout_of

OPEN, CLOSED = timedelta(minutes=-5), timedelta(hours=5)


def nightly(start, **more):
    begins = datetime.now(UTC) + start
    return {"name": "night", "start": f"{begins:%H:%M}", "duration": "2h", "timezone": "UTC", "repeat": "daily", **more}


@dataclass
class PaperHost:
    site: str
    window: dict | None = None
    has_update: bool = True
    answers: bool = True
    fails: bool = False
    steps: list = field(default_factory=list)

    def answer(self, step):
        self.steps.append(step)
        if not self.answers:
            return {"failed": True, "silent": True, "msg": "It does not answer."}
        if step == "install" and self.fails:
            return {"failed": True, "msg": "dpkg has failed."}
        packages = [{"name": "app", "old": "1", "new": "2"}] if self.has_update else []
        if step == "install":
            self.has_update = False
            return {"packages": packages, "changed": bool(packages)}
        return {"pending": {"packages": packages}} if step == "check" else {}


class PaperFleet(Runtime):
    def __init__(self, **hosts):
        super().__init__()
        self.hosts, self.chat = hosts, []

    def perform(self, host, request, *more):
        if request.operation in ("host_updates", "trial_boot"):
            return self.hosts[host].answer(request.step)
        return super().perform(host, request, *more)

    def notify(self, message):
        self.chat.append(message)

    def run(self, preset="maintain", **variables):
        """Each host's state at the end. `chat` has the messages of this run alone."""
        given = {
            name: {"maintain_packages": "all", "maintain_site": host.site, "maintain_window": host.window, **variables}
            for name, host in self.hosts.items()
        }
        self.chat, rollout = [], rollout_of(preset, given, self, Tasks(), "holder")
        notifier = part("notices").Notifier(rollout)
        part("workflows.presets").WORKFLOWS[preset](rollout, notifier)
        notifier.end()
        return {host.name: host.state for host in rollout.hosts}

    def outcomes(self, preset="maintain", **variables):
        return [state.outcome for state in self.run(preset, **variables).values()]
