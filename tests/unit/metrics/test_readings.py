"""What runs say of their hosts, whatever their names and their order."""

from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.metrics import (
    Metric,
    Subject,
    readings_of,
    update_of,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.spec import HostSpec
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.state import HostState
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._metrics.exposition import Exposition
from hypothesis import given
from hypothesis import strategies as st

NAMES = st.text(st.sampled_from('a\\n"{},= #\n\r\t\u2028é'), min_size=1, max_size=8)
# An inventory, and each of its hosts with its site and, if it answers, its fixes.
RUNS = st.tuples(
    st.sampled_from("xy"),
    st.dictionaries(st.sampled_from("abc"), st.tuples(st.sampled_from("12"), st.none() | st.integers(0, 9))),
)


@given(st.dictionaries(st.builds(Subject, NAMES, NAMES), st.tuples(NAMES, st.integers(0, 2**40))))
def test_what_is_written_is_read_again(rows):
    hosts = {subject: {Metric.HOST_INFO: text, Metric.PENDING_FIXES: count} for subject, (text, count) in rows.items()}
    assert Exposition.read(Exposition(hosts).as_text()).hosts == hosts


@given(st.lists(RUNS))
def test_each_host_is_there_once_with_its_last_site_and_its_last_answer(runs):
    stored, sites, answers = {}, {}, {}
    for inventory, hosts in runs:
        observed = {}
        for host, (site, fixes) in hosts.items():
            sites[inventory, host] = subject = Subject(inventory + site, host)
            observed[subject] = {Metric.HOST_INFO: inventory}
            if fixes is not None:
                observed[subject][Metric.PENDING_FIXES] = answers[inventory, host] = fixes
        stored = update_of(stored, observed).applied_to(stored)
    found = {subject: readings.get(Metric.PENDING_FIXES) for subject, readings in stored.items()}
    assert found == {subject: answers.get(host) for host, subject in sites.items()}


def test_a_host_is_checked_only_if_it_has_answered_what_it_was_asked():
    def is_checked(asked, state):
        return Metric.LAST_CHECK_TIMESTAMP_SECONDS in readings_of(HostSpec(asked=asked), state, "fleet", 1)

    assert not is_checked({"packages": "all"}, HostState("failed", reboot_pending=False))
    assert is_checked({"packages": "all"}, HostState("deferred", open_fixes=[]))
    assert not is_checked({"action": "reboot"}, HostState("deferred"))
    assert is_checked({"action": "reboot"}, HostState("done"))
    assert Metric.PENDING_FIXES not in readings_of(HostSpec(), HostState("done"), "fleet", 1)
