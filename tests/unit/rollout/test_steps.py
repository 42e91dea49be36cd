"""The real order, results and schedule, against a model of what the modules do to a cluster.

Hypothesis chooses the records that earlier runs left, which run moves next, and where a run is killed, stalls for
longer than its hold lasts, or fails.
"""

import random
from dataclasses import asdict, dataclass, field, replace

from ansible_collections.edgeops.maintenance.plugins.module_utils._power.ticket import Ticket
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.outline import Outline
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.results import after
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.schedule import Schedule, Site, turns
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.seen import Seen
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.steps import Step, next_step
from hypothesis import example, given
from hypothesis import strategies as st

LOST = {"failed": True, "msg": "lost"}
FOUND = {
    Step.LOCATE: {"group": "site", "has_cluster": True},
    Step.CHECK_BMC: {"ticket": asdict(Ticket(reset=True))},
    Step.PREPARE_HOST: {"before": {}},
}
RECORDS = {Step.RECORD_TASKS: "tasks", Step.RECORD_ACTION: "action", Step.RECORD_TESTS: "tests"}


@dataclass
class Record:
    id: str
    holder: str = ""
    done: list = field(default_factory=list)
    leaving: bool = False
    intent: bool = False
    claim: str = ""
    failed: bool = False


class Cluster:
    def __init__(self, nodes, allowed):
        self.allowed = allowed
        self.records = dict.fromkeys(nodes)
        self.finished = {node: {} for node in nodes}
        self.resets = {node: [] for node in nodes}
        self.alive = set()

    def answer(self, run, node, step):
        record, change = self.records[node], run.outlines[node]
        ours = record and record.holder == run.name
        if step is Step.ADMIT:
            return self._admit(run.name, node, change)
        if step in (*RECORDS, Step.INTEND, Step.GIVE_BACK, Step.RECORD_FAILURE) and not ours:
            return LOST
        if step in RECORDS:
            record.done = [*record.done, RECORDS[step]]
        elif step is Step.INTEND:
            first, record.intent = not record.intent, True
            record.claim = run.name if first else record.claim
            return {"ticket": asdict(Ticket(reset=first, uses_host=first and change.touches_host))}
        elif step is Step.RESET:
            if run.seen[node].ticket["reset"] and record and record.claim == run.name:
                assert not record.leaving, "a node that is back in service was reset"
                self.resets[node].append(record.id)
            return {} if change.id in self.resets[node] else {"failed": True, "msg": "it did not reboot"}
        elif step is Step.WITHDRAW:
            if record and record.claim == run.name:
                record.intent, record.claim = False, ""
            return {"failed": True, "msg": "withdrawn"}
        elif step is Step.RECORD_FAILURE:
            record.failed, record.holder = True, ""
        elif step is Step.GIVE_BACK:
            self.finished[node][record.id] = {*self.finished[node].get(record.id, ()), *record.done}
            self.records[node] = None
        return FOUND.get(step, {})

    def _admit(self, name, node, change):
        waiting, refused = {"status": "waiting", "done": []}, {"failed": True, "msg": "no", "blockers": ["no"]}
        if record := self.records[node]:
            if record.holder in self.alive - {name}:
                return waiting
            if record.id != change.id:
                return refused
            record.holder, record.claim, record.failed = name, "", False
            return {"status": "leaving" if record.leaving else "drained", "done": record.done, "changed": True}
        done = self.finished[node].get(change.id)
        if done is not None and done >= set(change.work):
            return {"status": "finished", "done": []}
        if len(out := [other for other in self.records.values() if other]) >= self.allowed:
            # Behind a dead run's node, the wait ends with maintain_turn_timeout.
            return waiting if any(other.holder in self.alive - {name} for other in out) else refused
        self.records[node] = record = Record(change.id, name, sorted((done or set()) - {"tests"}))
        return {"status": "drained", "done": record.done, "changed": True}


class Run:
    def __init__(self, name, cluster, outline):
        self.name, self.cluster = name, cluster
        begun = [node for node, record in cluster.records.items() if record]
        rest = [node for node in cluster.records if node not in begun]
        size = cluster.allowed
        waves = [*([node] for node in begun), *(rest[start : start + size] for start in range(0, len(rest), size))]
        self.schedule = Schedule([Site("site", list(cluster.records), waves)])
        self.outlines = {node: replace(outline, node=node) for node in cluster.records}
        self.seen = {node: Seen(begun=node in begun) for node in cluster.records}
        cluster.alive.add(name)

    def moves(self):
        started = [node for node, seen in self.seen.items() if Step.AWAIT_TURN in seen.taken]
        self.turns = turns(self.schedule, {node: seen.outcome for node, seen in self.seen.items()}, started)
        steps = {node: next_step(self.outlines[node], seen.record, seen) for node, seen in self.seen.items()}
        return [
            (n, step) for n, step in steps.items() if step and not (step is Step.AWAIT_TURN and self.turns[n].after)
        ]

    def take(self, node, step, fails=False):
        if step is Step.AWAIT_TURN:
            result = {"outcome": self.turns[node].outcome, "message": self.turns[node].message}
        elif fails and step in (Step.TASKS, Step.SWITCH_TASKS, Step.TEST_TASKS, Step.PREPARE_HOST):
            result = {"failed": True, "msg": "the user's task failed"}
        else:
            result = self.cluster.answer(self, node, step)
        self.seen[node] = after(self.outlines[node], self.seen[node], step, result)

    def to_its_end(self, others=()):
        """Fairly, beside the others. It fails the test if it goes on for ever."""
        for _ in range(400):
            if not (moves := [(run, move) for run in (self, *others) for move in run.moves()]):
                return
            for run, move in moves:
                if move in run.moves():
                    run.take(*move)
        raise AssertionError(f"no end: {self.seen}")


