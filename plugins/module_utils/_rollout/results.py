"""What a step's result tells a run about its host. Pure."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .._core.data import Json, dig
from .._nodes.records.hold import is_same_change
from .._nodes.records.unproven import Unproven
from . import needs, proof
from .outline import FIRMWARE, Outline
from .seen import (
    BEHIND,
    CURRENT,
    DEFERRED,
    DONE,
    FAILED,
    PARKED,
    REFUSED,
    RESTORED,
    SKIPPED,
    TROUBLES,
    UNFINISHED,
    UNREACHABLE,
    Progress,
    Seen,
)
from .steps import FILE_OF, REMEMBER, THE_WORK, Stage, Step

# While a node waits for another run, its window is kept open, and its site may have halted.
_TAKEN_AGAIN = (
    *(Step.AWAIT_TURN, Step.SHOW_LIFE, Step.KEEP_WINDOW, Step.HEED_WINDOW, Step.HEED_PAUSE, Step.HEED_PLAN),
    *(Step.CHECK_HEALTH, Step.HEED_LATE_PAUSE, Step.ADMIT, Step.UNCORDON, Step.VERIFY_TASKS, Step.SOAK, Step.GIVE_BACK),
    Step.SETTLE,
)
# These speak of the whole site, which is judged as one.
OF_THE_SITE = (Step.SURVEY, Step.STATUS, Step.SET_PAUSE)
# A blocker in one of these leaves the host untouched.
_GATES = (Step.JUDGE_VARIABLES, Step.JUDGE_NEED, Step.HEED_PLAN, Step.CHECK_HEALTH, Step.ADMIT)
_REHEARSALS = (Step.CHECK_UPGRADE, Step.REHEARSE)
_HELD = "A running job holds it, so it was left alone. End that job first, or set restore_force to take it away."
_STILL_NEEDED = (
    "maintain_check_tasks still set maintain_needed after the work, so the work has not helped. "
    "Make them set it only while the host needs work, or correct maintain_tasks."
)
_PERHAPS_IN_A_CLUSTER = (
    "It does not answer, and no cluster is configured for it, so it may be a node that would not be drained. "
    "Check its connection. Set maintain_kubeconfig if it is a node, or maintain_cluster to false if it is none."
)
_IN_A_CLUSTER = (
    "A kubelet runs on it, but no cluster is configured for it, so it would not be drained. "
    "Set maintain_kubeconfig, and check that Ansible reads the file that sets it. "
    "Or set maintain_cluster to false to work on it undrained."
)


def after(change: Outline, seen: Seen, step: Step, result: Json) -> Seen:
    changed = seen.changed or (bool(result.get("changed")) and step not in _REHEARSALS)
    diff = seen.diff + dig(result, "diff", "prepared", default="")
    seen = replace(seen, taken=[*seen.taken, step], away="", changed=changed, diff=diff)
    if step in THE_WORK and not (step is Step.UPGRADE and result.get("no_answer") and not result.get("changed")):
        seen = replace(seen, worked=True)
    if step is Step.JUDGE_NEED:
        result = _against_the_host(change, seen)
    elif step is Step.RECALL and Step.ADMIT in seen.taken and not result.get("failed"):
        # A node that was out is asked only now.
        seen = replace(seen, **_told_by_the_host(result))
        result = _against_the_host(change, seen) or result
    elif step is Step.RECHECK and result.get("needed"):
        result = {"failed": True, "msg": _STILL_NEEDED}
    elif result.get("failed") and _can_do_without(step, change):
        result = {"silent": True}
    if step in (Step.CHECK_VERSION, Step.SURVEY_HEALTH) and result.get("blockers"):
        return replace(seen, blockers=[*seen.blockers, *result["blockers"]], order=result.get("order") or seen.order)
    if result.get("failed") and step not in (Step.FIND_NODE, *OF_THE_SITE):
        return _failed(change, seen, step, result)
    return replace(seen, **_learnt(change, seen, step, result))


def concluded(change: Outline, seen: Seen) -> Seen:
    """A host whose earlier work has not passed has failed, also where this run could not look at it again."""
    if seen.outcome == UNREACHABLE and seen.last.get("begun"):
        earlier = "Its work had begun in an earlier run, and it has not been seen well since."
        remedy = "Repair it, or leave it out of the run to let the other sites go on."
        return replace(seen, outcome=FAILED, suspect=True, message=f"{earlier} {remedy}\n{seen.message}")
    if seen.outcome == DEFERRED and seen.suspect:
        earlier = proof.doubt_about(change, seen)
        return replace(seen, outcome=FAILED, message=f"{earlier} It cannot be checked again now. {seen.message}")
    return seen


def turn_never_came(change: Outline, result: Json, waiting_for: str) -> Json:
    if paused := result.get("paused"):
        return result | {"status": DEFERRED, "deferral": f"Its site was paused {paused}."}
    message = f"Its turn did not come within maintain_turn_timeout ({change.turn_timeout} s)."
    cause = f"It was {waiting_for}." if waiting_for else "See which node is out with node_maintenance_info."
    return {"failed": True, "msg": f"{message} {cause} Finish or restore that work.", "blockers": ["turn_timeout"]}


def deferred_with(change: Outline, seen: Seen, peers: Iterable[Seen]) -> str:
    """Why a host whose turn has come is deferred as a peer was, if it is."""
    deferred = [peer for peer in peers if peer.outcome == DEFERRED and not needs.is_resumed(seen)]
    if deferred and change.version:
        return "A node that must get the new version first was deferred."
    # A pause that has outlasted one node's turn is not waited out again by each of the others.
    return next((peer.message for peer in deferred if peer.paused), "")


def lost(change: Outline, seen: Seen, step: Step) -> Seen:
    """The host has left the play, as Ansible could not reach it."""
    if change.action == "upgrade" and step is Step.TEST_TASKS:
        message = "It was upgraded, and its test plan could not reach it. The upgrade was left open."
    else:
        message = f"Ansible lost its connection during maintain_{FILE_OF.get(step, step)}."
        message = message if seen.away else "Ansible lost it."
    outcome = UNREACHABLE if step.stage < Stage.OPEN and not seen.has_cluster else UNFINISHED
    worked = seen.worked or (bool(seen.away) and step in THE_WORK)
    seen = replace(seen, away="", worked=worked, suspect=seen.suspect or needs.is_suspect(change, seen))
    return replace(seen, failed_at=step, outcome=outcome, message=f"{message} Check its connection.")


def _against_the_host(change: Outline, seen: Seen) -> Json:
    """The failure, if what the host has said of itself rules out this run."""
    if cause := proof.dead_end(change, seen):
        return {"failed": True, "msg": cause}
    if seen.kubelet and not (seen.has_cluster or change.standalone):
        return {"failed": True, "msg": _IN_A_CLUSTER, "blockers": ["no_cluster"]}
    is_unknown = Step.RECALL in seen.taken and not (seen.answered or seen.has_cluster or change.standalone)
    if is_unknown and change.reboots and not change.own_options.get("recover"):
        return {"failed": True, "msg": _PERHAPS_IN_A_CLUSTER, "silent": True}
    return {}


def _can_do_without(step: Step, change: Outline) -> bool:
    """Work that needs no login to the host, or no root there, is remembered by the report where the ledger fails."""
    return not change.asks_host and (step is Step.RECALL or (step in REMEMBER and change.uses_ledger))


def _told_by_the_host(result: Json) -> dict[str, Any]:
    told: dict[str, Any] = {
        "kubelet": bool(result.get("kubelet")),
        "answered": "kubelet" in result and not result.get("silent"),
    }
    if stored := result.get("unproven"):
        same = {key: stored[key] for key in ("id", "work", "checks", "failed", "why")}
        told["unproven"] = Unproven(**same, has_packages=bool(stored["packages"]))
    return told


def _judged(change: Outline, seen: Seen) -> dict[str, Any]:
    if not needs.is_needed(change, seen):
        if seen.behind:
            return {"outcome": BEHIND, "message": needs.lacking(seen.behind)}
        if seen.wanted is False:
            return {"outcome": CURRENT, "message": "maintain_check_tasks found nothing to do."}
        return {"outcome": CURRENT}
    learnt = {"pending": needs.pending_of(change, seen), "suspect": needs.is_suspect(change, seen)}
    if needs.is_outdated(change, seen):
        learnt |= {"outdated": True, "finished": False, "record": Progress()}
    return learnt


def _learnt(change: Outline, seen: Seen, step: Step, result: Json) -> dict[str, Any]:
    match step:
        case Step.LOCATE:
            nodes = result.get("nodes") or {}
            node = nodes.get(change.node, {})
            begun = any(other["change"] is not None for other in nodes.values())
            node = node | {"site_is_begun": begun, "ours": is_same_change(node.get("change") or "", change.id)}
            unproven = Unproven(**stored) if (stored := node.pop("unproven", None)) else None
            if not result["has_cluster"]:
                return {"site": seen.place, "node": node}
            node["id"] = result.get("id") or change.id
            return {"site": result["group"], "has_cluster": True, "node": node, "unproven": unproven}
        case Step.RECALL:
            return _told_by_the_host(result)
        case Step.CHECK_TASKS:
            return {"wanted": result.get("needed")}
        case Step.FIND_UPDATES:
            behind = result["pending"].get("behind") or []
            found = {"pending": seen.pending | result["pending"], "gets_packages": bool(result["pending"]["packages"])}
            return found | {"behind": behind} | _told_by_the_host(result)
        case Step.FIND_FIRMWARE:
            return {"pending": seen.pending | result["pending"]}
        case Step.JUDGE_NEED:
            return _judged(change, seen)
        case Step.LOOK_AT_PAUSE:
            return {"paused_at_first": result["paused"]}
        case Step.LOOK_AT_WINDOW:
            return {"closed": result["reason"]}
        case Step.OWE if result.get("silent"):
            return {"answered": False}
        case Step.REOPEN if seen.record.status == "leaving":
            return {"record": Progress(), "unproven": None, **_queued_again(seen)}
        case Step.REOPEN:
            kept = [part for part in seen.record.done if part == FIRMWARE]
            return {"record": replace(seen.record, done=kept), "unproven": None}
        case Step.INSTALL:
            versions = sorted(f"{row['name']} {row['new']}" for row in result.get("packages") or ())
            return {"installed": hashlib.sha256(repr(versions).encode()).hexdigest()[:16] if versions else ""}
        case Step.PROVE_UPDATES:
            return {"behind": result.get("behind") or []}
        case Step.CHECK_VERSION:
            return {"order": result["order"]}
        case Step.SEND_FIRMWARE | Step.DECIDE_REBOOT:
            return {"needs_reboot": result["reboot"]}
        case Step.HEED_PAUSE | Step.CHECK_HEALTH | Step.HEED_LATE_PAUSE:
            status = result["status"] if result.get("status") in ("waiting", DEFERRED) else ""
            learnt = {"record": replace(seen.record, status=status), "paused": result.get("paused", "")}
            return learnt | _waited(seen, result)
        case Step.PARK:
            return {"record": replace(seen.record, status=PARKED)}
        case Step.FIND_NODE:
            return {"nodes": [node["name"] for node in result.get("nodes", ())]}
        case Step.AWAIT_SURVEY | Step.AWAIT_TURN | Step.SHOW_LIFE | Step.LOOK_FOR_LIVE_RUNS:
            return result
        case Step.CHECK_BMC:
            return {"ticket": result["ticket"], "checks_host": result["ticket"]["uses_host"]}
        case Step.INTEND:
            return {"ticket": result["ticket"]}
        case Step.PREPARE_HOST:
            return {"before": result["before"]}
        case Step.CHECK_UPGRADE | Step.REHEARSE | Step.UPGRADE:
            pivoted = result.get("stage") in ("Upgrade", "Rollback")
            return {"upgrade": result["outcome"], "version": result.get("version") or "", "pivoted": pivoted}
        case Step.KEEP_WINDOW:
            return {"deferral": result["reason"], "latest_start": result["latest_start"]}
        case Step.HEED_WINDOW:
            # A canary that is done must not hold the others back.
            deferral = "" if seen.upgrade == "current" else result["reason"]
            return {"deferral": deferral, "latest_start": result["latest_start"]}
        case Step.ADMIT:
            learnt = {"record": Progress(result["status"], result["done"]), "paused": result.get("paused", "")}
            return learnt | _waited(seen, result)
        case Step.GIVE_BACK if seen.record.status == "leaving" and set(change.work) - set(seen.record.done):
            # The run that was cut off had been asked for less.
            return {"record": Progress(), "begun": False, **_queued_again(seen)}
        case Step.POWER_ON | Step.UNDO if result["status"] == PARKED:
            parked = f"It was parked {result['parked']}. Give restore maintain_id={result['id']} to uncordon it."
            return {"record": Progress(PARKED), "message": parked}
        case Step.POWER_ON | Step.UNDO:
            return {"record": Progress(result["status"])}
        case Step.DISARM if result.get("status") == "held" and change.preset == "restore":
            return {"record": Progress("held")}
        case Step.RELEASE_FOR_TESTS:
            return {"testing": result["testing"]}
        case Step.ROLL_BACK:
            return {"message": _with_remark(seen.message, "The upgrade was rolled back.")}
        case Step.END:
            return dict(zip(("outcome", "message"), _outcome(change, seen), strict=True))
    return {}


def _with_remark(message: str, remark: str) -> str:
    """On the first line, as the others may be a task's output."""
    first, newline, rest = message.partition("\n")
    return f"{first} {remark}{newline}{rest}"


