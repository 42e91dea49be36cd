"""Whether a host has anything to be done, from what it was asked. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._core.data import listing
from .._nodes.records.finished import NEEDS_REBOOT, PARK, REBOOT_IF_NEEDED, has_other_digest, with_digest
from .._patching import image_based
from . import proof
from .replies import BehindRow, Pending
from .spec import FIRMWARE, GOING_BACK, PACKAGES, TASKS, HostSpec
from .state import DEFERRED, TROUBLES, HostState


def is_out(state: HostState) -> bool:
    """A node that is in a maintenance already may be rebooting, so it is asked nothing, and is never current."""
    return state.node.change is not None


def is_resumed(state: HostState) -> bool:
    """Whether it is this change that has begun its node."""
    return state.begun and state.node.ours


def is_half_done(state: HostState) -> bool:
    """Without a cluster, only the report knows that an earlier run of this change has worked on the host."""
    return not state.has_cluster and state.earlier.begun


def may_be_rebooting(spec: HostSpec, state: HostState) -> bool:
    return spec.action_part not in state.done and (spec.action == "reboot" or NEEDS_REBOOT in state.done)


def awaits_window(spec: HostSpec, state: HostState) -> bool:
    """Whether a node that an earlier run began is left for its window, as patching it may still install or reboot."""
    if PACKAGES not in spec.asked or spec.takes_back or not holds_node(spec, state):
        return False
    node = state.node
    is_past_its_work = PACKAGES in node.done and (not spec.reboots or node.restarting or spec.action_part in node.done)
    return node.failed or node.in_service or GOING_BACK in node.done or not is_past_its_work


def is_stranded(state: HostState, peers: Iterable[HostState]) -> bool:
    """Whether a run that was cut off has left its node cordoned, and no failure at its site tells of that."""
    is_left = is_resumed(state) and not (state.node.in_service or state.node.failed)
    return is_left and not any(peer.outcome in TROUBLES for peer in peers)


def holds_node(spec: HostSpec, state: HostState) -> bool:
    return state.has_cluster and spec.action != "upgrade"


def why_drained(spec: HostSpec, state: HostState) -> str:
    """Empty if its node stays in service, for all that is known by now."""
    if is_out(state) and not state.node.in_service:
        return "its drain has begun"
    if state.is_down:
        return "it is down"
    if spec.drain != "if_needed":
        return "maintain_drain is always" if spec.drain == "always" else ""
    pending = state.pending
    reasons = {
        "it is rebooted": spec.action == "reboot",
        "it is parked": PARK in spec.asked,
        "its Kubernetes is upgraded": installs_kubernetes(spec, state),
        "it runs maintain_tasks": "tasks" in spec.files and not skips_tasks(spec, state),
        "it gets firmware": pending.get("firmware") or (FIRMWARE in spec.asked and is_out(state)),
        "an update is taken back": spec.takes_back or why_going_back(spec, state),
        "a trial boot is not over": state.has_trial,
        "a reboot is expected": spec.reboots and pending.get("reboot_expected"),
        "maintain_check_tasks ask for work": state.wanted,
        "no packages are asked for": not spec.asks_host,
    }
    return next((why for why, holds in reasons.items() if holds), pending.get("drain_reason", ""))


def uses_ledger(spec: HostSpec, state: HostState) -> bool:
    """Whether its unproven work is kept in its own ledger, and not on its Node."""
    # Whether a reboot is needed can be asked without root, which the ledger needs.
    return not state.has_cluster or (spec.asks_host and (spec.become or PACKAGES in spec.asked))


def is_recalled(spec: HostSpec, state: HostState) -> bool:
    """Whether a host without a cluster is asked for its ledger and its kubelet, as nothing else would ask it."""
    if state.has_cluster or spec.asks_host or spec.action == "upgrade":
        return False
    if spec.checks:
        has_questions = not spec.standalone or bool(proof.checks_of(spec))
        return has_questions and (spec.reboots or any(name != "window_test_tasks" for name in spec.files))
    return spec.preset == "preview" and "check_tasks" in spec.files


def deferred_with(spec: HostSpec, state: HostState, peers: Iterable[HostState]) -> str:
    """Why a host whose turn has come is deferred as a peer was, if it is."""
    deferred = [peer for peer in peers if peer.outcome == DEFERRED and not is_resumed(state)]
    if deferred and spec.version:
        return "A node that must get the new version first was deferred."
    # A pause that has outlasted one node's turn is not waited out again by each of the others.
    return next((peer.message for peer in deferred if peer.paused), "")


def lacks_version(spec: HostSpec, state: HostState) -> bool:
    return bool(spec.version) and (state.node.kubelet != spec.version or bool(state.node.older_control_plane))


def skips_tasks(spec: HostSpec, state: HostState) -> bool:
    """The user's tasks install the version, so a node that has it, and needs only other work, does without them."""
    return bool(spec.version) and not (lacks_version(spec, state) or is_out(state) or state.wanted)


