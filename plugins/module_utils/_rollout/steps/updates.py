"""The steps over a host's own connection that concern its packages and its ledger."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from typing import TypedDict

from ..._core.data import Json
from ..._nodes.records.finished import NEEDS_REBOOT, REBOOT_IF_NEEDED
from ..._nodes.records.unproven import Unproven
from ..._patching.installing import NOT_PROVED
from ..._patching.open_fixes import FixRow
from ..._patching.trials import Standing
from .. import approval, needs, proof
from ..change import Options
from ..host import Host, StepFailed
from ..progress import counted, duration
from ..proof import Check
from ..replies import BanRow, BehindRow, FindingRow, GoingBack, PackageRow, Pending, Reply, Versions, from_json
from ..runtime import Place, Request
from ..spec import ACTION, PACKAGES
from ..state import OpenFix
from .common import FAILURE_TIMEOUT, held_node_of

# The check that has failed when one of these steps has. For any other step, the work itself has.
_CHECK_OF = {
    "prove": Check.PROOF,
    "test_tasks": Check.TESTS,
    "recheck": Check.CHECK_TASKS,
    "verify_tasks": Check.VERIFY,
    "soak": Check.HEALTH,
}
_BY_REQUEST = "the playbook rollback was run"


class _LedgerEntry(TypedDict):
    id: str
    work: str
    checks: list[str]
    failed: bool
    why: str
    packages: object


@dataclass(frozen=True)
class TakenBack(Reply):
    # What is put back or removed by now, from the failed version to the one before.
    packages: list[PackageRow] = field(default_factory=list)
    # The packages of the work that are still installed, and why any that were to go are among them.
    left: list[str] = field(default_factory=list)
    why_left: str = ""


@dataclass(frozen=True)
class StillOpen(Reply):
    open_fixes: list[FixRow] | None = None
    reboot_pending: bool | None = None


@dataclass(frozen=True)
class _Recalled(StillOpen):
    kubelet: bool | None = None
    unproven: _LedgerEntry | None = None
    pending: Pending = field(default_factory=Pending)
    has_trial: bool = False
    standing: Json | None = None
    bans: list[BanRow] = field(default_factory=list)
    going_back: GoingBack | None = None
    # For the playbook rollback.
    change: str = ""
    kernel_to_return_to: str = ""


@dataclass(frozen=True)
class _Staged(Reply):
    cautions: list[FindingRow] = field(default_factory=list)


@dataclass(frozen=True)
class _Installed(Reply):
    packages: list[PackageRow] = field(default_factory=list)


@dataclass(frozen=True)
class _RebootNeed(Reply):
    reboot: bool = False
    reason: str = ""


@dataclass(frozen=True)
class _Proven(StillOpen):
    kernel: Versions | None = None
    behind: list[BehindRow] = field(default_factory=list)


def recall(host: Host) -> bool:
    """Asks for the host's ledger and its kubelet. Returns whether that worked."""
    request = request_for(host, "recall")
    if host.spec.asks_host:
        reply = host.call(request, _Recalled)
    else:
        # Work that needs no login to the host, or no root there, is remembered by the report where the ledger fails.
        reply = host.attempt(replace(request, place=Place.HOST), _Recalled)
    _take_its_word(host, _Recalled() if reply.failed else reply)
    return not reply.failed


def find_updates(host: Host, refresh: bool = True) -> None:
    """Also refreshes the package lists, which no later step does. For the playbook rollback, it finds what would go."""
    if host.spec.takes_back:
        request = _way_back_request(host, "check")
    else:
        may_serve = host.spec.drain == "if_needed" and host.may_stay_in_service
        foresee, standing = host.spec.preset == "preview", host.spec.is_in_rings
        request = request_for(host, "check", refresh=refresh, foresee=foresee, standing=standing, may_serve=may_serve)
    reply = host.attempt(request, _Recalled)
    _take_its_word(host, reply)
    note_what_is_open(host, reply)
    if reply.failed:
        is_refusal = any(blocker["code"] == "packages_not_approved" for blocker in reply.blockers)
        raise StepFailed("check", reply, is_gate=host.spec.takes_back or is_refusal)
    host.state.standing = Standing.of(reply.standing) if reply.standing else None
    host.state.change_to_take_back, host.state.has_trial = reply.change, reply.has_trial
    host.state.pending = host.state.pending | reply.pending
    note_behind(host, reply.pending.get("behind") or [])


