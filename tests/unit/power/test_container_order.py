"""Which processes of pods a lockdown asks to stop, and when."""

from ansible_collections.edgeops.maintenance.plugins.module_utils._power.lockdown.containers import (
    Process,
    ready_to_stop,
)
from hypothesis import given
from hypothesis import strategies as st

SHIM = 1


@given(st.lists(st.tuples(st.booleans(), st.lists(st.integers(0, 2), max_size=3)), max_size=4))
def test_every_container_is_asked_and_none_dies_with_its_sandbox(pods):
    """A pod is whether it shares one PID namespace, and how many children each of its containers has."""
    left, firsts = {}, set()
    for pod, (shares, containers) in enumerate(pods):
        for number, children in enumerate([0, *containers]):
            group, first = f"{pod}/{number}", len(left) + 2
            namespace = f"{pod}/0" if shares else group
            firsts.add(first)
            left[first] = Process(SHIM, group, "first", namespace, namespace == group)
            left |= {first + 1 + child: Process(first, group, "child", namespace, False) for child in range(children)}
    asked = set()
    for _ in range(2):
        due = ready_to_stop(left)
        for init in (left[pid] for pid in due if left[pid].is_init):
            assert {other.group for other in left.values() if other.namespace == init.namespace} == {init.group}
        asked.update(due)
        stopped = {left[pid].group for pid in due}
        left = {pid: process for pid, process in left.items() if process.group not in stopped}
    assert (asked, left) == (firsts, {})