def installs_kubernetes(spec: HostSpec, state: HostState) -> bool:
    return spec.upgrades_kubernetes and (lacks_version(spec, state) or is_out(state))


def pending_of(spec: HostSpec, state: HostState) -> Pending:
    if not lacks_version(spec, state):
        return state.pending
    old = state.node.older_control_plane or state.node.kubelet
    return state.pending | {"kubernetes": {"old": old, "new": spec.version}}


def is_needed(spec: HostSpec, state: HostState) -> bool:
    if spec.takes_back:
        return PACKAGES in _observed(spec, state) or (is_out(state) and state.node.ours)
    if is_out(state) or is_half_done(state) or proof.owed(spec, state) or why_going_back(spec, state):
        return True
    if state.has_trial:
        return True
    if state.wanted is not None:
        return state.wanted
    return _is_for_every_node(spec) or bool(_observed(spec, state))


def why_going_back(spec: HostSpec, state: HostState) -> str:
    """Why an earlier run began to take work back, if this run is to finish that."""
    if spec.takes_back or PACKAGES not in spec.asked or not (begun := state.going_back):
        return ""
    # Where the old packages have failed too, an update is the only hope.
    return "" if begun["in_vain"] and state.pending.get("packages") else begun["why"] or "its work had failed"


def is_outdated(spec: HostSpec, state: HostState) -> bool:
    """Whether the host is seen to need again what it has done under this id. An id covers only the work that it did."""
    if (done := state.node.finished if state.has_cluster else state.earlier.work) is None:
        return False
    again = [step for step in _observed(spec, state) if step in done or not done]
    asked_again = state.wanted or proof.owed(spec, state) or why_going_back(spec, state)
    return bool(again or asked_again) or has_other_digest(done, TASKS, spec.tasks_digest)


def is_stale(spec: HostSpec, state: HostState) -> bool:
    """Whether a step that an earlier run did on its half done node is no longer what is asked for."""
    if spec.takes_back:
        # The steps are those of the change itself, unless its packages are on their way back.
        is_ours = state.pending.get("interrupted") and not state.pending.get("packages")
        return is_out(state) and bool(state.done) and not is_ours
    newer = PACKAGES in state.done and is_out(state) and bool(state.pending.get("packages")) and not spec.plan
    return newer or has_other_digest(state.done, TASKS, spec.tasks_digest)


def is_suspect(spec: HostSpec, state: HostState) -> bool:
    """Whether work of this kind has begun on the host in an earlier run, and has not passed."""
    if proof.owed(spec, state) or why_going_back(spec, state):
        return True
    if state.node.worked:
        alike = {PACKAGES} & set(spec.work) | {with_digest(TASKS, spec.tasks_digest)}
        return bool(state.node.ours or alike.intersection(state.node.done))
    # The host's own word counts, where it has given one.
    has_spoken = state.answered if spec.asks_host else state.has_cluster
    return state.last.begun and not has_spoken


def lacking(behind: list[BehindRow]) -> str:
    """Each reason once, with all that it holds back."""
    reasons: dict[str, list[str]] = {}
    for row in behind:
        what = "a reboot" if row["name"] == "reboot" else f"{row['name']} {row.get('version') or ''}".strip()
        reasons.setdefault(row["reason"].rstrip("."), []).append(what)
    return " ".join(f"It lacks {listing(names)}: {reason}." for reason, names in reasons.items())


def faults_of(spec: HostSpec, state: HostState) -> Iterator[str]:
    """What is wrong with the variables, now that it is known what the host is."""
    yield from spec.faults
    if spec.preset not in ("maintain", "preview") or spec.faults:
        return
    if unreadable := state.node.unreadable:
        yield unreadable
    for name in ("kubernetes_version", PARK):
        if name in spec.asked and not state.has_cluster:
            yield f"maintain_{name} is for the nodes of a cluster, and this host has none. Set maintain_kubeconfig."
    if PACKAGES in spec.asked and (refusal := image_based.refusal(spec.node, state.node.os_image)):
        yield str(refusal)


def _observed(spec: HostSpec, state: HostState) -> list[str]:
    """The steps that the host has been found to need."""
    pending = pending_of(spec, state)
    signs = {
        PACKAGES: pending.get("packages") or pending.get("interrupted"),
        FIRMWARE: pending.get("firmware"),
        TASKS: pending.get("kubernetes"),
        REBOOT_IF_NEEDED: spec.action == REBOOT_IF_NEEDED and pending.get("reboot"),
    }
    return [step for step, sign in signs.items() if sign]


def _is_for_every_node(spec: HostSpec) -> bool:
    """With a version to reach, the user's tasks and a reboot are the way to it."""
    if PARK in spec.asked:
        return True
    if spec.version:
        return False
    asks = spec.asks_host or FIRMWARE in spec.asked
    return not asks or "tasks" in spec.files or spec.action in ("reboot", "upgrade")
