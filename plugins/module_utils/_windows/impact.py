"""The network half of a preview, and the notices for both halves."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from .._circuits.plan import DISABLE
from .._circuits.topology import KINDS
from .._clients.kytos import Kytos
from .._core.data import Json
from .._core.errors import Finding, MaintenanceError
from .._core.run import Run
from .definitions import agrees, as_defined, find_records, gives_end
from .logins import connection, providers_of
from .notices import owners
from .options import SCOPE_OPTIONS
from .schedule import SCHEDULE_OPTIONS, Span
from .store.base import Store
from .store.choice import has_store, open_store
from .survey import provider_rows, survey
from .unstored import goes_without_store
from .window import Window, checked_name, window_from

NETWORK_OPTIONS: Json = {"window": {"type": "str"}, **SCOPE_OPTIONS}


def network_impact(options: Json, run: Run, workloads: list[Json], hits: Json) -> Json:
    """`services`, `blockers`, `topology` and `owners`; `window` too where one is named. `hits` is by workload."""
    now = datetime.now(UTC)
    if options.get("window"):
        reads_store = not goes_without_store(options)
    else:
        reads_store = any(options.get(kind) for kind in KINDS) and has_store(options)
    store = open_store(options, run) if reads_store else None
    named = store if options.get("window") else None
    ends = bool(named) or gives_end(options)
    # With no end, the question is about one moment.
    asked = {**options, "nodes": None, "name": options.get("window") or "(preview)"} | ({} if ends else {"duration": 1})
    window = _as_previewed(asked, named) if named else window_from(asked, None)
    span = window.span if window.active else window.schedule.upcoming(now)
    if span is None:
        if any(options.get(name) is not None for name in SCHEDULE_OPTIONS) or named:
            remedy = "Check its times and freeze dates. The preview is of the network as it is now."
            run.caution(Finding("no_occurrence", window.label, "It has no future occurrence.", remedy))
        ends = False
    result = who_is_hit(window, span or Span(now, now + timedelta(seconds=1)), options, store, run)
    result["owners"] = owners(result["services"], workloads, hits, span if ends else None, window.schedule.zone)
    return result | ({"window": window.view(now)} if options.get("window") else {})


def _as_previewed(options: Json, store: Store) -> Window:
    """A preview is not told the nodes and the silences, so it finds a started record by what it agrees with."""
    started = [window for window in store.named(checked_name(options["window"])) if window.active]
    if same := next((window for window in started if agrees(options, window)), None):
        return same.with_settings(options)
    return as_defined(options, find_records(options, [], store), store)


def disabled(services: list[Json]) -> dict[str, str]:
    return {row["id"]: row["name"] for row in services if row["action"] == DISABLE}


def who_is_hit(window: Window, span: Span, options: Json, store: Store | None, run: Run) -> Json:
    result: Json = {"services": [], "blockers": [], "topology": {}}
    providers, ids = providers_of(window, options, run), window.items
    if not window.in_network:
        return result
    if window.settings.get("kytos_url"):
        seen = survey(window, span, Kytos(connection(window, options, "kytos"), run), store, foresee=True)
        run.caution(*seen.cautions)
        rows, ids = [step.as_row() for step in seen.steps], seen.ids
        result = {"services": rows, "blockers": seen.blockers, "topology": seen.topology.picture(seen.outage)}
    elif not providers:
        raise MaintenanceError("Switches, links or interfaces are named, but no controller. Set kytos_url.")
    for provider in providers:
        result["services"] += provider_rows(provider, provider.preview(ids))
    return result
