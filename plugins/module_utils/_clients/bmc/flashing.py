"""Whether a BMC is writing firmware, whoever asked for it. A reset during that can leave a part unusable."""

from __future__ import annotations

from ..._core.data import dig, listing
from ..._core.errors import Cancelled, Finding, MaintenanceError
from .base import Bmc, Busy, Declined, Faulted, Unanswered, Unreachable
from .inventory import Inventory
from .redfish import Redfish, link
from .tasks import Phase, Tasks

_ILO_BUSY = ("Uploading", "Verifying", "Writing", "Updating")
_PATIENCE = 5.0
_IF_STUCK = "Try again when it has ended. If it is stuck, remove it in the BMC."


def running_updates(bmc: Redfish, inventory: Inventory, tasks: Tasks) -> list[str]:
    """One attempt, at a BMC that has been read."""
    if not (service := link(inventory.root, "UpdateService", "@odata.id")):
        return []
    running = [f"update {task.id}" for task in tasks.updates(tasks.paths() or []) if task.phase is Phase.RUNNING]
    if (state := dig(bmc.find(service), "Oem", "Hpe", "State")) in _ILO_BUSY:
        running.append(f"flash ({state})")
    return list(dict.fromkeys(running))


def failed_flash(bmc: Redfish, inventory: Inventory) -> str:
    """What an iLO says of its last flash, if that has failed. One attempt."""
    ilo = dig(bmc.find(link(inventory.root, "UpdateService", "@odata.id")), "Oem", "Hpe")
    return str(dig(ilo, "Result", "MessageId") or "Error") if dig(ilo, "State") == "Error" else ""


def require_no_flash(bmc: Bmc) -> None:
    """The last look before a reset or a power-off. Raises `Declined`, so the caller knows that nothing was sent."""
    try:
        running = _look(bmc)
    except Unanswered as error:
        raise Declined(f"Whether firmware is being written could not be read. {error}") from None
    if running:
        raise Declined(f"{bmc.label} is writing firmware, so the machine is not reset: {listing(running)}. {_IF_STUCK}")


def is_flashing(bmc: Bmc) -> bool:
    """One attempt, which raises if the BMC does not answer."""
    return bool(_look(bmc, patience=0))


def await_flashes(bmc: Bmc) -> None:
    """Wait while firmware is being written. A BMC that does not answer is waited for only if it has shown a flash."""
    running: list[str] = []

    def pending() -> list[str]:
        try:
            running[:] = _look(bmc, patience=0)
        except Cancelled:
            raise
        except MaintenanceError:
            pass
        return [f"{bmc.label} to finish writing firmware: {name}" for name in running]

    bmc.run.wait(pending, remedy=f"The machine was not reset. {_IF_STUCK}")


def _look(bmc: Bmc, patience: float = _PATIENCE) -> list[str]:
    if not isinstance(bmc, Redfish):
        return []
    if not bmc.system:
        bmc.read(patience)
    inventory = Inventory(bmc)
    try:
        return bmc.patiently(lambda: running_updates(bmc, inventory, Tasks(bmc, inventory)), patience)
    except (Busy, Unreachable):
        raise
    except (Declined, Faulted) as error:
        if not patience and (isinstance(error, Faulted) or error.code == 401):
            raise
        # It answers, and keeps its tasks to itself, as it may from an account that only controls power.
        message = f"It does not show whether it is writing firmware. {error}"
        bmc.run.caution(Finding("tasks_unread", bmc.label, message, "Let the account read the BMC's tasks and jobs."))
        return []
