"""A run with a new kernel is killed, or its host loses power, at each write. The machine always boots."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.efi_host import GOOD, NEW, PANICS
from lab.faults.cases import sampled
from lab.faults.cutter import AFTER, Cut, Cutter
from lab.faults.scenes.nodes import NODE_PATCH
from lab.faults.scenes.trial import TrialBoot
from lab.processes import until
from support import debian_program

SCENES = {"good": {"kernel": GOOD}, "panic": {"kernel": PANICS}, "failed-test": {"fails_tests": True}}
# How many writes each scene makes to its host's boot files and their record, and to its Node.
WRITES = {"good": (1, 1), "panic": (1, 1), "failed-test": (1, 1)}
# Up to the reboot the scenes are alike, and a kernel that panics has the most to lose.
SHARED = (1, 1)


def numbers(name, kind):
    return range(1 if name == "panic" else SHARED[kind] + 1, WRITES[name][kind] + 1)


@pytest.fixture
def scene(name, site, tmp_path):
    debian_program("apt-get", "apt")
    with TrialBoot(site, tmp_path, **SCENES[name]) as staged:
        yield staged


@pytest.mark.parametrize(("name",), sampled((name,) for name in SCENES))
def test_the_counts_of_writes_are_right(name, scene, playbooks):
    counter = Cutter()
    ran = scene.play(playbooks, "maintain", counter)
    print(ran.output, *scene.host.writes, sep="\n")
    assert (ran.code, scene.judge(finished=True)) == (2 * scene.goes_back, [])
    assert (len(scene.host.writes), counter.writes[NODE_PATCH]) == WRITES[name]


def finish(scene, playbooks, sequel):
    """A trial that nobody confirmed has failed, whatever its kernel, and the next run must say so."""
    host = scene.host
    until(lambda: not scene.is_booting(), "the node to come back")
    scene.shorten_locks()
    scene.goes_back |= NEW in host.boots and host.kernel != NEW and host.has_pin
    ran = scene.play(playbooks, sequel, maintain_recover=scene.reset_in_doubt())
    assert ran.code == 2 * (scene.goes_back and sequel == "maintain"), ran.output
    assert ran.code == 0 or "rolled back" in ran.output, ran.output
    assert scene.judge(finished=sequel == "maintain") == [], ran.output
    host.run("reboot")
    assert not host.is_stranded


ON_THE_HOST = [
    (name, number, power, sequel)
    for name in SCENES
    for number in numbers(name, 0)
    for power, sequel in (("stays", "maintain"), ("cut", "maintain" if number % 2 else "restore"))
]


@pytest.mark.parametrize(("name", "number", "power", "sequel"), sampled(ON_THE_HOST))
def test_a_cut_before_a_write_on_the_host(name, number, power, sequel, scene, playbooks):
    scene.host.cut_before(number)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(scene.play, playbooks, "maintain")
        until(lambda: scene.host.is_cut or first.done(), "the cut", 300)
        playbooks.kill()
    scene.host.end_cut()
    if power == "cut":
        scene.host.run("reboot")
    assert not scene.host.is_stranded
    finish(scene, playbooks, sequel)


ON_THE_NODE = [
    (name, Cut(AFTER, NODE_PATCH, number), sequel)
    for name in SCENES
    for number in numbers(name, 1)
    for sequel in ("maintain", "restore")
]


@pytest.mark.parametrize(("name", "cut", "sequel"), sampled(ON_THE_NODE))
def test_a_cut_after_a_write_to_the_node(name, cut, sequel, scene, playbooks):
    scene.cut_off(playbooks, "maintain", cut)
    finish(scene, playbooks, sequel)