def note_behind(host: Host, behind: list[BehindRow]) -> None:
    """The host knows only that a version is not proved, and the rings know why."""
    state = host.state
    state.behind = [
        row | {"reason": state.waits.get(row["name"], row["reason"])} if row["reason"] == f"{NOT_PROVED} it" else row
        for row in behind
    ]
    if "behind" in state.pending and "prove" not in state.taken:
        state.pending["behind"] = state.behind


def download(host: Host) -> None:
    """Also keeps the old packages. A way back needs no download."""
    if host.spec.takes_back or needs.why_going_back(host.spec, host.state):
        return
    request = request_for(host, "stage", "stage")
    if (reply := host.call(request, _Staged)).changed:
        host.tell(f"downloaded its updates in {duration(reply.seconds)}")
    for caution in reply.cautions:
        host.tell(f"caution: {caution['message']}")


def install(host: Host) -> None:
    if host.spec.takes_back:
        take_back(host, kernel_only=False, why=_BY_REQUEST)
        if host.check_mode:
            for row in host.state.pending.get("packages") or ():
                fate = f"put back {row['name']} {row['new']}" if row["new"] else f"remove {row['name']} {row['old']}"
                host.printer.tell(f"would {fate}")
        return
    request = request_for(host, "install", "packages", True, may_serve=host.state.in_service)
    reply = host.call(request, _Installed)
    host.state.installed = sorted(f"{row['name']} {row['new']}" for row in reply.packages) or host.state.installed
    if reply.changed or not reply.packages:
        host.tell(f"installed {counted(len(reply.packages), 'package')} in {duration(reply.seconds)}")


def take_back(host: Host, kernel_only: bool, why: str = "") -> TakenBack:
    """Puts back what the unproven work has replaced, and removes what it has added, but never the running kernel."""
    if not (PACKAGES in host.spec.asked or host.state.trial.known):
        return TakenBack()
    request = request_for(host, "take_back", "packages", is_work=True, kernel_only=kernel_only, why=why)
    if (reply := host.call(request, TakenBack)).changed:
        host.tell(f"took back {counted(len(reply.packages), 'package')} in {duration(reply.seconds)}")
    return reply


def remove_untried_kernel(host: Host) -> TakenBack:
    return host.call(request_for(host, "remove_untried_kernel", "packages"), TakenBack)


def was_going_back(host: Host) -> str:
    """Why an earlier run began to take its work back, if that has not ended well."""
    if PACKAGES in host.spec.asked and not host.spec.takes_back and not host.state.taken & {"check", "recall"}:
        recall(host)
    return needs.why_going_back(host.spec, host.state)


def kernel_to_return_to(host: Host) -> str:
    """For the playbook rollback: the release that ran before the change, if the running kernel is to go."""
    if not host.spec.takes_back:
        return ""
    return host.call(_way_back_request(host, "find_kernel"), _Recalled).kernel_to_return_to


def tell_of_bans(host: Host) -> None:
    """Writes what other hosts have taken back into its ledger. It is no fault of the host if that fails."""
    host.perform(request_for(host, "learn", timeout=min(host.change.timeout, FAILURE_TIMEOUT)))


def needs_reboot(host: Host) -> bool:
    """Also makes sure that the host could boot."""
    reply = host.call(request_for(host, "reboot_check", is_work=True), _RebootNeed)
    host.tell(f"needs a reboot: {reply.reason}" if reply.reboot else "needs no reboot")
    # In check mode, the host has not had its updates.
    return reply.reboot or (host.check_mode and bool(host.state.pending.get("reboot_expected")))


def check_boot_files(host: Host) -> None:
    host.call(request_for(host, "boot_check", is_work=True), Reply)


