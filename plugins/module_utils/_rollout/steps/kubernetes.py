"""The steps over a host's own connection that install a version of Kubernetes, where maintain_tasks do not."""

from __future__ import annotations

from dataclasses import dataclass, field

from .. import needs
from ..host import Host, StepFailed
from ..progress import duration
from ..replies import FindingRow, Reply
from ..runtime import Place, Request


@dataclass(frozen=True)
class _Checked(Reply):
    installed_from: str = ""
    cautions: list[FindingRow] = field(default_factory=list)


def check(host: Host) -> None:
    """What stands in its way blocks the whole site."""
    reply = host.attempt(_request(host, "check"), _Checked)
    if reply.failed and not reply.blockers:
        raise StepFailed("check_kubernetes", reply)
    host.state.blockers += reply.blockers
    host.state.kubernetes_from = reply.installed_from
    host.state.kubernetes_cautions = reply.cautions


def stage(host: Host) -> None:
    if needs.installs_kubernetes(host.spec, host.state):
        reply = host.call(_request(host, "stage", "stage"), Reply)
        if reply.changed:
            host.tell(f"downloaded Kubernetes {host.spec.version} in {duration(reply.seconds)}")


def install(host: Host) -> None:
    """A node that was out when the run began has its downloads only now."""
    reply = host.call(_request(host, "install", "tasks", is_work=True), Reply)
    if reply.changed:
        host.tell(f"installed Kubernetes {host.spec.version} in {duration(reply.seconds)}")


def confirm(host: Host) -> None:
    """Once the Node reports the version."""
    if needs.installs_kubernetes(host.spec, host.state) and not host.check_mode:
        host.call(_request(host, "confirm", "tasks", is_work=True), Reply)


def _request(host: Host, step: str, phase: str = "", is_work: bool = False) -> Request:
    change = host.change
    options = {
        "step": step,
        "version": host.spec.version,
        "node": change.node,
        "has_version": not needs.lacks_version(host.spec, host.state),
        "source": change.kubernetes_source,
        "archives": change.kubernetes_images,
        "patches": change.kubernetes_patches,
        "discard_changes": change.kubernetes_discard_changes,
        "timeout": change.timeout,
    }
    return Request(f"{step}_kubernetes", "host_kubernetes", options, Place.HOST_AS_ROOT, phase, is_work)
