"""Whether a host has anything to be done, from what it was asked. Pure."""

from __future__ import annotations

from collections.abc import Iterator

from .._core.data import Json, listing
from .._nodes.records.finished import has_other_digest, with_digest
from .._patching import image_based
from . import proof
from .outline import FIRMWARE, PACKAGES, PARK, REBOOT_IF_NEEDED, TASKS, Outline
from .seen import Seen


def is_out(seen: Seen) -> bool:
    """A node that is in a maintenance already may be rebooting, so it is asked nothing, and is never current."""
    return seen.node.get("change") is not None


def is_resumed(seen: Seen) -> bool:
    """Whether it is this change that has begun its node."""
    return seen.begun and bool(seen.node.get("ours"))


def is_half_done(seen: Seen) -> bool:
    """Without a cluster, only the report knows that an earlier run of this change has worked on the host."""
    return not seen.has_cluster and bool(seen.earlier.get("begun"))


def lacks_version(change: Outline, seen: Seen) -> bool:
    return bool(change.version) and seen.node.get("kubelet") != change.version


def skips_tasks(change: Outline, seen: Seen) -> bool:
    """The user's tasks install the version, so a node that has it, and needs only other work, does without them."""
    return bool(change.version) and not (lacks_version(change, seen) or is_out(seen) or seen.wanted)


def pending_of(change: Outline, seen: Seen) -> Json:
    if not lacks_version(change, seen):
        return seen.pending
    return seen.pending | {"kubernetes": {"old": seen.node.get("kubelet", ""), "new": change.version}}


def is_needed(change: Outline, seen: Seen) -> bool:
    if is_out(seen) or is_half_done(seen) or proof.owed(change, seen):
        return True
    if seen.wanted is not None:
        return seen.wanted
    return _is_for_every_node(change) or bool(_observed(change, seen))


def is_outdated(change: Outline, seen: Seen) -> bool:
    """Whether the host is seen to need again what it has done under this id. An id covers only the work that it did."""
    if (done := seen.node.get("finished") if seen.has_cluster else seen.earlier.get("work")) is None:
        return False
    again = [step for step in _observed(change, seen) if step in done or not done]
    asked_again = seen.wanted or proof.owed(change, seen)
    return bool(again or asked_again) or has_other_digest(done, TASKS, change.tasks_digest)


def is_stale(change: Outline, seen: Seen) -> bool:
    """Whether a step that an earlier run did on its half done node is no longer what is asked for."""
    newer = PACKAGES in seen.record.done and is_out(seen) and bool(seen.pending.get(PACKAGES)) and not change.plan
    return newer or has_other_digest(seen.record.done, TASKS, change.tasks_digest)


def is_suspect(change: Outline, seen: Seen) -> bool:
    """Whether work of this kind has begun on the host in an earlier run, and has not passed."""
    if proof.owed(change, seen):
        return True
    if seen.node.get("worked"):
        alike = {PACKAGES} & set(change.work) | {with_digest(TASKS, change.tasks_digest)}
        return bool(seen.node["ours"] or alike.intersection(seen.node["done"]))
    # The host's own word counts, where it has given one.
    has_spoken = seen.answered if change.asks_host else seen.has_cluster
    return bool(seen.last.get("begun")) and not has_spoken


def lacking(behind: list[Json]) -> str:
    """Each reason once, with all that it holds back."""
    reasons: dict[str, list[str]] = {}
    for row in behind:
        what = "a reboot" if row["name"] == "reboot" else f"{row['name']} {row.get('version') or ''}".strip()
        reasons.setdefault(row["reason"].rstrip("."), []).append(what)
    return " ".join(f"It lacks {listing(names)}: {reason}." for reason, names in reasons.items())


def faults_of(change: Outline, seen: Seen) -> Iterator[str]:
    """What is wrong with the variables, now that it is known what the host is."""
    yield from change.faults
    if change.preset not in ("maintain", "preview") or change.faults:
        return
    if unreadable := seen.node.get("unreadable"):
        yield unreadable
    for name in ("kubernetes_version", PARK):
        if name in change.asked and not seen.has_cluster:
            yield f"maintain_{name} is for the nodes of a cluster, and this host has none. Set maintain_kubeconfig."
    if PACKAGES in change.asked and (refusal := image_based.refusal(change.node, seen.node.get("os_image", ""))):
        yield str(refusal)


def _observed(change: Outline, seen: Seen) -> list[str]:
    """The steps that the host has been found to need."""
    pending = pending_of(change, seen)
    signs = {
        PACKAGES: pending.get(PACKAGES) or pending.get("interrupted"),
        FIRMWARE: pending.get(FIRMWARE),
        TASKS: pending.get("kubernetes"),
        REBOOT_IF_NEEDED: change.action == REBOOT_IF_NEEDED and pending.get("reboot"),
    }
    return [step for step, sign in signs.items() if sign]


def _is_for_every_node(change: Outline) -> bool:
    """With a version to reach, the user's tasks and a reboot are the way to it."""
    if PARK in change.asked:
        return True
    if change.version:
        return False
    asks = change.asks_host or FIRMWARE in change.asked
    return not asks or "tasks" in change.files or change.action in ("reboot", "upgrade")
