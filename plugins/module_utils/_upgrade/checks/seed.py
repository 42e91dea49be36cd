"""Whether the seed fits this cluster: its version, its CPUs, and what its labels say in the registry."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator

from ..._clients import registry
from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import CONFIG_MAP, NODE, SECRET, Kind, annotations_of, name_of
from ..._clients.kube.transport import ApiError
from ..._core.data import Json, dig
from ..._core.errors import Finding
from .. import versions
from ..content import PULL_SECRET_KEY
from ..request import Request, cpu_set
from ..status import LABEL

MACHINE_CONFIG = Kind("machineconfiguration.openshift.io/v1", "MachineConfig", "machineconfigs")
PROXY = Kind("config.openshift.io/v1", "Proxy", "proxies")
PROFILE = Kind("performance.openshift.io/v2", "PerformanceProfile", "performanceprofiles")
CURRENT_CONFIG = "machineconfiguration.openshift.io/currentConfig"
FORMAT_LABEL = "com.openshift.lifecycle-agent.seed_format_version"
INFO_LABEL = "com.openshift.lifecycle-agent.seed_cluster_info"
FORMAT = "4"

_MOUNT_UNIT = "var-lib-containers.mount"
_USER_BUNDLE = "user-ca-bundle"
_OTHER_SEED = "Use a seed that was made on a cluster like this one."


def version_order(version: str, running: str) -> Iterator[Finding]:
    new, old = versions.order(version), versions.order(running)
    if new is None or (old is not None and new <= old):
        message = f"The seed's version {version!r} is not above the running {running}."
        yield Finding("version_not_higher", LABEL, message, "Use the seed of a later release.")


def cpus(cluster: Cluster, node: Json, options: Json) -> Iterator[Finding]:
    """The agent requires the seed's CPU topology, and never checks it."""
    label = NODE.label(name_of(node))
    if missing := [name for name in ("seed_cpus", "seed_reserved_cpus") if options[name] is None]:
        message = "Its CPUs were not compared with the seed's, and the agent does not compare them either."
        cluster.run.caution(Finding("cpus_unchecked", label, message, f"Give {' and '.join(missing)}."))
    count = str(dig(node, "status", "capacity", "cpu", default="no"))
    if options["seed_cpus"] is not None and count != str(options["seed_cpus"]):
        yield Finding("cpu_mismatch", label, f"It has {count} CPUs, and the seed {options['seed_cpus']}.", _OTHER_SEED)
    if wanted := options["seed_reserved_cpus"]:
        reserved = [str(dig(item, "spec", "cpu", "reserved", default="none")) for item in cluster.list(PROFILE)]
        if {cpu_set(text) for text in reserved} != {cpu_set(wanted)}:
            message = f"Its PerformanceProfile reserves {' and '.join(reserved) or 'none'}, and the seed's {wanted}."
            yield Finding("cpu_mismatch", label, message, _OTHER_SEED)


def machine_config(cluster: Cluster, node: Json) -> Json:
    name = annotations_of(node).get(CURRENT_CONFIG)
    return (cluster.get(MACHINE_CONFIG, name) if name else None) or {}


def containers_mount(config: Json) -> str | None:
    """What is mounted on /var/lib/containers, or None where no unit does that."""
    for unit in dig(config, "spec", "config", "systemd", "units", default=()):
        if unit.get("name") == _MOUNT_UNIT and unit.get("enabled") is not False:
            source = re.search(r"^\s*What\s*=(.*)$", unit.get("contents") or "", re.MULTILINE)
            return source[1].strip() if source else ""
    return None


def mount(cluster: Cluster, node: Json, config: Json) -> Iterator[Finding]:
    label = NODE.label(name_of(node))
    if not config:
        message = "Its MachineConfig was not found, so its containers mount and FIPS mode are unknown."
        cluster.run.caution(Finding("unchecked", label, message, "Prep will check them."))
    elif containers_mount(config) is None:
        remedy = "Give /var/lib/containers a partition of its own."
        yield Finding("no_containers_mount", label, f"Its MachineConfig has no unit {_MOUNT_UNIT}.", remedy)