def prove(host: Host) -> None:
    """Reads back what the host runs, and what it still lacks."""

    def has_new_kernel(kernel: Versions | None) -> bool:
        return kernel is not None and kernel["old"] != kernel["new"]

    def report(result: Json) -> Json:
        is_news = PACKAGES in host.spec.asked or has_new_kernel(result.get("kernel"))
        return result if is_news else result | {"kernel": None}

    if host.check_mode:
        return
    asked: Options = {"packages": "none"} if host.spec.takes_back else {}
    reply = host.attempt(request_for(host, "prove", "tests", is_work=True, **asked), _Proven, report)
    note_what_is_open(host, reply)
    if reply.failed:
        host.journal(behind=host.state.behind)
        raise StepFailed("prove", reply)
    note_behind(host, (_not_taken_back(host) if host.spec.takes_back else []) + reply.behind)
    host.journal(behind=host.state.behind)
    if reply.kernel and has_new_kernel(reply.kernel):
        host.tell(f"runs kernel {reply.kernel['new']}")


def find_what_has_come_since(host: Host) -> None:
    """For a node that was out when the run began, and whose package lists are therefore those of an earlier run."""
    if PACKAGES not in host.spec.asked or host.spec.takes_back or host.check_mode or "check" in host.state.taken:
        return
    # Its work has passed, so a mirror that is down does not fail it.
    result = host.perform(request_for(host, "check", refresh=True, approved_packages=None))
    reply = from_json(_Recalled, result)
    note_what_is_open(host, reply)
    if reply.failed:
        unknown = BehindRow(name="fresh package lists", version="", reason=reply.msg.partition("\n")[0].rstrip("."))
        note_behind(host, [*host.state.behind, unknown])
    else:
        reason = "this run has only finished earlier work on it"
        newer = [row for row in reply.pending.get("packages") or () if row["new"]]
        offered = [BehindRow(name=row["name"], version=row["new"] or "", reason=reason) for row in newer]
        note_behind(host, [*offered, *(reply.pending.get("behind") or ())])
    host.journal(behind=host.state.behind)


def note_what_is_open(host: Host, reply: StillOpen) -> None:
    """What the host has not said this time stays as it was."""
    if reply.open_fixes is not None:
        now = time.time()
        host.state.open_fixes = [
            OpenFix(row["name"], row["installed"], row["version"], row["security"], now - row["age"])
            for row in reply.open_fixes
        ]
    if reply.reboot_pending is not None:
        host.state.reboot_pending = reply.reboot_pending


def wait_for_install(host: Host) -> None:
    host.call(request_for(host, "await_install"), Reply)


def mark_unproven(host: Host) -> None:
    """Before the work, so that a later run knows of it if its checks never pass."""
    if proof.is_remembered(host.spec, host.state):
        checks = proof.checks_of(host.spec)
        entry: Options = {"step": "begin", "checks": checks, "by_request": host.spec.takes_back}
        if not _remember(host, "mark_unproven", checks, entry):
            host.state.answered = False


def mark_proven(host: Host) -> None:
    if host.spec.takes_back:
        mark_rolled_back(host, _BY_REQUEST)
    elif proof.is_remembered(host.spec, host.state):
        _remember(host, "mark_proven", [], {"step": "settle", "checks": list(Check), "passed": True})


def mark_rolled_back(host: Host, why: str) -> None:
    """The host has passed on what it ran before. Its ledger bans the versions that went."""
    spec, state = host.spec, host.state
    is_remembered, uses_ledger = proof.is_remembered(spec, state), needs.uses_ledger(spec, state)
    if is_remembered and not uses_ledger:
        _remember(host, "mark_proven", [], {})
    # A reboot alone may have taken back the kernel that an earlier change had installed.
    if not ((is_remembered and uses_ledger) or "take_back" in state.taken):
        return
    request = request_for(host, "settle_back", checks=proof.passed_on_the_way_back(spec), why=why)
    # Under that name, as no later failure counts against the work either.
    request = replace(request, step="mark_proven")
    reply = host.call(request, _Recalled) if spec.asks_host else host.attempt(request, _Recalled)
    state.bans, state.going_back = _named(host, reply.bans), None


