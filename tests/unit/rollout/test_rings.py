"""The rings' decisions over many nights, on hosts that are only data."""

from collections import defaultdict
from dataclasses import dataclass, field

from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.keeper import folder_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.trials import Standing
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.rings import allowance, memory
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.rings import ring as rings
from hypothesis import given, settings
from hypothesis import strategies as st

DAY = 86400
AGE = 3 * DAY


@dataclass
class Machine:
    name: str
    site: str
    kind: str = "debian"
    min_age: int = AGE
    installed: dict = field(default_factory=lambda: {"app": 1, "lib": 1})
    since: dict = field(default_factory=dict)
    failed: set = field(default_factory=set)
    trials: list = field(default_factory=list)
    ahead: set = field(default_factory=set)
    had: set = field(default_factory=set)


@dataclass
class Fleet:
    """Its mirror has only the newest version of each package."""

    machines: list
    named: tuple = ()
    count: int = 1
    newest: dict = field(default_factory=lambda: {"app": 1, "lib": 1})
    now: int = 1000 * DAY
    # By kind and version: each site that has had it, in order, and when each host got it.
    sites: dict = field(default_factory=lambda: defaultdict(list))

    def standing(self, machine):
        behind = {name: str(have) for name, have in machine.installed.items() if have < self.newest[name]}
        running = {(name, str(machine.installed[name])): since for name, since in machine.since.items()}
        offered = frozenset((name, str(self.newest[name])) for name in behind)
        told = (running, frozenset(machine.failed), tuple(machine.trials), frozenset(machine.ahead))
        return Standing(machine.kind, "apt", offered, frozenset(), behind, *told, offered & machine.had)

    def night(self, new=(), offline=(), closed=(), refused=(), idle=()):
        self.now += DAY
        for name in new:
            self.newest[name] += 1
        members = [
            rings.Member(
                one.name,
                one.site,
                one.min_age,
                None if one.name in offline else self.standing(one),
                is_named=one.site in self.named,
                may_work=one.site not in closed,
                wants_work=one.name not in idle,
                has_failed=any(str(one.installed[name]) == number for name, number in one.failed),
            )
            for one in self.machines
        ]
        self.reasons = {}
        for ring in rings.rings_of(members, [one.name for one in self.machines], self.now):
            self.work(rings.with_proofs(ring, rings.to_check(ring), self.now), {*closed, *idle}, refused)
        return "".join(str(one.installed["app"]) for one in self.machines)

    def work(self, ring, closed, refused):
        allowed, machines = allowance.allowances(ring, self.count), {one.name: one for one in self.machines}
        self.reasons |= {name: one.reasons for name, one in allowed.items()}
        coming = {name: self.pick(machines[name], one.versions) for name, one in allowed.items()}
        coming = {name: versions for name, versions in coming.items() if machines[name].site not in closed}
        ring = rings.with_new_trials(ring, coming, self.now)
        remembered = memory.to_remember(ring)
        for name, standing in ring.standings.items():
            machine = machines[name]
            machine.trials = remembered[name]
            machine.ahead &= {folder_of(row.name, row.version) for row in machine.trials if row.host}
            machine.ahead |= {
                folder_of(*one) for one in memory.to_download(standing, machine.trials) if one in standing.offered
            }
            for package, number in () if machine.site in refused else coming.get(name, ()):
                machine.installed[package], machine.since[package] = int(number), self.now
                machine.had.add((package, number))
                self.sites[machine.kind, package, number].append((machine.site, self.now))

    def pick(self, machine, versions):
        def can_be_had(name, number):
            is_there = int(number) == self.newest[name] or folder_of(name, number) in machine.ahead
            return is_there and int(number) > machine.installed[name]

        return list(dict(sorted((one for one in versions if can_be_had(*one)), key=lambda one: int(one[1]))).items())


def fleet_of(names, **more):
    return Fleet([Machine(name, name.lower()) for name in names], **more)


