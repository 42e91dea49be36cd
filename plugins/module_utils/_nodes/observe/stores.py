"""The pods that keep data in an emptyDir when they are given no storage: an image registry, and Prometheus."""

from __future__ import annotations

import re

from ..._clients.kube.kinds import labels_of
from ..._core.data import Json, dig

_IMAGES, _METRICS = "a registry's images", "Prometheus's metrics"
# The names that OpenShift's registry operator and the Prometheus operator give to the volume.
_VOLUMES = {_IMAGES: re.compile(r"registry-storage"), _METRICS: re.compile(r"prometheus-.+-db")}
# The name of a workload, a container or an image. Operators, adapters and exporters keep no data, and do not match.
_PROGRAMS = {
    _IMAGES: re.compile(r"((docker|image|kube)-)?registry"),
    _METRICS: re.compile(r"prometheus(-k8s|-server|-user-workload)?"),
}
_SCRATCH = re.compile(r"(.*-)?(tmp|temp|cache|config|conf|certs?|tls|trust|run|logs?)(-.*)?")


def empty_dirs_on_disk(pod: Json) -> list[str]:
    """One in memory or in huge pages outlasts no reboot, so nobody keeps data in it."""
    volumes = pod["spec"].get("volumes") or ()
    return [volume["name"] for volume in volumes if "emptyDir" in volume and not dig(volume, "emptyDir", "medium")]


def data_in_empty_dirs(pod: Json, workload_name: str) -> str:
    """What is lost with the pod, in words. Empty if it is neither of the two, or has other storage."""
    volumes = pod["spec"].get("volumes") or ()
    empty_dirs = empty_dirs_on_disk(pod)
    for data, pattern in _VOLUMES.items():
        if any(map(pattern.fullmatch, empty_dirs)):
            return data
    if all(map(_SCRATCH.fullmatch, empty_dirs)) or any("persistentVolumeClaim" in volume for volume in volumes):
        return ""
    names = {workload_name, *(labels_of(pod).get(key, "") for key in ("app", "app.kubernetes.io/name"))}
    for container in pod["spec"]["containers"]:
        names |= {container["name"], re.split("[:@]", container.get("image", "").rpartition("/")[2])[0]}
    return next((data for data, pattern in _PROGRAMS.items() if any(map(pattern.fullmatch, names))), "")
