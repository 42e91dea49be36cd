"""A host's part in the rings: what it tells of itself, what it is told, and a failure long after the install."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from .._core.data import Json
from .._core.errors import Cancelled, Finding, MaintenanceError
from . import ahead, exact, installing, ledger_file, reboot_signs, trials
from .bookkeeping import ask_ledger, note, record, why_of
from .keeper import folder_of
from .ledger import Entry, Ledger, Trial
from .proof import HostState
from .shell import Shell, part
from .survey import PackageSurvey, look_at_packages

# Only the major release, as an update changes the minor one.
SCRIPT = part("kind", 'echo "$ID ${VERSION_ID%%.*} $(uname -m)"') + exact.SCRIPT


def standing(shell: Shell, survey: PackageSurvey, state: HostState, known: Ledger, now: int, options: Json) -> Json:
    """What trials.Standing is made of. `survey` has the answers to SCRIPT, and `now` is the host's time."""
    offered = installing.selected(shell, survey, options | {"versions": None}).changes
    our_time, uptime = int(time.time()), max(now - reboot_signs.booted_at(survey.parts), 0)
    booted = 0 if state.signs.reason(known.futile) else our_time - uptime
    since = trials.running_since(known, state.running_inventory, survey.manager.rebooting, booted, our_time)
    # One that only waits for its reboot is on trial all the same.
    since = dict.fromkeys(trials.running_since(known, state.inventory, (), 0, our_time), 0) | since
    return {
        "kind": survey.parts["kind"].text.strip(),
        "manager": survey.manager.name,
        "offered": [list(change) for change in offered],
        "outdated": {name: old for name in survey.offers.wanted if (old := survey.inventory.newest(name))},
        "running": [[*version, moment] for version, moment in since.items()],
        "failed": [list(version) for version in trials.failed_here(known, state.inventory)],
        "trials": [list(row) for row in known.trials],
        "ahead": exact.folders(survey.parts),
        "had": [list(version) for version in trials.had_before(known, offered)],
    }


def _learn_of_trials(shell: Shell, options: Json) -> Json:
    """Writes them down, and downloads `versions`."""
    told = tuple(Trial(**row) for row in options["trials"])
    if not (parts := ask_ledger(shell, exact.SCRIPT)) or (reading := ledger_file.read(shell.label, parts)).is_damaged:
        return {}
    note(shell, reading, lambda known: replace(known, trials=told))
    ahead.discard(shell, set(exact.folders(parts)) - {folder_of(row.name, row.version) for row in told if row.host})
    if options["versions"]:
        try:
            survey = look_at_packages(shell, options["packages"], also=ledger_file.READ + exact.SCRIPT)
            if not survey.damaged:
                selection = installing.selected(shell, survey, options)
                ahead.fetch(shell, survey.manager, selection, exact.folders(survey.parts))
        except Cancelled:
            raise
        except MaintenanceError as error:
            remedy = "The next run tries again. A version that the mirror drops before then cannot be installed."
            shell.run.caution(Finding("not_downloaded_ahead", shell.label, str(error).partition("\n")[0], remedy))
    return {}


def _blame(shell: Shell, options: Json) -> Json:
    def blame(known: Ledger, entry: Entry) -> Ledger:
        versions = [(row["name"], row["new"]) for row in options["versions"]]
        return trials.found_faulty(known, entry, versions, options["checks"], why_of(shell, options))

    record(shell, options, blame)
    return {}


STEPS: dict[str, Callable[[Shell, Json], Json]] = {"learn_of_trials": _learn_of_trials, "blame": _blame}
