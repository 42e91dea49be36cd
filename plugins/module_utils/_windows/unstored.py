"""A window that is only a time. It changes nothing that would have to be put back, so it can do without a store."""

from __future__ import annotations

from .._circuits.topology import KINDS
from .._core.data import Json, listing
from .._core.errors import MaintenanceError
from .definitions import gives_end
from .store.choice import has_store

_ON_OTHER_SYSTEMS = (*KINDS, "alertmanager_url", "providers", "test_circuits")


def goes_without_store(options: Json, has_test_plan: bool = False) -> bool:
    """False if there is a store. Raises if there is none, and the window needs one."""
    if has_store(options):
        return False
    if not gives_end(options):
        cause = "it has no end or duration of its own"
    elif changes := [name for name in _ON_OTHER_SYSTEMS if options.get(name)]:
        cause = f"it has {listing(changes)}, and what it changes must be put back"
    elif has_test_plan:
        cause = "the last host to finish must run maintain_window_test_tasks"
    else:
        return True
    raise MaintenanceError(
        f"There is no store for windows, and this one needs it, as {cause}. "
        "Set store to a folder, or store_kubeconfig to a cluster."
    )
