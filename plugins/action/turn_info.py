# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils._core.data import Json, listing
from ..module_utils._core.errors import Finding, MaintenanceError, Refused
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._rollout import sites
from ..plugin_utils._in_process import InProcessAction

ARGUMENT_SPEC = {
    "hosts": {"type": "dict", "required": True},
    "preview": {"type": "dict"},
    "failed_hosts": {"type": "list", "elements": "str", "default": []},
    "max_unavailable": {"type": "int", "default": 1},
    "earlier_outcome": {"type": "str"},
}


class ActionModule(InProcessAction):
    controller_only = True

    def chosen_operation(self) -> Operation:
        return Operation(ARGUMENT_SPEC, self._perform, acts=False)

    def _perform(self, options: Json, run: Run) -> Json:
        hosts, preview = options["hosts"], options["preview"]
        if preview and "safe" not in preview:
            raise MaintenanceError(preview["msg"])
        blockers = [Finding(**blocker) for blocker in (preview or {}).get("blockers", ())]
        if failed := options["failed_hosts"]:
            blockers.append(
                Finding("peer_failed", listing(failed), "It failed its checks.", "Fix that, or leave it out.")
            )
        if preview:
            blockers += sites.named_twice(map(str, hosts.values()))
        if blockers:
            raise Refused("maintain this site", blockers)
        if preview:
            return _by_preview(str(hosts[self.host]), preview)
        if options["max_unavailable"] < 1:
            raise MaintenanceError(f"max_unavailable is {options['max_unavailable']}. Give 1 or more.")
        wave = _wave_of(self.host, sites.in_turns(list(hosts), options["max_unavailable"]))
        return {"pending": options["earlier_outcome"] != "done", "begun": False, "wave": wave, "after": []}


def _wave_of(name: str, waves: list[list[str]]) -> int:
    return next((number for number, names in enumerate(waves) if name in names), 0)


def _by_preview(node: str, preview: Json) -> Json:
    waves = preview["waves"]
    wave = _wave_of(node, waves)
    pending = node not in preview["already_finished"]
    return {
        "pending": pending,
        "begun": node in preview["begun"],
        "wave": wave,
        "after": waves[wave - 1] if wave else [],
    }
