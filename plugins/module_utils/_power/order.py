"""The order of a reboot once its intent is recorded, for the reboot action and for the rollout alike. Pure."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum, auto

from .ticket import Ticket


class Part(StrEnum):
    PREPARE_HOST = auto()
    SWITCH_TASKS = auto()
    RESET = auto()
    PROVE_ON_HOST = auto()


# After a failure in one of these no reset was sent, so the intent is taken back.
BEFORE_THE_RESET = (Part.PREPARE_HOST, Part.SWITCH_TASKS)


def parts_of(ticket: Ticket, has_node: bool, switches: bool = False, rebooted: bool = False) -> Iterator[Part]:
    """`rebooted` is what preparing a host without a Node may find: an earlier run has ended that boot."""
    if ticket.uses_host:
        yield Part.PREPARE_HOST
    if ticket.reset and switches and not rebooted:
        yield Part.SWITCH_TASKS
    if not rebooted:
        yield Part.RESET
    if not has_node:
        yield Part.PROVE_ON_HOST