def image(cluster: Cluster, request: Request, seed: Json, node: Json, config: Json) -> Iterator[Finding]:
    options, run, target = request.options, cluster.run, f"Seed image {seed['image']}"
    logins, fault = _logins(cluster, request, dig(seed, "pullSecretRef", "name"))
    if fault:
        yield fault
    if fault or not options["check_seed"]:
        return
    try:
        client = registry.Registry(run, options["registry_ca_cert"], options["registry_validate_certs"])
        architecture = dig(node, "status", "nodeInfo", "architecture") or "amd64"
        labels = client.labels(registry.Reference.parse(seed["image"]), logins or {}, architecture)
    except registry.RegistryError as error:
        by_mirror = "If the node pulls it from a mirror, switch check_seed off."
        if error.status == 404:
            yield Finding("no_seed_image", target, str(error), f"Check its name and tag. {by_mirror}")
        elif error.status in (401, 403) and logins is not None:
            yield Finding("seed_denied", target, str(error), f"Check its name and the pull secret. {by_mirror}")
        else:
            run.caution(Finding("seed_unchecked", target, str(error), "Prep will check it, from the node."))
        return
    for code, message in mismatches(labels, seed["version"], _traits(cluster, config)):
        yield Finding(code, target, message, "Correct seed_version." if code == "seed_version" else _OTHER_SEED)


def mismatches(labels: dict[str, str], version: str, traits: Json) -> Iterator[tuple[str, str]]:
    """`traits` is the cluster's side, under the names that the label uses."""
    if labels.get(FORMAT_LABEL) != FORMAT:
        yield (
            "seed_format",
            f"Its seed format is {labels.get(FORMAT_LABEL, 'not given')}, and the agent needs {FORMAT}.",
        )
    try:
        info = json.loads(labels.get(INFO_LABEL) or "{}")
    except (ValueError, RecursionError):
        info = None
    if not isinstance(info, dict):
        yield "seed_format", f"Its label {INFO_LABEL} is not a JSON object."
        return
    if (actual := info.get("seed_cluster_ocp_version")) and actual != version:
        yield "seed_version", f"It holds {actual}, not {version}."
    # Older seeds say nothing of the trust bundle or the mount, and the agent then compares nothing.
    seed: Json = {key: bool(info.get(key)) for key in ("has_proxy", "has_fips")}
    if isinstance(bundle := info.get("additionalTrustBundle"), dict):
        seed["hasUserCaBundle"] = bool(bundle.get("hasUserCaBundle"))
        seed["proxyConfigmapName"] = bundle.get("proxyConfigmapName") or ""
    if source := info.get("container_storage_mountpoint_target"):
        seed["container_storage_mountpoint_target"] = source
    for key, value in seed.items():
        if traits.get(key) is not None and traits[key] != value:
            yield "seed_mismatch", f"Its {key} is {json.dumps(value)}, and the cluster's is {json.dumps(traits[key])}."


def _traits(cluster: Cluster, config: Json) -> Json:
    proxy = dig(cluster.get(PROXY, "cluster"), "spec", default={})
    # To the agent an empty bundle is none, also where the proxy names it.
    has_bundle = bool(dig(cluster.get(CONFIG_MAP, _USER_BUNDLE, "openshift-config"), "data", "ca-bundle.crt"))
    trusted = dig(proxy, "trustedCA", "name", default="")
    return {
        "has_proxy": any(proxy.get(key) for key in ("httpProxy", "httpsProxy", "noProxy")),
        "has_fips": bool(dig(config, "spec", "fips")) if config else None,
        "hasUserCaBundle": has_bundle,
        "proxyConfigmapName": trusted if has_bundle or trusted != _USER_BUNDLE else "",
        "container_storage_mountpoint_target": containers_mount(config),
    }


def _logins(cluster: Cluster, request: Request, named: str | None) -> tuple[registry.Logins | None, Finding | None]:
    """The logins that the node will pull with, where we can know them, or what is wrong with the Secret."""
    if request.pull_secret:
        return registry.logins(request.pull_secret, cluster.run), None
    name, namespace = (named, request.options["agent_namespace"]) if named else ("pull-secret", "openshift-config")
    label = SECRET.label(name, namespace)
    try:
        secret = cluster.get(SECRET, name, namespace)
    except ApiError as error:
        if error.code != 403:
            raise
        if named:
            cluster.run.caution(Finding("unchecked", label, "This account may not read it.", "Prep will check it."))
        return None, None
    text = base64.b64decode(dig(secret, "data", PULL_SECRET_KEY, default="")).decode(errors="replace")
    logins = registry.logins(text, cluster.run)
    if logins is None and named:
        message = f"Its key {PULL_SECRET_KEY} is missing or holds no logins." if secret else "It does not exist."
        return None, Finding("no_pull_secret", label, message, "Create it there, on this cluster and not on the hub.")
    return logins, None