def _waited(seen: Seen, result: Json) -> dict[str, Any]:
    if result.get("status") == "waiting":
        return _queued_again(seen)
    return {"deferral": result.get("deferral") or seen.deferral}


def _queued_again(seen: Seen) -> dict[str, Any]:
    return {"taken": [step for step in seen.taken if step not in _TAKEN_AGAIN]}


def _outcome(change: Outline, seen: Seen) -> tuple[str, str]:
    status = seen.record.status
    if change.preset == "restore":
        if status == "held":
            return REFUSED, _HELD
        if status == PARKED:
            return PARKED, seen.message
        return (RESTORED, "") if seen.changed else (SKIPPED, "There was nothing to undo on its node.")
    if status == PARKED:
        return PARKED, f"It stays cordoned until restore is given maintain_id={change.id}."
    if status == "finished":
        return SKIPPED, "Another run finished it."
    if status == "deferred" or (seen.deferral and not seen.begun):
        return DEFERRED, seen.deferral or "Its work would not fit the time left in the window."
    if change.action != "upgrade":
        return (BEHIND, needs.lacking(seen.behind)) if seen.behind else (DONE, "")
    if seen.upgrade == "deferred":
        return DEFERRED, "It is prepared, and its window ended before the Upgrade could start."
    still_open = " It can be rolled back until it is finalized." * (seen.upgrade == "upgraded" and not change.finalizes)
    return SKIPPED if seen.upgrade == "current" else DONE, f"It runs {seen.version}.{still_open}"


