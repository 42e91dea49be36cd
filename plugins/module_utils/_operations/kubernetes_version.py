"""Checks an upgrade of Kubernetes, and proves that a node runs the version."""

from __future__ import annotations

from .._clients.kube.cluster import Cluster
from .._clients.kube.config import CLUSTER_OPTIONS
from .._clients.kube.kinds import HEARTBEATS, LEASE, NODE, POD, field_is
from .._core.data import Json
from .._core.errors import MaintenanceError
from .._core.operation import Operation
from .._core.run import Run
from .._kubernetes.version_managers import observe_manager
from .._kubernetes.version_proof import await_version
from .._kubernetes.version_rules import CONTROL_PLANE_PODS, Node, Upgrade, Version, target_of


def perform(options: Json, run: Run) -> Json:
    target = target_of(options["version"], "version")
    return (_check if options["step"] == "check" else _prove)(options, target, run)


def _check(options: Json, target: Version, run: Run) -> Json:
    cluster = Cluster(options, run)
    objects = list(cluster.list(NODE))
    pods = list(cluster.list(POD, "kube-system", labels=CONTROL_PLANE_PODS))
    nodes = [Node.of(obj, pods) for obj in objects]
    names = [node.name for node in nodes] if options["nodes"] is None else options["nodes"]
    api_server = Version.parse(cluster.transport.request("GET", "/version").get("gitVersion", ""))
    upgrade = Upgrade(nodes, names, target, api_server)
    blockers = upgrade.blockers()
    if upgrade.moving:
        # An account that could not read the proof must fail now, and not after the drain.
        list(cluster.list(LEASE, HEARTBEATS, fields=field_is("metadata.name", min(upgrade.moving))))
        if not options["ignore_manager"] and (manager := observe_manager(cluster, objects)):
            blockers.insert(0, manager)
    run.caution(*upgrade.cautions())
    return {"blockers": [blocker.as_dict() for blocker in blockers], "order": upgrade.order}


def _prove(options: Json, target: Version, run: Run) -> Json:
    if len(names := options["nodes"] or []) != 1:
        raise MaintenanceError(f"nodes has {len(names)} names. Give exactly one for the step prove.")
    if options["grace"] < 0:
        raise MaintenanceError(f"grace is {options['grace']}. Give it in seconds, 0 or more.")
    if not run.check_mode:
        # The upgrade may have just stopped the API server that we talk to.
        await_version(Cluster(options, run, patient=True), names[0], target.text, options["grace"])
    return {"kubernetes": {"new": target.text}}


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        "step": {"type": "str", "choices": ["check", "prove"], "default": "check"},
        "version": {"type": "str", "required": True},
        "nodes": {"type": "list", "elements": "str"},
        "ignore_manager": {"type": "bool", "default": False},
        "grace": {"type": "int", "default": 60},
        "timeout": {"type": "int", "default": 900},
    },
    perform,
    acts=False,
)
