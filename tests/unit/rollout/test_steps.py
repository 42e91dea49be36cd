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
RECORDS = {
    Step.RECORD_PACKAGES: "packages",
    Step.RECORD_TASKS: "tasks",
    Step.RECORD_DECISION: "needs_reboot",
    Step.RECORD_ACTION: "",
    Step.RECORD_TESTS: "tests",
}
MAY_FAIL = (Step.INSTALL, Step.TASKS, Step.SWITCH_TASKS, Step.TEST_TASKS, Step.PREPARE_HOST, Step.VERIFY_TASKS)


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
        # Those with an update to install, and those whose update waits for a reboot. Every other node's asks for one.
        self.outdated, self.stale = set(nodes), set()
        self.verified = set()

    def answer(self, run, node, step):
        record, change = self.records[node], run.outlines[node]
        ours = record and record.holder == run.name
        if step is Step.ADMIT:
            return self._admit(run.name, node, change)
        if step in (*RECORDS, Step.INTEND, Step.UNCORDON, Step.GIVE_BACK, Step.RECORD_FAILURE) and not ours:
            return LOST
        if step is Step.LOCATE:
            return FOUND[step] | {"nodes": {name: {"change": r and r.id} for name, r in self.records.items()}}
        if step is Step.FIND_UPDATES:
            return {"pending": {"packages": ["libc6"] * (node in self.outdated), "reboot": node in self.stale}}
        if step is Step.DECIDE_REBOOT:
            return {"reboot": node in self.stale}
        if step in RECORDS:
            record.done = [*record.done, RECORDS[step] or change.action_part]
        elif step is Step.INSTALL and node in self.outdated:
            self.outdated.remove(node)
            self.stale |= {node} & set("ac")
        elif step is Step.UNCORDON:
            record.leaving = True
        elif step is Step.VERIFY_TASKS:
            self.verified.add((node, change.id))
        elif step is Step.INTEND:
            first, record.intent = not record.intent, True
            record.claim = run.name if first else record.claim
            return {"ticket": asdict(Ticket(reset=first, uses_host=first and change.touches_host))}
        elif step is Step.RESET:
            if run.seen[node].ticket["reset"] and record and record.claim == run.name:
                assert not record.leaving, "a node that is back in service was reset"
                self.resets[node].append(record.id)
                self.stale.discard(node)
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
        again = {"tests", "reboot_if_needed", "needs_reboot"}
        self.records[node] = record = Record(change.id, name, sorted((done or set()) - again))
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
        self.turns = turns(self.schedule, {node: seen.outcome for node, seen in self.seen.items()}, started, started)
        steps = {node: next_step(self.outlines[node], seen.record, seen) for node, seen in self.seen.items()}
        return [
            (n, step) for n, step in steps.items() if step and not (step is Step.AWAIT_TURN and self.turns[n].after)
        ]

    def take(self, node, step, fails=False):
        if step is Step.AWAIT_TURN:
            result = {"outcome": self.turns[node].outcome, "message": self.turns[node].message}
        elif fails and step in MAY_FAIL:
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


PATCH_DAY = Outline(
    id="CHG-1", action="reboot_if_needed", asked={"packages": "all"}, files={"verify_tasks": ""}, touches_host=True
)


@given(st.integers(1, 4), st.integers(1, 2), st.sets(st.sampled_from("abcd")), st.integers())
def test_patch_day_drains_and_resets_only_who_needs_it_however_it_is_cut(count, allowed, current, seed):
    dice, cluster = random.Random(seed), Cluster("abcd"[:count], allowed)
    cluster.outdated -= current
    needy = set(cluster.outdated)
    runs = [Run("one", cluster, PATCH_DAY), Run("other", cluster, PATCH_DAY)]
    for number in range(250):
        run, event = runs[who := dice.randrange(2)], dice.choice([*EVENTS, *["step"] * 60])
        # A cut between the intent and the reset leaves it in doubt, which the test above covers.
        in_doubt = any(r and r.claim == run.name and not cluster.resets[n] for n, r in cluster.records.items())
        if event == "kill" and not in_doubt:
            cluster.alive.discard(run.name)
            runs[who] = Run(f"again-{number}", cluster, PATCH_DAY)
        elif moves := run.moves():
            run.take(*dice.choice(moves), fails=event == "fail")
        assert sum(map(bool, cluster.records.values())) <= allowed
        assert {node for node, record in cluster.records.items() if record} <= needy
    runs[0].to_its_end(runs[1:])
    cluster.alive.clear()
    Run("last", cluster, PATCH_DAY).to_its_end()
    assert not (cluster.outdated or cluster.stale or any(cluster.records.values()))
    assert {node: len(resets) for node, resets in cluster.resets.items() if resets} == dict.fromkeys(
        needy & set("ac"), 1
    )
    assert cluster.verified == {(node, "CHG-1") for node in needy}
    again = Run("next night", cluster, replace(PATCH_DAY, id="CHG-2"))
    again.to_its_end()
    assert {seen.outcome for seen in again.seen.values()} == {"current"}


def test_the_order_of_a_patch_day():
    files = dict.fromkeys(("check_tasks", "stage_tasks", "tasks", "test_tasks", "verify_tasks"), "")
    run = Run("run", Cluster("a", 1), replace(PATCH_DAY, files=files, checks_health=True, plan="1"))
    run.to_its_end()
    assert run.seen["a"].taken == [
        *("locate", "judge_variables", "check_tasks", "find_updates", "judge_need", "await_survey", "check_bmc"),
        *("stage_packages", "stage_tasks", "await_turn", "show_life", "heed_pause", "check_health", "heed_plan"),
        *("admit", "owe", "install", "record_packages", "tasks", "record_tasks", "decide_reboot", "record_decision"),
        *("intend", "prepare_host", "reset", "record_action", "prove_updates", "test_tasks", "record_tests", "recheck"),
        *("uncordon", "verify_tasks", "soak", "settle", "give_back", "end"),
    ]


def test_the_order_of_a_whole_reboot():
    files = dict.fromkeys(("tasks", "switch_tasks", "test_tasks"), "")
    run = Run("run", Cluster("a", 1), Outline(id="CHG-1", action="reboot", files=files, touches_host=True))
    run.to_its_end()
    assert run.seen["a"].taken[-15:] == [
        *("admit", "owe", "tasks", "record_tasks", "intend", "prepare_host", "switch_tasks", "reset", "record_action"),
        *("test_tasks", "record_tests", "uncordon", "settle", "give_back", "end"),
    ]