PACKAGES = st.sets(st.sampled_from(["app", "lib"]))
SOME = st.sets(st.sampled_from("abcde"), max_size=2)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(PACKAGES, SOME, SOME, SOME), max_size=25), st.sampled_from([(), ("b",)]), st.booleans())
def test_no_second_site_gets_a_version_before_the_first_has_run_it_for_its_age(nights, named, two_kinds):
    fleet = fleet_of("aAbcde", named=named)
    for machine in fleet.machines[4:] * two_kinds:
        machine.kind = "ubuntu"
    # A trial is known to the hosts that answered when it began, so one of each kind always does.
    for new, offline, closed, refused in nights:
        fleet.night(new, offline - {"c", "e"}, closed | {"c", "e"}, refused)
    for (first, began), *later in fleet.sites.values():
        assert all(site == first or moment - began >= AGE for site, moment in later)
    for _ in range(2 * AGE // DAY + 2):
        fleet.night()
    assert all(machine.installed == fleet.newest for machine in fleet.machines)
    fleet.night()
    assert not any(machine.ahead or any(row.host for row in machine.trials) for machine in fleet.machines)


def test_a_new_version_each_day_starves_nobody_and_the_ledgers_stay_small():
    fleet = fleet_of("abc")
    for _ in range(1000):
        before = fleet.newest["app"]
        fleet.night(new=["app", "lib"])
        assert all(machine.installed["app"] > before - 2 * AGE // DAY for machine in fleet.machines)
        assert all(len(machine.trials) <= 8 and len(machine.ahead) <= 4 for machine in fleet.machines)
    assert {site for (site, _moment), *_later in fleet.sites.values()} == {"a"}


def test_a_site_that_was_offline_gets_what_was_proved_meanwhile():
    fleet = fleet_of("abc")
    assert fleet.night(new=["app"]) == "211"
    for _ in range(3):
        fleet.night(offline="c")
    assert fleet.night(new=["app"], offline="c") == "321"
    assert fleet.night() == "322"


def test_a_canary_that_does_not_do_the_work_gives_way_and_a_closed_site_is_not_picked():
    fleet = fleet_of("abcd")
    assert fleet.night(new=["app"], closed="a", refused="bc") == "1111"
    assert fleet.night(closed="a", refused="bc") == "1111"
    assert fleet.night(closed="a", refused="bc") == "1112"


def test_a_site_vouches_only_if_all_its_hosts_answer():
    fleet = fleet_of("aAb")
    assert fleet.night(new=["app"]) == "221"
    for _ in range(5):
        assert fleet.night(offline="A") == "221"
    assert "the canary A has not answered" in fleet.reasons["b"]["app"]
    assert fleet.night() == "222"


def test_a_silent_canary_holds_up_its_package_alone_until_it_leaves_the_inventory():
    fleet = fleet_of("abc")
    fleet.night(new=["app"])
    assert fleet.night(new=["app", "lib"], offline="a") == "211"
    assert [machine.installed["lib"] for machine in fleet.machines] == [1, 2, 1]
    del fleet.machines[0]
    assert fleet.night() == "31"


def test_a_named_canary_that_is_silent_has_no_stand_in_and_a_number_gives_that_many():
    assert fleet_of("abc", named=("b",)).night(new=["app"], offline="b") == "111"
    assert fleet_of("abc", count=2).night(new=["app"]) == "221"


def test_a_version_that_has_failed_after_its_proof_goes_no_further():
    fleet = fleet_of("abc")
    fleet.night(new=["app"])
    for _ in range(3):
        fleet.night(offline="c")
    fleet.machines[1].failed.add(("app", "2"))
    assert fleet.night() == "221" and fleet.reasons["c"] == {"app": "it has failed on b"}
    assert fleet.night(offline="b") == "221"


def test_a_dead_host_at_the_canary_site_holds_up_no_other_package():
    fleet = fleet_of("aAbc")
    fleet.night(new=["app"])
    for new in (["lib"], [], [], []):
        fleet.night(new, offline="A", closed="a")
    assert [machine.installed["lib"] for machine in fleet.machines] == [1, 1, 2, 2]


def test_a_host_that_works_once_a_week_keeps_up_with_daily_updates():
    fleet = fleet_of("abc")
    for night in range(1, 29):
        fleet.night(new=["app"], idle="c" if night % 7 else "")
    assert fleet.machines[2].installed == fleet.machines[1].installed != {"app": 1, "lib": 1}


def test_a_removed_canary_that_had_proved_the_shorter_age_blocks_nobody():
    fleet = fleet_of("abc")
    fleet.machines[1].min_age, fleet.machines[2].min_age = DAY, 7 * DAY
    fleet.night(new=["app"])
    assert fleet.night() == "221"
    del fleet.machines[0]
    for _ in range(8):
        versions = fleet.night()
    assert versions == "22"


def test_a_failed_host_may_have_the_fix_though_it_is_no_canary():
    fleet = fleet_of("abc", named=("a",))
    for new in (["app"], [], [], []):
        fleet.night(new, offline="c")
    fleet.machines[1].failed.add(("app", "2"))
    assert fleet.night(new=["app", "lib"], refused="a") == "231" and fleet.machines[1].installed["lib"] == 1


def test_a_large_canary_site_fills_no_ledger():
    fleet = Fleet([*(Machine(f"a{number}", "a") for number in range(200)), Machine("b", "b")])
    for new in (["app"], [], [], []):
        versions = fleet.night(new)
        assert max(len(machine.trials) for machine in fleet.machines) <= 4
    assert versions == "2" * 201


def test_a_version_stays_failed_when_its_canary_leaves_the_inventory_and_the_next_gets_a_new_one():
    fleet = fleet_of("abc")
    fleet.night(new=["app"])
    fleet.machines[0].failed.add(("app", "2"))
    fleet.night()
    del fleet.machines[0]
    assert fleet.night() == "11" and fleet.reasons["b"] == {"app": "it has failed on a"}
    assert fleet.night(new=["app"]) == "31"


def test_a_version_that_was_taken_back_waits_for_the_site_that_has_had_it():
    fleet = fleet_of("abc")
    assert fleet.night(new=["app"]) == "211"
    fleet.machines[0].installed["app"], fleet.machines[0].since = 1, {}
    assert fleet.night(closed=["a"]) == fleet.night(offline=["a"]) == "111"
    assert "it goes to a first" in fleet.reasons["b"]["app"]
    assert fleet.night() == "211"
