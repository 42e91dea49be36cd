"""Why a task of the user's failed, from the variables that Ansible gives a rescue."""

from __future__ import annotations

from ...module_utils._core.data import Json

_LONGEST_STDERR = 2000


def task_failure(variables: Json) -> str:
    task, result = (variables.get(f"ansible_failed_{name}") for name in ("task", "result"))
    if not (task and result):
        return "A file or role that the tasks include cannot be loaded. Ansible's error above names it."
    name = f"The task '{task['name']}'" if task.get("name") else "A task"
    if task.get("no_log") or result.get("_ansible_no_log") or "censored" in result:
        return f"{name} failed. Its message is hidden by no_log."
    failed = [item for item in result.get("results") or () if isinstance(item, dict) and item.get("failed")]
    told = [str(item.get(key) or "").strip() for item in (result, *failed[:1]) for key in ("msg", "stderr")]
    return "\n".join(
        [f"{name} failed: {told[0] or 'it gave no message.'}", *(t[-_LONGEST_STDERR:] for t in told[1:] if t)]
    )
