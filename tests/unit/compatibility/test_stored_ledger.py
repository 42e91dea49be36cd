"""A host's ledger must open whole in every later release. The sample is never edited."""

import json
from pathlib import Path

from ansible_collections.edgeops.maintenance.plugins.module_utils._patching import ledger_file

SAMPLE = (Path(__file__).parent / "stored" / "format-1" / "ledger.json").read_text()


def test_the_ledger():
    ledger = ledger_file.decode(SAMPLE, "a host")
    assert json.loads(ledger_file.encode(ledger)) == json.loads(SAMPLE)
    assert ledger.unproven.as_dict()["time"] == "2026-01-01T00:00:00.000Z"
    assert (ledger.pending[0].since, ledger.failed_versions[0].version) == (1767139200, "3.0.15-1")
