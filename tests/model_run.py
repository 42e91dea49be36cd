"""The real workflow and schedule, against a model of what the operations do to a cluster.

Each host's workflow runs in a thread that stops at every step, so a test chooses which step is taken next.
"""

import queue
import threading
from dataclasses import asdict, dataclass, field

from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import Cancelled
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.ticket import Ticket
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.host import SiteState, StepFailed
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.replies import Survey
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.runtime import TasksResult
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.schedule import Schedule, Site, turns
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.steps.site import Locator
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.workflows import look, maintain

from engine import Runtime, Tasks, rollout_of

LOST = {"failed": True, "msg": "lost"}
MAY_FAIL = ("install", "tasks", "switch_tasks", "test_tasks", "prepare_host", "verify_tasks")
_BLOCKER = {"code": "no", "object": "Node", "message": "No.", "remedy": "Wait."}
_NEED_THE_NODE = ("record_done", "intend", "uncordon", "give_back", "record_failure")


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
        # How often a run that asks for no reboot has finished a node whose reboot was not recorded yet.
        self.unrecorded = dict.fromkeys(nodes, 0)
        self.kubelets = dict.fromkeys(nodes, "v1.33.4")
        self.alive = set()
        # Those with an update to install, and those whose update waits for a reboot. Every other node's asks for one.
        self.outdated, self.stale = set(nodes), set()
        self.verified = set()

    def answer(self, run, node, step, options):
        record, spec = self.records[node], run.hosts[node].spec
        if step == "admit":
            return self._admit(run.name, node, spec)
        if step in _NEED_THE_NODE and not (record and record.holder == run.name):
            return LOST
        if step == "locate":
            nodes = {n: {"change": r and r.id, "kubelet": self.kubelets[n]} for n, r in self.records.items()}
            return {"group": "site", "has_cluster": True, "nodes": nodes}
        if step == "check":
            packages = [{"name": "libc6", "old": "1", "new": "2"}] * (node in self.outdated)
            return {"pending": {"packages": packages, "reboot": node in self.stale}}
        if step == "reboot_check":
            return {"reboot": node in self.stale}
        if step == "record_done":
            record.done = [*record.done, options["done"].partition("=")[0]]
        elif step == "install" and node in self.outdated:
            self.outdated.remove(node)
            self.stale |= {node} & set("ac")
        elif step == "uncordon":
            record.leaving = True
        elif step == "verify_tasks":
            self.verified.add((node, spec.id))
        elif step == "intend":
            first, record.intent = not record.intent, True
            record.claim = run.name if first else record.claim
            return {"ticket": asdict(Ticket(reset=first, uses_host=first and bool(options["lockdown"])))}
        elif step == "reset":
            if options["ticket"]["reset"] and record and record.claim == run.name:
                assert not record.leaving, "a node that is back in service was reset"
                self.resets[node].append(record.id)
                self.stale.discard(node)
            return {} if spec.id in self.resets[node] else {"failed": True, "msg": "it did not reboot"}
        elif step == "withdraw":
            if record and record.claim == run.name:
                record.intent, record.claim = False, ""
            return {"failed": True, "msg": "withdrawn"}
        elif step == "record_failure":
            record.failed, record.holder = True, ""
        elif step == "give_back":
            self.unrecorded[node] += record.intent and "action" not in record.done and spec.action == "none"
            self.finished[node][record.id] = {*self.finished[node].get(record.id, ()), *record.done}
            self.records[node] = None
        return {}

    def _admit(self, name, node, spec):
        waiting, refused = {"status": "waiting", "done": []}, {"failed": True, "msg": "no", "blockers": [_BLOCKER]}
        if record := self.records[node]:
            if record.holder in self.alive - {name}:
                return waiting
            if record.id and record.id != spec.id:
                return refused
            record.id, record.holder, record.claim, record.failed = spec.id, name, "", False
            return {"status": "leaving" if record.leaving else "drained", "done": record.done, "changed": True}
        done = self.finished[node].get(spec.id)
        if done is not None and done >= set(spec.work):
            return {"status": "finished", "done": []}
        if len(out := [other for other in self.records.values() if other]) >= self.allowed:
            # Behind a dead run's node, the wait ends with maintain_turn_timeout.
            return waiting if any(other.holder in self.alive - {name} for other in out) else refused
        again = {"tests", "reboot_if_needed", "needs_reboot"}
        self.records[node] = record = Record(spec.id, name, sorted((done or set()) - again))
        return {"status": "drained", "done": record.done, "changed": True}


