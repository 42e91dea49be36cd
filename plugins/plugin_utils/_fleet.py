"""The hosts of the inventory plugin, with their variables."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..module_utils._clients.bmc import address as addresses
from ..module_utils._clients.kube.cluster import Cluster
from ..module_utils._clients.kube.kinds import NODE, labels_of, name_of, namespace_of
from ..module_utils._clients.kube.transport import Unreachable
from ..module_utils._core.data import Json, dig, listing, nearest
from ..module_utils._core.errors import MaintenanceError, TimedOut
from ..module_utils._core.run import Run
from ..module_utils._nodes.standing import standing
from ..module_utils._power.metal3 import machines_of
from ..module_utils._power.policy import BARE_METAL_HOST

MOST_CLUSTERS = 10_000
_AT_ONCE = 16
_ZONE = "topology.kubernetes.io/zone"
_VERSIONS = {"kubelet_version": "kubeletVersion", "kernel_version": "kernelVersion", "os_image": "osImage"}

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Source:
    name: str
    prefix: str
    # kubeconfig and context, where they are set.
    connection: dict[str, str]


def hosts_of(options: Json, folder: Path, warn: Warn) -> dict[str, Json]:
    if options["timeout"] < 1:
        raise MaintenanceError(f"timeout is {options['timeout']}. Give it in seconds, 1 or more.")
    sources = _sources(options, folder)
    hosts: dict[str, Json] = {}
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        for source, nodes in zip(sources, pool.map(lambda one: _read(one, options, warn), sources), strict=True):
            for variables in nodes:
                if (name := source.prefix + variables["maintain_node"]) in hosts:
                    raise same_name(name)
                hosts[name] = variables
    finally:
        pool.shutdown(cancel_futures=True)
    return hosts


def same_name(host: str) -> MaintenanceError:
    return MaintenanceError(f"Two nodes would both be the host {host}. List their clusters with different prefixes.")


def refuse_unknown(given: Iterable[Any], known: Iterable[str], where: str) -> None:
    """A mistyped kubeconfig or context would otherwise list the default cluster."""
    for key in (str(key) for key in given if key not in known):
        raise MaintenanceError(f"{where} has the unknown option {key[:100]}. The nearest is {nearest(key, known)[0]}.")


def _sources(options: Json, folder: Path) -> list[Source]:
    if options["clusters"] is None:
        return [Source(options["context"] or "", "", _connection(options["kubeconfig"], options["context"], folder))]
    if not 0 < len(options["clusters"]) <= MOST_CLUSTERS:
        raise MaintenanceError(f"clusters takes 1 to {MOST_CLUSTERS} entries, and has {len(options['clusters'])}.")
    if options["context"]:
        raise MaintenanceError("context is set beside clusters. Move it into the cluster that it belongs to.")
    sources: dict[str, Source] = {}
    for number, entry in enumerate(options["clusters"], 1):
        where = f"Entry {number} of clusters"
        if not isinstance(entry, dict) or not entry.get("name"):
            raise MaintenanceError(f"{where} has no name. Write it as `- name: north`.")
        refuse_unknown(entry, ("name", "kubeconfig", "context", "prefix"), where)
        if not all(isinstance(entry.get(key), str | None) for key in ("name", "context", "prefix")):
            raise MaintenanceError(f"{where} has a name, context or prefix that is not text. Put it in quotes.")
        if (name := entry["name"]) in sources:
            raise MaintenanceError(f"{where} repeats the name {name}. Give each cluster its own.")
        # Anything else would have a meaning in a host pattern.
        prefix = re.sub(r"[^\w.-]", "_", entry.get("prefix", f"{name}_") or "", flags=re.ASCII)
        context = entry.get("context") or (None if entry.get("kubeconfig") else name)
        connection = _connection(entry.get("kubeconfig") or options["kubeconfig"], context, folder)
        sources[name] = Source(name, prefix, connection)
    return list(sources.values())


def _connection(kubeconfig: Any, context: str | None, folder: Path) -> dict[str, str]:
    found = {"context": context} if context else {}
    if not kubeconfig:
        return found
    if not isinstance(kubeconfig, str) or "\n" in kubeconfig or "{" in kubeconfig:
        raise MaintenanceError("kubeconfig must be a plain path here, as its content would show in the inventory.")
    paths = (str(folder / os.path.expanduser(path)) for path in kubeconfig.split(os.pathsep))
    return found | {"kubeconfig": os.pathsep.join(paths)}


def _read(source: Source, options: Json, warn: Warn) -> list[Json]:
    run = Run(options["timeout"])
    label = f"Cluster {source.name}: " if source.name else ""
    try:
        with run.cleanup:
            cluster = Cluster(source.connection, run)
            nodes = list(cluster.list(NODE, labels=options["label_selector"]))
            machines = list(cluster.list(BARE_METAL_HOST, options["metal3_namespace"])) if options["metal3"] else []
    except MaintenanceError as error:
        if not (options["skip_unreachable"] and isinstance(error, Unreachable | TimedOut)):
            raise MaintenanceError(run.masked(f"{label}{error}")) from None
        warn(run.masked(f"{label}{error} Its nodes are left out."))
        return []
    hosts = [_variables(source, node) for node in nodes]
    for node, variables in zip(nodes, hosts, strict=True):
        try:
            if bmc := _bmc(machines_of(node, machines), options["bmc_ca_cert"]):
                variables["maintain_bmc"] = bmc
        except MaintenanceError as error:
            warn(f"{label}Node {name_of(node)} gets no maintain_bmc. {error}")
    return hosts


def _variables(source: Source, node: Json) -> Json:
    known = {item["type"]: item["address"] for item in reversed(dig(node, "status", "addresses", default=[]))}
    facts = {"cluster": source.name, "zone": labels_of(node).get(_ZONE, ""), "labels": labels_of(node)}
    facts |= {name: dig(node, "status", "nodeInfo", field, default="") for name, field in _VERSIONS.items()}
    variables = {
        "ansible_host": known.get("InternalIP") or known.get("ExternalIP") or name_of(node),
        "maintain_node": name_of(node),
        "maintain_cluster": True,
        "maintain_site": source.name,
        **{f"maintain_{option}": value for option, value in source.connection.items()},
        "edgeops_node": standing(node) | facts,
    }
    return {name: value for name, value in variables.items() if value}


def _bmc(machines: list[Json], ca_cert: str | None) -> Json:
    if len(machines) > 1:
        names = listing(f"{namespace_of(machine)}/{name_of(machine)}" for machine in machines)
        raise MaintenanceError(f"Several BareMetalHosts claim it: {names}. Set metal3_namespace.")
    if not machines or not (address := dig(machines[0], "spec", "bmc", "address")):
        return {}
    # This also refuses an address that holds a login.
    addresses.parse(address)
    if dig(machines[0], "spec", "bmc", "disableCertificateVerification") and not ca_cert:
        return {"address": address, "validate_certs": False}
    return {"address": address} | ({"ca_cert": ca_cert} if ca_cert else {})