def _failed(change: Outline, seen: Seen, step: Step, result: Json) -> Seen:
    message = str(result["msg"])
    if step is Step.WITHDRAW:
        # It fails on purpose, with the first cause and with what became of the machine.
        return replace(seen, message=seen.message.replace(seen.headline, message, 1))
    if step is Step.FIND_UPDATES:
        seen = replace(seen, **_told_by_the_host(result))
    if step in (Step.NOTE_FAILURE, Step.RECORD_FAILURE):
        return seen
    if step is Step.LOCATE:
        message = "\n".join([*change.faults, message])
    elif step is Step.WINDOW_TEST_TASKS:
        message = f"The window's test plan failed, so circuits stay moved. {message}"
    elif step in (Step.VERIFY_TASKS, Step.SOAK):
        message = f"It is back in service, but a check failed. {message}"
    elif step is Step.TEST_TASKS and change.action == "upgrade" and not change.rolls_back:
        message = _with_remark(message, "The upgrade was left open.")
    if seen.outcome in TROUBLES:
        return replace(seen, message=seen.message if message in seen.message else f"{seen.message}\nThen: {message}")
    untouched = step in _GATES and not result.get("changed")
    outcome = REFUSED if untouched and result.get("blockers") else FAILED
    no_answer = result.get("no_answer") or (result.get("silent") and not seen.has_cluster)
    if no_answer and change.preset != "restore" and not (seen.worked or Step.ADMIT in seen.taken):
        outcome = UNREACHABLE
    suspect = seen.suspect or needs.is_suspect(change, seen)
    return replace(seen, failed_at=step, outcome=outcome, message=message, suspect=suspect)
