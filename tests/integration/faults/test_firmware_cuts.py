"""A run is killed while it updates firmware. The next run finishes that, and no image is sent twice."""

import pytest

from lab.faults.cases import cuts, sampled
from lab.faults.cutter import AFTER, BEFORE, Cut
from lab.faults.scenes.firmware import BMC_RESET, UPDATE, Firmware
from lab.faults.scenes.nodes import NODE_PATCH, RESET

# The first two patches are the drain's. The BMC's update makes five, and that of the BIOS four.
CUTS = [cut for cut in cuts({UPDATE: 2, BMC_RESET: 1, NODE_PATCH: 11}) if cut.label != NODE_PATCH or cut.number > 2]
# The intent is recorded, and the request is not sent.
IN_DOUBT = [
    *(Cut(AFTER, NODE_PATCH, number) for number in (3, 6, 8)),
    *(Cut(BEFORE, UPDATE, 1), Cut(BEFORE, BMC_RESET), Cut(BEFORE, UPDATE, 2)),
]
CASES = [(cut, "maintain") for cut in (*CUTS, Cut(AFTER, RESET))] + [(Cut(AFTER, UPDATE, 2), "restore")]
SAMPLE = [(Cut(AFTER, BMC_RESET), "maintain"), (Cut(AFTER, UPDATE, 2), "maintain")]


@pytest.mark.parametrize(("cut", "sequel"), sampled(CASES, SAMPLE))
def test_a_killed_run(cut, sequel, site, sequences):
    with Firmware(site) as scene:
        scene.cut_off(sequences, "maintain", cut)
        scene.shorten_locks()
        assert scene.in_doubt() == (cut in IN_DOUBT)
        if scene.in_doubt():
            assert "set maintain_recover" in scene.play(sequences, sequel).output
            assert scene.in_doubt()
        scene.play(sequences, sequel, maintain_recover=scene.in_doubt()).succeeded()
        assert scene.judge(finished=sequel == "maintain") == []
