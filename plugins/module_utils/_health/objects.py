"""Objects in the cluster that must have a condition or a field's value, and the node that must stay up."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import NODE, Kind, field_is, is_ready, name_of, namespace_of
from .._clients.kube.transport import ApiError, Unreachable
from .._clients.kube.watch import Watch
from .._core.bounded import in_background
from .._core.data import Json, dig, listing, nearest
from .._core.errors import Finding, Refused
from .._power.intent import boot_id_of
from .fields import field_finding, steps_of
from .probe import REPAIR, Soak, Symptom, finding_of

# For how long the API server may be away, or a controller behind with an object's status, in a soak.
LONGEST_DOUBT = 20.0
_ASK_EVERY = 5.0


class Watched:
    """Follows a watch, so that it also sees a condition that is lost for only a moment."""

    def __init__(self, subject: str, watch: Watch, judge: Callable[[list[Json]], list[Symptom]]) -> None:
        self._subject, self._watch, self._judge = subject, watch, judge
        self._doubted_at: dict[tuple[str, str], float] = {}
        self._asking: Future[bool] | None = None
        self._asked_at = time.monotonic()
        # When the first of the questions was asked that have had no answer.
        self._unanswered_since: float | None = None

    def symptoms(self, soak: Soak | None) -> list[Symptom]:
        now = time.monotonic()
        objects, trouble = self._watch.items(), self._watch.trouble
        if (silent := self._unanswered_for(now)) > LONGEST_DOUBT and not trouble:
            message = f"The cluster has not answered for {silent:.0f} s."
            return [Symptom(Finding("no_answer", self._subject, message, "Check the network and any proxy."))]
        lost = [Symptom(finding_of(trouble, "no_answer", self._subject), doubtful=True)] if trouble else []
        found = lost or self._judge(objects)
        keys = [(symptom.finding.code, symptom.finding.object) for symptom in found]
        began = self._doubted_at = {key: self._doubted_at.get(key, now) for key in keys}
        return [
            Symptom(symptom.finding, symptom.doubtful and now - began[key] < LONGEST_DOUBT)
            for key, symptom in zip(keys, found, strict=True)
        ]

    def _unanswered_for(self, now: float) -> float:
        """Keeps asking, as a watch that has died in silence would show the last healthy state for a whole soak."""
        if self._asking and self._asking.done():
            if self._asking.exception() is None:
                self._unanswered_since = None
            self._asking = None
        if self._asking is None and now - self._asked_at >= _ASK_EVERY:
            self._asked_at, self._asking = now, in_background(partial(self._watch.refresh, retry=False))
            self._unanswered_since = self._unanswered_since or now
        return now - (self._unanswered_since or now)


def object_probe(check: Json, cluster: Cluster) -> Watched:
    kind, namespaced = _kind_of(check, cluster)
    name, labels = check.get("name"), ",".join(check.get("label_selectors", ()))
    namespace = (check.get("namespace") or ("default" if name else None)) if namespaced else None
    subject = kind.label(name or f"[{labels or 'all'}]", namespace)
    watch = _watch(cluster, kind, subject, namespace, labels, name)
    return Watched(subject, watch, partial(judged, kind, subject, check, bool(name)))


def node_probe(name: str, cluster: Cluster) -> Watched:
    subject = NODE.label(name)
    boots: list[str] = []

    def judge(nodes: list[Json]) -> list[Symptom]:
        remedy = "Check the machine and its kubelet."
        if not nodes or not is_ready(nodes[0]):
            message = "It is not Ready." if nodes else "It is not in the cluster."
            return [Symptom(Finding("node_not_ready", subject, message, remedy))]
        if not boots:
            boots.append(boot_id_of(nodes[0]))
        if boot_id_of(nodes[0]) != boots[0]:
            raise Refused("go on", [Finding("node_rebooted", subject, "It has rebooted by itself.", remedy)])
        return []

    return Watched(subject, _watch(cluster, NODE, subject, None, "", name), judge)


def judged(kind: Kind, subject: str, check: Json, by_name: bool, objects: list[Json]) -> list[Symptom]:
    """Pure. A selector passes over what is on its way out, such as the pods that a drain has evicted."""
    counted = [obj for obj in objects if by_name or not _is_leftover(kind, obj)]
    if not counted:
        message = "It does not exist." if by_name else "No object matches."
        return [Symptom(Finding("no_match", subject, message, "Check the namespace, and the name or the labels."))]
    symptoms = (_symptom(kind, check, obj) for obj in counted)
    return sorted(filter(None, symptoms), key=lambda symptom: symptom.finding.object)


def _is_leftover(kind: Kind, obj: Json) -> bool:
    ended = kind.name == "Pod" and dig(obj, "status", "phase") in ("Succeeded", "Failed")
    return ended or "deletionTimestamp" in obj["metadata"]


def _symptom(kind: Kind, check: Json, obj: Json) -> Symptom | None:
    subject = kind.label(name_of(obj), namespace_of(obj))
    if "condition" in check:
        return _of_condition(subject, check["condition"], obj)
    if finding := field_finding(subject, obj, check["field"], check["equals"], is_secret=kind.name == "Secret"):
        return Symptom(finding)
    return _staleness(subject, obj, {}) if steps_of(check["field"])[0] == "status" else None


def _of_condition(subject: str, wanted: str, obj: Json) -> Symptom | None:
    name, _, status = wanted.partition("=")
    listed = dig(obj, "status", "conditions")
    conditions = [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    # As kubectl wait does, whatever the case.
    found = next((item for item in conditions if str(item.get("type")).lower() == name.lower()), None)
    if found is None:
        others = listing(str(item.get("type")) for item in conditions)
        remedy = f"It has: {others}." if others else "Check a field of it with field and equals, or check its pods."
        return Symptom(Finding("unhealthy", subject, f"It has no condition {name}.", remedy))
    if str(found.get("status")).lower() != (status or "true").lower():
        why = " ".join(str(found.get("message") or found.get("reason") or "").split())[:200].rstrip(".")
        message = f"Its condition {found['type']} is {found.get('status')}{': ' if why else ''}{why}."
        return Symptom(Finding("unhealthy", subject, message, REPAIR))
    return _staleness(subject, obj, found)


def _staleness(subject: str, obj: Json, condition: Json) -> Symptom | None:
    # A KubeVirt VM's observedGeneration is the one that it was started with. What its controller saw is "desired".
    claims = (
        dig(obj, "status", "desiredGeneration"),
        condition.get("observedGeneration"),
        dig(obj, "status", "observedGeneration"),
    )
    seen = next((claim for claim in claims if type(claim) is int), None)
    if seen is not None and seen < (generation := obj["metadata"].get("generation", 0)):
        message = f"Its status is of generation {seen}, and the object is at {generation}."
        return Symptom(Finding("stale_status", subject, message, "Check that its controller runs."), doubtful=True)
    return None


def _kind_of(check: Json, cluster: Cluster) -> tuple[Kind, bool]:
    """The kind as the cluster names it, and whether it has namespaces."""
    version, name = check["api_version"], check["kind"]
    group, resources = Kind(version, name, ""), []
    if cluster.serves(group):
        listed = cluster.transport.request("GET", f"/apis/{version}" if "/" in version else f"/api/{version}")
        resources = [item for item in listed.get("resources") or () if "/" not in item["name"]]
    for item in resources:
        if item["kind"].lower() == name.lower():
            return Kind(version, item["kind"], item["name"]), item["namespaced"]
    known = listing(nearest(name, (item["kind"] for item in resources)))
    remedy = f"The nearest kinds there are: {known}." if known else "Compare api_version with kubectl api-resources."
    raise Refused(
        "check health", [Finding("unknown_kind", f"{name} in {version}", "The cluster has no such kind.", remedy)]
    )


def _watch(cluster: Cluster, kind: Kind, subject: str, namespace: str | None, labels: str, name: str | None) -> Watch:
    fields = field_is("metadata.name", name) if name else None
    try:
        watch = Watch(cluster, kind, namespace, labels=labels, fields=fields)
        _try_watching(cluster, kind.path(None, namespace), {"labelSelector": labels, "fieldSelector": fields})
    except ApiError as error:
        if error.code not in (400, 403, 405):
            raise
        finding = Finding("bad_check", subject, f"The cluster says: {error.said}.", "Correct the check.")
        raise Refused(
            "check health", [_forbidden(kind, subject, namespace) if error.code == 403 else finding]
        ) from None
    return watch


def _try_watching(cluster: Cluster, path: str, query: Json) -> None:
    """Otherwise a missing right to watch would show only in a soak, when the node's work is done."""
    # Without a version, the server may keep even its headers back until its cache is up to date.
    query = query | {"watch": "true", "resourceVersion": "0"}
    try:
        cluster.transport.send("GET", path, query=query, stream_for=10).stream.close()
    except (ApiError, Unreachable) as error:
        if isinstance(error, ApiError) and not error.passing:
            raise


def _forbidden(kind: Kind, subject: str, namespace: str | None) -> Finding:
    rule = f'{{apiGroups: ["{kind.api_version.rpartition("/")[0]}"], resources: [{kind.plural}], verbs: [list, watch]}}'
    role = f"a Role in {namespace}" if namespace else "a ClusterRole"
    return Finding("forbidden", subject, "This account may not read it.", f"Bind it to {role} with the rule {rule}.")
