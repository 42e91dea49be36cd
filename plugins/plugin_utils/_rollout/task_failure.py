"""Why a task of the user's failed, from the variables that Ansible gives a rescue."""

from __future__ import annotations

from ...module_utils._core.data import Json
from .._secrets import masked

_LONGEST_OUTPUT = 2000


def task_failure(variables: Json) -> str:
    """The first line goes into the cluster, so it has only the task's name. What the task said comes below it."""
    task, result = (variables.get(f"ansible_failed_{name}") for name in ("task", "result"))
    if not (task and result):
        return "A file or role that the tasks include cannot be loaded. Ansible's error above names it."
    name = f"The task '{' '.join(masked(str(task['name'])).split())}'" if task.get("name") else "A task"
    if task.get("no_log") or result.get("_ansible_no_log") or "censored" in result:
        return f"{name} failed. Its message is hidden by no_log."
    failed = [item for item in result.get("results") or () if isinstance(item, dict) and item.get("failed")]
    told = [str(item.get(key) or "").strip() for item in (result, *failed[:1]) for key in ("msg", "stderr")]
    # Masked before it is cut, as half a secret would not be recognized.
    lines = [masked(text)[-_LONGEST_OUTPUT:] for text in told if text]
    return "\n".join([f"{name} failed.", *(lines or ["It gave no message."])])
