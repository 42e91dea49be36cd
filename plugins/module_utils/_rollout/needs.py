"""Whether a host has anything to be done, from what it was asked. Pure."""

from __future__ import annotations

from collections.abc import Iterator

from .._core.data import Json
from .._patching import image_based
from .outline import FIRMWARE, PACKAGES, PARK, REBOOT_IF_NEEDED, Outline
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
    if is_out(seen) or is_half_done(seen) or seen.finished:
        return True
    if seen.wanted is not None:
        return seen.wanted
    signs = (PACKAGES, "interrupted", FIRMWARE, "kubernetes", *["reboot"] * (change.action == REBOOT_IF_NEEDED))
    return _is_for_every_node(change) or any(map(pending_of(change, seen).get, signs))


def faults_of(change: Outline, seen: Seen) -> Iterator[str]:
    """What is wrong with the variables, now that it is known what the host is."""
    yield from change.faults
    if change.preset not in ("maintain", "preview") or change.faults:
        return
    for name in ("kubernetes_version", PARK):
        if name in change.asked and not seen.has_cluster:
            yield f"maintain_{name} is for the nodes of a cluster, and this host has none. Set maintain_kubeconfig."
    if PACKAGES in change.asked and (refusal := image_based.refusal(change.node, seen.node.get("os_image", ""))):
        yield str(refusal)


def _is_for_every_node(change: Outline) -> bool:
    """With a version to reach, the user's tasks and a reboot are the way to it."""
    if PARK in change.asked:
        return True
    if change.version:
        return False
    asks = change.asks_host or FIRMWARE in change.asked
    return not asks or "tasks" in change.files or change.action in ("reboot", "upgrade")
