"""Waiting until every health check holds, and then seeing that it stays so."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from functools import cache, partial

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE
from .._core.data import Json, listing
from .._core.errors import Finding, MaintenanceError, Refused, TimedOut
from .._core.operation import LONGEST_TIMEOUT
from .._core.run import Run
from .alerts import alerts_probe
from .checks import read_checks
from .objects import node_probe, object_probe
from .probe import Probe, Soak, Symptom
from .runs import worked_on
from .urls import url_probe

_MOST_BLOCKERS = 20
_POLL = 0.5
_LOOK = 10
# A doubt at the very end of a soak is settled well within this.
_SETTLING = 120


def prove_health(options: Json, run: Run) -> Json:
    checks, node, soak = read_checks(options["checks"] or [], "checks"), options["node"], options["soak"]
    if not 0 <= soak <= LONGEST_TIMEOUT:
        raise MaintenanceError(f"soak is {soak}. Give it in seconds, from 0 to {LONGEST_TIMEOUT}.")
    # Checks that are given as JSON text are known only now.
    run.hide(*(value for check in checks for key, value in check.items() if key.endswith(("token", "password"))))
    # Around a node's maintenance the API server may be away for a moment.
    cluster = cache(partial(Cluster, options, run, patient=bool(node)))
    probes = _probes(checks, options, cluster, run)
    excused: set[str] = set()
    while True:
        try:
            with run.overtime(run.timeout if excused else 0):
                return _prove(probes, options, cluster, run)
        except Refused as refusal:
            # Nodes of one wave go at their own pace. Each peer is an excuse only once, so this ends.
            if not node or not (peers := _peers_to_blame(refusal, node, cluster) - excused):
                raise
            excused |= peers
            message = f"A check failed while {listing(sorted(peers))} was out too, so the checks began again."
            run.caution(Finding("checks_repeated", NODE.label(node), message, str(refusal.blockers[0])))


def _peers_to_blame(refusal: Refused, node: str, cluster: Callable[[], Cluster]) -> set[str]:
    """The other nodes that a live run has out of service, unless the trouble is the node's own."""
    if all(blocker.object != NODE.label(node) for blocker in refusal.blockers):
        with contextlib.suppress(MaintenanceError), cluster().run.overtime(_LOOK), cluster().run.within(_LOOK):
            return {name for name, phase in worked_on(cluster(), besides=node).items() if phase != "leaving"}
    return set()


def _prove(probes: list[Probe], options: Json, cluster: Callable[[], Cluster], run: Run) -> Json:
    began, soak = time.monotonic(), options["soak"]
    spell = max(options["turn_timeout"], 1) if options["wait_turn"] else None
    while found := _await_health(probes, spell, run):
        if spell and worked_on(cluster(), besides=options["node"]):
            return {"status": "waiting"}
        if run.remaining() <= 0:
            raise _refusal(f"continue: the site is not healthy after {run.timeout:g} s", found)
    waited = time.monotonic() - began
    if soak:
        with run.overtime(soak + _SETTLING):
            _soak(probes, soak, run)
    return {"status": "well", "checked": len(probes), "waited": round(waited)}


def _probes(checks: list[Json], options: Json, cluster: Callable[[], Cluster], run: Run) -> list[Probe]:
    def probe(check: Json) -> Probe:
        if "kind" in check:
            return object_probe(check, cluster())
        return url_probe(check, run) if "url" in check else alerts_probe(check, options, run)

    makers: list[Callable[[], Probe]] = [partial(probe, check) for check in checks]
    makers += [lambda: node_probe(options["node"], cluster())] if options["node"] else []
    probes, blockers = [], []
    for make in makers:
        try:
            probes.append(make())
        except Refused as refusal:
            blockers += refusal.blockers
    if blockers:
        raise Refused("check health", blockers)
    return probes


def _await_health(probes: list[Probe], patience: float | None, run: Run) -> list[Finding]:
    """What is still wrong when the time is up."""
    found: list[Finding] = []

    def pending() -> list[str]:
        found[:] = [symptom.finding for symptom in _symptoms(probes)]
        return [f"{finding.object} ({finding.message.rstrip('.')})" for finding in found]

    with contextlib.suppress(TimedOut):
        run.wait(pending, timeout=patience, poll=_POLL)
    return found


def _soak(probes: list[Probe], seconds: int, run: Run) -> None:
    """It ends only on answers that are newer than its end."""
    began = time.monotonic()
    end = began + seconds

    def pending() -> list[str]:
        now = time.monotonic()
        symptoms = _symptoms(probes, Soak(began, end))
        if relapsed := [symptom.finding for symptom in symptoms if not symptom.doubtful]:
            raise _refusal(f"continue: the site stayed healthy for only {now - began:.0f} of {seconds} s", relapsed)
        for symptom in symptoms:
            if (finding := symptom.finding).code == "no_answer":
                run.caution(
                    Finding("lost_request", finding.object, "A request got no answer in the soak.", finding.remedy)
                )
        return [f"the site to stay healthy for {seconds} s"] if now < end or symptoms else []

    run.wait(pending, poll=_POLL)


def _symptoms(probes: list[Probe], soak: Soak | None = None) -> list[Symptom]:
    return list(dict.fromkeys(symptom for probe in probes for symptom in probe.symptoms(soak)))


def _refusal(what: str, findings: list[Finding]) -> Refused:
    more = f" (the first {_MOST_BLOCKERS} of {len(findings)} causes)" if len(findings) > _MOST_BLOCKERS else ""
    return Refused(what + more, findings[:_MOST_BLOCKERS])
