"""A real ENOSPC under the store or the report."""

import contextlib
import json

import pytest

from lab.faults.cutter import AFTER, Cut, Cutter, Once
from lab.faults.disk import SmallDisk
from lab.faults.scenes.nodes import NODE_PATCH
from lab.faults.scenes.windows import Circuits
from support import debian_program

exhaustive = pytest.mark.exhaustive
FULL = "No space left on device. Free some space there"


@pytest.fixture
def disk(tmp_path):
    debian_program("unshare", "util-linux")
    with contextlib.closing(SmallDisk(tmp_path / "disk")) as disk:
        if not disk.mounted:
            pytest.skip("needs user namespaces")
        yield disk


@pytest.mark.parametrize(
    ("writes_that_fit", "sequel"),
    [
        pytest.param(fit, sequel, marks=[] if (fit, sequel) == (2, "restore") else [exhaustive])
        for fit in range(8)
        for sequel in ("maintain", "restore")
    ],
)
def test_under_the_store(writes_that_fit, sequel, site, alertmanager, disk, sequences):
    counter = Cutter()

    def fill(call, forward):
        answer = counter(call, forward)
        if sum(count for label, count in counter.writes.items() if label.startswith("store")) >= writes_that_fit:
            disk.fill()
        return answer

    with Circuits(site, alertmanager, disk.path / "store") as scene:
        outcome = scene.play(sequences, "maintain", fill)
        assert (outcome.code, FULL in outcome.output) == (2, True), outcome.output
        assert writes_that_fit or not counter.writes
        assert all(json.loads(text)["format"] for text in scene.records().values())
        assert list(scene.store.glob(".*.tmp")) == []
        disk.free()
        scene.play(sequences, sequel).succeeded()
        assert scene.judge(finished=sequel == "maintain") == []


@exhaustive
def test_under_the_report_from_the_start_nothing_is_touched(stage, disk, playbooks):
    scene, counter = stage("reboot"), Cutter()
    disk.fill()
    outcome = scene.play(playbooks, "maintain", counter, maintain_report_dir=disk.path)
    assert (outcome.code, FULL in outcome.output, dict(counter.writes)) == (2, True, {}), outcome.output


@exhaustive
def test_under_the_report_in_mid_run_the_node_is_finished_and_the_next_run_reports(stage, disk, playbooks):
    scene = stage("reboot")
    fill = Once(Cut(AFTER, NODE_PATCH), disk.fill)
    outcome = scene.play(playbooks, "maintain", fill, maintain_report_dir=disk.path)
    assert (outcome.code, FULL in outcome.output) == (2, True), outcome.output
    assert scene.judge(finished=True) == []
    disk.free()
    scene.play(playbooks, "maintain", maintain_report_dir=disk.path).succeeded()
    report = json.loads((disk.path / "report.json").read_text())
    assert any(action["what"].startswith("entered maintenance") for action in report["actions"])
    assert scene.judge(finished=True) == []