class Run(Runtime, Tasks):
    """`variables` are without their prefix `maintain_`, unless they are the upgrade's."""

    def __init__(self, name, cluster, variables):
        Tasks.__init__(self)
        self.name, self.cluster, self.variables = name, cluster, variables
        given = {key if key.startswith("upgrade_") else f"maintain_{key}": value for key, value in variables.items()}
        rollout = rollout_of("maintain", dict.fromkeys(cluster.records, given), self, self, name)
        self.hosts = rollout.by_name
        begun = [node for node, record in cluster.records.items() if record]
        rest, size = [node for node in cluster.records if node not in begun], cluster.allowed
        waves = [*([node] for node in begun), *(rest[start : start + size] for start in range(0, len(rest), size))]
        self.schedule = Schedule([Site("site", list(cluster.records), waves)])
        # Each host's steps so far, and the one at which it stands.
        self.taken, self._next = {node: [] for node in self.hosts}, {}
        self._arrivals, self._answers = queue.SimpleQueue(), {node: queue.SimpleQueue() for node in self.hosts}
        self._is_killed = False
        cluster.alive.add(name)
        site = SiteState("site", rollout.hosts, survey=Survey())
        for host in rollout.hosts:
            host.site, host.state.begun = site, host.name in begun
            threading.Thread(target=self._follow, args=(host,), daemon=True).start()
            self._await(host.name)

    def outcomes(self):
        return {node: host.state.outcome for node, host in self.hosts.items()}

    def moves(self):
        started = [node for node, host in self.hosts.items() if host.state.started_at]
        self._turns = turns(self.schedule, self.outcomes(), started, started)
        return [node for node, (step, _) in self._next.items() if not (step == "turn" and self._turns[node].after)]

    def take(self, node, fails=False):
        step, options = self._next.pop(node)
        self.taken[node].append(step)
        if step == "turn":
            answer = self._turns[node]
        elif fails and step in MAY_FAIL:
            answer = {"failed": True, "msg": "the user's task failed"}
        else:
            answer = self.cluster.answer(self, node, step, options)
        self._answers[node].put(answer)
        self._await(node)

    def kill(self):
        self.cluster.alive.discard(self.name)
        self._is_killed = True
        for answers in self._answers.values():
            answers.put(None)

    def to_its_end(self, others=()):
        """Fairly, beside the others. It fails the test if it goes on for ever."""
        for _ in range(400):
            if not (moves := [(run, node) for run in (self, *others) for node in run.moves()]):
                return self
            for run, node in moves:
                if node in run.moves():
                    run.take(node)
        raise AssertionError(f"no end: {self.taken}")

    def perform(self, host, request, say, on_action, is_over):
        return {} if request.step == "heartbeat" else self._stop_at(host, request.step, request.options)

    def run(self, host, file, path):
        return TasksResult(self._stop_at(host, file, {}).get("msg", ""))

    def say(self, text):
        """The steps are judged, and not the words."""

    def stop_if_due(self, host):
        if (turn := self._stop_at(host.name, "turn", {})).outcome:
            host.conclude(turn.outcome, turn.message)
        return bool(turn.outcome)

    def _follow(self, host):
        try:
            Locator().locate(host)
            look.ask(host)
            if not host.state.outcome:
                look.check(host)
                if not self.stop_if_due(host):
                    host.start_work()
                    maintain.maintain_host(self, host)
        except StepFailed as failure:
            host.fail(failure)
        except Cancelled:
            return
        except Exception as error:
            self._arrivals.put(error)
        self._arrivals.put(None)

    def _stop_at(self, node, step, options):
        self._arrivals.put((step, options))
        if (answer := self._answers[node].get()) is None or self._is_killed:
            raise Cancelled("killed")
        return answer

    def _await(self, node):
        if isinstance(arrival := self._arrivals.get(), Exception):
            raise arrival
        if arrival:
            self._next[node] = arrival
