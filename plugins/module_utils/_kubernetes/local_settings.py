"""The settings in kubeadm's files, so that those of a node can be compared with what kubeadm would write. Pure."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from .._core.data import Json, dig

# etcd reads the first two only when it joins, and kubeadm keeps the third by itself. The last is `rollout restart`'s.
_NOT_COMPARED = re.compile(r"--initial-cluster(-state)?|containerRuntimeEndpoint|.*kubectl\.kubernetes\.io/restartedAt")

# What the API server fills in, by the end of its name.
_DEFAULTS = {
    "defaultMode": "420",
    "dnsPolicy": '"ClusterFirst"',
    "failureThreshold": "3",
    "fieldRef.apiVersion": '"v1"',
    "hostPath.type": '""',
    "imagePullPolicy": '"IfNotPresent"',
    "periodSeconds": "10",
    "protocol": '"TCP"',
    "restartPolicy": '"Always"',
    "schedulerName": '"default-scheduler"',
    "scheme": '"HTTP"',
    "successThreshold": "1",
    "terminationGracePeriodSeconds": "30",
    "terminationMessagePath": '"/dev/termination-log"',
    "terminationMessagePolicy": '"File"',
    "timeoutSeconds": "1",
}


class Setting(NamedTuple):
    # A file or an object.
    place: str
    name: str
    # It may be a secret, and is never shown.
    value: str


def settings_in(documents: Mapping[str, Json]) -> set[Setting]:
    return {
        Setting(place, name, value)
        for place, document in documents.items()
        for name, value in _flattened("", document)
        if not _NOT_COMPARED.fullmatch(name)
    }


def settings_of_pods(workloads: Mapping[str, Json]) -> set[Setting]:
    """Of the pods of these Deployments and DaemonSets, without what the API server has added."""
    found = settings_in({place: dig(one, "spec", "template", default={}) for place, one in workloads.items()})
    return {
        one
        for one in found
        if one.name != "spec.serviceAccount"
        and not any(one.name.endswith(f".{end}") and one.value == value for end, value in _DEFAULTS.items())
    }


def added(node: Iterable[Setting], written: Iterable[Setting]) -> set[Setting]:
    """Those of `written` that the node does not have with any value, in the files that it has."""
    names = {(one.place, one.name) for one in node}
    places = {place for place, _name in names}
    return {one for one in written if one.place in places and (one.place, one.name) not in names}


def named(settings: Iterable[Setting]) -> str:
    places: dict[str, set[str]] = {}
    for one in settings:
        places.setdefault(one.place, set()).add(one.name)
    return "; ".join(f"{', '.join(sorted(names))} in {place}" for place, names in sorted(places.items()))


def _flattened(path: str, value: object) -> Iterator[tuple[str, str]]:
    key = path.rpartition(".")[2]
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _flattened(f"{path}.{name}".lstrip("."), item)
    elif key in ("command", "args") and isinstance(value, list):
        for word in map(str, value):
            flag, _, given = word.partition("=")
            yield (flag, given) if re.fullmatch(r"--?[\w.-]+", flag) else (path, word)
    elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for number, item in enumerate(value):
            yield from _flattened(f"{path}[{item.get('name', number)}]", item)
    elif key == "image":
        # Its tag is what the upgrade is there to change.
        yield path, re.sub(r":[^/]*$", "", str(value))
    elif value is not None:
        yield path, json.dumps(value, default=str, sort_keys=True)
