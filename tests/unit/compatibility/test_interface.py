import json

import reference

PINNED = json.loads(reference.INTERFACE.read_text())


def test_nothing_that_was_offered_has_gone_and_all_that_is_offered_is_pinned():
    offered = set(reference.interface())
    assert set(PINNED["offered"]) - offered == set(), "playbooks written against a release rely on these"
    assert offered - set(PINNED["offered"]) == set(), "pin these with `make reference`"


def test_no_option_has_become_required():
    assert set(reference.required()) <= set(PINNED["required"])


def test_the_reference_is_current():
    assert reference.REFERENCE.read_text() == reference.reference(), "run `make reference`"
