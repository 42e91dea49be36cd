"""Who is hit by a maintenance of nodes or of the network."""

from __future__ import annotations

from .._clients.kube.cluster import Cluster
from .._clients.kube.config import CLUSTER_OPTIONS
from .._core.data import Json
from .._core.operation import Operation
from .._core.run import Run
from .._nodes.observe.snapshot import Snapshot, observe
from .._nodes.plan.capacity import NOT_MODELLED
from .._nodes.plan.estimate import estimate
from .._nodes.plan.harm import harm_of, unplanned_circuits
from .._nodes.plan.permission_rules import unmatched_entries
from .._nodes.plan.room_rules import TIGHT_ROOM
from .._nodes.plan.waves import preview
from .._nodes.settings import PER_NODE_OPTIONS, PLAN_OPTIONS, SINGLE_NODE, Settings
from .._windows.impact import NETWORK_OPTIONS, disabled, network_impact

SUBJECTS = ("nodes", "switches", "links", "interfaces", "window")


def perform(options: Json, run: Run) -> Json:
    settings, names = Settings.of(options), list(dict.fromkeys(options["nodes"] or ()))
    snapshot = observe(Cluster(options, run), names, settings) if names else Snapshot({})
    seen = preview(snapshot, names, settings)
    workloads = [row for plan in seen.plans.values() for row in plan.rows()]
    run.caution(*(caution for plan in seen.plans.values() for caution in plan.cautions))
    run.caution(*unmatched_entries(snapshot, (entry for name in names for entry in settings.for_node(name).workloads)))
    harm = harm_of(snapshot, seen.roll, seen.hits, seen.if_rebooted)
    network = network_impact(options, run, workloads, harm["workloads"])
    harm["disabled_circuits"] = circuits = disabled(network["services"])
    drift = seen.drift + (unplanned_circuits(settings.approved, circuits) if settings.approved else [])
    own = (blocker for plan in seen.plans.values() for blocker in plan.blockers)
    blockers = dict.fromkeys([*own, *network["blockers"], *drift])
    return network | {
        "safe": not blockers and all(caution.code != TIGHT_ROOM for caution in run.cautions),
        "blockers": [blocker.as_dict() for blocker in blockers],
        "workloads": workloads,
        "waves": seen.waves,
        "harm": harm,
        "estimate": estimate(snapshot, seen.waves, settings),
        "already_finished": seen.finished,
        "begun": [name for name in names if snapshot.nodes[name].in_maintenance],
        "not_modelled": list(NOT_MODELLED),
    }


OPERATION = Operation(
    {
        **CLUSTER_OPTIONS,
        **PLAN_OPTIONS,
        **NETWORK_OPTIONS,
        "nodes": {"type": "list", "elements": "str"},
        "per_node": {
            "type": "list",
            "elements": "dict",
            "options": {"name": {"type": "str", "required": True}, **PER_NODE_OPTIONS},
        },
        "max_unavailable": {"type": "int"},
        "single_node": {**SINGLE_NODE, "default": "stop_vms"},
        "id": {"type": "str"},
        "wait_turn": {"type": "bool", "default": False},
        "order": {"type": "list", "elements": "list"},
        "return_vms": {"type": "bool", "default": False},
        "approved": {"type": "dict"},
        "timeout": {"type": "int", "default": 300},
    },
    perform,
    rules={"required_one_of": [SUBJECTS]},
    acts=False,
)
