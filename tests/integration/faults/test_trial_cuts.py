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
WRITES = {"good": (18, 10), "panic": (22, 10), "failed-test": (22, 14)}
# A scene is cut only where it differs from the one whose kernel panics, which has the most to lose.
ON_THE_HOST = {"panic": range(1, 23), "good": range(13, 19), "failed-test": range(13, 15)}
# The first two patches are the drain's, and the last ends the job.
ON_THE_NODE = {"panic": range(3, 10), "good": range(7, 10), "failed-test": range(7, 14)}
ENDINGS = [("cut", "maintain"), ("stays", "restore"), ("cut", "restore"), ("stays", "maintain")]
# Around the write that arms the trial, each ending is tried. Elsewhere they take turns.
ARMING = (11, 12, 13)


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
    # Restore gives a clean reboot that may have been asked for five minutes to show.
    ran = scene.play(playbooks, sequel, maintain_recover=scene.reset_in_doubt(), maintain_timeout=400)
    if sequel == "restore" and "Run the maintenance again to go back" in ran.output:
        # It never reboots, and without the pin the kernel that has failed would be the default.
        assert (ran.code, host.kernel, host.has_pin, bool(host.timers())) == (0, NEW, True, False), ran.output
        ran = scene.play(playbooks, sequel := "maintain")
    assert ran.code == 2 * (scene.goes_back and sequel == "maintain"), ran.output
    assert ran.code == 0 or "rolled back" in ran.output, ran.output
    assert scene.judge(finished=sequel == "maintain") == [], ran.output
    host.run("reboot")
    assert not host.is_stranded


HOST_CUTS = [
    (name, number, *ending)
    for name, numbers in ON_THE_HOST.items()
    for number in numbers
    for ending in (ENDINGS if number in ARMING else [ENDINGS[number % len(ENDINGS)]])
]


@pytest.mark.parametrize(("name", "number", "power", "sequel"), sampled(HOST_CUTS))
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


NODE_CUTS = [
    (name, Cut(AFTER, NODE_PATCH, number), "maintain" if number % 3 else "restore")
    for name, numbers in ON_THE_NODE.items()
    for number in numbers
]


@pytest.mark.parametrize(("name", "cut", "sequel"), sampled(NODE_CUTS))
def test_a_cut_after_a_write_to_the_node(name, cut, sequel, scene, playbooks):
    scene.cut_off(playbooks, "maintain", cut)
    finish(scene, playbooks, sequel)
