"""A cause reaches the journal with its host's outcome, with blockers and with actions. The tables show it once."""

from __future__ import annotations

from ...module_utils._core.data import Json
from ...module_utils._rollout.state import STOPPED

_FAILED = "failed: "
# Their reason is the cause of a failure.
_OF_A_FAILURE = (STOPPED, "marked as failed")


def without_repeats(report: Json) -> Json:
    messages = {host["name"]: "" if host.get("progress") else host["message"] for host in report["hosts"]}
    actions = _actions(report["actions"], messages)
    told = {*messages.values(), *map(_cause, actions)}
    listed = {_list_item(row) for row in report["blockers"]}
    # A refusal lists its blockers, which their own table shows better. Any other message keeps its cause.
    prose = "\n".join(line for text in told for line in text.splitlines() if line not in listed)
    return report | {
        "hosts": [host | {"message": _without_items(host["message"], listed)} for host in report["hosts"]],
        "blockers": [row for row in report["blockers"] if not _is_told(row, prose)],
        "actions": actions,
    }


def _list_item(blocker: Json) -> str:
    return f"- {blocker.get('object')}: {blocker.get('message')} {blocker.get('remedy')}"


def _is_told(blocker: Json, prose: str) -> bool:
    return all(str(blocker.get(part)) in prose for part in ("message", "remedy"))


def _without_items(message: str, items: set[str]) -> str:
    lines = message.splitlines()
    kept = [line for line in lines if line not in items]
    return message if kept == lines else "\n".join([*kept, "See Blockers."])


def _cause(action: Json) -> str:
    if action["what"] in _OF_A_FAILURE:
        return str(action.get("why") or "")
    return str(action["outcome"].removeprefix(_FAILED)) if action["outcome"].startswith(_FAILED) else ""


def _actions(actions: list[Json], messages: dict[str, str]) -> list[Json]:
    """Of a host's actions that have the same cause, the fullest keeps it, unless the host's message has it."""
    told = {host: [_one_line(message)] for host, message in messages.items()}
    shown = list(actions)
    failures = [(index, _one_line(cause)) for index, action in enumerate(actions) if (cause := _cause(action))]
    for index, cause in sorted(failures, key=lambda failure: -len(failure[1])):
        action = actions[index]
        of_its_host = told.setdefault(action["host"], [])
        if not any(cause in text for text in of_its_host):
            of_its_host.append(cause)
        elif action["what"] in _OF_A_FAILURE:
            shown[index] = action | {"why": ""}
        else:
            shown[index] = action | {"outcome": "failed"}
    return shown


def _one_line(text: str) -> str:
    return " ".join(text.split())
