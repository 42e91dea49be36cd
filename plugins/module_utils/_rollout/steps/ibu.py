"""The steps of an image based upgrade."""

from __future__ import annotations

from dataclasses import dataclass, fields

from ..._nodes.records.finished import TESTS
from ..change import Options
from ..host import Host
from ..progress import duration
from ..replies import Reply
from ..runtime import Place, Request

# The upgrade's variables that are no option of the operation, or another one.
_NOT_PASSED_ON = (
    *("bastion", "state", "window", "test_tasks", "on_failed_test", "id", "report_dir"),
    *("pull_secret_file", "oadp_files", "extra_manifest_files"),
)
# The agent keeps the reason for a rollback in an annotation.
_LONGEST_REASON = 200


@dataclass(frozen=True)
class _Upgraded(Reply):
    outcome: str = ""
    version: str = ""
    stage: str = ""


def rehearse(host: Host, step: str) -> None:
    """Checks the seed and the cluster, and learns how far the upgrade has come."""
    request = Request(step, "ibu", _request_options(host), Place.UPGRADED_CLUSTER, is_rehearsal=True)
    _learn(host, host.call(request, _Upgraded))


def upgrade(host: Host) -> None:
    _learn(host, _change_stage(host, "upgrade", _request_options(host), is_work=True))
    if host.check_mode and host.state.upgrade == "upgraded":
        # The test plan would follow, and a failure there would be taken for real.
        host.state.upgrade = "planned"


def finalize(host: Host) -> None:
    _change_stage(host, "finalize", _cluster(host) | {"state": "finalized", "seed_version": host.state.version})


def roll_back(host: Host) -> None:
    options = {"state": "rolled_back", "reason": host.state.headline[:_LONGEST_REASON]}
    _change_stage(host, "roll_back", _cluster(host) | options | {"clean_up": host.change.upgrade.clean_up})


def disarm(host: Host) -> str:
    """Takes back a reboot that an earlier run has left armed. Returns held if a live run drives the upgrade."""
    upgrade = host.change.upgrade
    options = _cluster(host) | {
        "hub_kubeconfig": upgrade.hub_kubeconfig,
        "hub_context": upgrade.hub_context,
        "managed_cluster": upgrade.managed_cluster,
        "connect_timeout": upgrade.connect_timeout,
        "force": host.spec.preset == "restore" and host.change.presets.restore_force,
    }
    return host.call(Request("disarm", "ibu_restore", options, Place.UPGRADED_CLUSTER), Reply).status


def _change_stage(host: Host, step: str, options: Options, is_work: bool = False) -> _Upgraded:
    reply = host.call(Request(step, "ibu", options, Place.UPGRADED_CLUSTER, "upgrade", is_work), _Upgraded)
    if reply.changed:
        host.tell(f"{reply.outcome.replace('_', ' ')} after {duration(reply.seconds)}")
    return reply


def _learn(host: Host, reply: _Upgraded) -> None:
    state = host.state
    state.upgrade, state.version, state.pivoted = reply.outcome, reply.version, reply.stage in ("Upgrade", "Rollback")


def _cluster(host: Host) -> Options:
    upgrade = host.change.upgrade
    return {"kubeconfig": upgrade.kubeconfig, "context": upgrade.context, "timeout": upgrade.timeout}


def _request_options(host: Host) -> Options:
    upgrade = host.change.upgrade
    return {
        **{item.name: getattr(upgrade, item.name) for item in fields(upgrade) if item.name not in _NOT_PASSED_ON},
        **host.change.documents,
        "state": "upgraded" if upgrade.reboots else upgrade.state,
        "finalize": upgrade.state == "finalized" and TESTS not in host.spec.work,
        "window": upgrade.window if upgrade.reboots else None,
        "not_after": host.state.latest_start if host.spec.heeds_window else None,
    }
