"""An operation's message, in the names that the user of a playbook types."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .._core.data import Json
from .._nodes.act.drain import STILL_THERE
from .change import KNOWN
from .runtime import Request

# The options whose variable is not their own name after a prefix.
_RENAMED = {
    **{name: f"maintain_lockdown_{name}" for name in ("undo_after", "keep_links")},
    **{f"etcd_{key}": f"maintain_etcd.{key}" for key in ("endpoints", "ca_cert", "client_cert", "client_key")},
    "ignore_manager": "maintain_kubernetes_unmanaged",
    "pull_secret_json": "upgrade_pull_secret_file",
    "oadp_yaml": "upgrade_oadp_files",
    "extra_manifests_yaml": "upgrade_extra_manifest_files",
}
# Where a word has another meaning than in the rest of the run.
_IN_AN_OPERATION = {
    "health_info": {"timeout": "maintain_health_timeout"},
    "ibu": {"state": "upgrade_state"},
}
_IN_A_RESTORE = {"force": "restore_force"}
# Names of one word are also plain English, and several modules have them. So they are known only by what stands
# before them, and are reworded only if the call has that option.
_ONE_WORD = ("force", "restart", "timeout", "retry", "recover", "state")
_LEAD = rf"\b(?:[Ss]et|[Rr]aise|longer|with|without|for|after) (?=(?:{'|'.join(_ONE_WORD)})\b)"
_OPTION = re.compile(rf"(?<![\w./'-])(?:({_LEAD})(\w+)|([a-z]+_[a-z_]+))(?![\w/'-])")
_BOTH_NAMES = re.compile(r"\b(\w+) \(((?:maintain|upgrade)_\w+)\)|\b((?:maintain|upgrade)_\w+) \((\w+)\)")
_PHRASES = {
    STILL_THERE: "Fix what blocks them, and run it again.",
    "leave with state: absent": "run restore",
    "the restore playbook or state: absent": "the restore playbook",
    "Use driver: direct": "Set maintain_driver to direct",
    "use driver: direct": "set maintain_driver to direct",
    "lockdown off (maintain_lockdown)": "maintain_lockdown off",
    "Turn lockdown on": "Turn maintain_lockdown on",
    "add that to services": "add that to maintain_lockdown_services",
    "the links in links": "the links in maintain_lockdown_links",
    "in both links and": "in both maintain_lockdown_links and",
    "Leave links out": "Leave maintain_lockdown_links out",
    "End the window again after the repair, or with force to skip the tests.": (
        "Run the playbook again after the repair. To skip the tests, end the window with the module "
        "edgeops.maintenance.window and its option force."
    ),
}


def variables_of(request: Request) -> dict[str, str]:
    """The variable that sets each option, in this request."""
    # An upgrade's variables default to those of maintain, so they count wherever both exist.
    prefixes = ("maintain_", "upgrade_") if request.operation.startswith("ibu") else ("upgrade_", "maintain_")
    found = {name.removeprefix(prefix): name for prefix in prefixes for name in KNOWN if name.startswith(prefix)}
    found |= _RENAMED | _IN_AN_OPERATION.get(request.operation, {})
    if request.step in ("undo", "power_on", "disarm"):
        found |= _IN_A_RESTORE
    not_given = {name for name in _ONE_WORD if name not in request.options}
    if request.operation != "ibu":
        not_given.add("state")
    return {option: variable for option, variable in found.items() if option not in not_given}


def in_role_words(text: str, variables: Mapping[str, str]) -> str:
    def one_name(found: re.Match[str]) -> str:
        option, variable = found[1] or found[4], found[2] or found[3]
        return variable if variable.endswith(option) or variables.get(option) == variable else found[0]

    def variable_for(found: re.Match[str]) -> str:
        option = found[2] or found[3]
        return (found[1] or "") + variables.get(option, option)

    for phrase, ours in _PHRASES.items():
        text = text.replace(phrase, ours)
    return _OPTION.sub(variable_for, _BOTH_NAMES.sub(one_name, text))


def reworded(result: Json, request: Request) -> Json:
    """A finding's message may quote a user's text, and is left alone."""
    if not any(result.get(key) for key in ("failed", "blockers", "cautions")):
        return result
    variables = variables_of(request)
    findings = {
        key: [row | {"remedy": in_role_words(row["remedy"], variables)} for row in result[key]]
        for key in ("blockers", "cautions")
        if key in result
    }
    return result | findings | ({"msg": in_role_words(str(result["msg"]), variables)} if result.get("failed") else {})
