"""What single tasks of the user's read, set and write, and which cannot work in a rollout. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ansible.module_utils.parsing.convert_bool import boolean

from .expressions import FOLDER_OF_LOOKUP, Source
from .task_file import UserTask, as_list

_HARMLESS_METAS = ("noop", "flush_handlers", "reset_connection", "end_role")
_ENDING_METAS = ("end_play", "end_batch", "end_host")
_SHARED_METAS = ("clear_facts", "clear_host_errors", "refresh_inventory")
_USE_WHEN = "Put the tasks that it should skip into a block with `when`, or use ansible.builtin.fail."
# The modules whose `src` is on the controller, unless they have `remote_src`.
_SEND_A_FILE = ("copy", "win_copy", "unarchive", "patch", "uri", "synchronize", "k8s")
# Up to the first space outside of a template.
_FIRST_WORD = re.compile(r"(?:\{\{.*?\}\}|\S)+")


def objection_to(task: UserTask, in_a_role: bool, is_handler: bool, in_step: bool) -> tuple[str, str] | None:
    """The cause and the remedy, if the task cannot work."""
    if task.is_for_all_hosts and not in_step:
        remedy = "To wait, use ansible.builtin.wait_for with a timeout." if task.action == "pause" else "Leave it out."
        return f"uses {task.action}, and Ansible cannot run that while hosts work side by side", remedy
    if task.action != "meta":
        return None
    meta = str(task.argument("_raw_params"))
    if meta in _ENDING_METAS or (meta == "end_role" and not in_a_role):
        return f"would end the maintenance half way with meta: {meta}", _USE_WHEN
    if meta in _SHARED_METAS:
        return f"would disturb the hosts that are at work with meta: {meta}", "Leave it out."
    if meta not in _HARMLESS_METAS:
        return f"has meta: {meta}, and Ansible knows no such action", "Check its spelling."
    if is_handler and meta in ("flush_handlers", "end_role"):
        return f"is a handler, and so cannot use meta: {meta}", "Leave it out."
    return None


def sources_of(task: UserTask) -> Iterator[Source]:
    """The files on the controller that its module or its loop reads."""
    module = task.action.rpartition(".")[2]
    is_remote = boolean(task.arguments.get("remote_src", module == "assemble"), strict=False)
    if module in ("template", "win_template") and (name := task.argument("src")):
        yield Source("templates", str(name))
    if module == "k8s" and isinstance(name := task.argument("template"), str):
        yield Source("templates", name)
    sends = module in (*_SEND_A_FILE, "assemble") and not is_remote and task.arguments.get("mode") != "pull"
    if sends and (name := task.argument("src")):
        yield Source("files", str(name))
    if module == "script" and (word := _FIRST_WORD.search(str(task.argument("cmd", "_raw_params")))):
        yield Source("files", word[0].strip("'\""))
    if module == "include_vars" and (name := task.argument("file", "_raw_params", "dir")):
        yield Source("vars", str(name))
    for lookup, folder in FOLDER_OF_LOOKUP.items():
        for name in as_list(task.keywords.get(f"with_{lookup}")):
            yield Source(folder, str(name), lookup == "fileglob")


def assigned_by(task: UserTask) -> list[str]:
    return [str(name) for name in task.arguments] if task.action == "set_fact" else []


def written_by(task: UserTask) -> list[str]:
    """The files that it may make on the controller, as a download for another task to copy."""
    may_be_local = task.action == "fetch" or task.is_delegated
    return [str(name)] if may_be_local and (name := task.argument("dest", "creates")) else []
