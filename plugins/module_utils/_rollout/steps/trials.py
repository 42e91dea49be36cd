"""The steps of a host in the rings of maintain_packages_min_age."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..._core.data import listing
from ..._core.errors import Finding
from ..._patching.ledger import Trial
from ..._patching.trials import Version
from .. import proof
from ..host import Host, StepFailed
from ..proof import Check
from ..replies import Reply
from ..rings.allowance import Allowance
from . import updates

_CHECK_OF = {"trial_test_tasks": Check.TESTS, "trial_verify_tasks": Check.VERIFY}


def ask_bystander(host: Host) -> None:
    """A host that maintain_check_tasks leave alone may be a canary already, and may work on a later night."""
    state = host.state
    if not state.standing:
        updates.find_updates(host)
        state.pending, state.behind = {}, []


def allow(host: Host, allowance: Allowance | None) -> None:
    state = host.state
    state.versions, state.waits = (allowance.versions, allowance.reasons) if allowance else (None, {})
    if state.behind:
        updates.note_behind(host, state.behind)


def tell(host: Host, trials: Sequence[Trial], downloads: Sequence[Version]) -> None:
    """Writes the trials into its ledger, and downloads those versions ahead."""
    versions = [{"name": name, "new": version} for name, version in downloads]
    rows = [row._asdict() for row in trials]
    request = updates.request_for(host, "learn_of_trials", trials=rows, versions=versions, approved_packages=None)
    host.call(request, Reply)
    host.state.standing = host.state.standing and replace(host.state.standing, trials=tuple(trials))


def blame(host: Host, versions: Sequence[Version], failure: StepFailed) -> None:
    """Records that a check has failed while these versions were on trial."""
    named = listing(f"{name} {version}" for name, version in versions)
    why = f"A check failed during the trial of {named}. {failure.message.partition(chr(10))[0]}"
    checks = proof.checks_from(_CHECK_OF.get(failure.step, Check.HEALTH), host.spec) or [Check.PROOF]
    rows = [{"name": name, "new": version} for name, version in versions]
    host.call(updates.request_for(host, "blame", versions=rows, checks=checks, why=why), Reply)
    remedy = "Its checks run again in its turn. If they pass then, the trial begins anew."
    host.journal(cautions=[Finding("trial_failed", f"Host {host.name}", why, remedy).as_dict()])
    host.tell(f"caution: {why}")
