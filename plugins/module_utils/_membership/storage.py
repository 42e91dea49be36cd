"""A default StorageClass that two data nodes can satisfy. Parameters are immutable, so it is a new class."""

from __future__ import annotations

from functools import partial

from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import Kind, annotations_of, name_of
from .._core import records
from .._core.data import Json, dig, listing
from .._core.errors import Finding, Refused
from .._nodes.observe.longhorn import VOLUME
from .._quorum.members import is_witness
from .names import check_name

STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses")
LONGHORN = "driver.longhorn.io"
REPLICAS = 2
RECORD = records.PREFIX + "copied-from"
STORAGE_OPTIONS: Json = {
    "storage_class": {"type": "str", "default": "longhorn-two-replicas"},
    "source_class": {"type": "str"},
}

_DEFAULT_MARKS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
_USUAL_SOURCES = ("harvester-longhorn", "longhorn")
_LONGHORNS_OWN_COUNT = "3"


def ensure_default(cluster: Cluster, name: str, source_name: str | None) -> str:
    """The default class afterwards; empty where there is none."""
    check_name("storage_class", name)
    run = cluster.run
    classes = {name_of(item): item for item in cluster.list(STORAGE_CLASS)}
    defaults = [item for item in classes.values() if _is_default(item)]
    if not source_name and (reason := _nothing_to_do(list(classes.values()), defaults)):
        run.note(STORAGE_CLASS.label(name), "create", reason, "skipped")
        return name_of(defaults[0]) if defaults else ""
    if name not in classes:
        source = _source(classes, defaults, source_name)
        why = f"a copy of {name_of(source)} with {REPLICAS} replicas, as the witness holds no data"
        copy = _copy(source, name)
        run.do(STORAGE_CLASS.label(name), "create", why, partial(cluster.create, STORAGE_CLASS, copy))
    elif not _fits(classes[name]):
        message = f"It exists, is not a Longhorn class of at most {REPLICAS} replicas, and cannot be changed."
        raise _refused("storage_class_exists", name, message, "Choose another name as storage_class.")
    # The old defaults go first, since Harvester refuses a second one. Those that are the reason go last of them,
    # or a run that is cut off in between would leave the next one nothing to do.
    for old in sorted(defaults, key=_needs_a_third_node):
        if name_of(old) != name:
            marks = {mark: "false" for mark in _DEFAULT_MARKS if mark in annotations_of(old)}
            _annotate(cluster, name_of(old), marks, "unset as default", f"{name} takes its place")
    if name not in map(name_of, defaults):
        _annotate(cluster, name, {_DEFAULT_MARKS[0]: "true"}, "set as default", "new volumes must fit two data nodes")
    return name


def degraded_volumes(cluster: Cluster, nodes: list[Json], witness: str | None = None) -> list[Json]:
    """The volumes that ask for more replicas than there are nodes to hold them. They are left as they are."""
    data_nodes = sum(not is_witness(node) and name_of(node) != witness for node in nodes)
    rows = [
        {
            "name": name_of(volume),
            "replicas": replicas,
            "namespace": dig(volume, "status", "kubernetesStatus", "namespace", default=""),
            "claim": dig(volume, "status", "kubernetesStatus", "pvcName", default=""),
        }
        for volume in cluster.list(VOLUME)
        if (replicas := dig(volume, "spec", "numberOfReplicas", default=0)) > data_nodes
    ]
    if rows:
        message = f"More replicas are asked for than the {data_nodes} data nodes can hold, so this stays degraded."
        remedy = f"Lower each volume's numberOfReplicas to {data_nodes} in Longhorn."
        cluster.run.caution(Finding("stays_degraded", f"Volume {listing(r['name'] for r in rows)}", message, remedy))
    return rows


def _is_default(storage_class: Json) -> bool:
    return any(annotations_of(storage_class).get(mark) == "true" for mark in _DEFAULT_MARKS)


def _is_longhorn(storage_class: Json) -> bool:
    return storage_class.get("provisioner") == LONGHORN


def _fits(storage_class: Json) -> bool:
    count = dig(storage_class, "parameters", "numberOfReplicas", default=_LONGHORNS_OWN_COUNT)
    return _is_longhorn(storage_class) and count in map(str, range(1, REPLICAS + 1))


def _needs_a_third_node(storage_class: Json) -> bool:
    return _is_longhorn(storage_class) and not _fits(storage_class)


def _nothing_to_do(classes: list[Json], defaults: list[Json]) -> str:
    if not any(map(_is_longhorn, classes)):
        return "the cluster has no Longhorn class"
    if defaults and not any(map(_needs_a_third_node, defaults)):
        return f"the default class, {listing(map(name_of, defaults))}, asks Longhorn for no third replica"
    return ""


def _source(classes: dict[str, Json], defaults: list[Json], wanted: str | None) -> Json:
    longhorn = [name for name, item in classes.items() if _is_longhorn(item)]
    guesses = [*map(name_of, defaults), *_USUAL_SOURCES, *(longhorn if len(longhorn) == 1 else ())]
    if chosen := next((name for name in ([wanted] if wanted else guesses) if name in longhorn), None):
        return classes[chosen]
    message = "It is not a Longhorn class of this cluster." if wanted else "None is the default, so none can be copied."
    remedy = f"Name one of these as source_class: {listing(longhorn)}." if longhorn else "Leave source_class out."
    raise _refused("unknown_storage_class", wanted or listing(longhorn), message, remedy)


def _copy(source: Json, name: str) -> Json:
    metadata = {"name": name, "annotations": {RECORD: records.encode({"source": name_of(source)})}}
    parameters = {**(source.get("parameters") or {}), "numberOfReplicas": str(REPLICAS)}
    return {**source, "metadata": metadata, "parameters": parameters}


def _annotate(cluster: Cluster, name: str, marks: dict[str, str], what: str, why: str) -> None:
    write = partial(cluster.patch, STORAGE_CLASS, name, None, {"metadata": {"annotations": marks}})
    cluster.run.do(STORAGE_CLASS.label(name), what, why, write)


def _refused(code: str, name: str, message: str, remedy: str) -> Refused:
    return Refused("change the default StorageClass", [Finding(code, STORAGE_CLASS.label(name), message, remedy)])