def mark_failed(host: Host, step: str) -> None:
    """Notes which check has failed, unless the failure came before the work or after its proof."""
    state = host.state
    has_record = "mark_unproven" in state.taken or (state.worked and (needs.is_out(state) or state.unproven))
    if has_record and step != "mark_unproven" and "mark_proven" not in state.taken:
        if not proof.is_remembered(host.spec, state):
            return
        checks = proof.checks_from(_CHECK_OF.get(step, Check.WORK), host.spec)
        entry = {"step": "settle", "checks": checks, "passed": False, "why": state.headline}
        _remember(host, "mark_failed", checks, entry, failed=True)


def _remember(host: Host, step: str, owed: list[Check], entry: Options, failed: bool = False) -> bool:
    """Writes `entry` to the host's ledger, or else the checks that are `owed` to its Node. False if that failed."""
    spec = host.spec
    timeout = min(host.change.timeout, FAILURE_TIMEOUT) if failed else host.change.timeout
    if uses_ledger := needs.uses_ledger(spec, host.state):
        options = entry | {"id": spec.id, "by": host.run.user, "work": spec.fingerprint, "timeout": timeout}
        request = Request(step, "host_updates", options, Place.HOST_AS_ROOT)
    else:
        why = host.state.headline if failed else ""
        unproven = {"work": spec.fingerprint, "checks": owed, "failed": failed, "why": why}
        request = Request(step, "node_progress", held_node_of(host) | {"unproven": unproven, "timeout": timeout})
    can_do_without = failed or (uses_ledger and not spec.asks_host)
    reply = host.attempt(request, Reply) if can_do_without else host.call(request, Reply)
    return not (reply.failed or reply.silent)


def _allowed(host: Host) -> list[dict[str, str]] | None:
    """A removal comes only with the package that replaces it, so it needs no trial of its own."""
    state = host.state
    if state.versions is None:
        return None
    removals = [{"name": name} for name in (state.standing.removed if state.standing else ())]
    return [*({"name": name, "new": version} for name, version in state.versions), *removals]


def _not_taken_back(host: Host) -> list[BehindRow]:
    pending = host.call(_way_back_request(host, "prove"), _Recalled).pending
    still = [
        BehindRow(name=row["name"], version=row["new"] or "(removed)", reason="it is not back as it was")
        for row in pending.get("packages") or ()
    ]
    return [*still, *(pending.get("behind") or ())]


def _named(host: Host, bans: list[BanRow]) -> list[BanRow]:
    return [ban | {"host": ban["host"] or host.name} for ban in bans]


def _way_back_request(host: Host, step: str) -> Request:
    trial = host.state.trial
    # Only a trial boot can start another kernel than the default.
    may_change_kernel = host.change.trial_boot and (trial.can_try or not trial.is_known)
    return replace(request_for(host, "find_way_back", may_change_kernel=may_change_kernel), step=step)


def _take_its_word(host: Host, reply: _Recalled) -> None:
    host.state.kubelet = bool(reply.kubelet)
    host.state.answered = reply.kubelet is not None and not reply.silent
    host.state.bans, host.state.going_back = _named(host, reply.bans), reply.going_back
    if entry := reply.unproven:
        has_packages = bool(entry["packages"])
        host.state.unproven = Unproven(
            entry["id"], entry["work"], entry["checks"], entry["failed"], entry["why"], has_packages
        )


def request_for(host: Host, step: str, phase: str = "", is_work: bool = False, **more: object) -> Request:
    change, spec, state = host.change, host.spec, host.state
    # In this run, or in the one that it finishes.
    rebooted = "intend" in state.taken or NEEDS_REBOOT in state.done or (ACTION in state.done and spec.reboots)
    options = {
        "step": step,
        "id": spec.id,
        "by": host.run.user,
        "work": spec.fingerprint,
        "remember": spec.preset == "maintain",
        "rebooted": rebooted,
        "packages": change.packages or "none",
        "exclude": change.packages_exclude,
        "approved_packages": approval.packages_of(host.approved),
        "versions": _allowed(host),
        "staged": "stage" in state.taken,
        "bans": state.bans_of_others,
        "by_request": spec.takes_back,
        "change": change.id or None,
        "reboot": spec.reboots,
        "reboot_check": change.reboot_check if change.action == REBOOT_IF_NEEDED else None,
        "timeout": change.timeout,
    }
    return Request(step, "host_updates", options | more, Place.HOST_AS_ROOT, phase, is_work)