outlines = st.builds(
    Outline,
    id=st.sampled_from(["CHG-1", "CHG-1", "CHG-2"]),
    action=st.sampled_from(["reboot", "reboot", "none"]),
    files=st.sets(st.sampled_from(["tasks", "test_tasks", "switch_tasks"])).map(lambda names: dict.fromkeys(names, "")),
    touches_host=st.booleans(),
)
records = st.builds(
    Record,
    id=st.just("CHG-1"),
    holder=st.sampled_from(["", "dead"]),
    done=st.sampled_from([[], ["tasks"], ["tasks", "action"], ["tasks", "action", "tests"]]),
    leaving=st.booleans(),
    intent=st.booleans(),
    failed=st.booleans(),
)
EVENTS = [*["step"] * 30, "fail", "stall", "kill"]


def cluster_with(count, allowed, left):
    cluster = Cluster("abcd"[:count], allowed)
    for node, record in zip(list(cluster.records)[:allowed], left, strict=False):
        cluster.records[node] = record = replace(record, intent=record.intent and not record.leaving)
        cluster.resets[node] += ["CHG-1"] * ("action" in record.done)
    return cluster


@given(st.integers(1, 4), st.integers(1, 2), st.lists(records, max_size=2), outlines, outlines, st.integers())
def test_two_runs_end_with_one_reset_a_node_and_never_too_many_out(count, allowed, left, one, other, seed):
    dice = random.Random(seed)
    cluster = cluster_with(count, allowed, left)
    runs = [Run("one", cluster, one), Run("other", cluster, other)]
    for number in range(120):
        run, event = runs[who := dice.randrange(2)], dice.choice(EVENTS)
        if event == "kill":
            cluster.alive.discard(run.name)
            runs[who] = Run(f"again-{number}", cluster, run.outlines["a"])
        elif event == "stall":
            cluster.alive.discard(run.name)
        elif moves := run.moves():
            cluster.alive.add(run.name)
            run.take(*dice.choice(moves), fails=event == "fail")
        assert sum(map(bool, cluster.records.values())) <= allowed
    cluster.alive |= {run.name for run in runs}
    runs[0].to_its_end(runs[1:])
    for node, resets in cluster.resets.items():
        assert len(resets) == len(set(resets))
        for run in runs:
            change, outcome = run.outlines[node], run.seen[node].outcome
            assert outcome and (not cluster.records[node] or cluster.records[node].holder != run.name)
            if outcome in ("done", "skipped"):
                assert cluster.finished[node][change.id] >= set(change.work)
                assert change.action == "none" or change.id in resets


@example(3, 1, [], Outline(id="CHG-1", action="reboot"), 0)
@given(st.integers(1, 4), st.integers(1, 2), st.lists(records, max_size=2), outlines, st.integers(0, 60))
def test_the_next_run_finishes_what_a_cut_left_unless_a_reset_is_in_doubt(count, allowed, left, outline, cut):
    cluster, outline = cluster_with(count, allowed, left), replace(outline, id="CHG-1")
    first = Run("first", cluster, outline)
    for _ in range(cut):
        if moves := first.moves():
            first.take(*moves[0])
    cluster.alive.clear()
    in_doubt = any(record and record.intent and not cluster.resets[node] for node, record in cluster.records.items())
    second = Run("second", cluster, outline)
    second.to_its_end()
    finished = {seen.outcome for seen in second.seen.values()} <= {"done", "skipped"}
    assert finished == (not in_doubt or outline.action == "none")
    assert not finished or not any(cluster.records.values())


def test_the_order_of_a_whole_reboot():
    files = dict.fromkeys(("tasks", "switch_tasks", "test_tasks"), "")
    run = Run("run", Cluster("a", 1), Outline(id="CHG-1", action="reboot", files=files, touches_host=True))
    run.to_its_end()
    assert run.seen["a"].taken[-12:] == [
        *("admit", "tasks", "record_tasks", "intend", "prepare_host", "switch_tasks", "reset", "record_action"),
        *("test_tasks", "record_tests", "give_back", "end"),
    ]
